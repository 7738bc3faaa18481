//! Turns the problems that a periodic check finds into waits, which raise an alert if they last. A wait lasts for as
//! long as each round of the check finds its problem again, and ends with the first round that does not.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Instant;

use crate::Error;
use crate::runtime::waits::Wait;

/// One wait for each problem that a check has found. `Key` tells the problems apart.
pub(super) struct ObservedWaits<Key> {
    last_round: HashMap<Key, Wait>,
    this_round: HashMap<Key, Wait>,
}

impl<Key> Default for ObservedWaits<Key> {
    fn default() -> Self {
        Self { last_round: HashMap::new(), this_round: HashMap::new() }
    }
}

impl<Key: Eq + Hash> ObservedWaits<Key> {
    pub(super) fn found(&mut self, key: Key, begin: impl FnOnce() -> Wait, cause: &Error) {
        let mut wait = self.last_round.remove(&key).unwrap_or_else(begin);
        wait.note(cause, Instant::now());
        self.this_round.insert(key, wait);
    }

    pub(super) fn end_round(&mut self) {
        self.last_round = std::mem::take(&mut self.this_round);
    }
}
