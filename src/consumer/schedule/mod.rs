//! Decides which job starts next, without I/O. The records of one key run in order, one job at a time.
//!
//! A key's buffer is its records that are in memory. A buffer that crowds the read-ahead is spilled into the key's
//! queue in the database, where it keeps no other key waiting. While a key's queue drains, its new records stay in the
//! buffer for a moment, so that the queue can become empty.
//!
//! `read_ahead` limits the work in memory, `turns` shares the workers among topics and keys, `rate_limit` paces a
//! topic, and `timers` wakes keys.

mod rate_limit;
pub(super) mod read_ahead;
pub(super) mod timers;
pub(super) mod turns;

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use self::read_ahead::{Load, ReadAhead};
use self::turns::{TopicId, Turn, Turns};
use crate::model::queue::KeyId;
use crate::model::queue::claim::LONGEST_RUN;
use crate::settings::{ConsumerSettings, EffectiveSettings};

/// This much fits one short transaction, during which as many more records can be read.
const MOST_QUEUED_TOGETHER: Load = Load { jobs: 512, bytes: 2 << 20 };
/// A long buffer that is older than this is not just an effect of how records are fetched.
const LONG_BUFFER_AGE: Duration = Duration::from_millis(500);
/// Records in memory hold their partition's position back.
const LONGEST_WAIT_FOR_QUEUE: Duration = Duration::from_secs(1);
/// A crowding buffer's running job is waited for this long. Its message may fail, so no later one can be queued before
/// it.
const LONGEST_WAIT_FOR_JOB: Duration = Duration::from_millis(250);
const STEP: Load = Load { jobs: 1, bytes: 0 };

/// What the schedule must know of a record.
pub(crate) trait Admissible {
    fn bytes(&self) -> usize;
    fn may_batch(&self) -> bool;
    /// Whether it may be queued in one transaction with `first`, which may be itself.
    fn may_queue_with(&self, first: &Self) -> bool;
}

pub(crate) enum Job<A> {
    /// The next record of a buffer.
    Admit(KeyId, A),
    /// The next records of some buffers, for one transaction.
    Batch(Vec<(KeyId, Vec<A>)>),
    /// The next records of a buffer whose key is held, or crowds the others.
    Queue(KeyId, Vec<A>),
    /// Runs so many of a key's queued messages at most. It needs no order with the key's buffer, since the queue gives
    /// that.
    Step(KeyId, usize),
}

