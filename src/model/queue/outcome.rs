//! Decides what the outcome of an attempt does to the message's row, and what its key does next.
//!
//! A row leaves the queue only with its effect or as a dead letter. An outage changes nothing but the claim.

use std::time::Duration;

use super::row::{KeyId, Progress};
use crate::model::retry::policy::{self, AfterFailure, StoredFailure};
use crate::model::retry::topics::RetryTopics;

/// Why a dead letter has no FAIL mark, if its bytes do not say which business record is meant.
pub(crate) const UNREADABLE_EVENT: &str = "the event cannot be read";

/// The consumer's settings for the messages of one topic.
#[derive(Clone, Copy)]
pub(crate) struct Rules<'a> {
    pub retry_delays: &'a [Duration],
    pub retry_topics: &'a RetryTopics,
    pub dead_letter_holds_key: bool,
}

/// How the attempt of a claimed row ends.
#[derive(Clone, Copy)]
pub(crate) enum Outcome<'a> {
    /// The handler succeeds.
    Handled,
    /// The DLT handler succeeds, with or without the decoded event.
    Marked {
        is_readable: bool,
    },
    /// With `own_key` the message waits under that key, so that the rows behind it go on.
    Failed {
        failure: &'a StoredFailure,
        own_key: Option<KeyId>,
    },
    Outage,
}

pub(crate) struct Decision<'a> {
    pub change: Change<'a>,
    pub next_step: NextStep,
}

/// A write to a claimed row. It takes place only if the row still has the claim's fencing token.
pub(crate) enum Change<'a> {
    /// The message is DONE, and its row is removed.
    Finish,
    /// The message is DEAD. `mark_error` says why it has no FAIL mark. With `holds_key` its row stays.
    DeadLetter { mark_error: Option<&'a str>, holds_key: bool },
    /// The row stays for another attempt, under the key `move_to` if there is one.
    Reschedule { retry: Retry<'a>, move_to: Option<KeyId> },
    /// The row loses its token, and is due at once.
    Release,
}

/// How a message that has failed waits for its next attempt, of the handler or of the DLT handler.
pub(crate) struct Retry<'a> {
    pub progress: Progress,
    /// Of the attempt that has just failed. `progress` keeps the handler's last error, and not the DLT handler's.
    pub error: &'a str,
    pub after: AfterFailure,
    /// The retry topic or the DLT that gets a copy of the record. Reading that copy wakes the key.
    pub forward_to: Option<&'a str>,
}

/// When a worker should next look at a key's queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum NextStep {
    /// Not until a record or the sweeper wakes the key.
    Idle,
    Now,
    After(Duration),
}

/// For a claimed row that had `progress` before the attempt.
pub(crate) fn decide<'a>(outcome: Outcome<'a>, progress: &Progress, rules: Rules<'a>) -> Decision<'a> {
    let then_go_on = |change| Decision { change, next_step: NextStep::Now };
    let dead_letter = |mark_error| Change::DeadLetter { mark_error, holds_key: rules.dead_letter_holds_key };
    match outcome {
        Outcome::Handled => then_go_on(Change::Finish),
        Outcome::Marked { is_readable } => then_go_on(dead_letter((!is_readable).then_some(UNREADABLE_EVENT))),
        Outcome::Outage => then_go_on(Change::Release),
        Outcome::Failed { failure, own_key } => {
            let retry = Retry::after(failure, progress.clone(), rules);
            if retry.after == AfterFailure::GiveUp {
                return then_go_on(dead_letter(Some(failure.error())));
            }
            let is_woken_by_record = retry.forward_to.is_some() && own_key.is_none();
            let next_step = if is_woken_by_record { retry.timer(failure) } else { NextStep::Now };
            Decision { change: Change::Reschedule { retry, move_to: own_key }, next_step }
        }
    }
}

/// For a message that failed before it had a row. It is appended to the queue as the result says.
pub(crate) fn decide_first_failure<'a>(failure: &'a StoredFailure, rules: Rules<'a>) -> (Retry<'a>, NextStep) {
    let retry = Retry::after(failure, Progress::default(), rules);
    let next_step = retry.timer(failure);
    (retry, next_step)
}

impl<'a> Retry<'a> {
    fn after(failure: &'a StoredFailure, mut progress: Progress, rules: Rules<'a>) -> Self {
        let after = policy::count(failure, &mut progress, rules.retry_delays);
        Self { progress, error: failure.error(), after, forward_to: rules.retry_topics.destination(after) }
    }

    /// A retry record waits no longer than its topic's delay, and may lie behind others, so a wait that the handler
    /// has chosen needs a timer.
    fn timer(&self, failure: &StoredFailure) -> NextStep {
        match (failure, self.after) {
            (StoredFailure::Retryable { wait: Some(_), .. }, AfterFailure::Retry { wait, .. })
            | (_, AfterFailure::Postpone { wait }) => NextStep::After(wait),
            _ => NextStep::Idle,
        }
    }
}
