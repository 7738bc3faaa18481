//! Turns events into the bytes of a record and back, with the schemas that the registry keeps.
//!
//! - [`avro`], [`json`], `json_schema` and `protobuf` each encode and decode one format.
//! - [`definition`] is a schema's text in any format, and [`writer`] its parsed form. [`framing`] finds a record's schema
//!   id, and [`registry`] the schema. [`binary`] has the numbers and lengths that the binary formats share.
//! - `payload` shows stored bytes to a person, and `keys` does that for Avro keys and finds them by their value.
//!
//! Nothing here knows the database or Kafka's client.

pub(crate) mod avro;
mod binary;
pub(crate) mod definition;
pub(crate) mod framing;
pub(crate) mod json;
#[cfg(feature = "json-schema")]
pub(crate) mod json_schema;
#[cfg(feature = "kafka")]
pub(crate) mod keys;
#[cfg(feature = "kafka")]
pub(crate) mod payload;
#[cfg(feature = "protobuf")]
pub(crate) mod protobuf;
pub(crate) mod registry;
pub(crate) mod writer;
