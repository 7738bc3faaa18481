use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::attempt::panic_text;
use crate::avro::{self, Schema};
use crate::text::tame;
use crate::{BoxError, Record, Result};

/// How a record's bytes become an event. Where one is expected, an Avro schema's text will do.
pub struct Decoder<T>(pub(super) Result<(Format, Decode<T>)>);

/// Which of a topic's records are meant for a decoder.
pub(super) enum Format {
    /// Those whose writer's schema has this one's name.
    Avro(Arc<Schema>),
    /// Those with this `event-type` header.
    Typed(String),
    /// All that no other decoder of the topic takes.
    Any,
}

type DecodeFn<T> = dyn Fn(Option<&Schema>, &[u8]) -> Result<T, BoxError> + Send + Sync;

pub(super) struct Decode<T>(Arc<DecodeFn<T>>);

impl<T: DeserializeOwned> Decoder<T> {
    /// Reads Avro in Confluent's framing, from the writer's schema into this one. It takes the
    /// records that have this schema's full name or one of its aliases.
    pub fn avro(schema: &str) -> Self {
        Self(Schema::parse(schema).map(Arc::new).map(|reader| {
            let format = Format::Avro(reader.clone());
            let decode = move |writer: Option<&Schema>, payload: &[u8]| {
                avro::decode(writer.ok_or("the writer's schema is unknown")?, &reader, avro::split_frame(payload)?.1)
            };
            (format, Decode(Arc::new(decode)))
        }))
    }

    /// Reads plain JSON.
    pub fn json() -> Self {
        Self::custom(|payload| serde_json::from_slice(payload))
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
        Self(Ok((Format::Any, Decode(Arc::new(move |_, payload| decode(payload).map_err(Into::into))))))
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

impl<T: DeserializeOwned> From<&str> for Decoder<T> {
    fn from(schema: &str) -> Self {
        Self::avro(schema)
    }
}

impl<T> fmt::Debug for Decoder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder").finish_non_exhaustive()
    }
}

impl Format {
    pub(super) fn event_type(&self) -> Option<&str> {
        match self {
            Self::Avro(schema) => schema.name(),
            Self::Typed(name) => Some(name),
            Self::Any => None,
        }
    }
}

impl<T> Decode<T> {
    /// `None` is a tombstone.
    pub(super) fn event(&self, writer: Option<&Schema>, record: &Record) -> Result<Option<T>, String> {
        let decode = || record.payload().map(|payload| self.0(writer, payload)).transpose();
        match catch_unwind(AssertUnwindSafe(decode)) {
            Ok(event) => event.map_err(|error| tame(&format!("cannot decode the record: {error}"))),
            Err(panic) => Err(panic_text("the decoder", &*panic)),
        }
    }
}

impl<T> Clone for Decode<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
