//! Encodes and decodes Avro events in Confluent's framing. No datum is trusted: each is checked before serde reads
//! it.
//!
//! - [`definition`] is a schema as the user gives it, and [`schema`] is its parsed form.
//! - [`framing`] finds a record's schema id, and [`writers`] fetches and caches that schema.
//! - [`resolution`] converts a datum from the writer's schema to the reader's, with the help of [`shape`],
//!   [`matching`], [`defaults`] and [`binary`]. [`compatibility`] predicts its errors, and [`any_name`] adapts the
//!   result to serde.
//! - [`reader`] offers all this to a consumer loop of the user's own.

mod any_name;
mod binary;
#[cfg(feature = "kafka")]
pub(crate) mod compatibility;
mod defaults;
mod definition;
pub(crate) mod framing;
mod matching;
mod reader;
mod resolution;
mod schema;
mod shape;
mod writers;

pub use self::definition::AvroSchema;
pub use self::reader::AvroReader;
pub(crate) use self::schema::Schema;
#[cfg(feature = "kafka")]
pub(crate) use self::writers::Lookup;
pub(crate) use self::writers::WriterSchemas;
use crate::BoxError;

pub(crate) fn encode(prefix: &[u8], schema: &Schema, event: &impl serde::Serialize) -> Result<Vec<u8>, BoxError> {
    let mut bytes = Vec::with_capacity(128);
    bytes.extend(prefix);
    schema.writer().write_ser(&mut bytes, event).map_err(explain)?;
    Ok(bytes)
}

/// Reads a datum that was written with `writer` as a `T`, which follows `reader`.
pub(crate) fn decode<T: serde::de::DeserializeOwned>(
    writer: &Schema,
    reader: &Schema,
    datum: &[u8],
) -> Result<T, BoxError> {
    let resolved = resolution::resolve(writer, reader, datum)?;
    let event: any_name::AnyName<T> = reader.reader().read_deser(&mut &resolved[..]).map_err(explain)?;
    Ok(event.0)
}

/// Reads a datum for a person to look at.
pub(crate) fn to_json(writer: &Schema, datum: &[u8]) -> Result<serde_json::Value, BoxError> {
    let checked = resolution::resolve(writer, writer, datum)?;
    Ok(writer.reader().read_value(&mut &checked[..]).and_then(TryInto::try_into).map_err(explain)?)
}

/// apache-avro's messages hide the cause behind a dump of the whole schema.
fn explain(error: apache_avro::Error) -> String {
    use apache_avro::error::Details;
    match error.into_details() {
        Details::SerializeRecordFieldWithSchema { field_name, error, .. } => format!("field `{field_name}`: {error}"),
        Details::MissingDefaultForSkippedField { field_name, .. } => {
            format!("the Rust type lacks the schema's field `{field_name}`")
        }
        Details::GetField(name) => format!("the schema lacks the Rust type's field `{name}`"),
        Details::SerializeValueWithSchema { value_type, value, schema }
        | Details::DeserializeSchemaAware { value_type, value, schema } => {
            format!("Rust's {value_type} does not fit the schema's {schema}: {value}")
        }
        other => other.to_string(),
    }
}

#[cfg(all(test, feature = "kafka"))]
mod tests;
