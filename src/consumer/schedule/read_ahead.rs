//! Measures the read-ahead, which is the work that a consumer has in memory, and decides when a topic must stop adding
//! to it.
//!
//! Records come from all topics in one stream. So a topic that fills the read-ahead and moves slowly is paused, and
//! what it has in memory no longer counts against the others. The same goes for a topic that an operator has paused.

use std::time::{Duration, Instant};

use super::turns::TopicId;
use crate::settings::{ConsumerSettings, EffectiveSettings};

const USUAL_JOBS: usize = 1024;
const MOST_JOBS: usize = 32_768;
/// A full read-ahead that turns over within this time needs no pause, which would waste what the client has fetched.
const LONGEST_TURNOVER: Duration = Duration::from_millis(300);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Load {
    /// Records, and keys with queued messages.
    pub jobs: usize,
    pub bytes: usize,
}

impl Load {
    /// With this much waiting or running, no more records are read.
    pub(crate) fn limit(settings: &ConsumerSettings, topics: &[&EffectiveSettings]) -> Self {
        // A batch can gather for each one that runs.
        let in_batches =
            |topic: &&EffectiveSettings| topic.concurrency.min(settings.concurrency as usize) * topic.batch_size;
        let jobs = 2 * topics.iter().map(in_batches).max().unwrap_or(0);
        Self { jobs: jobs.clamp(USUAL_JOBS, MOST_JOBS), bytes: settings.buffer_bytes as usize }
    }

    /// Whether it has that fraction of `limit`, in jobs or in bytes.
    pub(crate) fn reaches(self, limit: Self, (numerator, denominator): (usize, usize)) -> bool {
        self.jobs * denominator >= limit.jobs * numerator || self.bytes * denominator >= limit.bytes * numerator
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self { jobs: self.jobs + other.jobs, bytes: self.bytes + other.bytes }
    }

    pub(crate) fn minus(self, other: Self) -> Self {
        Self { jobs: self.jobs - other.jobs, bytes: self.bytes - other.bytes }
    }
}

#[derive(Clone, Copy, Default)]
struct Topic {
    load: Load,
    /// While it is paused, the load that it had then. It goes on when half of that is done.
    paused_at: Option<Load>,
    is_paused_by_operator: bool,
    /// It has a rate limit, or an open breaker.
    is_paced: bool,
}

pub(crate) struct ReadAhead {
    pub limit: Load,
    topics: Vec<Topic>,
    /// Since when it has been full, and what has left it since.
    full: Option<(Instant, Load)>,
}

impl ReadAhead {
    pub(crate) fn new(limit: Load, topics: usize) -> Self {
        Self { limit, topics: vec![Topic::default(); topics], full: None }
    }

    pub(crate) fn add(&mut self, topic: TopicId, load: Load) {
        self.topics[topic].load = self.topics[topic].load.plus(load);
    }

    pub(crate) fn remove(&mut self, topic: TopicId, load: Load) {
        self.topics[topic].load = self.topics[topic].load.minus(load);
        self.full.iter_mut().for_each(|(_, left)| *left = left.plus(load));
    }

    /// Slow topics may take the memory up to three times the limit. One that is slow on purpose may never move, so it
    /// does not count even there.
    pub(crate) fn is_full(&self) -> bool {
        self.sum(|topic| topic.paused_at.is_none()).reaches(self.limit, (1, 1))
            || self.sum(|topic| !topic.is_paced).reaches(self.limit, (3, 1))
    }

    pub(crate) fn has_room_again(&self) -> bool {
        let Load { jobs, bytes } = self.sum(|topic| topic.paused_at.is_none());
        jobs < self.limit.jobs * 3 / 4 && bytes < self.limit.bytes / 2 && !self.is_full()
    }

    pub(crate) fn is_paused(&self, topic: TopicId) -> bool {
        self.topics[topic].paused_at.is_some() || self.topics[topic].is_paused_by_operator
    }

    pub(crate) fn set_paused_by_operator(&mut self, topic: TopicId, is_paused: bool) {
        self.topics[topic].is_paused_by_operator = is_paused;
    }

    pub(super) fn set_paced(&mut self, topic: TopicId, is_paced: bool) {
        self.topics[topic].is_paced = is_paced;
    }

