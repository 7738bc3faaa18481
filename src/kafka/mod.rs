//! The only module that names rdkafka.

mod admin;
mod client;
mod offsets;
mod producer;
mod statistics;
mod subscription;

pub(crate) use admin::{Admin, Retention};
pub(crate) use offsets::inherit_offsets;
pub(crate) use producer::{Delivery, Obstacle, Outgoing, Producer, SendError, Tag};
pub(crate) use statistics::{Statistics, TopicStatistics};
pub(crate) use subscription::{Event, Partition, Subscription};
