//! Runs the schedule's jobs on the workers, and tells it what came of them.
//!
//! A job that meets an outage ends, and rests without a worker or a connection until it is tried again.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use futures_util::StreamExt;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::time::DelayQueue;

use super::assignments::{Admission, Assignments};
use super::attempt::Suspicion;
use super::batch::Share;
use super::drain::RunLength;
use super::schedule::{AfterLine, Job, Schedule};
use super::timers::Timers;
use super::turns::{TopicId, Turn};
use super::worker::{Then, Worker};
use crate::Result;
use crate::store::queue::KeyId;
use crate::tasks::died;
use crate::waits::Wait;

/// What a line or a key carries from one job to the next.
#[derive(Default)]
pub(super) struct Memory {
    pub suspicion: Suspicion,
    pub run_length: RunLength,
    /// From its first outage on.
    pub wait: Option<Wait>,
}

enum Ended {
    /// `Ok(None)` means that the record was given up, and an error that it met an outage.
    Admit(Admission, Memory, Result<Option<Then>>),
    Batch(Vec<Share>),
    /// `false` means that they were given up.
    Queue(Vec<Admission>, bool),
    Step(KeyId, Memory, Result<Then>),
}

pub(super) struct Jobs<C> {
    pub schedule: Schedule<Admission>,
    pub timers: Timers,
    worker: Arc<Worker<C>>,
    running: JoinSet<(TopicId, Ended)>,
    /// For each line that runs a handler, what cancels it.
    cancels: HashMap<KeyId, CancellationToken>,
    memories: HashMap<Turn, Memory>,
    resting: DelayQueue<(TopicId, Turn)>,
}

