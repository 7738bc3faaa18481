//! Sends the rows that a relay has read to Kafka, so that Kafka stores a row only after every earlier row of its key.
//!
//! - [`window`] holds the rows in memory, in one queue for each key, and decides which may be sent.
//! - [`pipeline`] decides when a key may have several rows in flight.
//! - [`sender`] hands the rows to the producer, and tells the window what came of each.
//! - [`missing_topics`] refuses the rows of topics that do not exist.
//! - [`topic_waits`] reports the topics whose rows do not move, so that they raise an alert.

mod missing_topics;
mod pipeline;
mod sender;
mod topic_waits;
mod window;

#[cfg(test)]
pub(super) use self::pipeline::PIPELINE_IDLE_LIMIT;
pub(super) use self::sender::Sender;
pub(super) use self::window::{DroppedRow, ReaderId, UnsentRows, Usage, Window};
