//! Finds the id under which the inbox remembers a record.
//!
//! A record must get the same id each time it is read, or a redelivery would take effect again.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::header;
use super::names::stored_id;
use crate::Record;

/// A user's function that finds a record's id.
pub(crate) type Extractor = dyn Fn(&Record) -> Option<String> + Send + Sync;

/// From the `id` header, or else from the user's function.
pub(crate) fn stated(record: &Record, extractor: Option<&Extractor>) -> Option<String> {
    if let Some(id) = record.header(header::ID).filter(|id| !id.is_empty()) {
        return Some(stored_id(id).into_owned());
    }
    let extractor = extractor?;
    let id = catch_unwind(AssertUnwindSafe(|| extractor(record))).ok().flatten().filter(|id| !id.is_empty())?;
    Some(stored_id(id.as_bytes()).into_owned())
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
