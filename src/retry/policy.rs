//! Decides what follows a failure. No I/O.

use std::time::Duration;

use crate::Cause;
use crate::store::queue::{Phase, Progress};

/// The longest wait that a handler can ask for.
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 24 * 3600);

/// A failure that counts against the message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Setback {
    /// It may work later: after the next delay, or after the handler's own `wait`.
    Passing {
        error: String,
        wait: Option<Duration>,
    },
    Final {
        cause: Cause,
        error: String,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Next {
    /// Run the handler again, by way of the retry topic of this tier.
    Retry { tier: usize, wait: Duration },
    /// Run the DLT handler, by way of the DLT.
    DeadLetter,
    /// Run the DLT handler again. Nothing is published: the DLT must not feed itself.
    MarkAgain { wait: Duration },
    /// Store the dead letter as unmarked.
    GiveUp,
}

impl Setback {
    pub(crate) fn error(&self) -> &str {
        let (Self::Passing { error, .. } | Self::Final { error, .. }) = self;
        error
    }
}

impl Next {
    pub(crate) fn wait(self) -> Duration {
        match self {
            Self::Retry { wait, .. } | Self::MarkAgain { wait } => wait,
            Self::DeadLetter | Self::GiveUp => Duration::ZERO,
        }
    }
}

/// A message that has crashed too often leaves its phase without another run.
pub(crate) fn may_run(progress: &Progress, max_crashes: u32) -> Result<(), Setback> {
    if progress.crashes < max_crashes {
        return Ok(());
    }
    let error = format!("the process died or froze {} times while it ran this message", progress.crashes);
    Err(Setback::Final { cause: Cause::Crashed, error })
}

/// Books a setback. Each phase has one attempt more than there are `delays`.
pub(crate) fn after(setback: &Setback, progress: &mut Progress, delays: &[Duration]) -> Next {
    let failures = match progress.phase {
        Phase::Run => &mut progress.attempts,
        Phase::Fail => &mut progress.mark_attempts,
    };
    let tier = *failures as usize;
    let (cause, wait) = match *setback {
        Setback::Passing { wait, .. } => {
            (Cause::RetriesExhausted, delays.get(tier).map(|&delay| wait.unwrap_or(delay).min(LONGEST_WAIT)))
        }
        Setback::Final { cause, .. } => (cause, None),
    };
    if matches!(cause, Cause::RetriesExhausted | Cause::Permanent) {
        *failures += 1;
    }
    if progress.phase == Phase::Fail {
        return wait.map_or(Next::GiveUp, |wait| Next::MarkAgain { wait });
    }
    progress.error = Some(setback.error().to_owned());
    match wait {
        Some(wait) => Next::Retry { tier, wait },
        None => {
            (progress.phase, progress.cause, progress.crashes) = (Phase::Fail, Some(cause), 0);
            Next::DeadLetter
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const DELAYS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];

    fn passing(error: &str, wait: Option<Duration>) -> Setback {
        Setback::Passing { error: error.to_owned(), wait }
    }

    #[test]
    fn a_message_that_always_fails_passes_each_tier_then_the_dlt_and_ends_unmarked() {
        let mut progress = Progress::default();
        let steps = ["a", "b", "c", "d", "e", "f"].map(|error| after(&passing(error, None), &mut progress, &DELAYS));
        let expected = [
            Next::Retry { tier: 0, wait: DELAYS[0] },
            Next::Retry { tier: 1, wait: DELAYS[1] },
            Next::DeadLetter,
            Next::MarkAgain { wait: DELAYS[0] },
            Next::MarkAgain { wait: DELAYS[1] },
            Next::GiveUp,
        ];
        assert_eq!(steps, expected);
        assert_eq!((progress.attempts, progress.mark_attempts), (3, 3));
        assert_eq!((progress.cause, progress.error.as_deref()), (Some(Cause::RetriesExhausted), Some("c")));
    }

    #[test]
    fn a_final_setback_skips_the_retries_and_counts_only_if_the_handler_ran() {
        for (cause, attempts) in [(Cause::Permanent, 1), (Cause::Undecodable, 0), (Cause::Crashed, 0)] {
            let mut progress = Progress { crashes: 5, ..Progress::default() };
            assert_eq!(after(&Setback::Final { cause, error: "no".into() }, &mut progress, &DELAYS), Next::DeadLetter);
            assert_eq!((progress.cause, progress.attempts, progress.crashes), (Some(cause), attempts, 0));
        }
    }

    #[test]
    fn a_handlers_own_wait_is_capped_and_buys_no_attempts() {
        let mut progress = Progress { attempts: 1, ..Progress::default() };
        let patient = passing("later", Some(Duration::MAX));
        assert_eq!(after(&patient, &mut progress, &DELAYS), Next::Retry { tier: 1, wait: LONGEST_WAIT });
        assert_eq!(after(&patient, &mut progress, &DELAYS), Next::DeadLetter);
    }

    /// One queue row as the store changes it: a take replaces the token, and only its holder may write.
    #[derive(Default)]
    struct Row {
        progress: Progress,
        token: Option<usize>,
        takes: usize,
        outages: usize,
        verdicts: Vec<Next>,
    }

    impl Row {
        fn take(&mut self) -> (usize, Progress) {
            self.takes += 1;
            self.progress.crashes += u32::from(self.token.replace(self.takes).is_some());
            let taken = (self.takes, self.progress.clone());
            if let Err(setback) = may_run(&self.progress, MAX_CRASHES) {
                self.end(taken.clone(), Some(&setback));
            }
            taken
        }

        /// With no setback, the run met an outage.
        fn end(&mut self, (token, mut progress): (usize, Progress), setback: Option<&Setback>) {
            if self.token.take_if(|current| *current == token).is_some() {
                self.outages += usize::from(setback.is_none());
                self.verdicts.extend(setback.map(|setback| after(setback, &mut progress, &DELAYS)));
                self.progress = progress;
            }
        }
    }

    const MAX_CRASHES: u32 = 3;

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn rivals_crashes_and_outages_bring_a_bad_message_to_one_dlt_record_in_bounded_runs(
            actions in prop::collection::vec((0..8_u8, 0..3_usize), 0..80),
        ) {
            let (mut row, mut rivals) = (Row::default(), [None, None, None]);
            let permanent = Setback::Final { cause: Cause::Permanent, error: String::new() };
            for (action, rival) in actions.into_iter().chain([(0, 0); 10]) {
                match (action, rivals[rival].take()) {
                    _ if row.verdicts.last() == Some(&Next::GiveUp) => break,
                    // The rival's last take, if any, is a crash, and any other's has expired.
                    (0..3, _) => rivals[rival] = Some(row.take()),
                    (3..6, Some(taken)) => row.end(taken, Some(&passing("no", None))),
                    (6, Some(taken)) => row.end(taken, Some(&permanent)),
                    (_, Some(taken)) => row.end(taken, None),
                    (_, None) => {}
                }
            }
            let tiers = row.verdicts.iter().take_while(|next| matches!(next, Next::Retry { .. })).count();
            prop_assert_eq!(&row.verdicts[..tiers], &[0, 1].map(|tier| Next::Retry { tier, wait: DELAYS[tier] })[..tiers]);
            prop_assert_eq!(row.verdicts[tiers], Next::DeadLetter);
            let (last, marks) = row.verdicts[tiers + 1..].split_last().unwrap();
            let only_marks = marks.iter().all(|next| matches!(next, Next::MarkAgain { .. }));
            prop_assert!(*last == Next::GiveUp && only_marks);
            prop_assert!(row.takes - row.outages <= 2 * (DELAYS.len() + 1 + MAX_CRASHES as usize));
            prop_assert_eq!(row.progress.attempts as usize, tiers + usize::from(row.progress.cause != Some(Cause::Crashed)));
        }
    }
}
