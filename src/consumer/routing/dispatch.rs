//! Chooses the route for a record among those of its topic, by its event type header or its Avro schema.
//!
//! A record that no route can read gets a failure that counts. One whose schema the registry does not show yet only
//! waits.

use std::sync::Arc;
use std::time::Duration;

use super::route::{Direct, Route, Work};
use crate::codec::avro::{Lookup, Schema, WriterSchemas};
use crate::handler::decoder::Format;
use crate::handler::message::Envelope;
use crate::model::retry::policy::StoredFailure;
use crate::model::retry::topics::RetryTopics;
use crate::model::text::sanitize;
use crate::settings::{ConsumerSettings, UnknownEvents};
use crate::{Cause, Error, Record, Result};

/// A topic that the user subscribed to.
pub(crate) struct Source<C> {
    pub first: Route<C>,
    pub others: Vec<Route<C>>,
    /// If the user has named them.
    pub retry_topics: Option<RetryTopics>,
}

pub(crate) struct Dispatch<'s, C> {
    /// With a `problem`, the topic's first route: its DLT handler gets what no route can read.
    pub route: &'s Route<C>,
    pub writer: Option<Arc<Schema>>,
    pub problem: Option<StoredFailure>,
}

pub(crate) enum Dispatched<'s, C> {
    Now(Dispatch<'s, C>),
    /// The registry does not show the record's schema, and may later. With an error, it shows none at all.
    Later(Duration, Option<Error>),
}

impl<C> Dispatch<'_, C> {
    /// Decodes the message for its handler, or says why it can have none.
    pub(crate) fn bind(&self, envelope: Envelope, settings: &ConsumerSettings) -> Result<Work<C>, StoredFailure> {
        match &self.problem {
            Some(StoredFailure::Final { cause: Cause::UnknownType, .. })
                if settings.unknown_events == UnknownEvents::Skip =>
            {
                Ok(Work::Direct(Direct::no_effect()))
            }
            Some(problem) => Err(problem.clone()),
            None => (self.route.work)(self.writer.as_deref(), envelope)
                .map_err(|error| StoredFailure::Final { cause: Cause::Undecodable, error }),
        }
    }
}

impl<C> Source<C> {
    pub(crate) fn routes(&self) -> impl Iterator<Item = &Route<C>> {
        std::iter::once(&self.first).chain(&self.others)
    }

    pub(crate) fn routes_mut(&mut self) -> impl Iterator<Item = &mut Route<C>> {
        std::iter::once(&mut self.first).chain(&mut self.others)
    }

    pub(crate) fn reads_avro(&self) -> bool {
        self.routes().any(|route| matches!(route.format, Format::Avro(_)))
    }

    /// Fails only while the registry cannot answer.
    pub(crate) async fn dispatch(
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
                    // Where several types are expected, a schema of the same name in another namespace may be another
                    // type.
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
                problem: Some(StoredFailure::Final { cause, error: sanitize(&error) }),
            })),
        }
    }
}
