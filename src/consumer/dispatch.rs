//! Finds the route for a record.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use super::decoder::Format;
use super::route::Route;
use crate::avro::{Schema, split_frame};
use crate::retry::policy::Setback;
use crate::retry::topics::RetryTopics;
use crate::text::tame;
use crate::{Cause, Record, Registry, Result, header};

/// Far more than the versions that one consumer meets, so the cache is in effect never emptied.
const MAX_CACHED_SCHEMAS: usize = 1000;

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
    pub(super) async fn dispatch(&self, record: &Record, schemas: Option<&WriterSchemas>) -> Result<Dispatch<'_, C>> {
        let found = |route, writer| Ok(Dispatch { route, writer, problem: None });
        let stated_type = record.header(header::EVENT_TYPE).map(String::from_utf8_lossy);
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
            Some(schemas) => match schemas.writer_of(payload).await? {
                Err(error) => (Cause::Undecodable, error),
                Ok(writer) => {
                    let fits = |route: &&Route<C>| matches!(&route.format, Format::Avro(reader) if reader.answers_to(writer.name()));
                    match self.routes().find(fits) {
                        Some(route) => return found(route, Some(writer)),
                        None => unknown(writer.name()),
                    }
                }
            },
        };
        match catch_all {
            Some(route) => found(route, None),
            None => Ok(Dispatch {
                route: &self.first,
                writer: None,
                problem: Some(Setback::Final { cause, error: tame(&error) }),
            }),
        }
    }
}

/// Schemas by id. Only answers are kept, never a failure.
pub(super) struct WriterSchemas {
    registry: Registry,
    known: RwLock<HashMap<u32, Arc<Schema>>>,
}

impl WriterSchemas {
    pub(super) fn new(registry: Registry) -> Self {
        Self { registry, known: RwLock::default() }
    }

    /// The inner error is the record's own fault.
    async fn writer_of(&self, payload: &[u8]) -> Result<Result<Arc<Schema>, String>> {
        let id = match split_frame(payload) {
            Ok((id, _)) => id,
            Err(error) => return Ok(Err(error)),
        };
        if let Some(schema) = self.known.read().unwrap_or_else(PoisonError::into_inner).get(&id) {
            return Ok(Ok(schema.clone()));
        }
        Ok(self.registry.schema_by_id(id).await?.map(Arc::new).inspect(|schema| {
            let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
            if known.len() >= MAX_CACHED_SCHEMAS {
                known.clear();
            }
            known.insert(id, schema.clone());
        }))
    }
}
