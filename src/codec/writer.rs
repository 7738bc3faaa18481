//! Defines the schema that a record was written with, parsed as far as a reader needs it.

use std::sync::Arc;

use super::avro::Schema;
use super::definition::{Definition, Format};
use crate::model::header::Header;

pub(crate) enum WriterSchema {
    Avro(Arc<Schema>),
    /// With its title.
    Json(Option<String>),
    #[cfg(feature = "protobuf")]
    Protobuf(super::protobuf::Messages),
}

impl WriterSchema {
    pub(super) fn parse(definition: Definition) -> Result<Self, String> {
        match definition.format {
            Format::Avro => Schema::parse_lax(&definition).map(|it| Self::Avro(it.into())).map_err(|it| it.to_string()),
            Format::Json => Ok(Self::Json(super::json::title(&definition.text))),
            #[cfg(feature = "protobuf")]
            Format::Protobuf => super::protobuf::Messages::parse(definition).map(Self::Protobuf),
            #[cfg(not(feature = "protobuf"))]
            Format::Protobuf => Err("it is Protobuf, which needs oncebox's Cargo feature `protobuf`".to_owned()),
        }
    }

    pub(crate) fn format(&self) -> Format {
        match self {
            Self::Avro(_) => Format::Avro,
            Self::Json(_) => Format::Json,
            #[cfg(feature = "protobuf")]
            Self::Protobuf(_) => Format::Protobuf,
        }
    }

    /// The type of the event in `datum`: its record's or its message's full name, or the schema's title.
    #[cfg_attr(not(feature = "protobuf"), allow(unused_variables))]
    pub(crate) fn name_of(&self, headers: &[Header], datum: &[u8]) -> Result<Option<&str>, String> {
        match self {
            Self::Avro(schema) => Ok(schema.name_of(datum)),
            Self::Json(title) => Ok(title.as_deref()),
            #[cfg(feature = "protobuf")]
            Self::Protobuf(messages) => messages.name_of(headers, datum).map(Some),
        }
    }

    pub(crate) fn avro(&self) -> Result<&Schema, String> {
        if let Self::Avro(schema) = self { Ok(schema) } else { Err(format!("it is {}, not Avro", self.format())) }
    }
}
