//! This folder has the Kafka clients. It is the only one that names rdkafka, and it knows nothing of the database.
//!
//! - [`producer`] sends the relay's records.
//! - [`subscription`] gives a consumer its records, through the group [`member`] and, where a fetch is too large, a
//!   [`partition_reader`]. [`record`] converts what they fetch.
//! - [`offsets_client`] asks about logs and a group's offsets, and [`inherit`] copies offsets between groups.
//! - [`admin`] lists and creates topics, and [`topology`] knows which ones a consumer needs.
//! - [`client`], [`client_log`] and [`statistics`] serve all of these.

mod admin;
mod client;
mod client_log;
mod inherit;
mod member;
mod offsets_client;
mod partition_reader;
mod producer;
mod record;
mod statistics;
mod subscription;
pub(crate) mod topology;

pub(crate) use admin::{Admin, Retention};
pub(crate) use client::SecretWatch;
pub(crate) use inherit::inherit_offsets;
pub(crate) use offsets_client::{End, Logs, OffsetsClient};
pub(crate) use partition_reader::{FetchMode, PartitionReader};
pub(crate) use producer::{Delivery, Outgoing, Producer, RetriableError, SendError, SendMode, Tag};
pub(crate) use record::Fetched;
pub(crate) use statistics::{Statistics, TopicStatistics};
pub(crate) use subscription::{Event, Subscription};
