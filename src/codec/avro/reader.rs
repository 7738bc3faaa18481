//! Reads Avro events for a consumer loop of the user's own. Its errors tell bad bytes from an outage
//! of the registry, so that the caller knows whether to give up on a record.

use std::fmt;
use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use super::{AvroSchema, Schema, fit};
use crate::codec::framing::Part;
use crate::codec::registry::{Framed, Registry, WriterSchemas, Written};
use crate::model::text::sanitize;
use crate::{Error, ErrorKind, Result};

/// Reads Avro events in a consumer loop of your own, from their writers' schemas into yours.
///
/// It reads one type, and like Avro ignores namespaces. On a topic with several types, choose the
/// reader by the `event-type` header.
///
/// ```no_run
/// # fn read(registry: &oncebox::Registry, value: &[u8]) -> oncebox::Result<()> {
/// let reader = oncebox::AvroReader::<i64>::new(r#""long""#, registry)?;
/// let order = reader.read_blocking(value)?;
/// # Ok(()) }
/// ```
pub struct AvroReader<T> {
    schema: Schema,
    writers: WriterSchemas,
    topic: Option<String>,
    event: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> AvroReader<T> {
    /// Parses the schema, and checks that `T` fits it. The registry is asked later, once for each writer's
    /// schema.
    pub fn new(schema: impl Into<AvroSchema>, registry: &Registry) -> Result<Self> {
        let schema = Schema::parse(&schema.into().0)?;
        fit::of_reader::<T>(&schema).report(std::any::type_name::<T>())?;
        Ok(Self { schema, writers: WriterSchemas::new(registry.clone()), topic: None, event: PhantomData })
    }

    /// Names the topic of the values, by which the registry finds a schema in another context than its default one.
    #[must_use]
    pub fn topic(self, topic: &str) -> Self {
        Self { topic: Some(topic.to_owned()), ..self }
    }

    /// Reads a record's value. If the record has the header `__value_schema_id`, put its bytes first.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Schema`] is a verdict on these bytes. Any other is no fault of the record, so do not
    /// acknowledge it.
    pub async fn read(&self, value: &[u8]) -> Result<T> {
        self.decode(self.writers.writer_of(self.framed(value)).await?)
    }

    /// [`read`](Self::read) with no async runtime.
    pub fn read_blocking(&self, value: &[u8]) -> Result<T> {
        let fetch = || Registry::wait(async || self.writers.writer_of(self.framed(value)).await);
        self.decode(self.writers.cached(self.framed(value)).map_or_else(fetch, Ok)?)
    }

    fn framed<'a>(&'a self, bytes: &'a [u8]) -> Framed<'a> {
        Framed { topic: self.topic.as_deref(), part: Part::Value, headers: &[], bytes }
    }

    fn decode(&self, written: Written<'_>) -> Result<T> {
        let (writer, datum) = written.map_err(unreadable)?;
        super::decode(writer.avro().map_err(unreadable)?, &self.schema, datum, None).map_err(unreadable)
    }
}

fn unreadable(why: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Schema, sanitize(&format!("cannot decode the record: {why}")))
}

impl<T> fmt::Debug for AvroReader<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AvroReader").field("record", &self.schema.name()).finish_non_exhaustive()
    }
}