impl<C: Send + 'static> Jobs<C> {
    pub(super) fn new(worker: Arc<Worker<C>>) -> Self {
        Self {
            schedule: Schedule::new(&worker.settings, worker.topics.len()),
            timers: Timers::new(worker.timer_horizon()),
            worker,
            running: JoinSet::new(),
            cancels: HashMap::default(),
            memories: HashMap::default(),
            resting: DelayQueue::new(),
        }
    }

    pub(super) fn add(&mut self, admission: Admission) {
        if let Some(topic) = self.worker.topic_id(&admission.arrival.record.topic) {
            self.schedule.add_record(topic, admission.arrival.line, admission, Instant::now());
        }
    }

    /// Starts as many as there are free workers.
    pub(super) fn start(&mut self) {
        let now = Instant::now();
        self.start_ready(now);
        for line in self.schedule.relieve(self.free_workers() > 0, now) {
            self.cancels.get(&line).into_iter().for_each(CancellationToken::cancel);
        }
        self.start_ready(now);
    }

    /// Waits until a job has ended or a key is due, and takes that in. Safe to cancel.
    pub(super) async fn advance(&mut self, assignments: &mut Assignments) -> Result<()> {
        tokio::select! {
            biased;
            Some(ended) = self.running.join_next() => self.note_end(ended.map_err(died)?, assignments),
            Some(rested) = self.resting.next() => {
                let (topic, turn) = rested.into_inner();
                self.schedule.wake(topic, turn);
            }
            Some((topic, key)) = self.timers.next(), if self.schedule.has_room_for_overdue() => {
                self.schedule.add_overdue(topic, key);
            }
            else => std::future::pending().await,
        }
        Ok(())
    }

    /// Waits for the jobs that are running, and starts no more. Safe to cancel.
    pub(super) async fn drain(&mut self, assignments: &mut Assignments) -> Result<()> {
        while let Some(ended) = self.running.join_next().await {
            self.note_end(ended.map_err(died)?, assignments);
        }
        Ok(())
    }

    fn free_workers(&self) -> usize {
        self.worker.settings.concurrency as usize - self.running.len()
    }

    fn start_ready(&mut self, now: Instant) {
        while let free_workers @ 1.. = self.free_workers()
            && let Some((topic, job)) = self.schedule.start_next(free_workers, now)
        {
            self.spawn(topic, job);
        }
    }

    fn spawn(&mut self, topic: TopicId, job: Job<Admission>) {
        let worker = self.worker.clone();
        let mut memory_of = |turn| self.memories.remove(&turn).unwrap_or_default();
        match job {
            Job::Admit(line, admission) => {
                let (mut memory, cancel) = (memory_of(Turn::Line(line)), worker.abort.child_token());
                self.cancels.insert(line, cancel.clone());
                self.running.spawn(async move {
                    let then = worker.admit(&admission, &mut memory.suspicion, &cancel).await;
                    (topic, Ended::Admit(admission, memory, then))
                })
            }
            Job::Batch(lines) => {
                let cancel = CancellationToken::new();
                self.cancels.extend(lines.iter().map(|(line, _)| (*line, cancel.clone())));
                self.running.spawn(async move {
                    let mut shares: Vec<_> = lines.into_iter().map(|(_, admissions)| Share::new(admissions)).collect();
                    worker.admit_together(&mut shares, &cancel).await;
                    (topic, Ended::Batch(shares))
                })
            }
            Job::Queue(line, admissions) => {
                memory_of(Turn::Line(line));
                self.running.spawn(async move {
                    let is_queued = worker.queue_all(&admissions).await;
                    (topic, Ended::Queue(admissions, is_queued))
                })
            }
            Job::Step(key) => {
                let mut memory = memory_of(Turn::Step(key));
                self.running.spawn(async move {
                    let then = worker.step(&key, &mut memory).await;
                    (topic, Ended::Step(key, memory, then))
                })
            }
        };
    }

    fn note_end(&mut self, (topic, ended): (TopicId, Ended), assignments: &mut Assignments) {
        let is_failing = match ended {
            Ended::Admit(admission, memory, then) => self.note_admit(topic, admission, memory, then, assignments),
            Ended::Batch(shares) => {
                let has_committed = shares.iter().any(|share| share.kept > 0);
                for Share { mut admissions, kept } in shares {
                    let (line, unfinished) = (admissions[0].arrival.line, admissions.split_off(kept));
                    self.cancels.remove(&line);
                    self.schedule.line_ended(line, &admissions, unfinished, AfterLine::GoOn);
                    admissions.iter().for_each(|admission| assignments.finish(admission));
                }
                has_committed.then_some(false)
            }
            Ended::Queue(admissions, is_queued) => {
                let line = admissions[0].arrival.line;
                if is_queued {
                    admissions.iter().for_each(|admission| assignments.finish(admission));
                    self.schedule.add_step(topic, line);
                }
                self.schedule.line_ended(line, &admissions, Vec::new(), AfterLine::GoOn);
                None
            }
            Ended::Step(key, memory, Ok(then)) => {
                self.schedule.step_ended(topic, key, then == Then::Step);
                match then {
                    Then::Step => drop(
                        self.memories
                            .insert(Turn::Step(key), Memory { run_length: memory.run_length, ..Memory::default() }),
                    ),
                    then => self.follow(topic, key, then),
                }
                Some(false)
            }
            Ended::Step(key, memory, Err(outage)) => {
                self.schedule.step_rests(key);
                self.rest(topic, Turn::Step(key), memory, &outage);
                Some(true)
            }
        };
        self.schedule.turns.note_end(topic, is_failing, Instant::now());
    }

    /// Returns whether the topic's handler is failing, if the job says anything about that.
    fn note_admit(
        &mut self,
        topic: TopicId,
        mut admission: Admission,
        memory: Memory,
        then: Result<Option<Then>>,
        assignments: &mut Assignments,
    ) -> Option<bool> {
        let (line, key) = (admission.arrival.line, admission.arrival.key);
        let is_cancelled = self.cancels.remove(&line).is_some_and(|cancel| cancel.is_cancelled());
        match then {
            Ok(then) => {
                if let Some(then) = then {
                    assignments.finish(&admission);
                    self.follow(topic, if then == Then::StepHeld { line } else { key }, then);
                }
                let next = if then == Some(Then::StepHeld) { AfterLine::Queue } else { AfterLine::GoOn };
                self.schedule.line_ended(line, &[admission], Vec::new(), next);
                // A message that is only queued has not met its handler.
                (!matches!(then, Some(Then::Step | Then::StepHeld))).then_some(false)
            }
            Err(_) if is_cancelled => {
                self.schedule.line_ended(line, &[], vec![admission], AfterLine::Queue);
                None
            }
            Err(outage) => {
                admission.is_set_apart = true;
                self.schedule.line_ended(line, &[], vec![admission], AfterLine::Rest);
                self.rest(topic, Turn::Line(line), memory, &outage);
                Some(true)
            }
        }
    }

    fn follow(&mut self, topic: TopicId, key: KeyId, then: Then) {
        match then {
            Then::Step | Then::StepHeld => self.schedule.add_step(topic, key),
            Then::StepIn(wait) => self.timers.set(topic, key, wait),
            Then::Rest => {}
        }
    }

    fn rest(&mut self, topic: TopicId, turn: Turn, mut memory: Memory, outage: &crate::Error) {
        let wait = memory.wait.get_or_insert_with(|| self.worker.waits.begin_on(&self.worker.topics[topic]));
        if !self.worker.stop.is_cancelled() {
            wait.report(outage);
        }
        self.resting.insert((topic, turn), wait.next_pause());
        self.memories.insert(turn, memory);
    }
}
