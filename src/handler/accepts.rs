//! Says which of a topic's records are meant for a decoder.

use std::sync::Arc;

use crate::codec::avro::Schema;
use crate::codec::definition::Format;

/// With nothing set, a decoder takes all records that no other decoder of the topic takes.
#[derive(Default)]
pub(crate) struct Accepts {
    /// The `event-type` header, or a CloudEvent's type.
    pub event_type: Option<String>,
    pub value: Option<ReaderSchema>,
    pub key: Option<Arc<Schema>>,
    pub is_cloud_event: bool,
}

/// What a decoder knows of the schema that it reads.
#[cfg_attr(not(all(feature = "json-schema", feature = "protobuf")), allow(dead_code))]
pub(crate) enum ReaderSchema {
    Avro(Arc<Schema>),
    /// With its title.
    Json(Option<String>),
    /// With the message's full name.
    Protobuf(String),
}

impl Accepts {
    pub(super) fn by_schema(schema: ReaderSchema) -> Self {
        Self { value: Some(schema), ..Self::default() }
    }

    /// The type of its events, unless it takes any.
    pub(crate) fn name(&self) -> Option<&str> {
        match &self.value {
            Some(schema) if !self.is_cloud_event => schema.name(),
            _ => self.event_type.as_deref(),
        }
    }

    pub(crate) fn needs_registry(&self) -> bool {
        self.value.is_some() || self.key.is_some()
    }
}

impl ReaderSchema {
    pub(crate) fn format(&self) -> Format {
        match self {
            Self::Avro(_) => Format::Avro,
            Self::Json(_) => Format::Json,
            Self::Protobuf(_) => Format::Protobuf,
        }
    }

    fn name(&self) -> Option<&str> {
        match self {
            Self::Avro(schema) => schema.name(),
            Self::Json(title) => title.as_deref(),
            Self::Protobuf(name) => Some(name),
        }
    }

    /// Whether it reads events of this name, in its own format. Where several types are expected, the same name in
    /// another namespace may be another type.
    pub(crate) fn answers_to(&self, name: Option<&str>, is_only_type: bool) -> bool {
        match self {
            Self::Avro(schema) => schema.answers_to(name) || is_only_type && schema.is_namesake_of(name),
            // A title is optional.
            Self::Json(title) => title.is_none() || title.as_deref() == name || is_only_type && name.is_none(),
            Self::Protobuf(own) => name
                .is_some_and(|name| own == name || is_only_type && own.rsplit('.').next() == name.rsplit('.').next()),
        }
    }
}
