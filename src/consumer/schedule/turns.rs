//! Decides whose turn it is when a worker is free: topics go round robin, and so do the keys of each topic.
//!
//! A topic whose last job met an outage gets few workers, and repeats such jobs slowly. Its calls may take long to
//! fail, and whatever they call is in trouble already.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::model::queue::KeyId;

const PROBE_INTERVAL: Duration = Duration::from_millis(100);
/// A failing topic has this fraction of the workers.
const FAILING_DIVISOR: usize = 4;

/// The index of a topic that has a handler. It stands for its retry topics and its DLT too.
pub(crate) type TopicId = usize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Turn {
    /// For the next records in a key's buffer.
    Buffer(KeyId),
    /// For a key's queued messages.
    Step(KeyId),
}

#[derive(Default)]
struct Topic {
    ready: VecDeque<Turn>,
    /// Turns that met an outage, and whose backoff is over.
    retries: VecDeque<Turn>,
    running: usize,
    /// While it is failing, when the next of its `retries` may go.
    next_probe: Option<Instant>,
}

pub(crate) struct Turns {
    topics: Vec<Topic>,
    next: TopicId,
    most_while_failing: usize,
}

impl Turns {
    pub(crate) fn new(topics: usize, workers: usize) -> Self {
        let topics = std::iter::repeat_with(Topic::default).take(topics).collect();
        Self { topics, next: 0, most_while_failing: workers.div_ceil(FAILING_DIVISOR) }
    }

    pub(crate) fn push(&mut self, topic: TopicId, turn: Turn) {
        self.topics[topic].ready.push_back(turn);
    }

    pub(crate) fn push_retry(&mut self, topic: TopicId, turn: Turn) {
        self.topics[topic].retries.push_back(turn);
    }

    pub(crate) fn pop(&mut self, now: Instant) -> Option<(TopicId, Turn)> {
        let count = self.topics.len();
        (self.next..self.next + count).map(|at| at % count).find_map(|id| {
            let topic = &mut self.topics[id];
            let turn = match &mut topic.next_probe {
                None => topic.retries.pop_front().or_else(|| topic.ready.pop_front()),
                Some(_) if topic.running >= self.most_while_failing => None,
                Some(due) if *due <= now && !topic.retries.is_empty() => {
                    *due = now + PROBE_INTERVAL;
                    topic.retries.pop_front()
                }
                Some(_) => topic.ready.pop_front(),
            };
            turn.map(|turn| (id, turn)).inspect(|_| self.next = (id + 1) % count)
        })
    }

    /// The turns that a batch may take along.
    pub(crate) fn ready_mut(&mut self, topic: TopicId) -> &mut VecDeque<Turn> {
        &mut self.topics[topic].ready
    }

    pub(crate) fn is_failing(&self, topic: TopicId) -> bool {
        self.topics[topic].next_probe.is_some()
    }

    pub(crate) fn note_start(&mut self, topic: TopicId) {
        self.topics[topic].running += 1;
    }

    /// `is_failing` is `None` if the job says nothing about the topic's handler.
    pub(crate) fn note_end(&mut self, topic: TopicId, is_failing: Option<bool>, now: Instant) {
        let topic = &mut self.topics[topic];
        topic.running -= 1;
        if let Some(is_failing) = is_failing {
            // The worker that has become free goes to a new turn, if there is one.
            topic.next_probe = is_failing.then_some(now + PROBE_INTERVAL);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start_all(turns: &mut Turns, now: Instant) -> Vec<TopicId> {
        std::iter::from_fn(|| turns.pop(now).map(|(topic, _)| topic).inspect(|&topic| turns.note_start(topic)))
            .collect()
    }

    #[test]
    fn topics_take_turns_and_a_failing_one_has_few_workers_and_probes_slowly() {
        let (mut turns, now) = (Turns::new(2, 8), Instant::now());
        [0, 0, 0, 1].into_iter().for_each(|topic| turns.push(topic, Turn::Step([0; 32])));
        assert_eq!(start_all(&mut turns, now), [0, 1, 0, 0]);
        for _ in 0..3 {
            turns.note_end(0, Some(true), now);
            turns.push_retry(0, Turn::Step([0; 32]));
        }
        assert_eq!(
            [0, 1, 1, 2, 3].map(|probes| start_all(&mut turns, now + PROBE_INTERVAL * probes).len()),
            [0, 1, 0, 1, 0]
        );
        turns.note_end(0, Some(false), now);
        assert_eq!(start_all(&mut turns, now), [0]);
    }
}
