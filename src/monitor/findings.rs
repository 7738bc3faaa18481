//! Turns what a periodic look keeps finding into waits.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Instant;

use crate::Error;
use crate::waits::Wait;

/// A finding's wait lasts for as long as each round finds the same key.
pub(super) struct Findings<Key> {
    last_round: HashMap<Key, Wait>,
    this_round: HashMap<Key, Wait>,
}

impl<Key> Default for Findings<Key> {
    fn default() -> Self {
        Self { last_round: HashMap::new(), this_round: HashMap::new() }
    }
}

impl<Key: Eq + Hash> Findings<Key> {
    pub(super) fn found(&mut self, key: Key, begin: impl FnOnce() -> Wait, cause: &Error) {
        let mut wait = self.last_round.remove(&key).unwrap_or_else(begin);
        wait.note(cause, Instant::now());
        self.this_round.insert(key, wait);
    }

    pub(super) fn end_round(&mut self) {
        self.last_round = std::mem::take(&mut self.this_round);
    }
}
