//! Turns a record's bytes into the event that a handler takes. A decoder's error or panic never ends the process.

use std::any::type_name;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::accepts::{Accepts, ReaderSchema};
use crate::codec::avro::{self, Schema, fit};
use crate::codec::framing::Part;
use crate::codec::json;
use crate::codec::writer::WriterSchema;
use crate::model::cloud_event;
use crate::model::text::{panic_text, sanitize};
use crate::{AvroSchema, BoxError, Record, Result};

/// How a record's bytes become an event. Where one is expected, an Avro schema's text will do.
///
/// ```
/// # #[derive(serde::Deserialize)] struct Paid;
/// let paid = oncebox::Decoder::<Paid>::json().event_type("Paid");
/// let text = oncebox::Decoder::custom(|bytes| String::from_utf8(bytes.to_vec()));
/// ```
pub struct Decoder<T>(pub(crate) Result<(Accepts, Decode<T>)>);

/// The schemas that a record was written with, as far as its decoder needs them.
#[derive(Default)]
pub(crate) struct Writers {
    pub key: Option<Arc<WriterSchema>>,
    pub value: Option<Arc<WriterSchema>>,
}

type DecodeFn<T> = dyn Fn(&Writers, &Record) -> Result<Option<T>, BoxError> + Send + Sync;

pub(crate) struct Decode<T>(Arc<DecodeFn<T>>);

impl<T: DeserializeOwned> Decoder<T> {
    /// Reads Avro in Confluent's framing, from the writer's schema into this one. It takes the
    /// records that have this schema's full name or one of its aliases.
    ///
    /// If `T` can read no record of the schema, the consumer does not start. If it can read only some, a warning says so.
    pub fn avro(schema: impl Into<AvroSchema>) -> Self {
        Self(fitting_schema::<T>(schema.into()).map(|reader| {
            let accepts = Accepts::by_schema(ReaderSchema::Avro(reader.clone()));
            (
                accepts,
                Decode::of_value(move |writers, record, value| read_avro(Part::Value, writers, &reader, record, value)),
            )
        }))
    }

    /// Reads JSON, plain or in Confluent's framing. It needs no registry.
    pub fn json() -> Self {
        Self::custom(|payload| json::decode(payload))
    }

    /// Reads JSON in Confluent's framing, and checks it against this schema. It takes the records whose schema has this
    /// one's title, or none.
    #[cfg(feature = "json-schema")]
    pub fn json_schema(schema: impl Into<crate::JsonSchema>) -> Self {
        Self(crate::codec::json_schema::Checker::new(&schema.into().0).map(|checker| {
            let accepts = Accepts::by_schema(ReaderSchema::Json(checker.title.clone()));
            let decode = move |_: &Writers, _: &Record, value: &[u8]| {
                checker.check(json::bare(value))?;
                Ok(json::decode(value)?)
            };
            (accepts, Decode::of_value(decode))
        }))
    }

    /// Reads the JSON of an ordinary Debezium outbox topic: with or without Kafka Connect's
    /// `schema` and `payload` envelope, and with the event expanded or as a string.
    pub fn debezium_json() -> Self {
        Self::custom(|payload| {
            let mut value: Value = json::decode(payload)?;
            if value.as_object().is_some_and(|it| it.len() == 2 && it.contains_key("schema"))
                && let Some(inner) = value.get_mut("payload")
            {
                value = inner.take();
            }
            if let Value::String(text) = value { serde_json::from_str(&text) } else { serde_json::from_value(value) }
        })
    }
}

#[cfg(feature = "protobuf")]
impl<T: prost::Message + Default> Decoder<T> {
    /// Reads Protobuf in Confluent's framing. It takes the messages with this full name, such as `shop.Paid`.
    pub fn protobuf(message: &str) -> Self {
        let decode = |_: &Writers, record: &Record, value: &[u8]| {
            crate::codec::protobuf::decode(&record.headers, Part::Value.unframe(&record.headers, value)?.1)
        };
        Self(Ok((Accepts::by_schema(ReaderSchema::Protobuf(message.to_owned())), Decode::of_value(decode))))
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
        Self(Ok((Accepts::default(), Decode::of_value(move |_, _, value| decode(value).map_err(Into::into)))))
    }

