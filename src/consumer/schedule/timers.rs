//! Wakes a key when its oldest queued message is due.
//!
//! A timer only saves time. A key that gets none is still woken by its retry record or by the sweeper.

use std::collections::hash_map::Entry;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::StreamExt;
use tokio::time::Instant;
use tokio_util::time::DelayQueue;
use tokio_util::time::delay_queue::Key;

use super::turns::TopicId;
use crate::model::queue::KeyId;

/// Keys beyond these are left to their retry records and the sweeper.
const MOST_TIMERS: usize = 10_000;

pub(crate) struct Timers {
    due: DelayQueue<(TopicId, KeyId)>,
    set: HashMap<KeyId, Key>,
    /// A key that is due later than this gets no timer, since a sweep will find it in time.
    longest_wait: Duration,
}

impl Timers {
    pub(crate) fn new(longest_wait: Duration) -> Self {
        Self { due: DelayQueue::new(), set: HashMap::default(), longest_wait }
    }

    /// Of two times for one key, the earlier counts.
    pub(crate) fn set(&mut self, topic: TopicId, key: KeyId, wait: Duration) {
        let has_room = self.set.len() < MOST_TIMERS;
        match self.set.entry(key) {
            _ if wait > self.longest_wait => {}
            Entry::Occupied(timer) if Instant::now() + wait < self.due.deadline(timer.get()) => {
                self.due.reset(timer.get(), wait)
            }
            Entry::Vacant(vacant) if has_room => drop(vacant.insert(self.due.insert((topic, key), wait))),
            Entry::Occupied(_) | Entry::Vacant(_) => {}
        }
    }

    /// `None` means that none is set. Safe to cancel.
    pub(crate) async fn next(&mut self) -> Option<(TopicId, KeyId)> {
        let (topic, key) = self.due.next().await?.into_inner();
        self.set.remove(&key);
        Some((topic, key))
    }
}
