//! Writes and reads Confluent's framing, which names the schema of a record's value or key. A magic byte and the
//! schema's id or GUID stand before the datum, or in a header, which then takes precedence.

use std::fmt;

use uuid::Uuid;

use crate::model::header::{self, Header};

const MAGIC_ID: u8 = 0;
const MAGIC_GUID: u8 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum SchemaId {
    Number(u32),
    Guid(Uuid),
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(id) => write!(f, "schema id {id}"),
            Self::Guid(guid) => write!(f, "schema GUID {guid}"),
        }
    }
}

/// A part of a record that can have a schema.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Key,
    Value,
}

impl Part {
    /// The subject by Confluent's default strategy.
    pub(crate) fn subject(self, topic: &str) -> String {
        format!("{topic}-{}", if self == Self::Key { "key" } else { "value" })
    }

    /// Returns the schema's id and the datum.
    pub(crate) fn unframe<'p>(self, headers: &[Header], bytes: &'p [u8]) -> Result<(SchemaId, &'p [u8]), String> {
        let (name, what) = match self {
            Self::Key => (header::KEY_SCHEMA_ID, "the key is not"),
            Self::Value => (header::SCHEMA_ID, "not"),
        };
        match header::last(headers, name) {
            Some(mark) => {
                split(mark).map(|(id, _)| (id, bytes)).map_err(|why| format!("the header `{name}` is corrupt: {why}"))
            }
            None => split(bytes).map_err(|why| format!("{what} in Confluent's framing: {why}")),
        }
    }
}

/// What follows the id, if a header names the value's schema. Protobuf has its message indexes there.
#[cfg(feature = "protobuf")]
pub(super) fn after_id_in_header(headers: &[Header]) -> Option<&[u8]> {
    split(header::last(headers, header::SCHEMA_ID)?).ok().map(|(_, rest)| rest)
}

/// The prefix, or the header's value.
pub(crate) fn mark(id: u32) -> [u8; 5] {
    let [a, b, c, d] = id.to_be_bytes();
    [MAGIC_ID, a, b, c, d]
}

fn split(bytes: &[u8]) -> Result<(SchemaId, &[u8]), String> {
    let too_few = || format!("{} bytes are too few for a schema id", bytes.len());
    match bytes.split_first().ok_or_else(too_few)? {
        (&MAGIC_ID, rest) => {
            let (id, datum) = rest.split_first_chunk().ok_or_else(too_few)?;
            // Registries number schemas with a signed integer, and answer others as a wrong path.
            let id = i32::from_be_bytes(*id);
            Ok((SchemaId::Number(id.try_into().map_err(|_| format!("the schema id {id} is out of range"))?), datum))
        }
        (&MAGIC_GUID, rest) => {
            let (guid, datum) = rest.split_first_chunk().ok_or_else(too_few)?;
            Ok((SchemaId::Guid(Uuid::from_bytes(*guid)), datum))
        }
        (first, _) => Err(format!("the magic byte is {first:#04x}, not 0x00 or 0x01")),
    }
}
