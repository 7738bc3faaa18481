//! Defines what the DLT handler gets: a message that will not be tried again, with the reason.

use std::sync::Arc;

use crate::model::cause::RETRIES_EXHAUSTED;
use crate::{Cause, Record};

/// What the DLT handler gets, so that it can mark the business record FAIL.
#[derive(Debug, Clone)]
pub struct DeadLetter<T> {
    pub(crate) event: Option<T>,
    pub(crate) id: String,
    pub(crate) record: Arc<Record>,
    pub(crate) cause: Cause,
    pub(crate) error: String,
    pub(crate) attempts: u32,
}

impl<T> DeadLetter<T> {
    /// The event, unless its bytes cannot be read or it is a tombstone.
    pub fn event(&self) -> Option<&T> {
        self.event.as_ref()
    }

    /// The message id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The record's key, bytes and headers, and where it was first read.
    pub fn record(&self) -> &Record {
        &self.record
    }

    /// The class of failure.
    pub fn cause(&self) -> Cause {
        self.cause
    }

    /// A text for the business record: "max retries exhausted" if that is why, else the error.
    pub fn reason(&self) -> &str {
        if self.cause == Cause::RetriesExhausted { RETRIES_EXHAUSTED } else { &self.error }
    }

    /// The last error, cut to 2 KiB and with control characters escaped.
    pub fn error(&self) -> &str {
        &self.error
    }

    /// How often the handler failed.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }
}
