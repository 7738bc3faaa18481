//! Finds the id under which the inbox remembers a record.
//!
//! A record must get the same id each time it is read, or a redelivery would take effect again.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::names::stored_id;
use super::{cloud_event, header};
use crate::Record;

type Find = dyn Fn(&Record) -> Option<String> + Send + Sync;

/// A user's function that finds a record's id.
#[derive(Clone)]
pub(crate) struct Extractor {
    pub find: Arc<Find>,
    /// Whether it is asked first, and not last.
    pub overrides: bool,
}

/// Where a consumer looks for the ids of a topic before it looks at the `id` header. It is stored, for `verify`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct IdSources {
    pub own_function: bool,
    pub cloud_events: bool,
}

/// From a function that overrides, a CloudEvent's source and id, the `id` header, or any other function.
pub(crate) fn stated(record: &Record, extractor: Option<&Extractor>, reads_cloud_events: bool) -> Option<String> {
    let stored = |id: String| (!id.is_empty()).then(|| stored_id(id.as_bytes()).into_owned());
    let by_function = |overrides| {
        let Extractor { find, .. } = extractor.filter(|extractor| extractor.overrides == overrides)?;
        catch_unwind(AssertUnwindSafe(|| find(record))).ok().flatten().and_then(stored)
    };
    by_function(true)
        .or_else(|| reads_cloud_events.then(|| cloud_event::message_id(record)).flatten().and_then(stored))
        .or_else(|| in_header(record))
        .or_else(|| by_function(false))
}

pub(crate) fn in_header(record: &Record) -> Option<String> {
    record.header(header::ID).filter(|id| !id.is_empty()).map(|id| stored_id(id).into_owned())
}

/// From the record's partition and offset in `topic`. A topic that was created again has a `scope`, since it uses the
/// old offsets again.
pub(crate) fn of_offset(topic: &str, scope: &str, Record { partition, offset, .. }: &Record) -> String {
    let at = if scope.is_empty() { "" } else { "@" };
    stored_id(format!("{topic}{at}{scope}/{partition}/{offset}").as_bytes()).into_owned()
}

/// For the dead letter of a record that cannot be unpacked. It is not the record's own id, so that
/// the record still takes effect if it is read later.
pub(crate) fn of_unreadable(scope: &str, record: &Record) -> String {
    of_offset(&format!("unreadable:{}", record.topic), scope, record)
}
