//! Finds the route for a record.

use std::sync::Arc;
use std::time::Duration;

use super::route::Route;
use crate::avro::{Lookup, Schema, WriterSchemas};
use crate::handler::decoder::Format;
use crate::retry::policy::Setback;
use crate::retry::topics::RetryTopics;
use crate::settings::{ConsumerSettings, UnknownEvents};
use crate::text::tame;
use crate::{Cause, Error, Record, Result};

/// A topic that the user subscribed to.
pub(super) struct Source<C> {
    pub first: Route<C>,
    pub others: Vec<Route<C>>,
    pub retry_topics: RetryTopics,
}

pub(super) struct Dispatch<'s, C> {
    /// With a `problem`, the topic's first route: its DLT handler gets what no route can read.
    pub route: &'s Route<C>,
    pub writer: Option<Arc<Schema>>,
    pub problem: Option<Setback>,
}

pub(super) enum Dispatched<'s, C> {
    Now(Dispatch<'s, C>),
    /// The registry does not show the record's schema, and may later. With an error, it shows none at all.
    Later(Duration, Option<Error>),
}

impl<C> Source<C> {
    pub(super) fn routes(&self) -> impl Iterator<Item = &Route<C>> {
        std::iter::once(&self.first).chain(&self.others)
    }

    pub(super) fn routes_mut(&mut self) -> impl Iterator<Item = &mut Route<C>> {
        std::iter::once(&mut self.first).chain(&mut self.others)
    }

    pub(super) fn reads_avro(&self) -> bool {
        self.routes().any(|route| matches!(route.format, Format::Avro(_)))
    }

    /// Fails only while the registry cannot answer.
    pub(super) async fn dispatch(
        &self,
        record: &Record,
        schemas: Option<&WriterSchemas>,
        settings: &ConsumerSettings,
    ) -> Result<Dispatched<'_, C>> {
        let found = |route, writer| Ok(Dispatched::Now(Dispatch { route, writer, problem: None }));
        let stated_type = record.header(&settings.event_type_header).map(String::from_utf8_lossy);
        let by_header =
            self.routes().find(|route| stated_type.is_some() && route.format.event_type() == stated_type.as_deref());
        let catch_all = self.routes().find(|route| matches!(route.format, Format::Any));
        let Some(payload) = record.payload() else {
            return found(by_header.or(catch_all).unwrap_or(&self.first), None);
        };
        if let Some(route) = by_header.filter(|route| matches!(route.format, Format::Typed(_))) {
            return found(route, None);
        }
        let unknown = |name: Option<&str>| {
            let name = name.map_or("a record with no event type".to_owned(), |name| format!("the event type `{name}`"));
            (Cause::UnknownType, format!("topic `{}` has no handler for {name}", record.topic))
        };
        let (cause, error) = match schemas.filter(|_| self.reads_avro()) {
            None => unknown(stated_type.as_deref()),
            Some(schemas) => match schemas.look_up(&record.headers, payload).await? {
                Lookup::NotYet { wait, .. } => return Ok(Dispatched::Later(wait, None)),
                Lookup::Withheld { error, wait } => return Ok(Dispatched::Later(wait, Some(error))),
                Lookup::Answered(Err(error)) => (Cause::Undecodable, error),
                Lookup::Answered(Ok((writer, datum))) => {
                    let name = writer.name_of(datum);
                    // Where several types are expected, a namesake may well be another of them.
                    let is_only_type = self.others.is_empty() && settings.unknown_events != UnknownEvents::Skip;
                    let fits = |reader: &Schema| reader.answers_to(name) || is_only_type && reader.is_namesake_of(name);
                    match self.routes().find(|route| matches!(&route.format, Format::Avro(reader) if fits(reader))) {
                        Some(route) => return found(route, Some(writer)),
                        None => unknown(name),
                    }
                }
            },
        };
        match catch_all {
            Some(route) => found(route, None),
            None => Ok(Dispatched::Now(Dispatch {
                route: &self.first,
                writer: None,
                problem: Some(Setback::Final { cause, error: tame(&error) }),
            })),
        }
    }
}
