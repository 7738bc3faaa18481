//! Turns a record's bytes into the event that a handler takes. A decoder's error or panic never ends the process.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::codec::avro::{self, Schema, framing};
use crate::model::text::{panic_text, sanitize};
use crate::{AvroSchema, BoxError, Header, Record, Result};

/// How a record's bytes become an event. Where one is expected, an Avro schema's text will do.
///
/// ```
/// # #[derive(serde::Deserialize)] struct Paid;
/// let paid = oncebox::Decoder::<Paid>::json().event_type("Paid");
/// let text = oncebox::Decoder::custom(|bytes| String::from_utf8(bytes.to_vec()));
/// ```
pub struct Decoder<T>(pub(crate) Result<(Format, Decode<T>)>);

/// Which of a topic's records are meant for a decoder.
pub(crate) enum Format {
    /// Those whose writer's schema has this one's name.
    Avro(Arc<Schema>),
    /// Those with this `event-type` header.
    Typed(String),
    /// All that no other decoder of the topic takes.
    Any,
}

type DecodeFn<T> = dyn Fn(Option<&Schema>, &[Header], &[u8]) -> Result<T, BoxError> + Send + Sync;

pub(crate) struct Decode<T>(Arc<DecodeFn<T>>);

impl<T: DeserializeOwned> Decoder<T> {
    /// Reads Avro in Confluent's framing, from the writer's schema into this one. It takes the
    /// records that have this schema's full name or one of its aliases.
    pub fn avro(schema: impl Into<AvroSchema>) -> Self {
        Self(Schema::parse(&schema.into()).map(Arc::new).map(|reader| {
            let format = Format::Avro(reader.clone());
            let decode = move |writer: Option<&Schema>, headers: &[Header], payload: &[u8]| {
                let (_, datum) = framing::unframe(headers, payload)?;
                avro::decode(writer.ok_or("the writer's schema is unknown")?, &reader, datum)
            };
            (format, Decode(Arc::new(decode)))
        }))
    }

    /// Reads plain JSON.
    pub fn json() -> Self {
        Self::custom(|payload| serde_json::from_slice(payload))
    }

    /// Reads the JSON of an ordinary Debezium outbox topic: with or without Kafka Connect's
    /// `schema` and `payload` envelope, and with the event expanded or as a string.
    pub fn debezium_json() -> Self {
        Self::custom(|payload| {
            let mut value: Value = serde_json::from_slice(payload)?;
            if value.as_object().is_some_and(|it| it.len() == 2 && it.contains_key("schema"))
                && let Some(inner) = value.get_mut("payload")
            {
                value = inner.take();
            }
            if let Value::String(text) = value { serde_json::from_str(&text) } else { serde_json::from_value(value) }
        })
    }
}

impl Decoder<Vec<u8>> {
    /// Takes the bytes as they are.
    pub fn raw() -> Self {
        Self::custom(|payload| Ok::<_, BoxError>(payload.to_vec()))
    }
}

impl<T> Decoder<T> {
    /// Reads events with your own function. An error makes the record a dead letter.
    pub fn custom<E: Into<BoxError>>(decode: impl Fn(&[u8]) -> Result<T, E> + Send + Sync + 'static) -> Self {
        Self(Ok((Format::Any, Decode(Arc::new(move |_, _, payload| decode(payload).map_err(Into::into))))))
    }

    /// Takes only records with this `event-type` header, so that a topic can carry several types.
    /// An Avro decoder goes by the record's name instead.
    #[must_use]
    pub fn event_type(self, name: &str) -> Self {
        Self(self.0.map(|(format, decode)| match format {
            Format::Avro(_) => (format, decode),
            Format::Typed(_) | Format::Any => (Format::Typed(name.to_owned()), decode),
        }))
    }
}

impl<T: DeserializeOwned, S: Into<AvroSchema>> From<S> for Decoder<T> {
    fn from(schema: S) -> Self {
        Self::avro(schema)
    }
}

impl<T> fmt::Debug for Decoder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder").finish_non_exhaustive()
    }
}

impl Format {
    pub(crate) fn event_type(&self) -> Option<&str> {
        match self {
            Self::Avro(schema) => schema.name(),
            Self::Typed(name) => Some(name),
            Self::Any => None,
        }
    }
}

impl<T> Decode<T> {
    /// `None` is a tombstone.
    pub(crate) fn event(&self, writer: Option<&Schema>, record: &Record) -> Result<Option<T>, String> {
        let decode = || record.payload().map(|payload| self.0(writer, &record.headers, payload)).transpose();
        match catch_unwind(AssertUnwindSafe(decode)) {
            Ok(event) => event.map_err(|error| sanitize(&format!("cannot decode the record: {error}"))),
            Err(panic) => Err(panic_text("the decoder", &*panic)),
        }
    }
}

impl<T> Clone for Decode<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
