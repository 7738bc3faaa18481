//! In which order, and how often, a relay looks for set-aside rows that may go on. No I/O.
//!
//! It looks at keys, never at the rows behind them, and in portions, so that reads go on between.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::store::pending::KeyHash;

/// Keys that stay held must not take much of the database's time.
const REST_FACTOR: u32 = 30;
/// For a key whose reader has not taken the last portion yet.
const BUSY_WAIT: Duration = Duration::from_millis(20);
/// Keys beyond these get a portion in each pass.
const MOST_UNFINISHED: usize = 64;

#[derive(Clone, Copy)]
pub(super) enum Look {
    /// At the keys from this one on.
    Pass(KeyHash),
    /// At one key that had more rows than one portion.
    Unfinished(KeyHash),
}

#[derive(Default)]
pub(super) struct Outcome {
    /// The last key, if more may follow it.
    pub stopped_at: Option<KeyHash>,
    /// A key that may go on, and has more rows.
    pub unfinished: Option<KeyHash>,
    pub has_brought_back: bool,
}

pub(super) struct Sweep {
    /// As the last read found.
    pub has_set_aside: bool,
    next_key: KeyHash,
    pass_due: Instant,
    unfinished: VecDeque<KeyHash>,
    unfinished_due: Instant,
    between_passes: Duration,
}

impl Sweep {
    pub(super) fn new(between_passes: Duration, now: Instant) -> Self {
        Self {
            has_set_aside: false,
            next_key: 0,
            pass_due: now,
            unfinished: VecDeque::new(),
            unfinished_due: now,
            between_passes,
        }
    }

    pub(super) fn next_look(&self) -> Option<(Look, Instant)> {
        let pass = (Look::Pass(self.next_key), self.pass_due);
        let unfinished = self.unfinished.front().map(|&key| (Look::Unfinished(key), self.unfinished_due));
        self.has_set_aside.then(|| unfinished.filter(|&(_, due)| due <= self.pass_due).unwrap_or(pass))
    }

    pub(super) fn note(&mut self, look: Look, outcome: Outcome, took: Duration, now: Instant) {
        match look {
            Look::Pass(_) => {
                self.next_key = outcome.stopped_at.and_then(|key| key.checked_add(1)).unwrap_or(0);
                let rest = if outcome.has_brought_back { Duration::ZERO } else { took * REST_FACTOR };
                self.pass_due = now + if self.next_key == 0 { self.between_passes } else { rest };
            }
            Look::Unfinished(_) => {
                self.unfinished.pop_front();
                self.unfinished_due = now + if outcome.has_brought_back { Duration::ZERO } else { BUSY_WAIT };
            }
        }
        let is_new = |key: &KeyHash| self.unfinished.len() < MOST_UNFINISHED && !self.unfinished.contains(key);
        self.unfinished.extend(outcome.unfinished.filter(is_new));
    }
}
