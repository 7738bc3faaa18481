//! Encodes a field's default value, which the schema gives as JSON, in Avro's binary form. A reader gets these bytes
//! for a field that the writer lacks. Nesting is limited, since a default may contain itself.

use serde_json::Value;

use super::schema::{Kind, Type};
use crate::codec::binary::{put_bytes, put_count, put_long};

/// Stops at defaults that contain themselves.
const MAX_DEPTH: u32 = 32;

pub(super) fn encode_default(of: Type<'_>, value: &Value) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    put(of, value, &mut out, MAX_DEPTH).map(|()| out)
}

fn put(of: Type<'_>, value: &Value, out: &mut Vec<u8>, depth: u32) -> Option<()> {
    let depth = depth.checked_sub(1)?;
    match &of.kind {
        Kind::Null => value.as_null()?,
        Kind::Boolean => out.push(value.as_bool()?.into()),
        Kind::Int => put_long(out, i32::try_from(value.as_i64()?).ok()?.into()),
        Kind::Long => put_long(out, value.as_i64()?),
        Kind::Float => out.extend((real(value)? as f32).to_le_bytes()),
        Kind::Double => out.extend(real(value)?.to_le_bytes()),
        Kind::String => put_bytes(out, value.as_str()?.as_bytes()),
        Kind::Bytes => put_bytes(out, &code_points(value)?),
        Kind::Fixed(size) => out.extend(code_points(value).filter(|bytes| bytes.len() == *size)?),
        Kind::Enum(choices) => put_count(out, choices.symbols.iter().position(|symbol| value == symbol)?),
        Kind::Array(item) => {
            for value in value.as_array()? {
                put_count(out, 1);
                put(of.at(*item), value, out, depth)?;
            }
            put_count(out, 0);
        }
        Kind::Map(item) => {
            for (key, value) in value.as_object()? {
                put_count(out, 1);
                put_bytes(out, key.as_bytes());
                put(of.at(*item), value, out, depth)?;
            }
            put_count(out, 0);
        }
        Kind::Record(record) => {
            let given = value.as_object()?;
            for field in &record.fields {
                put(of.at(field.node), given.get(&field.name).or(field.default.as_ref())?, out, depth)?;
            }
        }
        Kind::Union(_) => {
            let start = out.len();
            of.branches().find_map(|(index, branch)| {
                out.truncate(start);
                put_count(out, index);
                put(branch, value, out, depth)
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
