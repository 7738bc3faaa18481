//! This module has the two ways in which the consumer describes an attempt that did not commit.
//!
//! A [`HandlerFailure`] is what was observed. `attempt` turns it into an [`AttemptError`], which says whether it counts
//! against the message. An outage is never stored.

use crate::model::retry::policy::StoredFailure;
use crate::model::text::sanitize;
use crate::{Error, Failure, Verdict};

/// What happened to a function of the user's, before anyone has decided whether the message is the cause.
pub(super) enum HandlerFailure {
    /// It returned an error, or the database refused to commit what it wrote.
    Returned {
        verdict: Verdict,
        error: String,
    },
    Panicked(String),
    TimedOut,
    ConnectionLost(Error),
    /// By the shutdown, or so that its key's records can be moved into the queue.
    Cancelled,
}

impl From<Failure> for HandlerFailure {
    fn from(failure: Failure) -> Self {
        Self::Returned { verdict: failure.verdict(), error: sanitize(&failure.to_string()) }
    }
}

/// What a failed attempt means for its message.
pub(super) enum AttemptError {
    Stored(StoredFailure),
    /// It does not count. The attempt is repeated after a backoff.
    Outage(Error),
}

impl From<Error> for AttemptError {
    fn from(error: Error) -> Self {
        Self::Outage(error)
    }
}
