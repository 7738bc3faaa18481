//! Turns events into the bytes of a record and back, with the schemas that the registry keeps.
//!
//! [`avro`] encodes and decodes, [`registry`] is the schema registry's client, and `payload` shows stored bytes to a
//! person. Nothing here knows the database or Kafka's client.

pub(crate) mod avro;
#[cfg(feature = "kafka")]
pub(crate) mod payload;
pub(crate) mod registry;
