//! Decides what a claimed row runs: the handler, the DLT handler, or neither.
//!
//! A row that may run neither gets a failure in place of an attempt, so that it still moves on towards a dead letter.

use super::row::{Phase, Progress};
use crate::Cause;
use crate::model::retry::policy::StoredFailure;

pub(crate) enum Task<D> {
    /// `attempt` counts from 1.
    Handler {
        attempt: u32,
    },
    DltHandler(D),
    /// No function of the user's may run.
    CountFailure(StoredFailure),
}

/// `redrive` says that an operator has put the message back into the queue.
pub(crate) fn choose<D>(progress: &Progress, redrive: bool, dlt_handler: Option<D>, max_crashes: u32) -> Task<D> {
    let neither = |cause, error: &str| Task::CountFailure(StoredFailure::Final { cause, error: error.to_owned() });
    let crashes = progress.crashes;
    match (progress.phase, dlt_handler) {
        _ if crashes >= max_crashes => {
            neither(Cause::Crashed, &format!("the process died or froze {crashes} times while it ran this message"))
        }
        (Phase::Handler, _) => Task::Handler { attempt: progress.attempts + 1 },
        (Phase::DltHandler, _) if progress.cause == Some(Cause::TooOld) && !redrive => {
            neither(Cause::Other, "its business record may be a success")
        }
        (Phase::DltHandler, None) => neither(Cause::Other, "there is no DLT handler for this event type"),
        (Phase::DltHandler, Some(dlt_handler)) => Task::DltHandler(dlt_handler),
    }
}
