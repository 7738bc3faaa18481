//! Encodes and decodes Avro. No datum is trusted: each is checked before serde reads it.
//!
//! - [`definition`] is a schema as the user gives it, or as [`derive`] makes it from a type. [`parse`] turns it into a
//!   [`schema`].
//! - [`resolution`] converts a datum from the writer's schema to the reader's, with the help of [`matching`] and
//!   [`defaults`]. `compatibility` predicts its errors.
//! - [`mapping`] takes Rust values to and from a datum, and [`logical`] gives decimals, times and ids their text.
//!   [`fit`] tries a type on [`samples`], to find a mismatch before a record does.
//! - [`reader`] offers all this to a consumer loop of the user's own.

#[cfg(feature = "kafka")]
pub(crate) mod compatibility;
mod defaults;
mod definition;
pub mod derive;
pub(crate) mod fit;
mod logical;
mod mapping;
mod matching;
mod parse;
mod reader;
mod resolution;
mod samples;
mod schema;

use std::borrow::Cow;

use serde::de::DeserializeOwned;

pub use self::definition::AvroSchema;
use self::mapping::Purpose;
pub use self::reader::AvroReader;
use self::schema::Kind;
pub(crate) use self::schema::Schema;
use super::binary::{Input, put_bytes};
use crate::BoxError;
use crate::model::header::{self, Header};

pub(crate) fn encode(prefix: &[u8], schema: &Schema, event: &impl serde::Serialize) -> Result<Vec<u8>, BoxError> {
    let mut bytes = Vec::with_capacity(128);
    bytes.extend(prefix);
    mapping::write(schema.root(), event, &mut bytes)?;
    Ok(bytes)
}

/// Reads a datum that was written with `writer` as a `T`, which follows `reader`. `headers` are those of its record, if
/// they are known.
pub(crate) fn decode<T: DeserializeOwned>(
    writer: &Schema,
    reader: &Schema,
    datum: &[u8],
    headers: Option<&[Header]>,
) -> Result<T, BoxError> {
    let resolved = resolution::resolve(writer, reader, &with_length(writer, datum, headers))?;
    Ok(mapping::read(reader.root(), &resolved, Purpose::Handler)?)
}

/// Reads a datum for a person to look at: times are text, and bytes hexadecimal.
pub(crate) fn show(writer: &Schema, datum: &[u8]) -> Result<serde_json::Value, BoxError> {
    let checked = resolution::resolve(writer, writer, &with_length(writer, datum, None))?;
    Ok(mapping::read(writer.root(), &checked, Purpose::Person)?)
}

/// Where the whole schema is `bytes`, Confluent's serializers write no length. oncebox writes one, as Avro's
/// specification says, and its records are known by their header.
fn with_length<'d>(writer: &Schema, datum: &'d [u8], headers: Option<&[Header]>) -> Cow<'d, [u8]> {
    let may_be_ours = || headers.is_none_or(|headers| header::last(headers, header::ENQUEUED_AT).is_some());
    let mut input = Input(datum);
    if !matches!(writer.root().kind, Kind::Bytes) || may_be_ours() && input.bytes().is_ok() && input.0.is_empty() {
        return datum.into();
    }
    let mut complete = Vec::new();
    put_bytes(&mut complete, datum);
    complete.into()
}

#[cfg(all(test, feature = "kafka"))]
mod tests;
