//! Writes a Rust value that has no parts, as whichever Avro type holds it without loss.

use super::mismatch::Mismatch;
use super::wide_integer_size;
use crate::codec::avro::logical::Logical;
use crate::codec::avro::schema::{Kind, Type};
use crate::codec::binary::{Problem, put_bytes, put_count, put_long};

#[derive(Clone, Copy)]
pub(super) enum Scalar<'v> {
    Null,
    Bool(bool),
    /// One whose Rust type always fits an int.
    Int(i32),
    Long(i64),
    /// With the name of its Rust type, and its bytes from the least significant on.
    Wide(Option<i64>, &'static str, &'v [u8]),
    Float(f32),
    Double(f64),
    Text(&'v str),
    Bytes(&'v [u8]),
}

impl Scalar<'_> {
    /// Of a union's branches, the value's own type comes first, and then the first that can hold it.
    pub(super) fn write(self, to: Type<'_>, out: &mut Vec<u8>) -> Result<(), Mismatch> {
        if !to.is_union() {
            return if self.put(to, out)? { Ok(()) } else { Err(Mismatch::of_type(self.noun(), to)) };
        }
        let (start, mut refusal) = (out.len(), None);
        let own = to.branches().filter(|&(_, branch)| self.is_own_type(branch));
        let is_real = |branch: Type<'_>| matches!(branch.kind, Kind::Float | Kind::Double);
        let others = [false, true].into_iter().flat_map(|real| to.branches().filter(move |it| is_real(it.1) == real));
        for (index, branch) in own.chain(others) {
            put_count(out, index);
            match self.put(branch, out) {
                Ok(true) => return Ok(()),
                refused => refusal = refusal.or(refused.err()),
            }
            out.truncate(start);
        }
        Err(refusal.map_or_else(|| Mismatch::of_type(self.noun(), to), Mismatch::from))
    }

    pub(super) fn is_own_type(self, of: Type<'_>) -> bool {
        match (self, &of.kind) {
            (Self::Wide(_, rust_type, _), _) => wide_integer_size(of, rust_type).is_some(),
            (Self::Null, Kind::Null)
            | (Self::Bool(_), Kind::Boolean)
            | (Self::Int(_), Kind::Int)
            | (Self::Long(_), Kind::Long)
            | (Self::Float(_), Kind::Float)
            | (Self::Double(_), Kind::Double)
            | (Self::Text(_), Kind::String)
            | (Self::Bytes(_), Kind::Bytes | Kind::Fixed(_)) => true,
            _ => false,
        }
    }

    /// Returns `false` if no value of this Rust type fits.
    fn put(self, to: Type<'_>, out: &mut Vec<u8>) -> Result<bool, Problem> {
        use Scalar::*;
        match (self, &to.kind, to.logical) {
            (Null, Kind::Null, _) => {}
            (Bool(value), Kind::Boolean, _) => out.push(value.into()),
            (Wide(_, name, bytes), ..) if wide_integer_size(to, name) == Some(bytes.len()) => out.extend(bytes),
            (Wide(Some(value), ..), ..) => return Long(value).put(to, out),
            (Wide(None, ..), Kind::Int | Kind::Long, _) => return Err(format!("the number is too large for {to}")),
            (Int(value), Kind::Int, _) => put_long(out, value.into()),
            (Int(value), ..) => return Long(value.into()).put(to, out),
            // Such a number is a timestamp, as chrono's `ts_seconds` writes it.
            (Long(value), _, Some(date @ Logical::Date)) if date.number_as_text(value).is_err() => return Ok(false),
            (Long(value), Kind::Int, _) if i32::try_from(value).is_err() => {
                return Err(format!("the number is too large for {to}"));
            }
            (Long(value), Kind::Int | Kind::Long, _) => put_long(out, value),
            (Long(value), Kind::Float | Kind::Double, _) if value as f64 as i128 == i128::from(value) => {
                return Double(value as f64).put(to, out);
            }
            // With decimal places, it might mean units or hundredths.
            (Long(value), _, Some(Logical::Decimal { scale: 0, .. })) => return Text(&value.to_string()).put(to, out),
            (Float(value), Kind::Float, _) => out.extend(value.to_le_bytes()),
            (Float(value), Kind::Double, _) => out.extend(f64::from(value).to_le_bytes()),
            (Double(value), Kind::Double, _) => out.extend(value.to_le_bytes()),
            (Double(value), Kind::Float, _) => out.extend(as_float(value)?.to_le_bytes()),
            (Double(value), _, Some(logical)) if logical.is_decimal() => return Text(&value.to_string()).put(to, out),
            (Text(text), Kind::String, _) => put_bytes(out, text.as_bytes()),
            (Text(text), Kind::Enum(choices), _) => {
                let index = choices.symbols.iter().position(|symbol| symbol == text);
                put_count(out, index.ok_or_else(|| format!("the enum {to} has no symbol `{text}`"))?);
            }
            (Text(text), Kind::Int | Kind::Long, Some(logical)) => put_long(out, logical.number_from_text(text)?),
            (Text(text), kind, Some(logical)) => {
                let size = if let Kind::Fixed(size) = kind { Some(*size) } else { None };
                return Bytes(&logical.bytes_from_text(text, size)?).put(to, out);
            }
            (Bytes([]), _, Some(Logical::Decimal { .. })) => return Err("a decimal needs at least one byte".to_owned()),
            (Bytes(bytes), Kind::Bytes, _) => put_bytes(out, bytes),
            (Bytes(bytes), &Kind::Fixed(size), _) if bytes.len() == size => out.extend(bytes),
            (Bytes(bytes), Kind::Fixed(_), _) => {
                return Err(format!("{} bytes do not fit the schema's {to}", bytes.len()));
            }
            (Bytes(bytes), Kind::String, Some(id @ Logical::Uuid)) => {
                put_bytes(out, id.bytes_as_text(bytes)?.as_bytes())
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Null => "`None` or null",
            Self::Bool(_) => "a bool",
            Self::Int(_) | Self::Long(_) | Self::Wide(..) => "an integer",
            Self::Float(_) | Self::Double(_) => "a floating-point number",
            Self::Text(_) => "text",
            Self::Bytes(_) => "a string of bytes",
        }
    }
}

/// JSON has only doubles. One counts as a float if it is that exactly, or prints like one.
fn as_float(value: f64) -> Result<f32, String> {
    let float = value as f32;
    if value.is_nan() || f64::from(float) == value || float.to_string() == value.to_string() {
        return Ok(float);
    }
    Err("the number has more digits than the schema's float: use `f32`".to_owned())
}
