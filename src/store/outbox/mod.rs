//! This folder has the SQL on the outbox. A relay removes a row from it only once Kafka has acknowledged that row.
//!
//! A producer writes with `enqueue` and `schemas`. A relay leases `lanes`, reads with `poll`, counts refusals with
//! `pending`, moves waiting rows out of the way with `set_aside`, and removes sent ones with `receipts`. `partitioner`
//! and `cdc` record who publishes.

#[cfg(feature = "kafka")]
pub(crate) mod cdc;
pub(crate) mod enqueue;
#[cfg(feature = "kafka")]
mod id_ranges;
#[cfg(feature = "kafka")]
pub(crate) mod lanes;
#[cfg(feature = "kafka")]
pub(crate) mod partitioner;
#[cfg(feature = "kafka")]
pub(crate) mod pending;
#[cfg(feature = "kafka")]
pub(crate) mod poll;
#[cfg(feature = "kafka")]
pub(crate) mod receipts;
pub(crate) mod schemas;
#[cfg(feature = "kafka")]
pub(crate) mod set_aside;
