//! This folder says what a user's handler is, gets and returns. None of it needs Kafka, so users can test handlers
//! without one.

pub(crate) mod accepts;
pub(crate) mod dead_letter;
pub(crate) mod decoder;
pub(crate) mod forwarded;
pub(crate) mod functions;
pub(crate) mod message;
pub(crate) mod middleware;
pub(crate) mod next;
pub(crate) mod state;
pub(crate) mod verdict;
