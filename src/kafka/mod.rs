//! The only module that names rdkafka.

mod admin;
mod client;
mod client_log;
mod member;
mod observer;
mod offsets;
mod producer;
mod reader;
mod record;
mod statistics;
mod subscription;

pub(crate) use admin::{Admin, Retention};
pub(crate) use observer::{End, Logs, Observer};
pub(crate) use offsets::inherit_offsets;
pub(crate) use producer::{Delivery, Obstacle, Outgoing, Producer, Route, SendError, Tag};
pub(crate) use reader::{Fetching, Reader};
pub(crate) use record::Fetched;
pub(crate) use statistics::{Statistics, TopicStatistics};
pub(crate) use subscription::{Event, Subscription};
