//! Avro in Confluent's framing, and the schema registry.

#[cfg(feature = "kafka")]
mod any_name;
#[cfg(feature = "kafka")]
mod binary;
#[cfg(feature = "kafka")]
mod defaults;
mod framing;
mod registry;
#[cfg(feature = "kafka")]
mod resolution;
mod schema;
#[cfg(feature = "kafka")]
mod shape;

use apache_avro::writer::datum::GenericDatumWriter;
#[cfg(feature = "kafka")]
pub(crate) use framing::split_frame;
pub use registry::Registry;
pub(crate) use schema::Schema;

use crate::BoxError;

pub(crate) fn encode(id: u32, schema: &Schema, event: &impl serde::Serialize) -> Result<Vec<u8>, BoxError> {
    let mut bytes = framing::prefix(id);
    let writer = GenericDatumWriter::builder(schema.root()).human_readable(schema.prefers_text).build()?;
    writer.write_ser(&mut bytes, event).map_err(explain)?;
    Ok(bytes)
}

/// Reads a datum that was written with `writer` as a `T`, which follows `reader`.
#[cfg(feature = "kafka")]
pub(crate) fn decode<T: serde::de::DeserializeOwned>(
    writer: &Schema,
    reader: &Schema,
    datum: &[u8],
) -> Result<T, BoxError> {
    let resolved = resolution::resolve(writer, reader, datum)?;
    let datum_reader = apache_avro::reader::datum::GenericDatumReader::builder(reader.root());
    let datum_reader = datum_reader.human_readable(reader.prefers_text).build()?;
    let event: any_name::AnyName<T> = datum_reader.read_deser(&mut &resolved[..]).map_err(explain)?;
    Ok(event.0)
}

/// Reads a datum for a person to look at.
#[cfg(feature = "kafka")]
pub(crate) fn to_json(writer: &Schema, datum: &[u8]) -> Result<serde_json::Value, BoxError> {
    let checked = resolution::resolve(writer, writer, datum)?;
    let datum_reader = apache_avro::reader::datum::GenericDatumReader::builder(writer.root()).build()?;
    Ok(datum_reader.read_value(&mut &checked[..]).and_then(TryInto::try_into).map_err(explain)?)
}

/// apache-avro's messages bury the cause behind a dump of the whole schema.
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
