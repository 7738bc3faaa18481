//! Schedules the sweep, which brings back the rows that were set aside once their key may go on. Nothing here does
//! I/O.
//!
//! The sweep passes over the keys that have such rows, and looks only at the first row of each. Bringing a row back
//! changes its mark in the table, so that the next read finds it, even below that read's floor. The sweep works in
//! short steps, so that reads go on between them.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::store::outbox::pending::KeyHash;

/// After a step that brings nothing back, a pass pauses for this multiple of the step's time. Keys that stay held must
/// not take much of the database's time.
const REST_FACTOR: u32 = 30;
/// The wait for a key whose reader has not yet read the rows that were brought back before.
const BUSY_WAIT: Duration = Duration::from_millis(20);
/// Further unfinished keys get only one step in each pass.
const MOST_UNFINISHED: usize = 64;

#[derive(Clone, Copy)]
pub(crate) enum SweepStep {
    /// Looks at the keys from this one on, as part of a pass over all keys.
    Pass(KeyHash),
    /// Looks again at one key that had more rows than one step brings back.
    Unfinished(KeyHash),
}

#[derive(Default)]
pub(crate) struct StepOutcome {
    /// The last key, if more may follow it.
    pub stopped_at: Option<KeyHash>,
    /// A key that may go on, and has more rows.
    pub unfinished: Option<KeyHash>,
    pub has_brought_back: bool,
}

pub(crate) struct Sweep {
    /// Whether any row is set aside, as the last read found. Without one, the sweep does nothing.
    pub has_set_aside: bool,
    next_key: KeyHash,
    pass_due: Instant,
    unfinished: VecDeque<KeyHash>,
    unfinished_due: Instant,
    between_passes: Duration,
}

impl Sweep {
    pub(crate) fn new(between_passes: Duration, now: Instant) -> Self {
        Self {
            has_set_aside: false,
            next_key: 0,
            pass_due: now,
            unfinished: VecDeque::new(),
            unfinished_due: now,
            between_passes,
        }
    }

    pub(crate) fn next_step(&self) -> Option<(SweepStep, Instant)> {
        let pass = (SweepStep::Pass(self.next_key), self.pass_due);
        let unfinished = self.unfinished.front().map(|&key| (SweepStep::Unfinished(key), self.unfinished_due));
        self.has_set_aside.then(|| unfinished.filter(|&(_, due)| due <= self.pass_due).unwrap_or(pass))
    }

    pub(crate) fn note(&mut self, step: SweepStep, outcome: StepOutcome, took: Duration, now: Instant) {
        match step {
            SweepStep::Pass(_) => {
                self.next_key = outcome.stopped_at.and_then(|key| key.checked_add(1)).unwrap_or(0);
                let rest = if outcome.has_brought_back { Duration::ZERO } else { took * REST_FACTOR };
                self.pass_due = now + if self.next_key == 0 { self.between_passes } else { rest };
            }
            SweepStep::Unfinished(_) => {
                self.unfinished.pop_front();
                self.unfinished_due = now + if outcome.has_brought_back { Duration::ZERO } else { BUSY_WAIT };
            }
        }
        let is_new = |key: &KeyHash| self.unfinished.len() < MOST_UNFINISHED && !self.unfinished.contains(key);
        self.unfinished.extend(outcome.unfinished.filter(is_new));
    }
}