    /// Like [`custom`](Self::custom), for a function that sees the key and the headers too. It also gets tombstones.
    pub fn custom_record<E: Into<BoxError>>(decode: impl Fn(&Record) -> Result<T, E> + Send + Sync + 'static) -> Self {
        Self(Ok((Accepts::default(), Decode(Arc::new(move |_, record| decode(record).map(Some).map_err(Into::into))))))
    }

    /// Takes only records with this `event-type` header, or CloudEvents of this type, so that a topic can carry several
    /// types. Outside CloudEvents, a decoder with a schema goes by the schema's name instead.
    #[must_use]
    pub fn event_type(self, name: &str) -> Self {
        Self(self.0.map(|(accepts, decode)| (Accepts { event_type: Some(name.to_owned()), ..accepts }, decode)))
    }
}

impl<T: 'static> Decoder<T> {
    /// Takes CloudEvents, in binary or structured mode, and decodes their data.
    ///
    /// On a topic with such a decoder, a CloudEvent's message id is its source, a space and its id.
    #[must_use]
    pub fn cloud_events(self) -> Self {
        Self(self.0.map(|(accepts, Decode(decode))| {
            let decode = move |writers: &Writers, record: &Record| match cloud_event::read(record) {
                Some(event) => decode(writers, &*event?),
                None => decode(writers, record),
            };
            (Accepts { is_cloud_event: true, ..accepts }, Decode(Arc::new(decode)))
        }))
    }

    /// Also reads the key, as Avro in Confluent's framing. The handler gets the key and the event, which is `None` for a
    /// tombstone.
    #[must_use]
    pub fn with_avro_key<K: DeserializeOwned>(self, schema: impl Into<AvroSchema>) -> Decoder<(K, Option<T>)> {
        Decoder(self.0.and_then(|(accepts, Decode(decode))| {
            let reader = fitting_schema::<K>(schema.into())?;
            let accepts = Accepts { key: Some(reader.clone()), ..accepts };
            let decode = move |writers: &Writers, record: &Record| {
                let key = read_avro(Part::Key, writers, &reader, record, record.key().ok_or("it has no key")?);
                Ok(Some((key.map_err(|error| format!("its key: {error}"))?, decode(writers, record)?)))
            };
            Ok((accepts, Decode(Arc::new(decode))))
        }))
    }
}

fn fitting_schema<T: DeserializeOwned>(schema: AvroSchema) -> Result<Arc<Schema>> {
    let schema = Schema::parse(&schema.0)?;
    fit::of_reader::<T>(&schema).report(type_name::<T>()).map(|()| Arc::new(schema))
}

fn read_avro<T: DeserializeOwned>(
    part: Part,
    writers: &Writers,
    reader: &Schema,
    record: &Record,
    bytes: &[u8],
) -> Result<T, BoxError> {
    let (_, datum) = part.unframe(&record.headers, bytes)?;
    let writer = if part == Part::Key { &writers.key } else { &writers.value };
    avro::decode(writer.as_ref().ok_or("the writer's schema is unknown")?.avro()?, reader, datum, Some(&record.headers))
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

impl<T> Decode<T> {
    fn of_value(decode: impl Fn(&Writers, &Record, &[u8]) -> Result<T, BoxError> + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |writers, record| record.payload().map(|value| decode(writers, record, value)).transpose()))
    }

    /// `None` is a tombstone.
    pub(crate) fn event(&self, writers: &Writers, record: &Record) -> Result<Option<T>, String> {
        match catch_unwind(AssertUnwindSafe(|| self.0(writers, record))) {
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
