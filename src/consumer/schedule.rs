//! Which job may start: one at a time for each key. No I/O.
//!
//! A line is the records of one key that are in memory. One that crowds the read-ahead is moved into the
//! database's queue, where it keeps no other key waiting. While a key's queue drains, its new records stay
//! in memory for a moment, so that the queue can become empty and the key leave it.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use super::read_ahead::{Load, ReadAhead};
use super::turns::{TopicId, Turn, Turns};
use crate::settings::ConsumerSettings;
use crate::store::queue::KeyId;

/// For one short transaction, during which as many more can be read.
const MOST_QUEUED_TOGETHER: Load = Load { jobs: 512, bytes: 2 << 20 };
/// A long line that is older than this is no passing effect of how records are fetched.
const LASTING: Duration = Duration::from_millis(500);
/// Records in memory hold their partition's position back.
const LONGEST_WAIT_FOR_QUEUE: Duration = Duration::from_secs(1);
/// A crowding line's running job is waited for this long. Its message may fail, so no later one can be queued before it.
const LONGEST_WAIT_FOR_JOB: Duration = Duration::from_millis(250);
const STEP: Load = Load { jobs: 1, bytes: 0 };

/// What the schedule must know of a record.
pub(super) trait Admissible {
    fn bytes(&self) -> usize;
    fn may_batch(&self) -> bool;
    /// Whether it may be queued in one transaction with `first`, which may be itself.
    fn may_queue_with(&self, first: &Self) -> bool;
}

pub(super) enum Job<A> {
    Admit(KeyId, A),
    /// The next records of some lines, for one transaction.
    Batch(Vec<(KeyId, Vec<A>)>),
    /// The next records of a line whose key is held, or crowds the others.
    Queue(KeyId, Vec<A>),
    /// Needs no order with the key's records: the database's queue gives that.
    Step(KeyId),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum LineState {
    Ready,
    Running(Instant),
    /// After an outage, until [`Schedule::wake`].
    Resting,
    /// For its key's queue to drain.
    Waiting(Instant),
}

struct Line<A> {
    topic: TopicId,
    /// Without those of its running job.
    records: VecDeque<A>,
    /// With them.
    load: Load,
    state: LineState,
    /// How many of `records`, from the first, go into the queue.
    to_queue: usize,
    began: Instant,
}

#[derive(PartialEq, Eq)]
enum StepState {
    /// Or resting.
    Ready,
    Running,
    /// Asked for while it ran, so it may have missed the reason.
    RunningAndWanted,
}

pub(super) struct Schedule<A> {
    pub read_ahead: ReadAhead,
    pub turns: Turns,
    lines: HashMap<KeyId, Line<A>>,
    /// Has every line that is long or waiting, and some that no longer are.
    watched: HashSet<KeyId>,
    steps: HashMap<KeyId, StepState>,
    steps_of_topic: Vec<usize>,
    /// A line with this fraction of the read-ahead is long.
    long: (usize, usize),
    batch_size: usize,
}

impl<A: Admissible> Schedule<A> {
    pub(super) fn new(settings: &ConsumerSettings, topics: usize) -> Self {
        let workers = settings.concurrency as usize;
        Self {
            read_ahead: ReadAhead::new(Load::limit(settings), topics),
            turns: Turns::new(topics, workers),
            lines: HashMap::default(),
            watched: HashSet::default(),
            steps: HashMap::default(),
            steps_of_topic: vec![0; topics],
            long: (1, workers.max(2)),
            batch_size: settings.batch_size as usize,
        }
    }

    /// Overdue keys take only half of the room, so that new records keep flowing beside them.
    pub(super) fn has_room_for_overdue(&self) -> bool {
        let of_working_topics =
            self.steps_of_topic.iter().enumerate().filter(|&(topic, _)| !self.turns.is_failing(topic));
        of_working_topics.map(|(_, steps)| steps).sum::<usize>() < self.read_ahead.limit.jobs / 2
    }

    /// A failing topic's further keys are left to a later sweep.
    pub(super) fn add_overdue(&mut self, topic: TopicId, key: KeyId) {
        if !self.turns.is_failing(topic) || self.steps_of_topic[topic] < self.read_ahead.limit.jobs / 2 {
            self.add_step(topic, key);
        }
    }

