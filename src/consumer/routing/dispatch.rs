//! Chooses the route for a record among those of its topic, by its event type or its schema, and finds the schemas
//! that it was written with.
//!
//! A record that no route can read gets a failure that counts. One whose schema the registry does not show yet only
//! waits.

use std::sync::Arc;
use std::time::Duration;

use super::route::{Direct, Route, Work};
use crate::codec::framing::Part;
use crate::codec::registry::{Framed, Lookup, WriterSchemas};
use crate::codec::writer::WriterSchema;
use crate::handler::decoder::Writers;
use crate::handler::message::Envelope;
use crate::model::retry::policy::StoredFailure;
use crate::model::retry::topics::RetryTopics;
use crate::model::text::sanitize;
use crate::model::{cloud_event, header};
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
    pub writers: Writers,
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
            None => (self.route.work)(&self.writers, envelope)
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

    pub(crate) fn needs_registry(&self) -> bool {
        self.routes().any(|route| route.accepts.needs_registry())
    }

    pub(crate) fn reads_cloud_events(&self) -> bool {
        self.routes().any(|route| route.accepts.is_cloud_event)
    }

    /// Fails only while the registry cannot answer.
    pub(crate) async fn dispatch(
        &self,
        record: &Record,
        schemas: Option<&WriterSchemas>,
        settings: &ConsumerSettings,
    ) -> Result<Dispatched<'_, C>> {
        let chosen = match self.reads_cloud_events().then(|| cloud_event::read(record)).flatten() {
            Some(Ok(event)) => self.for_cloud_event(&event, schemas).await,
            Some(Err(error)) => Err(Stop::Problem(Cause::Undecodable, error)),
            None => self.for_plain_record(record, schemas, settings).await,
        };
        let chosen = match (chosen, self.catch_all()) {
            (Err(Stop::Problem(..)), Some(route)) => Ok((route, None)),
            (chosen, _) => chosen,
        };
        let complete = async {
            let (route, value) = chosen?;
            let key = record.key().filter(|_| route.accepts.key.is_some());
            let key = look_up(schemas, record, Part::Key, key).await?.map(|(writer, _)| writer);
            Ok(Dispatch { route, writers: Writers { key, value }, problem: None })
        };
        match complete.await {
            Ok(dispatch) => Ok(Dispatched::Now(dispatch)),
            Err(Stop::Outage(error)) => Err(error),
            Err(Stop::Later(wait, error)) => Ok(Dispatched::Later(wait, error)),
            Err(Stop::Problem(cause, error)) => {
                let problem = Some(StoredFailure::Final { cause, error: sanitize(&error) });
                Ok(Dispatched::Now(Dispatch { route: &self.first, writers: Writers::default(), problem }))
            }
        }
    }

    fn plain_routes(&self) -> impl Iterator<Item = &Route<C>> {
        self.routes().filter(|route| !route.accepts.is_cloud_event)
    }

    fn catch_all(&self) -> Option<&Route<C>> {
        self.plain_routes().find(|route| route.accepts.value.is_none() && route.accepts.name().is_none())
    }

    /// `event` is in binary mode.
    async fn for_cloud_event(&self, event: &Record, schemas: Option<&WriterSchemas>) -> Chosen<'_, C> {
        let event_type = cloud_event::attribute(event, "type");
        let with_name = |name| self.routes().find(|route| route.accepts.is_cloud_event && route.accepts.name() == name);
        let route = with_name(event_type.as_deref()).or_else(|| with_name(None));
        let route = route.ok_or_else(|| unknown_type(event, event_type.as_deref()))?;
        let Some(reader) = &route.accepts.value else { return Ok((route, None)) };
        match look_up(schemas, event, Part::Value, event.payload()).await? {
            // Protobuf would read another message without an error.
            Some((writer, datum))
                if !reader.answers_to(name_of(&writer, event, datum)?, true) || writer.format() != reader.format() =>
            {
                let (format, name) = (writer.format(), name_of(&writer, event, datum)?.unwrap_or("with no name"));
                Err(Stop::Problem(
                    Cause::Undecodable,
                    format!("its data is the {format} type {name}, not its decoder's"),
                ))
            }
            written => Ok((route, written.map(|(writer, _)| writer))),
        }
    }

    async fn for_plain_record(
        &self,
        record: &Record,
        schemas: Option<&WriterSchemas>,
        settings: &ConsumerSettings,
    ) -> Chosen<'_, C> {
        let stated = record.header(&settings.event_type_header);
        let with_name = |name: &str| self.plain_routes().find(|route| route.accepts.name() == Some(name));
        let by_header =
            stated.and_then(|it| with_name(&String::from_utf8_lossy(it)).or_else(|| with_name(&header::unquoted(it))));
        if record.payload().is_none() {
            return Ok((by_header.or(self.catch_all()).unwrap_or(&self.first), None));
        }
        if let Some(route) = by_header.filter(|route| route.accepts.value.is_none()) {
            return Ok((route, None));
        }
        let readers = || self.plain_routes().filter_map(|route| Some((route, route.accepts.value.as_ref()?)));
        let payload = record.payload().filter(|_| readers().next().is_some());
        let Some((writer, datum)) = look_up(schemas, record, Part::Value, payload).await? else {
            return Err(unknown_type(record, stated.map(String::from_utf8_lossy).as_deref()));
        };
        let (name, format) = (name_of(&writer, record, datum)?, writer.format());
        let is_only_type = self.others.is_empty() && settings.unknown_events != UnknownEvents::Skip;
        let of_format = || readers().filter(|(_, reader)| reader.format() == format);
        match of_format().find(|(_, reader)| reader.answers_to(name, is_only_type)) {
            Some((route, _)) => Ok((route, Some(writer.clone()))),
            None if of_format().next().is_some() => Err(unknown_type(record, name)),
            None => Err(Stop::Problem(
                Cause::Undecodable,
                format!("it is {format}, and no decoder of its topic reads that"),
            )),
        }
    }
}

