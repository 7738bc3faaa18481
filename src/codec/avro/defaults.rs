//! Encodes a field's default value, which the schema gives as JSON, in Avro's binary form. A reader gets these bytes
//! for a field that the writer lacks. Nesting is limited, since a default may contain itself.

use apache_avro::Schema as Node;
use serde_json::Value;

use super::Schema;
use super::binary::{put_bytes, put_count, put_long};
use super::shape::Shape;

/// Stops at defaults that contain themselves.
const MAX_DEPTH: u32 = 32;

pub(super) fn encode_default(schema: &Schema, node: &Node, value: &Value) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    put(schema, node, value, &mut out, MAX_DEPTH).map(|()| out)
}

fn put(schema: &Schema, node: &Node, value: &Value, out: &mut Vec<u8>, depth: u32) -> Option<()> {
    let depth = depth.checked_sub(1)?;
    match schema.shape(node).ok()? {
        Shape::Null => value.as_null()?,
        Shape::Boolean => out.push(value.as_bool()?.into()),
        Shape::Int => put_long(out, i32::try_from(value.as_i64()?).ok()?.into()),
        Shape::Long => put_long(out, value.as_i64()?),
        Shape::Float => out.extend((real(value)? as f32).to_le_bytes()),
        Shape::Double => out.extend(real(value)?.to_le_bytes()),
        Shape::String => put_bytes(out, value.as_str()?.as_bytes()),
        Shape::Bytes => put_bytes(out, &code_points(value)?),
        Shape::Fixed(fixed) => out.extend(code_points(value).filter(|bytes| bytes.len() == fixed.size)?),
        Shape::Enum(choices) => put_count(out, choices.symbols.iter().position(|symbol| value == symbol)?),
        Shape::Array(item) => {
            for value in value.as_array()? {
                put_count(out, 1);
                put(schema, item, value, out, depth)?;
            }
            put_count(out, 0);
        }
        Shape::Map(item) => {
            for (key, value) in value.as_object()? {
                put_count(out, 1);
                put_bytes(out, key.as_bytes());
                put(schema, item, value, out, depth)?;
            }
            put_count(out, 0);
        }
        Shape::Record(record) => {
            let given = value.as_object()?;
            for field in &record.fields {
                put(schema, &field.schema, given.get(&field.name).or(field.default.as_ref())?, out, depth)?;
            }
        }
        Shape::Union(branches) => {
            let start = out.len();
            branches.iter().enumerate().find_map(|(index, branch)| {
                out.truncate(start);
                put_count(out, index);
                put(schema, branch, value, out, depth)
            })?;
        }
    }
    Some(())
}

/// JSON has no NaN or infinity, so schemas spell them as text.
fn real(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

/// Bytes are given as the code points 0 to 255.
fn code_points(value: &Value) -> Option<Vec<u8>> {
    value.as_str()?.chars().map(|character| u8::try_from(character).ok()).collect()
}
