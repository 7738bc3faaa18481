//! Counts a failure against its message, and decides whether a retry, the DLT or a dead letter follows.
//!
//! The handler and the DLT handler each get one attempt more than there are retry delays.

use std::time::Duration;

use crate::Cause;
use crate::model::queue::{Phase, Progress};

/// The longest wait that a handler can ask for.
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 24 * 3600);

/// A failure that counts against the message, as an outage does not.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum CountedFailure {
    /// It may work later: after the next delay, or after the handler's own `wait`.
    Retryable { error: String, wait: Option<Duration> },
    /// No further attempt can succeed.
    Final { cause: Cause, error: String },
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
}

impl CountedFailure {
    pub(crate) fn error(&self) -> &str {
        let (Self::Retryable { error, .. } | Self::Final { error, .. }) = self;
        error
    }
}

impl AfterFailure {
    pub(crate) fn wait(self) -> Duration {
        match self {
            Self::Retry { wait, .. } | Self::MarkAgain { wait } => wait,
            Self::DeadLetter | Self::GiveUp => Duration::ZERO,
        }
    }
}

/// Writes `failure` into `progress`, and returns what follows it.
pub(crate) fn count(failure: &CountedFailure, progress: &mut Progress, delays: &[Duration]) -> AfterFailure {
    let failures = match progress.phase {
        Phase::Handler => &mut progress.attempts,
        Phase::DltHandler => &mut progress.mark_attempts,
    };
    let tier = *failures as usize;
    let (cause, wait) = match *failure {
        CountedFailure::Retryable { wait, .. } => {
            (Cause::RetriesExhausted, delays.get(tier).map(|&delay| wait.unwrap_or(delay).min(LONGEST_WAIT)))
        }
        CountedFailure::Final { cause, .. } => (cause, None),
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

    fn retryable(error: &str, wait: Option<Duration>) -> CountedFailure {
        CountedFailure::Retryable { error: error.to_owned(), wait }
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
                count(&CountedFailure::Final { cause, error: "no".into() }, &mut progress, &DELAYS),
                AfterFailure::DeadLetter
            );
            assert_eq!((progress.cause, progress.attempts, progress.crashes), (Some(cause), attempts, 0));
        }
    }

    #[test]
    fn a_handlers_own_wait_is_capped_and_buys_no_attempts() {
        let mut progress = Progress { attempts: 1, ..Progress::default() };
        let patient = retryable("later", Some(Duration::MAX));
        assert_eq!(count(&patient, &mut progress, &DELAYS), AfterFailure::Retry { tier: 1, wait: LONGEST_WAIT });
        assert_eq!(count(&patient, &mut progress, &DELAYS), AfterFailure::DeadLetter);
    }
}
