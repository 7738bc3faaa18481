//! Counts a failure against its message, and decides whether a retry, the DLT or a dead letter follows.
//!
//! The handler and the DLT handler each get one attempt more than there are retry delays.

use std::time::Duration;

use crate::Cause;
use crate::model::queue::{Phase, Progress};

/// The longest wait that a handler can ask for.
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 24 * 3600);
/// Nothing else bounds how often a message is postponed.
const SHORTEST_POSTPONEMENT: Duration = Duration::from_millis(100);

/// A failure that is stored with its message, as an outage is not.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum StoredFailure {
    /// It may work later: after the next delay, or after the handler's own `wait`.
    Retryable { error: String, wait: Option<Duration> },
    /// No further attempt can succeed.
    Final { cause: Cause, error: String },
    /// It does not count as an attempt: the handler has asked for this wait, or the circuit breaker is open.
    Postponed { error: String, wait: Duration },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum AfterFailure {
    /// Run the handler again, by way of the retry topic of this tier.
    Retry { tier: usize, wait: Duration },
    /// Run the DLT handler, by way of the DLT.
    DeadLetter,
    /// Run the DLT handler again. Nothing is published: the DLT must not feed itself.
    MarkAgain { wait: Duration },
    /// Store the dead letter as unmarked.
    GiveUp,
    /// Run the same function again. Nothing is published, since no retry topic has this delay.
    Postpone { wait: Duration },
}

impl StoredFailure {
    pub(crate) fn error(&self) -> &str {
        let (Self::Retryable { error, .. } | Self::Final { error, .. } | Self::Postponed { error, .. }) = self;
        error
    }
}

impl AfterFailure {
    pub(crate) fn wait(self) -> Duration {
        match self {
            Self::Retry { wait, .. } | Self::MarkAgain { wait } | Self::Postpone { wait } => wait,
            Self::DeadLetter | Self::GiveUp => Duration::ZERO,
        }
    }
}

/// Writes `failure` into `progress`, and returns what follows it.
pub(crate) fn count(failure: &StoredFailure, progress: &mut Progress, delays: &[Duration]) -> AfterFailure {
    let failures = match progress.phase {
        Phase::Handler => &mut progress.attempts,
        Phase::DltHandler => &mut progress.mark_attempts,
    };
    let tier = *failures as usize;
    let (cause, wait) = match *failure {
        StoredFailure::Retryable { wait, .. } => {
            (Cause::RetriesExhausted, delays.get(tier).map(|&delay| wait.unwrap_or(delay).min(LONGEST_WAIT)))
        }
        StoredFailure::Final { cause, .. } => (cause, None),
        StoredFailure::Postponed { ref error, wait } => {
            // The DLT handler must be given the handler's last error.
            if progress.phase == Phase::Handler {
                progress.error = Some(error.clone());
            }
            return AfterFailure::Postpone { wait: wait.clamp(SHORTEST_POSTPONEMENT, LONGEST_WAIT) };
        }
    };
    if matches!(cause, Cause::RetriesExhausted | Cause::Permanent) {
        *failures += 1;
    }
    if progress.phase == Phase::DltHandler {
        return wait.map_or(AfterFailure::GiveUp, |wait| AfterFailure::MarkAgain { wait });
    }
    progress.error = Some(failure.error().to_owned());
    match wait {
        Some(wait) => AfterFailure::Retry { tier, wait },
        None => {
            (progress.phase, progress.cause, progress.crashes) = (Phase::DltHandler, Some(cause), 0);
            AfterFailure::DeadLetter
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DELAYS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];

    fn retryable(error: &str, wait: Option<Duration>) -> StoredFailure {
        StoredFailure::Retryable { error: error.to_owned(), wait }
    }

    #[test]
    fn a_message_that_always_fails_passes_each_tier_then_the_dlt_and_ends_unmarked() {
        let mut progress = Progress::default();
        let steps = ["a", "b", "c", "d", "e", "f"].map(|error| count(&retryable(error, None), &mut progress, &DELAYS));
        let expected = [
            AfterFailure::Retry { tier: 0, wait: DELAYS[0] },
            AfterFailure::Retry { tier: 1, wait: DELAYS[1] },
            AfterFailure::DeadLetter,
            AfterFailure::MarkAgain { wait: DELAYS[0] },
            AfterFailure::MarkAgain { wait: DELAYS[1] },
            AfterFailure::GiveUp,
        ];
        assert_eq!(steps, expected);
        assert_eq!((progress.attempts, progress.mark_attempts), (3, 3));
        assert_eq!((progress.cause, progress.error.as_deref()), (Some(Cause::RetriesExhausted), Some("c")));
    }

    #[test]
    fn a_final_failure_skips_the_retries_and_counts_only_if_the_handler_ran() {
        for (cause, attempts) in [(Cause::Permanent, 1), (Cause::Undecodable, 0), (Cause::Crashed, 0)] {
            let mut progress = Progress { crashes: 5, ..Progress::default() };
            assert_eq!(
                count(&StoredFailure::Final { cause, error: "no".into() }, &mut progress, &DELAYS),
                AfterFailure::DeadLetter
            );
            assert_eq!((progress.cause, progress.attempts, progress.crashes), (Some(cause), attempts, 0));
        }
    }

    #[test]
    fn a_postponement_counts_nothing_and_keeps_the_error_that_the_dlt_handler_gets() {
        let postponed = |wait| StoredFailure::Postponed { error: "busy".into(), wait };
        let (mut new, mut failed) = (Progress::default(), Progress::failed(Cause::Permanent, "no".into()));
        let waits = [(&mut new, Duration::ZERO), (&mut failed, Duration::MAX)]
            .map(|(progress, wait)| count(&postponed(wait), progress, &DELAYS).wait());
        assert_eq!(waits, [SHORTEST_POSTPONEMENT, LONGEST_WAIT]);
        assert_eq!(new, Progress { error: Some("busy".into()), ..Progress::default() });
        assert_eq!(failed, Progress::failed(Cause::Permanent, "no".into()));
    }

    #[test]
    fn a_handlers_own_wait_is_capped_and_buys_no_attempts() {
        let mut progress = Progress { attempts: 1, ..Progress::default() };
        let patient = retryable("later", Some(Duration::MAX));
        assert_eq!(count(&patient, &mut progress, &DELAYS), AfterFailure::Retry { tier: 1, wait: LONGEST_WAIT });
        assert_eq!(count(&patient, &mut progress, &DELAYS), AfterFailure::DeadLetter);
    }
}
