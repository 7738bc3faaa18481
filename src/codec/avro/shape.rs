//! Reduces a type of a schema to what decides its binary encoding: references are followed, and logical types are
//! stripped. Schema resolution compares these shapes.

use apache_avro::Schema as Node;
use apache_avro::schema::{DecimalSchema, EnumSchema, FixedSchema, InnerDecimalSchema, RecordSchema, UuidSchema};

use super::Schema;
use super::binary::Problem;

#[derive(Clone, Copy)]
pub(super) enum Shape<'s> {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Fixed(&'s FixedSchema),
    Enum(&'s EnumSchema),
    Array(&'s Node),
    Map(&'s Node),
    Union(&'s [Node]),
    Record(&'s RecordSchema),
}

impl Schema {
    pub(super) fn follow<'s>(&'s self, node: &'s Node) -> Result<&'s Node, Problem> {
        match node {
            Node::Ref { name } => {
                self.names().get(name).copied().ok_or_else(|| format!("the type `{name}` is not defined"))
            }
            _ => Ok(node),
        }
    }

    pub(super) fn shape<'s>(&'s self, node: &'s Node) -> Result<Shape<'s>, Problem> {
        Ok(match node {
            Node::Ref { .. } => return self.shape(self.follow(node)?),
            Node::Null => Shape::Null,
            Node::Boolean => Shape::Boolean,
            Node::Int | Node::Date | Node::TimeMillis => Shape::Int,
            Node::Long
            | Node::TimeMicros
            | Node::TimestampMillis
            | Node::TimestampMicros
            | Node::TimestampNanos
            | Node::LocalTimestampMillis
            | Node::LocalTimestampMicros
            | Node::LocalTimestampNanos => Shape::Long,
            Node::Float => Shape::Float,
            Node::Double => Shape::Double,
            Node::Bytes
            | Node::BigDecimal
            | Node::Uuid(UuidSchema::Bytes)
            | Node::Decimal(DecimalSchema { inner: InnerDecimalSchema::Bytes, .. }) => Shape::Bytes,
            Node::String | Node::Uuid(UuidSchema::String) => Shape::String,
            Node::Fixed(fixed)
            | Node::Duration(fixed)
            | Node::Uuid(UuidSchema::Fixed(fixed))
            | Node::Decimal(DecimalSchema { inner: InnerDecimalSchema::Fixed(fixed), .. }) => Shape::Fixed(fixed),
            Node::Enum(symbols) => Shape::Enum(symbols),
            Node::Array(array) => Shape::Array(&array.items),
            Node::Map(map) => Shape::Map(&map.types),
            Node::Union(union) => Shape::Union(union.variants()),
            Node::Record(record) => Shape::Record(record),
        })
    }
}
