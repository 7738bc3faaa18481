//! What a user's handler is, gets and returns. None of it needs Kafka.

pub(crate) mod dead_letter;
pub(crate) mod decoder;
pub(crate) mod functions;
pub(crate) mod message;
pub(crate) mod record;
pub(crate) mod verdict;
