//! Names Avro's logical types for a derived schema.
//!
//! Add `apache-avro` 0.23 with its `derive` feature to your dependencies. A field whose type the derive macro does not
//! know gets one attribute, with [`of`] and a type of this module.
//!
//! ```
//! use chrono::{DateTime, Utc};
//! use oncebox::avro;
//!
//! #[derive(apache_avro::AvroSchema, serde::Serialize, serde::Deserialize)]
//! #[avro(namespace = "shop")]
//! struct Paid {
//!     order: uuid::Uuid,
//!     #[avro(with = avro::of::<avro::Decimal<10, 2>>)]
//!     total: rust_decimal::Decimal,
//!     #[avro(with = avro::of::<Option<avro::TimestampMillis>>, default = "null")]
//!     captured_at: Option<DateTime<Utc>>,
//! }
//!
//! let schema = oncebox::AvroSchema::of::<Paid>();
//! assert!(schema.text().contains(r#""logicalType":"decimal""#));
//! ```

use std::collections::HashSet;
use std::num::NonZero;

use apache_avro::schema::{DecimalSchema, InnerDecimalSchema, Name, NamespaceRef, RecordField, UuidSchema};
use apache_avro::{AvroSchemaComponent, Schema};

/// For `#[avro(with = ...)]`: gives a field the schema of `T`, which may be inside an `Option`, a `Vec` or a `HashMap`.
pub fn of<T: AvroSchemaComponent>(defined: &mut HashSet<Name>, namespace: NamespaceRef<'_>) -> Schema {
    T::get_schema_in_ctxt(defined, namespace)
}

macro_rules! types {
    ($($(#[$doc:meta])* $name:ident $(<$($parameter:ident),*>)? = $schema:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Debug)]
        pub enum $name $(<$(const $parameter: usize),*>)? {}

        impl $(<$(const $parameter: usize),*>)? AvroSchemaComponent for $name $(<$($parameter),*>)? {
            fn get_schema_in_ctxt(_: &mut HashSet<Name>, _: NamespaceRef<'_>) -> Schema {
                $schema
            }

            fn get_record_fields_in_ctxt(_: &mut HashSet<Name>, _: NamespaceRef<'_>) -> Option<Vec<RecordField>> {
                None
            }
        }
    )*};
}

types! {
    /// `bytes`, for a `Vec<u8>`.
    Bytes = Schema::Bytes;
    /// `date`, for chrono's `NaiveDate`.
    Date = Schema::Date;
    /// `decimal` with this many digits, of which `SCALE` follow the point, for rust_decimal's and bigdecimal's types.
    Decimal<PRECISION, SCALE> = Schema::Decimal(DecimalSchema {
        precision: const { NonZero::new(PRECISION).expect("a decimal needs at least one digit") },
        scale: SCALE,
        inner: InnerDecimalSchema::Bytes,
    });
    /// `local-timestamp-micros`, for chrono's `NaiveDateTime`.
    LocalTimestampMicros = Schema::LocalTimestampMicros;
    /// `time-micros`, for chrono's `NaiveTime`.
    TimeMicros = Schema::TimeMicros;
    /// `timestamp-micros`, for chrono's `DateTime`.
    TimestampMicros = Schema::TimestampMicros;
    /// `timestamp-millis`, for chrono's `DateTime`.
    TimestampMillis = Schema::TimestampMillis;
    /// `uuid` as a string, which more readers know than the `fixed` that a `Uuid` gets without an attribute.
    UuidString = Schema::Uuid(UuidSchema::String);
}
