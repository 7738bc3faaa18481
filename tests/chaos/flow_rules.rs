//! The checker's rules for pauses and bulk handlers. The other rules hold for both as they are: neither may cost an
//! attempt, an effect or a key's order.

use std::ops::Range;
use std::time::Duration;

use crate::checker::{History, Promise, Violation};
use crate::ledger::{BATCH_SIZE, GROUPS};

/// The 2 s of the promise, and one for a job that has started to reach its handler on a crowded machine.
pub const PAUSED_WITHIN: Duration = Duration::from_secs(3);
/// How long a process may need to get back to the database after a fault has healed.
const AFTERMATH: Duration = Duration::from_secs(6);

/// The call of a handler whose effect has committed.
#[derive(Debug, Clone, Copy)]
pub struct HandlerRun {
    pub posting: i64,
    pub started: Duration,
    pub attempt: u32,
    /// How many messages the call had.
    pub together: usize,
}

/// A time in which something held for one of [`GROUPS`], or with `None` for all.
#[derive(Debug, Clone)]
pub struct Period {
    pub group: Option<usize>,
    pub time: Range<Duration>,
}

/// For each pause, the time in which no handler may start. It ends early if a fault may have hidden the pause from a
/// process, or lost it.
pub fn quiet_times(history: &History) -> impl Iterator<Item = Period> {
    history.timeline.pauses.iter().filter_map(|Period { group, time }| {
        let blind = history.timeline.blind.iter().filter(|fault| fault.group.is_none() || fault.group == *group);
        let excuse = blind.filter(|fault| fault.time.end + AFTERMATH > time.start).map(|fault| fault.time.start).min();
        let time = time.start + PAUSED_WITHIN..time.end.min(excuse.unwrap_or(time.end));
        (!time.is_empty()).then_some(Period { group: *group, time })
    })
}

pub fn check(history: &History) -> Vec<Violation> {
    let (quiet, mut violations) = (Vec::from_iter(quiet_times(history)), Vec::new());
    for (number, (group, outcomes)) in GROUPS.iter().zip(&history.consumers).enumerate() {
        for HandlerRun { posting, started, attempt, together } in &outcomes.runs {
            let mut report = |promise, what: String| {
                violations.push(Violation {
                    promise,
                    account: None,
                    what: format!("{group}: posting {posting} {what}"),
                });
            };
            if quiet.iter().any(|quiet| quiet.group == Some(number) && quiet.time.contains(started)) {
                report(Promise::PauseHolds, format!("ran at {started:.1?}, during a pause"));
            }
            if *together > if *attempt > 1 { 1 } else { BATCH_SIZE } {
                report(Promise::BadIsBounded, format!("ran among {together} messages in its attempt {attempt}"));
            }
        }
    }
    violations
}
