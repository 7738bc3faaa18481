//! Turns an event into the bytes of a record that names its schema in the registry.

use std::fmt;

use serde::Serialize;

use crate::codec::avro::{self, Schema};
use crate::codec::definition::Definition;
use crate::{AvroSchema, BoxError, Result};

/// A schema, and how events are written with it, for [`Outbox::with_schema`](crate::Outbox::with_schema).
#[must_use]
pub struct Encoder<T>(pub(crate) Result<Encoding<T>>);

pub(super) type EncodeAfterPrefix<T> = dyn Fn(&[u8], &T) -> Result<Vec<u8>, BoxError> + Send + Sync;

pub(crate) struct Encoding<T> {
    pub(super) definition: Definition,
    /// What follows the schema id, wherever that is.
    pub(super) after_id: Vec<u8>,
    /// Of the events' type.
    pub(super) name: Option<String>,
    pub(super) media_type: Option<&'static str>,
    pub(super) encode: Box<EncodeAfterPrefix<T>>,
}

impl<T: Serialize> Encoder<T> {
    /// Writes Avro.
    pub fn avro(schema: impl Into<AvroSchema>) -> Self {
        let AvroSchema(definition) = schema.into();
        Self(Schema::parse(&definition).map(|schema| Encoding {
            definition,
            after_id: Vec::new(),
            name: schema.name().map(str::to_owned),
            media_type: Some("application/avro"),
            encode: Box::new(move |prefix, event| avro::encode(prefix, &schema, event)),
        }))
    }

    /// Writes JSON, and refuses an event that breaks the schema.
    #[cfg(feature = "json-schema")]
    pub fn json_schema(schema: impl Into<crate::JsonSchema>) -> Self {
        let crate::JsonSchema(definition) = schema.into();
        Self(crate::codec::json_schema::Checker::new(&definition).map(|checker| Encoding {
            definition,
            after_id: Vec::new(),
            name: checker.title.clone(),
            // After a prefix, the bytes are no JSON.
            media_type: None,
            encode: Box::new(move |prefix, event| {
                let mut bytes = prefix.to_vec();
                serde_json::to_writer(&mut bytes, event)?;
                checker.check(&bytes[prefix.len()..]).map(|()| bytes)
            }),
        }))
    }
}

#[cfg(feature = "protobuf")]
impl<T: prost::Message> Encoder<T> {
    /// Writes the message with this full name, such as `shop.Paid`. `T` must be what prost 0.14 has made of that message.
    pub fn protobuf(schema: impl Into<crate::ProtobufSchema>, message: &str) -> Self {
        let crate::ProtobufSchema(definition) = schema.into();
        let indexes = crate::codec::protobuf::Messages::parse(definition.clone()).and_then(|it| it.indexes_of(message));
        let invalid = |why: String| crate::Error::new(crate::ErrorKind::Schema, crate::model::text::sanitize(&why));
        Self(indexes.map_err(invalid).map(|indexes| Encoding {
            definition,
            after_id: indexes,
            name: Some(message.to_owned()),
            media_type: Some("application/protobuf"),
            encode: Box::new(move |prefix, event: &T| {
                let mut bytes = prefix.to_vec();
                event.encode(&mut bytes)?;
                Ok(bytes)
            }),
        }))
    }
}

impl<T> fmt::Debug for Encoder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encoder").finish_non_exhaustive()
    }
}
