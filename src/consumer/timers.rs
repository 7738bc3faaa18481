//! Wakes a key when its queued message is due.

use std::collections::hash_map::Entry;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::StreamExt;
use tokio::time::Instant;
use tokio_util::time::DelayQueue;
use tokio_util::time::delay_queue::Key;

use super::turns::TopicId;
use crate::store::queue::KeyId;

/// Keys beyond these are left to their retry records and the sweeper.
const MOST_TIMERS: usize = 10_000;

pub(super) struct Timers {
    due: DelayQueue<(TopicId, KeyId)>,
    set: HashMap<KeyId, Key>,
    /// A sweep finds a key that is due later than this in time.
    pub horizon: Duration,
}

impl Timers {
    pub(super) fn new(horizon: Duration) -> Self {
        Self { due: DelayQueue::new(), set: HashMap::default(), horizon }
    }

    /// Of two times for one key, the earlier counts.
    pub(super) fn set(&mut self, topic: TopicId, key: KeyId, wait: Duration) {
        let has_room = self.set.len() < MOST_TIMERS;
        match self.set.entry(key) {
            _ if wait > self.horizon => {}
            Entry::Occupied(timer) if Instant::now() + wait < self.due.deadline(timer.get()) => {
                self.due.reset(timer.get(), wait)
            }
            Entry::Vacant(vacant) if has_room => drop(vacant.insert(self.due.insert((topic, key), wait))),
            Entry::Occupied(_) | Entry::Vacant(_) => {}
        }
    }

    /// `None` means that none is set. Safe to cancel.
    pub(super) async fn next(&mut self) -> Option<(TopicId, KeyId)> {
        let (topic, key) = self.due.next().await?.into_inner();
        self.set.remove(&key);
        Some((topic, key))
    }
}
