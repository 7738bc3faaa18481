//! Runs the schedule's jobs as tasks, up to `consumer.concurrency` at once, and tells the schedule how they ended.
//!
//! A job that meets an outage ends. It holds no worker and no connection during its backoff.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use futures_util::StreamExt;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio::time::sleep_until;
use tokio_util::sync::CancellationToken;
use tokio_util::time::DelayQueue;

use super::admit::append;
use super::admit::batch::{self, BatchPart};
use super::admit::single::{self, Admitted};
use super::attempt::AttemptHistory;
use super::context::Context;
use super::context::job::{FirstRun, JobContext};
use super::intake::assignments::{Admission, Assignments};
use super::queue::run::RunLength;
use super::queue::step::step;
use super::schedule::timers::Timers;
use super::schedule::turns::{Tally, TopicId, Turn};
use super::schedule::{AfterJob, Job, Schedule};
use crate::Result;
use crate::model::queue::KeyId;
use crate::model::queue::outcome::NextStep;
use crate::runtime::tasks::died;
use crate::runtime::waits::Wait;

/// What a key carries from one job to the next.
#[derive(Default)]
struct KeyState {
    history: AttemptHistory,
    run_length: RunLength,
    /// Set at its first outage. It gives the backoff, and reports a stall if the outage lasts.
    outage: Option<Wait>,
    /// Set with `outage`.
    topic: Option<TopicId>,
}

enum Ended {
    /// `Ok(None)` means that the record was given up, and an error that it met an outage.
    Admit(Admission, KeyState, Result<Option<Admitted>>),
    Batch(Vec<BatchPart>),
    /// `false` means that they were given up.
    Queue(Vec<Admission>, bool),
    Step(KeyId, KeyState, Result<NextStep>),
}

struct Finished {
    topic: TopicId,
    /// How many messages the job was allowed.
    allowance: usize,
    tally: Tally,
    ended: Ended,
}

pub(super) struct Workers<C> {
    pub schedule: Schedule<Admission>,
    pub timers: Timers,
    cx: Arc<Context<C>>,
    running: JoinSet<Finished>,
    /// For each key that runs a handler, what cancels it.
    cancels: HashMap<KeyId, CancellationToken>,
    states: HashMap<Turn, KeyState>,
    backoffs: DelayQueue<(TopicId, Turn)>,
    /// When a rate limit lets the next job start.
    next_allowed: Option<Instant>,
    first_run_sender: UnboundedSender<FirstRun>,
    first_runs: UnboundedReceiver<FirstRun>,
}