impl<A> Job<A> {
    /// How many messages it may hand to handlers.
    pub(crate) fn messages(&self) -> usize {
        match self {
            Self::Admit(..) => 1,
            Self::Batch(parts) => parts.iter().map(|(_, records)| records.len()).sum(),
            Self::Queue(..) => 0,
            Self::Step(_, most) => *most,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum BufferState {
    Ready,
    Running(Instant),
    /// It has met an outage, and waits for [`Schedule::wake`].
    BackingOff,
    /// It waits for its key's queue to drain.
    Waiting(Instant),
}

struct Buffer<A> {
    topic: TopicId,
    /// Those of its running job are not among these.
    records: VecDeque<A>,
    /// This includes the records of its running job.
    load: Load,
    state: BufferState,
    /// How many of `records`, from the first, go into the queue.
    to_queue: usize,
    began: Instant,
}

#[derive(PartialEq, Eq)]
enum StepState {
    /// It waits for a worker, or for the end of its backoff.
    Ready,
    Running,
    /// Another step was asked for while this one ran, which may have missed the new row.
    RunningAndAskedFor,
}

pub(crate) struct Schedule<A> {
    pub read_ahead: ReadAhead,
    pub turns: Turns,
    buffers: HashMap<KeyId, Buffer<A>>,
    /// Has every buffer that is long or waiting, and some that no longer are.
    watched: HashSet<KeyId>,
    steps: HashMap<KeyId, StepState>,
    steps_of_topic: Vec<usize>,
    /// A buffer with this fraction of the read-ahead is long.
    long: (usize, usize),
    batch_sizes: Vec<usize>,
}

impl<A: Admissible> Schedule<A> {
    pub(crate) fn new(settings: &ConsumerSettings, topics: &[&EffectiveSettings], now: Instant) -> Self {
        let workers = settings.concurrency as usize;
        Self {
            read_ahead: ReadAhead::new(Load::limit(settings, topics), topics.len()),
            turns: Turns::new(topics, workers, now),
            buffers: HashMap::default(),
            watched: HashSet::default(),
            steps: HashMap::default(),
            steps_of_topic: vec![0; topics.len()],
            long: (1, workers.max(2)),
            batch_sizes: topics.iter().map(|topic| topic.batch_size).collect(),
        }
    }

    /// Call it several times a second.
    pub(crate) fn review_read_ahead(&mut self, now: Instant) {
        (0..self.batch_sizes.len()).for_each(|topic| self.read_ahead.set_paced(topic, self.turns.is_paced(topic)));
        self.read_ahead.review(now);
    }

    /// Overdue keys take only half of the room, so that new records keep flowing beside them.
    pub(crate) fn has_room_for_overdue(&self) -> bool {
        let of_working_topics =
            self.steps_of_topic.iter().enumerate().filter(|&(topic, _)| !self.turns.is_held_back(topic));
        of_working_topics.map(|(_, steps)| steps).sum::<usize>() < self.read_ahead.limit.jobs / 2
    }

    /// The further keys of a topic that is held back are left to a later sweep.
    pub(crate) fn add_overdue(&mut self, topic: TopicId, key: KeyId) {
        if !self.turns.is_held_back(topic) || self.steps_of_topic[topic] < self.read_ahead.limit.jobs / 2 {
            self.add_step_by(Turns::push_overdue, topic, key);
        }
    }

    pub(crate) fn add_record(&mut self, topic: TopicId, id: KeyId, record: A, now: Instant) {
        let load = Load { jobs: 1, bytes: record.bytes() };
        let buffer = self.buffers.entry(id).or_insert_with(|| {
            self.turns.push(topic, Turn::Buffer(id));
            Buffer {
                topic,
                records: VecDeque::new(),
                load: Load::default(),
                state: BufferState::Ready,
                to_queue: 0,
                began: now,
            }
        });
        buffer.records.push_back(record);
        buffer.load = buffer.load.plus(load);
        self.read_ahead.add(topic, load);
        if buffer.load.reaches(self.read_ahead.limit, self.long) {
            self.watched.insert(id);
        }
    }

    /// For a key whose record has just been admitted.
    pub(crate) fn add_step(&mut self, topic: TopicId, key: KeyId) {
        self.add_step_by(Turns::push_follow_up, topic, key);
    }

    fn add_step_by(&mut self, push: fn(&mut Turns, TopicId, Turn), topic: TopicId, key: KeyId) {
        match self.steps.entry(key) {
            Entry::Occupied(state) if *state.get() == StepState::Ready => {}
            Entry::Occupied(mut state) => *state.get_mut() = StepState::RunningAndAskedFor,
            Entry::Vacant(vacant) => {
                vacant.insert(StepState::Ready);
                self.steps_of_topic[topic] += 1;
                self.read_ahead.add(topic, STEP);
                push(&mut self.turns, topic, Turn::Step(key));
            }
        }
    }

    /// `free_workers` is how many jobs could start now. A batch waits for no record.
    pub(crate) fn start_next(&mut self, free_workers: usize, now: Instant) -> Option<(TopicId, Job<A>)> {
        loop {
            let (topic, turn) = self.turns.pop(now)?;
            let allowance = self.turns.allowance(topic, now);
            let job = match turn {
                Turn::Step(key) => {
                    self.steps.insert(key, StepState::Running).map(|_| Job::Step(key, allowance.min(LONGEST_RUN)))
                }
                Turn::Buffer(id) => {
                    let free_workers = free_workers.min(self.turns.free_workers(topic));
                    self.start_buffer(id, free_workers, allowance.min(self.batch_sizes[topic]), now)
                }
            };
            if let Some(job) = job {
                self.turns.note_start(topic, job.messages(), now);
                return Some((topic, job));
            }
        }
    }

    fn start_buffer(&mut self, id: KeyId, free_workers: usize, batch_size: usize, now: Instant) -> Option<Job<A>> {
        let buffer = self.buffers.get_mut(&id).filter(|buffer| buffer.state == BufferState::Ready)?;
        let (topic, first) = (buffer.topic, buffer.records.front()?);
        let (may_queue, may_batch) = (first.may_queue_with(first), first.may_batch());
        if buffer.goes_into_queue() {
            let mut load = Load::default();
            let fits = |next: &&A| {
                let has_room = !load.reaches(MOST_QUEUED_TOGETHER, (1, 1));
                load = load.plus(Load { jobs: 1, bytes: next.bytes() });
                has_room && next.may_queue_with(first)
            };
            let count = buffer.records.iter().take_while(fits).count();
            return Some(Job::Queue(id, buffer.start(count, now)));
        }
        if may_queue && self.steps.contains_key(&id) {
            buffer.state = BufferState::Waiting(now);
            self.watched.insert(id);
            return None;
        }
        if may_batch && batch_size > 1 {
            return self.batch_with(topic, id, free_workers, batch_size, now);
        }
        Some(Job::Admit(id, buffer.start(1, now).pop()?))
    }

    /// Takes this worker's part of the ready buffers, and then as many of their records as fit.
    fn batch_with(
        &mut self,
        topic: TopicId,
        first: KeyId,
        free_workers: usize,
        batch_size: usize,
        now: Instant,
    ) -> Option<Job<A>> {
        let ready = self.turns.ready_mut(topic);
        let wanted = (ready.len() + 1).div_ceil(free_workers).min(batch_size);
        let (mut ids, mut passed) = (vec![first], Vec::new());
        let may_join = |id: &KeyId| {
            let buffer =
                self.buffers.get(id).filter(|buffer| buffer.state == BufferState::Ready && buffer.to_queue == 0);
            buffer.and_then(|buffer| buffer.records.front()).is_some_and(A::may_batch) && !self.steps.contains_key(id)
        };
        while ids.len() < wanted && passed.len() < wanted {
            match ready.pop_front() {
                Some(Turn::Buffer(id)) if may_join(&id) && !ids.contains(&id) => ids.push(id),
                Some(other) => passed.push(other),
                None => break,
            }
        }
        passed.into_iter().rev().for_each(|turn| ready.push_front(turn));
        // What one key leaves of its share goes to those after it.
        let (mut room, mut keys_left) = (batch_size, ids.len());
        let part = |id| {
            let (share, buffer) = (room / keys_left, self.buffers.get_mut(&id)?);
            let count = buffer.records.iter().take(share).take_while(|next| next.may_batch()).count();
            (room, keys_left) = (room - count, keys_left - 1);
            Some((id, buffer.start(count, now)))
        };
        let mut parts: Vec<_> = ids.into_iter().filter_map(part).collect();
        // One record alone takes the ordinary way, which has fewer round trips.
        match &mut parts[..] {
            [(id, records)] if records.len() == 1 => Some(Job::Admit(*id, records.pop()?)),
            _ => Some(Job::Batch(parts)),
        }
    }

    /// Ends a buffer's job. Its `unfinished` records go back to the front.
    pub(crate) fn buffer_job_ended(&mut self, id: KeyId, finished: &[A], unfinished: Vec<A>, next: AfterJob) {
        let Some(buffer) = self.buffers.get_mut(&id) else { return };
        let load = Load { jobs: finished.len(), bytes: finished.iter().map(A::bytes).sum() };
        buffer.load = buffer.load.minus(load);
        self.read_ahead.remove(buffer.topic, load);
        let has_left_batch = next == AfterJob::GoOn && unfinished.first().is_some_and(|record| !record.may_batch());
        buffer.to_queue += if buffer.to_queue > 0 { unfinished.len() } else { 0 };
        unfinished.into_iter().rev().for_each(|record| buffer.records.push_front(record));
        if next == AfterJob::Queue {
            buffer.to_queue = buffer.records.len();
        }
        if buffer.records.is_empty() {
            self.buffers.remove(&id);
        } else if next == AfterJob::BackOff && !buffer.goes_into_queue() {
            buffer.state = BufferState::BackingOff;
        } else if has_left_batch {
            // It has not had its turn yet. Only alone can its failure count, or open the breaker.
            buffer.state = BufferState::Ready;
            self.turns.ready_mut(buffer.topic).push_front(Turn::Buffer(id));
        } else {
            buffer.make_ready(id, &mut self.turns);
        }
    }

    /// With `goes_on`, the key has more to run now.
    pub(crate) fn step_ended(&mut self, topic: TopicId, key: KeyId, goes_on: bool) {
        if self.steps.insert(key, StepState::Ready) == Some(StepState::RunningAndAskedFor) || goes_on {
            return self.turns.push(topic, Turn::Step(key));
        }
        self.steps.remove(&key);
        self.steps_of_topic[topic] -= 1;
        self.read_ahead.remove(topic, STEP);
        if let Some(buffer) =
            self.buffers.get_mut(&key).filter(|buffer| matches!(buffer.state, BufferState::Waiting(_)))
        {
            buffer.make_ready(key, &mut self.turns);
        }
    }

    /// Keeps a step that has met an outage waiting until [`Self::wake`].
    pub(crate) fn step_backs_off(&mut self, key: KeyId) {
        self.steps.insert(key, StepState::Ready);
    }

    pub(crate) fn wake(&mut self, topic: TopicId, turn: Turn) {
        if let Turn::Buffer(id) = turn {
            let Some(buffer) = self.buffers.get_mut(&id).filter(|buffer| buffer.state == BufferState::BackingOff)
            else {
                return;
            };
            buffer.state = BufferState::Ready;
        }
        self.turns.push_retry(topic, turn);
    }

    /// Sends the buffers that crowd others, or have waited long enough, into the queue.
    ///
    /// Returns those of them whose running job must be cancelled for that.
    pub(crate) fn spill(&mut self, has_free_worker: bool, now: Instant) -> Vec<KeyId> {
        let (limit, is_full, mut in_the_way) = (self.read_ahead.limit, self.read_ahead.is_full(), Vec::new());
        self.watched.retain(|id| {
            let Some(buffer) = self.buffers.get_mut(id) else { return false };
            let waited = if let BufferState::Waiting(since) = buffer.state { Some(now - since) } else { None };
            let is_long = buffer.load.jobs > 1 && buffer.load.reaches(limit, self.long);
            let has_half = is_long && buffer.load.reaches(limit, (1, 2));
            // While all workers are busy, other keys would gain nothing by being read.
            let has_free_worker = has_free_worker && self.turns.allowance(buffer.topic, now) > 0;
            let crowds = is_full && (has_half || is_long && has_free_worker && now - buffer.began >= LONG_BUFFER_AGE);
            if crowds || has_half && self.steps.contains_key(id) || waited >= Some(LONGEST_WAIT_FOR_QUEUE) {
                buffer.to_queue = buffer.records.len();
                match buffer.state {
                    BufferState::Waiting(_) | BufferState::BackingOff if buffer.goes_into_queue() => {
                        buffer.make_ready(*id, &mut self.turns)
                    }
                    BufferState::Running(since) if crowds && now - since >= LONGEST_WAIT_FOR_JOB => {
                        in_the_way.push(*id)
                    }
                    _ => {}
                }
            }
            is_long || waited.is_some()
        });
        in_the_way
    }
}

/// What a buffer does after a job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AfterJob {
    GoOn,
    /// Its key was found held.
    Queue,
    /// The job met an outage.
    BackOff,
}

impl<A: Admissible> Buffer<A> {
    fn goes_into_queue(&self) -> bool {
        self.to_queue > 0 && self.records.front().is_some_and(|first| first.may_queue_with(first))
    }

    fn start(&mut self, count: usize, now: Instant) -> Vec<A> {
        (self.state, self.to_queue) = (BufferState::Running(now), self.to_queue.saturating_sub(count));
        self.records.drain(..count).collect()
    }

    fn make_ready(&mut self, id: KeyId, turns: &mut Turns) {
        self.state = BufferState::Ready;
        turns.push(self.topic, Turn::Buffer(id));
    }
}

#[cfg(test)]
mod tests;
