//! The only module that names rdkafka.

mod admin;
mod client;
mod producer;
mod subscription;

pub(crate) use admin::Admin;
pub(crate) use producer::{Delivery, Outgoing, Producer, SendError};
pub(crate) use subscription::{Event, Partition, Subscription};
