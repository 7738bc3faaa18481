//! Decides whose turn it is when a worker is free: topics go round robin, and so do the keys of each topic.
//!
//! A topic has no turn while it is paused, or at its own concurrency or rate limit. While its breaker is open it has
//! one at a time, as a probe. A topic whose last job met an outage gets few workers, and repeats such jobs slowly. Its
//! calls may take long to fail, and whatever they call is in trouble already.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::rate_limit::RateLimit;
use crate::model::breaker;
use crate::model::queue::KeyId;
use crate::settings::EffectiveSettings;

const OUTAGE_RETRY_INTERVAL: Duration = Duration::from_millis(100);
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

/// What a job has done with its messages.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    /// How often one was handed to a function of the user's.
    pub runs: usize,
    /// How many have taken effect.
    pub handled: usize,
}

#[derive(Default)]
struct Topic {
    ready: VecDeque<Turn>,
    /// Steps for messages that were just queued. On a topic that is paced they go first, or new records would go on
    /// being queued while no handler runs.
    follow_ups: VecDeque<Turn>,
    /// On such a topic, the steps of keys whose wait is over. They take every other turn, or they would wait for the
    /// whole read-ahead.
    overdue: VecDeque<Turn>,
    is_turn_of_overdue: bool,
    /// Turns that met an outage, and whose backoff is over.
    retries: VecDeque<Turn>,
    running: usize,
    concurrency: usize,
    rate_limit: Option<RateLimit>,
    is_paused: bool,
    /// While its breaker is open, when the next probe may go.
    next_probe: Option<Instant>,
    /// While it is failing, when the next of its `retries` may go.
    next_retry: Option<Instant>,
}

pub(crate) struct Turns {
    topics: Vec<Topic>,
    next: TopicId,
    most_while_failing: usize,
}

impl Topic {
    /// How many messages a job may take now.
    fn allowance(&self, now: Instant) -> usize {
        let most = match self.next_probe {
            _ if self.is_paused || self.running >= self.concurrency => 0,
            Some(due) => usize::from(self.running == 0 && due <= now),
            None => usize::MAX,
        };
        self.rate_limit.as_ref().map_or(most, |limit| most.min(limit.allowance(now)))
    }

    fn has_turns(&self) -> bool {
        [&self.ready, &self.follow_ups, &self.overdue, &self.retries].iter().any(|turns| !turns.is_empty())
    }

    fn pop(&mut self, most_while_failing: usize, now: Instant) -> Option<Turn> {
        if self.allowance(now) == 0 || self.next_retry.is_some() && self.running >= most_while_failing {
            return None;
        }
        // The newest record is the probe that is least likely to be one of a stretch of bad ones.
        let is_new_record = |turn: &Turn| matches!(turn, Turn::Buffer(_));
        if self.next_probe.is_some()
            && self.follow_ups.is_empty()
            && let Some(newest) = self.ready.iter().rposition(is_new_record)
        {
            return self.ready.remove(newest);
        }
        if !self.retries.is_empty() && self.next_retry.is_none_or(|due| due <= now) {
            self.next_retry = self.next_retry.map(|_| now + OUTAGE_RETRY_INTERVAL);
            return self.retries.pop_front();
        }
        self.follow_ups.pop_front().or_else(|| {
            self.is_turn_of_overdue = !self.overdue.is_empty() && (!self.is_turn_of_overdue || self.ready.is_empty());
            if self.is_turn_of_overdue { &mut self.overdue } else { &mut self.ready }.pop_front()
        })
    }
}

impl Turns {
    pub(crate) fn new(topics: &[&EffectiveSettings], workers: usize, now: Instant) -> Self {
        let topic = |settings: &&EffectiveSettings| Topic {
            // Jobs that wait for a worker count here, so a topic that may have all workers needs no limit of its own.
            concurrency: if settings.concurrency < workers { settings.concurrency } else { usize::MAX },
            rate_limit: settings.rate_limit.map(|per_second| RateLimit::new(per_second, now)),
            ..Topic::default()
        };
        Self {
            topics: topics.iter().map(topic).collect(),
            next: 0,
            most_while_failing: workers.div_ceil(FAILING_DIVISOR),
        }
    }

    pub(crate) fn push(&mut self, topic: TopicId, turn: Turn) {
        self.topics[topic].ready.push_back(turn);
    }