    pub(super) fn add_record(&mut self, topic: TopicId, id: KeyId, record: A, now: Instant) {
        let load = Load { jobs: 1, bytes: record.bytes() };
        let line = self.lines.entry(id).or_insert_with(|| {
            self.turns.push(topic, Turn::Line(id));
            Line {
                topic,
                records: VecDeque::new(),
                load: Load::default(),
                state: LineState::Ready,
                to_queue: 0,
                began: now,
            }
        });
        line.records.push_back(record);
        line.load = line.load.plus(load);
        self.read_ahead.add(topic, load);
        if line.load.reaches(self.read_ahead.limit, self.long) {
            self.watched.insert(id);
        }
    }

    pub(super) fn add_step(&mut self, topic: TopicId, key: KeyId) {
        match self.steps.entry(key) {
            Entry::Occupied(state) if *state.get() == StepState::Ready => {}
            Entry::Occupied(mut state) => *state.get_mut() = StepState::RunningAndWanted,
            Entry::Vacant(vacant) => {
                vacant.insert(StepState::Ready);
                self.steps_of_topic[topic] += 1;
                self.read_ahead.add(topic, STEP);
                self.turns.push(topic, Turn::Step(key));
            }
        }
    }

    /// `free_workers` is how many jobs could start now. A batch waits for no record.
    pub(super) fn start_next(&mut self, free_workers: usize, now: Instant) -> Option<(TopicId, Job<A>)> {
        loop {
            let (topic, turn) = self.turns.pop(now)?;
            let job = match turn {
                Turn::Step(key) => self.steps.insert(key, StepState::Running).map(|_| Job::Step(key)),
                Turn::Line(id) => self.start_line(id, free_workers, now),
            };
            if let Some(job) = job {
                self.turns.note_start(topic);
                return Some((topic, job));
            }
        }
    }

    fn start_line(&mut self, id: KeyId, free_workers: usize, now: Instant) -> Option<Job<A>> {
        let line = self.lines.get_mut(&id).filter(|line| line.state == LineState::Ready)?;
        let (topic, first) = (line.topic, line.records.front()?);
        let (may_queue, may_batch) = (first.may_queue_with(first), first.may_batch());
        if line.goes_into_queue() {
            let mut load = Load::default();
            let fits = |next: &&A| {
                let has_room = !load.reaches(MOST_QUEUED_TOGETHER, (1, 1));
                load = load.plus(Load { jobs: 1, bytes: next.bytes() });
                has_room && next.may_queue_with(first)
            };
            let count = line.records.iter().take_while(fits).count();
            return Some(Job::Queue(id, line.start(count, now)));
        }
        if may_queue && self.steps.contains_key(&id) {
            line.state = LineState::Waiting(now);
            self.watched.insert(id);
            return None;
        }
        if may_batch && self.batch_size > 1 {
            return self.batch_with(topic, id, free_workers, now);
        }
        Some(Job::Admit(id, line.start(1, now).pop()?))
    }

    /// Takes this worker's part of the ready lines, and then as many of their records as fit.
    fn batch_with(&mut self, topic: TopicId, first: KeyId, free_workers: usize, now: Instant) -> Option<Job<A>> {
        let ready = self.turns.ready_mut(topic);
        let wanted = (ready.len() + 1).div_ceil(free_workers).min(self.batch_size);
        let (mut ids, mut passed) = (vec![first], Vec::new());
        let may_join = |id: &KeyId| {
            let line = self.lines.get(id).filter(|line| line.state == LineState::Ready && line.to_queue == 0);
            line.and_then(|line| line.records.front()).is_some_and(A::may_batch) && !self.steps.contains_key(id)
        };
        while ids.len() < wanted && passed.len() < wanted {
            match ready.pop_front() {
                Some(Turn::Line(id)) if may_join(&id) && !ids.contains(&id) => ids.push(id),
                Some(other) => passed.push(other),
                None => break,
            }
        }
        passed.into_iter().rev().for_each(|turn| ready.push_front(turn));
        let each = self.batch_size / ids.len();
        let share = |id| {
            let line = self.lines.get_mut(&id)?;
            let count = line.records.iter().take(each).take_while(|next| next.may_batch()).count();
            Some((id, line.start(count, now)))
        };
        let mut shares: Vec<_> = ids.into_iter().filter_map(share).collect();
        // One record alone takes the ordinary way, which has fewer round trips.
        match &mut shares[..] {
            [(id, records)] if records.len() == 1 => Some(Job::Admit(*id, records.pop()?)),
            _ => Some(Job::Batch(shares)),
        }
    }

