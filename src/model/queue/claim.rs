//! Decides which rows of a per-key queue a worker may claim.
//!
//! A claim commits its fencing token before any of the user's code runs, and removes it with the outcome. So a token
//! that has outlived its lease shows a crash.
//!
//! A run is the oldest rows of a key, none of which has ever failed, claimed together. Only its last row gets a token
//! and a lease. If those expire, any of the messages may have killed the process. No crash is counted then, and the
//! rows are claimed one at a time.

use std::time::Duration;

use super::row::{Phase, Progress, RowState};

/// The most rows in a run. Every process looks this far for the token of another's run.
pub(crate) const LONGEST_RUN: usize = 512;
const MOST_BYTES_IN_RUN: i64 = 1 << 20;
/// Starts the token of a run, which says nothing about the one row that has it.
const RUN_TOKEN_PREFIX: &str = "run:";

/// What the oldest row of a key calls for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Head {
    /// The key has no rows, stays held behind a dead letter, or is being run by another worker.
    Nothing,
    /// Its backoff or lease ends after this long.
    Wait(Duration),
    /// It is due, has no token and has never failed, so it may begin a run.
    Untried,
    /// It is due, and is claimed by itself.
    Tried,
    /// It is due, and its last claim stored no outcome. It is claimed by itself, and no other handler runs beside it.
    Crashed,
}

impl Head {
    pub(crate) fn of(row: &RowState) -> Self {
        match row.due_in {
            _ if row.is_dead => Self::Nothing,
            // Times are rounded to milliseconds, and a timer must not fire early.
            Some(wait) => Self::Wait(wait + Duration::from_millis(1)),
            None if shows_crash(row) => Self::Crashed,
            None if is_untried(row) => Self::Untried,
            None => Self::Tried,
        }
    }

    pub(crate) fn is_due(self) -> bool {
        !matches!(self, Self::Nothing | Self::Wait(_))
    }
}

/// A claim that is allowed. The row gets this count together with the new token and lease.
pub(crate) struct Granted {
    pub crashes: u32,
}

/// A row can be claimed if it is due, or if it has `token` already, as the last row of a run does.
pub(crate) fn grant(row: &RowState, token: &str) -> Option<Granted> {
    let is_free = row.due_in.is_none() || row.token.as_deref() == Some(token);
    (is_free && !row.is_dead).then(|| Granted { crashes: row.crashes.saturating_add(shows_crash(row).into()) })
}

/// One of the first [`LONGEST_RUN`] rows of a key.
pub(crate) struct Candidate {
    pub seq: i64,
    pub state: RowState,
    /// The size of its key and payload.
    pub bytes: i64,
}

pub(crate) enum RunChoice<R> {
    Run(R),
    /// Another worker has a run, whose lease ends after this long.
    Leased(Duration),
    /// The head must be claimed by itself.
    HeadAlone,
}

/// Chooses a run of two to `most` rows from `candidates`, which are oldest first.
pub(crate) fn choose_run(candidates: &[Candidate], most: usize) -> RunChoice<&[Candidate]> {
    let with_token = candidates.iter().filter(|it| it.state.token.is_some());
    if let Some(lease) = with_token.map(|it| it.state.due_in.unwrap_or_default()).max() {
        return if lease.is_zero() { RunChoice::HeadAlone } else { RunChoice::Leased(lease) };
    }
    let mut bytes = 0;
    let fits = |it: &&Candidate| {
        bytes += it.bytes;
        is_untried(&it.state) && bytes <= MOST_BYTES_IN_RUN
    };
    match candidates.iter().take(most).take_while(fits).count() {
        0 | 1 => RunChoice::HeadAlone,
        count => RunChoice::Run(&candidates[..count]),
    }
}

pub(crate) fn run_token(unique: impl std::fmt::Display) -> String {
    format!("{RUN_TOKEN_PREFIX}{unique}")
}

/// A message that fails in a run is claimed only afterwards. If it has any `progress` by then, its failure is counted
/// already: by another worker, or by a commit whose answer was lost. An error alone is from an earlier postponement.
pub(crate) fn is_run_failure_counted(progress: &Progress) -> bool {
    *progress != Progress { error: progress.error.clone(), ..Progress::default() }
}

fn shows_crash(row: &RowState) -> bool {
    row.token.as_ref().is_some_and(|token| !token.starts_with(RUN_TOKEN_PREFIX))
}

fn is_untried(row: &RowState) -> bool {
    let has_never_failed = !row.is_dead && row.phase == Phase::Handler && row.attempts == 0 && row.crashes == 0;
    has_never_failed && row.due_in.is_none() && row.token.is_none()
}