/// A route, with the schema of the record's value if the route needs it.
type Chosen<'s, C> = Result<(&'s Route<C>, Option<Arc<WriterSchema>>), Stop>;

/// Why a record has no route.
enum Stop {
    Outage(Error),
    Later(Duration, Option<Error>),
    Problem(Cause, String),
}

fn unknown_type(record: &Record, name: Option<&str>) -> Stop {
    let name = name.map_or("a record with no event type".to_owned(), |name| format!("the event type `{name}`"));
    Stop::Problem(Cause::UnknownType, format!("topic `{}` has no handler for {name}", record.topic))
}

fn name_of<'w>(writer: &'w WriterSchema, record: &Record, datum: &[u8]) -> Result<Option<&'w str>, Stop> {
    writer.name_of(&record.headers, datum).map_err(|error| Stop::Problem(Cause::Undecodable, error))
}

/// The schema of `bytes` and their datum, unless there are none.
async fn look_up<'r>(
    schemas: Option<&WriterSchemas>,
    record: &'r Record,
    part: Part,
    bytes: Option<&'r [u8]>,
) -> Result<Option<(Arc<WriterSchema>, &'r [u8])>, Stop> {
    let Some((schemas, bytes)) = schemas.zip(bytes) else { return Ok(None) };
    let framed = Framed { topic: Some(&record.topic), part, headers: &record.headers, bytes };
    match schemas.look_up(framed).await.map_err(Stop::Outage)? {
        Lookup::Answered(written) => written.map(Some).map_err(|error| Stop::Problem(Cause::Undecodable, error)),
        Lookup::NotYet { wait, .. } => Err(Stop::Later(wait, None)),
        Lookup::Withheld { error, wait } => Err(Stop::Later(wait, Some(error))),
    }
}