    pub(crate) fn push_follow_up(&mut self, topic: TopicId, turn: Turn) {
        let (is_paced, topic) = (self.is_paced(topic), &mut self.topics[topic]);
        if is_paced { &mut topic.follow_ups } else { &mut topic.ready }.push_back(turn);
    }

    pub(crate) fn push_overdue(&mut self, topic: TopicId, turn: Turn) {
        let (is_paced, topic) = (self.is_paced(topic), &mut self.topics[topic]);
        if is_paced { &mut topic.overdue } else { &mut topic.ready }.push_back(turn);
    }

    pub(crate) fn push_retry(&mut self, topic: TopicId, turn: Turn) {
        self.topics[topic].retries.push_back(turn);
    }

    pub(crate) fn pop(&mut self, now: Instant) -> Option<(TopicId, Turn)> {
        let count = self.topics.len();
        (self.next..self.next + count).map(|at| at % count).find_map(|id| {
            let turn = self.topics[id].pop(self.most_while_failing, now);
            turn.map(|turn| (id, turn)).inspect(|_| self.next = (id + 1) % count)
        })
    }

    /// How many messages the topic's next job may take.
    pub(crate) fn allowance(&self, topic: TopicId, now: Instant) -> usize {
        self.topics[topic].allowance(now)
    }

    /// How many more jobs the topic's own concurrency allows.
    pub(crate) fn free_workers(&self, topic: TopicId) -> usize {
        self.topics[topic].concurrency.saturating_sub(self.topics[topic].running)
    }

    /// When a rate limit next lets a turn go that it holds back now.
    pub(crate) fn next_allowed(&self, now: Instant) -> Option<Instant> {
        let limits = self.topics.iter().filter_map(|topic| topic.rate_limit.as_ref().filter(|_| topic.has_turns()));
        limits.map(RateLimit::next).filter(|&next| next > now).min()
    }

    /// The turns that a batch may take along, and give back.
    pub(crate) fn ready_mut(&mut self, topic: TopicId) -> &mut VecDeque<Turn> {
        &mut self.topics[topic].ready
    }

    /// Whether it has a rate limit, or an open breaker.
    pub(crate) fn is_paced(&self, topic: TopicId) -> bool {
        self.topics[topic].rate_limit.is_some() || self.topics[topic].next_probe.is_some()
    }

    /// Whether its turns may wait for long, though workers are free.
    pub(crate) fn is_held_back(&self, topic: TopicId) -> bool {
        self.is_paced(topic) || self.topics[topic].is_paused || self.topics[topic].next_retry.is_some()
    }

    pub(crate) fn is_running(&self, topic: TopicId) -> bool {
        self.topics[topic].running > 0
    }

    pub(crate) fn is_idle(&self, topic: TopicId) -> bool {
        !self.is_running(topic) && !self.topics[topic].has_turns()
    }

    pub(crate) fn set_paused(&mut self, topic: TopicId, is_paused: bool) {
        self.topics[topic].is_paused = is_paused;
    }

    pub(crate) fn set_breaker_open(&mut self, topic: TopicId, is_open: bool, now: Instant) {
        let next_probe = &mut self.topics[topic].next_probe;
        *next_probe = is_open.then(|| next_probe.unwrap_or(now + breaker::PROBE_INTERVAL));
    }

    /// The job may run so many `messages`.
    pub(crate) fn note_start(&mut self, topic: TopicId, messages: usize, now: Instant) {
        let topic = &mut self.topics[topic];
        topic.running += 1;
        topic.rate_limit.iter_mut().for_each(|limit| limit.take(messages, now));
    }

    /// The job hands its first message to a function of the user's. `messages` is as at its start.
    pub(crate) fn note_first_run(&mut self, topic: TopicId, messages: usize, now: Instant) {
        self.topics[topic].rate_limit.iter_mut().for_each(|limit| limit.note_first_run(messages, now));
    }

    /// `messages` is as at the job's start.
    pub(crate) fn note_tally(&mut self, topic: TopicId, messages: usize, Tally { runs, handled }: Tally, now: Instant) {
        let topic = &mut self.topics[topic];
        topic.rate_limit.iter_mut().for_each(|limit| limit.settle(messages, runs, now));
        if runs > 0 && handled == 0 {
            topic.next_probe = topic.next_probe.map(|_| now + breaker::PROBE_INTERVAL);
        }
    }