    /// Ends a line's job. Its `unfinished` records go back to the front.
    pub(super) fn line_ended(&mut self, id: KeyId, finished: &[A], unfinished: Vec<A>, next: AfterLine) {
        let Some(line) = self.lines.get_mut(&id) else { return };
        let load = Load { jobs: finished.len(), bytes: finished.iter().map(A::bytes).sum() };
        line.load = line.load.minus(load);
        self.read_ahead.remove(line.topic, load);
        line.to_queue += if line.to_queue > 0 { unfinished.len() } else { 0 };
        unfinished.into_iter().rev().for_each(|record| line.records.push_front(record));
        if next == AfterLine::Queue {
            line.to_queue = line.records.len();
        }
        if line.records.is_empty() {
            self.lines.remove(&id);
        } else if next == AfterLine::Rest && !line.goes_into_queue() {
            line.state = LineState::Resting;
        } else {
            line.make_ready(id, &mut self.turns);
        }
    }

    /// With `goes_on`, the key has more to run now.
    pub(super) fn step_ended(&mut self, topic: TopicId, key: KeyId, goes_on: bool) {
        if self.steps.insert(key, StepState::Ready) == Some(StepState::RunningAndWanted) || goes_on {
            return self.turns.push(topic, Turn::Step(key));
        }
        self.steps.remove(&key);
        self.steps_of_topic[topic] -= 1;
        self.read_ahead.remove(topic, STEP);
        if let Some(line) = self.lines.get_mut(&key).filter(|line| matches!(line.state, LineState::Waiting(_))) {
            line.make_ready(key, &mut self.turns);
        }
    }

    /// For a step that met an outage, until [`Self::wake`].
    pub(super) fn step_rests(&mut self, key: KeyId) {
        self.steps.insert(key, StepState::Ready);
    }

    pub(super) fn wake(&mut self, topic: TopicId, turn: Turn) {
        if let Turn::Line(id) = turn {
            let Some(line) = self.lines.get_mut(&id).filter(|line| line.state == LineState::Resting) else { return };
            line.state = LineState::Ready;
        }
        self.turns.push_rested(topic, turn);
    }

    /// Sends the lines that crowd others, or have waited long enough, into the queue.
    ///
    /// Returns those of them whose running job must be cancelled for that.
    pub(super) fn relieve(&mut self, has_free_worker: bool, now: Instant) -> Vec<KeyId> {
        let (limit, is_full, mut in_the_way) = (self.read_ahead.limit, self.read_ahead.is_full(), Vec::new());
        self.watched.retain(|id| {
            let Some(line) = self.lines.get_mut(id) else { return false };
            let waited = if let LineState::Waiting(since) = line.state { Some(now - since) } else { None };
            let is_long = line.load.jobs > 1 && line.load.reaches(limit, self.long);
            let has_half = is_long && line.load.reaches(limit, (1, 2));
            // While all workers are busy, other keys would gain nothing by being read.
            let crowds = is_full && (has_half || is_long && has_free_worker && now - line.began >= LASTING);
            if crowds || has_half && self.steps.contains_key(id) || waited >= Some(LONGEST_WAIT_FOR_QUEUE) {
                line.to_queue = line.records.len();
                match line.state {
                    LineState::Waiting(_) | LineState::Resting if line.goes_into_queue() => {
                        line.make_ready(*id, &mut self.turns)
                    }
                    LineState::Running(since) if crowds && now - since >= LONGEST_WAIT_FOR_JOB => in_the_way.push(*id),
                    _ => {}
                }
            }
            is_long || waited.is_some()
        });
        in_the_way
    }
}

/// What a line does after a job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AfterLine {
    GoOn,
    /// Its key was found held.
    Queue,
    /// The job met an outage.
    Rest,
}

impl<A: Admissible> Line<A> {
    fn goes_into_queue(&self) -> bool {
        self.to_queue > 0 && self.records.front().is_some_and(|first| first.may_queue_with(first))
    }

    fn start(&mut self, count: usize, now: Instant) -> Vec<A> {
        (self.state, self.to_queue) = (LineState::Running(now), self.to_queue.saturating_sub(count));
        self.records.drain(..count).collect()
    }

    fn make_ready(&mut self, id: KeyId, turns: &mut Turns) {
        self.state = LineState::Ready;
        turns.push(self.topic, Turn::Line(id));
    }
}

#[cfg(test)]
mod tests;