impl<C: Send + 'static> Workers<C> {
    pub(super) fn new(cx: Arc<Context<C>>) -> Self {
        let topics: Vec<_> = cx.topics.iter().map(|topic| &topic.settings).collect();
        let (first_run_sender, first_runs) = unbounded_channel();
        Self {
            schedule: Schedule::new(&cx.settings, &topics, Instant::now()),
            timers: Timers::new(cx.longest_timer()),
            cx,
            running: JoinSet::new(),
            cancels: HashMap::default(),
            states: HashMap::default(),
            backoffs: DelayQueue::new(),
            next_allowed: None,
            first_run_sender,
            first_runs,
        }
    }

    pub(super) fn add(&mut self, admission: Admission) {
        if let Some(topic) = self.cx.topic_id(&admission.arrival.record.topic) {
            self.schedule.add_record(topic, admission.arrival.order_key, admission, Instant::now());
        }
    }

    /// Starts as many jobs as there are free workers.
    pub(super) fn start(&mut self) {
        let now = Instant::now();
        self.start_ready(now);
        for order_key in self.schedule.spill(self.free_workers() > 0, now) {
            self.cancels.get(&order_key).into_iter().for_each(CancellationToken::cancel);
        }
        self.start_ready(now);
        self.next_allowed = self.schedule.turns.next_allowed(now);
    }

    /// A topic that is paused starts no job, and its outages are no stalls any more.
    pub(super) fn set_paused(&mut self, topic: TopicId, is_paused: bool) {
        self.schedule.turns.set_paused(topic, is_paused);
        self.schedule.read_ahead.set_paused_by_operator(topic, is_paused);
        if is_paused {
            self.states.values_mut().filter(|state| state.topic == Some(topic)).for_each(|state| state.outage = None);
        }
    }

    /// Waits until a job has reached its handler or has ended, or a key is due, and tells the schedule. Safe to cancel.
    pub(super) async fn advance(&mut self, assignments: &mut Assignments) -> Result<()> {
        tokio::select! {
            biased;
            Some(FirstRun { topic, allowance }) = self.first_runs.recv() => {
                self.schedule.turns.note_first_run(topic, allowance, Instant::now());
            }
            Some(ended) = self.running.join_next() => self.note_end(ended.map_err(died)?, assignments),
            Some(over) = self.backoffs.next() => {
                let (topic, turn) = over.into_inner();
                self.schedule.wake(topic, turn);
            }
            Some((topic, key)) = self.timers.next(), if self.schedule.has_room_for_overdue() => {
                self.schedule.add_overdue(topic, key);
            }
            () = sleep_until(self.next_allowed.unwrap_or_else(Instant::now).into()), if self.next_allowed.is_some() => {}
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
        self.cx.settings.concurrency as usize - self.running.len()
    }

    fn start_ready(&mut self, now: Instant) {
        while let free_workers @ 1.. = self.free_workers()
            && let Some((topic, job)) = self.schedule.start_next(free_workers, now)
        {
            self.spawn(topic, job);
        }
    }

    fn spawn(&mut self, topic: TopicId, job: Job<Admission>) {
        let allowance = job.messages();
        let cx = JobContext::new(self.cx.clone(), topic, allowance, &self.first_run_sender);
        let finished = move |cx: &JobContext<C>, ended| Finished { topic, allowance, tally: cx.tally(), ended };
        let mut take_state = |turn| self.states.remove(&turn).unwrap_or_default();
        match job {
            Job::Admit(order_key, admission) => {
                let (mut state, cancel) = (take_state(Turn::Buffer(order_key)), cx.abort.child_token());
                self.cancels.insert(order_key, cancel.clone());
                self.running.spawn(async move {
                    let admitted = single::admit(&cx, &admission, &mut state.history, &cancel).await;
                    finished(&cx, Ended::Admit(admission, state, admitted))
                })
            }
            Job::Batch(buffers) => {
                let cancel = CancellationToken::new();
                self.cancels.extend(buffers.iter().map(|(order_key, _)| (*order_key, cancel.clone())));
                self.running.spawn(async move {
                    let mut parts: Vec<_> =
                        buffers.into_iter().map(|(_, admissions)| BatchPart::new(admissions)).collect();
                    batch::admit(&cx, &mut parts, &cancel).await;
                    finished(&cx, Ended::Batch(parts))
                })
            }
            Job::Queue(order_key, admissions) => {
                take_state(Turn::Buffer(order_key));
                self.running.spawn(async move {
                    let is_queued = append::in_bulk(&cx, &admissions).await;
                    finished(&cx, Ended::Queue(admissions, is_queued))
                })
            }
            Job::Step(key, _) => {
                let mut state = take_state(Turn::Step(key));
                self.running.spawn(async move {
                    let KeyState { history, run_length, outage, .. } = &mut state;
                    let next_step = step(&cx, &key, allowance, history, run_length, outage).await;
                    finished(&cx, Ended::Step(key, state, next_step))
                })
            }
        };
    }

    fn note_end(&mut self, Finished { topic, allowance, tally, ended }: Finished, assignments: &mut Assignments) {
        let (turns, now) = (&mut self.schedule.turns, Instant::now());
        turns.note_tally(topic, allowance, tally, now);
        if let Some(breaker) = self.cx.topics[topic].breaker() {
            turns.set_breaker_open(topic, breaker.is_open(), now);
        }
        let is_failing = match ended {
            Ended::Admit(admission, state, admitted) => self.note_admit(topic, admission, state, admitted, assignments),
            Ended::Batch(parts) => {
                let has_committed = parts.iter().any(|part| part.kept > 0);
                for BatchPart { mut admissions, kept } in parts {
                    let (order_key, unfinished) = (admissions[0].arrival.order_key, admissions.split_off(kept));
                    self.cancels.remove(&order_key);
                    self.schedule.buffer_job_ended(order_key, &admissions, unfinished, AfterJob::GoOn);
                    admissions.iter().for_each(|admission| assignments.finish(admission));
                }
                has_committed.then_some(false)
            }
            Ended::Queue(admissions, is_queued) => {
                let order_key = admissions[0].arrival.order_key;
                if is_queued {
                    admissions.iter().for_each(|admission| assignments.finish(admission));
                    self.schedule.add_step(topic, order_key);
                }
                self.schedule.buffer_job_ended(order_key, &admissions, Vec::new(), AfterJob::GoOn);
                None
            }
            Ended::Step(key, state, Ok(next_step)) => {
                self.schedule.step_ended(topic, key, next_step == NextStep::Now);
                match next_step {
                    NextStep::Now => drop(
                        self.states
                            .insert(Turn::Step(key), KeyState { run_length: state.run_length, ..KeyState::default() }),
                    ),
                    next_step => self.follow(topic, key, next_step),
                }
                Some(false)
            }
            Ended::Step(key, state, Err(outage)) => {
                self.schedule.step_backs_off(key);
                self.back_off(topic, Turn::Step(key), state, &outage);
                Some(true)
            }
        };
        self.schedule.turns.note_end(topic, is_failing, now);
    }

    /// Returns whether the topic's handler is failing, if the job says anything about that.
    fn note_admit(
        &mut self,
        topic: TopicId,
        mut admission: Admission,
        state: KeyState,
        admitted: Result<Option<Admitted>>,
        assignments: &mut Assignments,
    ) -> Option<bool> {
        let (order_key, queue_key) = (admission.arrival.order_key, admission.arrival.queue_key);
        let is_cancelled = self.cancels.remove(&order_key).is_some_and(|cancel| cancel.is_cancelled());
        match admitted {
            Ok(admitted) => {
                if let Some(admitted) = admitted {
                    assignments.finish(&admission);
                    match admitted {
                        Admitted::Step(next_step) => self.follow(topic, queue_key, next_step),
                        Admitted::KeyHeld => self.follow(topic, order_key, NextStep::Now),
                    }
                }
                let next = if admitted == Some(Admitted::KeyHeld) { AfterJob::Queue } else { AfterJob::GoOn };
                self.schedule.buffer_job_ended(order_key, &[admission], Vec::new(), next);
                // A message that is only queued has not met its handler.
                (!matches!(admitted, Some(Admitted::Step(NextStep::Now) | Admitted::KeyHeld))).then_some(false)
            }
            Err(_) if is_cancelled => {
                self.schedule.buffer_job_ended(order_key, &[], vec![admission], AfterJob::Queue);
                None
            }
            Err(outage) => {
                admission.avoids_batch = true;
                self.schedule.buffer_job_ended(order_key, &[], vec![admission], AfterJob::BackOff);
                self.back_off(topic, Turn::Buffer(order_key), state, &outage);
                Some(true)
            }
        }
    }

    fn follow(&mut self, topic: TopicId, key: KeyId, next_step: NextStep) {
        match next_step {
            NextStep::Now => self.schedule.add_step(topic, key),
            NextStep::After(wait) => self.timers.set(topic, key, wait),
            NextStep::Idle => {}
        }
    }

    fn back_off(&mut self, topic: TopicId, turn: Turn, mut state: KeyState, outage: &crate::Error) {
        state.topic = Some(topic);
        let wait = state.outage.get_or_insert_with(|| self.cx.waits.begin_on(&self.cx.topics[topic].name));
        if !self.cx.stop.is_cancelled() && !self.cx.topics[topic].is_paused() {
            wait.report(outage);
        }
        self.backoffs.insert((topic, turn), wait.next_pause());
        self.states.insert(turn, state);
    }
}
