//! Maps Rust values to a datum of one schema and back, through serde.
//!
//! apache-avro's own mapping picks a union's branch by position alone, and knows nothing of logical types. This one
//! takes all that it takes. [`write`] and [`read`] handle single values, with [`write_parts`] and [`read_parts`] for
//! what is inside records, arrays and maps. [`variants`] pairs an enum's variants with a union's branches, and
//! [`read_logical`] gives logical types as text.

mod mismatch;
mod read;
mod read_logical;
mod read_parts;
mod scalars;
mod variants;
mod write;
mod write_parts;

pub(super) use self::mismatch::{Mismatch, Reason};
pub(super) use self::read::{Purpose, read};
pub(super) use self::write::write;
use super::schema::{Kind, Type};

/// serde's `is_human_readable`, by which a `Uuid` chooses between text and bytes. Where the type does not tell, the
/// answer is that of release 0.1.0.
fn wants_text(of: Type<'_>) -> bool {
    match of.kind {
        Kind::String => true,
        Kind::Bytes | Kind::Fixed(_) if of.logical.is_none_or(|logical| !logical.is_decimal()) => false,
        _ => !of.schema.has_binary_uuid,
    }
}

/// The size of the `fixed` that apache-avro's derive macro gives to this integer type, if `of` is that.
fn wide_integer_size(of: Type<'_>, rust_type: &str) -> Option<usize> {
    let is_named = of.name.strip_prefix("org.apache.avro.rust.") == Some(rust_type);
    if let Kind::Fixed(size) = of.kind { is_named.then_some(size) } else { None }
}