    /// `is_failing` is `None` if the job says nothing about the topic's handler.
    pub(crate) fn note_end(&mut self, topic: TopicId, is_failing: Option<bool>, now: Instant) {
        let topic = &mut self.topics[topic];
        topic.running -= 1;
        if let Some(is_failing) = is_failing {
            // The worker that has become free goes to a new turn, if there is one.
            topic.next_retry = is_failing.then_some(now + OUTAGE_RETRY_INTERVAL);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::TopicSettings;
    use crate::settings::ConsumerSettings;

    const STEP: Turn = Turn::Step([0; 32]);

    /// With eight workers.
    fn turns(topics: &[TopicSettings], now: Instant) -> Turns {
        let topics: Vec<_> = topics.iter().map(|own| ConsumerSettings::default().of_topic("t", own, false)).collect();
        Turns::new(&topics.iter().collect::<Vec<_>>(), 8, now)
    }

    fn start_all(turns: &mut Turns, now: Instant) -> Vec<TopicId> {
        std::iter::from_fn(|| turns.pop(now).map(|(topic, _)| topic).inspect(|&topic| turns.note_start(topic, 1, now)))
            .collect()
    }

    #[test]
    fn topics_take_turns_and_a_failing_one_has_few_workers_and_retries_slowly() {
        let now = Instant::now();
        let mut turns = turns(&[TopicSettings::new(), TopicSettings::new()], now);
        [0, 0, 0, 1].into_iter().for_each(|topic| turns.push(topic, STEP));
        assert_eq!(start_all(&mut turns, now), [0, 1, 0, 0]);
        for _ in 0..3 {
            turns.note_end(0, Some(true), now);
            turns.push_retry(0, STEP);
        }
        assert_eq!(
            [0, 1, 1, 2, 3].map(|waits| start_all(&mut turns, now + OUTAGE_RETRY_INTERVAL * waits).len()),
            [0, 1, 0, 1, 0]
        );
        turns.note_end(0, Some(false), now);
        assert_eq!(start_all(&mut turns, now), [0]);
    }

    #[test]
    fn a_topic_at_its_limit_or_paused_leaves_the_workers_to_the_others() {
        let (now, all) = (Instant::now(), TopicSettings::new);
        let mut turns = turns(&[all().concurrency(2), all().rate_limit(1.0), all(), all()], now);
        (0..12).for_each(|turn| turns.push(turn % 4, STEP));
        turns.set_paused(2, true);
        assert_eq!(start_all(&mut turns, now), [0, 1, 3, 0, 3, 3]);
        turns.note_first_run(1, 1, now);
        let later = turns.next_allowed(now).unwrap();
        assert_eq!((later - now, start_all(&mut turns, later)), (Duration::from_secs(1), vec![1]));
    }

    #[test]
    fn under_a_rate_limit_keys_whose_wait_is_over_alternate_with_new_records() {
        let (now, new) = (Instant::now(), Turn::Buffer([1; 32]));
        let mut turns = turns(&[TopicSettings::new().rate_limit(1.0)], now);
        (0..3).for_each(|_| turns.push(0, new));
        (0..5).for_each(|_| turns.push_overdue(0, STEP));
        let order: Vec<_> = std::iter::from_fn(|| Some(turns.pop(now)?.1)).collect();
        assert_eq!(order, [STEP, new, STEP, new, STEP, new, STEP, STEP]);
    }

    #[test]
    fn an_open_breaker_probes_with_the_newest_record_and_waits_only_after_a_failure() {
        let (mut now, [old, new]) = (Instant::now(), [1, 2].map(|key| Turn::Buffer([key; 32])));
        let mut turns = turns(&[TopicSettings::new()], now);
        [STEP, old, new].into_iter().for_each(|turn| turns.push(0, turn));
        turns.set_breaker_open(0, true, now);
        for (waits, probe, handled) in [(true, new, 0), (true, old, 1), (false, STEP, 1)] {
            if waits {
                assert_eq!(turns.pop(now), None);
                now += breaker::PROBE_INTERVAL;
            }
            assert_eq!(turns.pop(now), Some((0, probe)));
            turns.note_start(0, 1, now);
            assert_eq!(turns.allowance(0, now), 0);
            turns.note_tally(0, 1, Tally { runs: 1, handled }, now);
            turns.note_end(0, Some(false), now);
        }
    }
}