    /// Pauses and resumes topics. Call it several times a second.
    pub(crate) fn review(&mut self, now: Instant) {
        let limit = self.limit;
        for Topic { load, paused_at, .. } in &mut self.topics {
            paused_at.take_if(|then| 2 * load.jobs <= then.jobs);
        }
        let was_full = self.full.filter(|(_, left)| !left.reaches(limit, (1, 1)));
        self.full = (!self.has_room_again()).then(|| was_full.unwrap_or((now, Load::default())));
        if self.full.is_some_and(|(since, _)| now - since >= LONGEST_TURNOVER) {
            let flowing: Vec<_> = self
                .topics
                .iter_mut()
                .filter(|topic| topic.paused_at.is_none() && !topic.is_paused_by_operator)
                .collect();
            let share = |Load { jobs, bytes }: Load| (jobs * limit.bytes).max(bytes * limit.jobs);
            // With no other topic to let through, it is enough not to read.
            if flowing.len() > 1
                && let Some(largest) = flowing.into_iter().max_by_key(|topic| share(topic.load))
            {
                largest.paused_at = Some(largest.load);
            }
        }
    }

    fn sum(&self, counts: impl Fn(&Topic) -> bool) -> Load {
        let counted = self.topics.iter().filter(|topic| !topic.is_paused_by_operator && counts(topic));
        counted.fold(Load::default(), |sum, topic| sum.plus(topic.load))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: Load = Load { jobs: 100, bytes: 3000 };

    #[test]
    fn a_few_large_records_fill_it_until_half_of_its_bytes_are_free() {
        let (mut read_ahead, record) = (ReadAhead::new(LIMIT, 1), Load { jobs: 1, bytes: 1000 });
        let fullness = [(); 3].map(|()| {
            read_ahead.add(0, record);
            read_ahead.is_full()
        });
        let room = [(); 2].map(|()| {
            read_ahead.remove(0, record);
            read_ahead.has_room_again()
        });
        assert_eq!((fullness, room), ([false, false, true], [false, true]));
    }

    #[test]
    fn several_topics_that_stand_still_together_leave_room_for_another() {
        let (mut read_ahead, mut now) = (ReadAhead::new(LIMIT, 5), Instant::now());
        for _ in 0..300 {
            for topic in 0..4 {
                if !read_ahead.is_full() && !read_ahead.is_paused(topic) {
                    read_ahead.add(topic, Load { jobs: 1, bytes: 0 });
                }
            }
            now += LONGEST_TURNOVER;
            read_ahead.review(now);
        }
        assert_eq!(
            ([0, 3, 4].map(|topic| read_ahead.is_paused(topic)), read_ahead.is_full()),
            ([true, true, false], false)
        );
    }

    #[test]
    fn topics_that_are_slow_on_purpose_leave_room_however_many_they_are() {
        let (mut read_ahead, mut now) = (ReadAhead::new(LIMIT, 5), Instant::now());
        for topic in 0..4 {
            read_ahead.set_paced(topic, true);
            read_ahead.add(topic, Load { jobs: 100, bytes: 0 });
            for _ in 0..2 {
                now += LONGEST_TURNOVER;
                read_ahead.review(now);
            }
            assert!(read_ahead.is_paused(topic) && read_ahead.has_room_again());
        }
    }

    #[test]
    fn a_topic_that_fills_it_is_paused_only_if_it_is_slow_and_has_a_neighbour() {
        let is_paused = |topics, finished| {
            let (mut read_ahead, now, jobs) =
                (ReadAhead::new(LIMIT, topics), Instant::now(), |jobs| Load { jobs, bytes: 0 });
            read_ahead.add(0, jobs(100));
            read_ahead.review(now);
            read_ahead.remove(0, jobs(finished));
            read_ahead.add(0, jobs(finished));
            read_ahead.review(now + LONGEST_TURNOVER);
            assert_ne!(read_ahead.is_paused(0), read_ahead.is_full());
            let is_paused = read_ahead.is_paused(0);
            read_ahead.remove(0, jobs(51));
            read_ahead.review(now + 2 * LONGEST_TURNOVER);
            assert!(!read_ahead.is_paused(0));
            is_paused
        };
        assert_eq!([is_paused(2, 10), is_paused(2, 100), is_paused(1, 10)], [true, false, false]);
    }
}
