//! Runs the schedule's jobs as tasks, up to `consumer.concurrency` at once, and tells the schedule how they ended.
//!
//! While jobs are quick, as many again may wait in [`Line`], so that their transactions can be chained. A job that
//! meets an outage ends. It holds no worker and no connection during its backoff.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures_util::StreamExt;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio::time::sleep_until;
use tokio_util::sync::CancellationToken;
use tokio_util::time::DelayQueue;

use super::admit::append;
use super::admit::batch::{self, BatchPart};
use super::admit::chain::{Link, Uncommitted};
use super::admit::single::{self, Admitted};
use super::attempt::AttemptHistory;
use super::context::Context;
use super::context::job::{FirstRun, JobContext};
use super::intake::assignments::{Admission, Assignments};
use super::line::Line;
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

/// A job that takes longer gains little from a chain, and one that waits in line behind such jobs would keep a record of
/// another topic waiting, whose turn had come.
const QUICK_JOB: Duration = Duration::from_millis(100);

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
    /// From when it got its worker.
    took: Duration,
    ended: Ended,
}

pub(super) struct Workers<C> {
    pub schedule: Schedule<Admission>,
    pub timers: Timers,
    cx: Arc<Context<C>>,
    /// The jobs that have a worker, wait for one, or wait for their COMMIT. One that the stop has kept from starting
    /// gives `None`.
    running: JoinSet<Option<Finished>>,
    line: Line<Uncommitted<C>>,
    /// How many more jobs than workers there may be.
    spare_jobs: usize,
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
            line: Line::new(cx.settings.concurrency as usize),
            spare_jobs: 0,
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

    /// Starts jobs for the free workers, and for the line.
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

    fn workers(&self) -> usize {
        self.cx.settings.concurrency as usize
    }

    fn free_workers(&self) -> usize {
        self.workers().saturating_sub(self.running.len())
    }

    fn start_ready(&mut self, now: Instant) {
        while self.running.len() < self.workers() + self.spare_jobs
            && let Some((topic, job)) = self.schedule.start_next(self.free_workers().max(1), now)
        {
            self.spawn(topic, job);
        }
    }

    fn spawn(&mut self, topic: TopicId, job: Job<Admission>) {
        let allowance = job.messages();
        let cx = JobContext::new(self.cx.clone(), topic, allowance, &self.first_run_sender);
        let (turn, cancel) = match &job {
            Job::Admit(order_key, _) => {
                let cancel = cx.abort.child_token();
                self.cancels.insert(*order_key, cancel.clone());
                (Some(Turn::Buffer(*order_key)), cancel)
            }
            Job::Batch(buffers) => {
                let cancel = CancellationToken::new();
                self.cancels.extend(buffers.iter().map(|(order_key, _)| (*order_key, cancel.clone())));
                (None, cancel)
            }
            Job::Queue(order_key, _) => (Some(Turn::Buffer(*order_key)), cx.abort.clone()),
            Job::Step(key, _) => (Some(Turn::Step(*key)), cx.abort.clone()),
        };
        let state = turn.and_then(|turn| self.states.remove(&turn)).unwrap_or_default();
        let waiting = self.line.join(matches!(job, Job::Admit(..)));
        self.running.spawn(async move {
            let (worker, previous) = waiting.await?;
            let (mut link, began) = (Link::new(worker, previous), Instant::now());
            if cx.stop.is_cancelled() {
                link.commit_previous().await;
                return None;
            }
            let ended = run(&cx, job, state, &cancel, &mut link).await;
            Some(Finished { topic, allowance, tally: cx.tally(), took: began.elapsed(), ended })
        });
    }

    fn note_end(&mut self, finished: Option<Finished>, assignments: &mut Assignments) {
        let Some(Finished { topic, allowance, tally, took, ended }) = finished else { return };
        let is_quick_single = matches!(ended, Ended::Admit(..)) && tally.handled > 0 && took < QUICK_JOB;
        let could_chain = is_quick_single && self.cx.settings.chain_transactions;
        self.spare_jobs = if could_chain { self.workers().min(self.spare_jobs + 1) } else { self.spare_jobs / 2 };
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

async fn run<C: Send + 'static>(
    cx: &JobContext<C>,
    job: Job<Admission>,
    mut state: KeyState,
    cancel: &CancellationToken,
    link: &mut Link<C>,
) -> Ended {
    // The rarer jobs are boxed, so that the task of each single record stays small.
    match job {
        Job::Admit(_, admission) => {
            let admitted = single::admit(cx, &admission, &mut state.history, cancel, link).await;
            Ended::Admit(admission, state, admitted)
        }
        Job::Batch(buffers) => {
            let mut parts: Vec<_> = buffers.into_iter().map(|(_, admissions)| BatchPart::new(admissions)).collect();
            Box::pin(batch::admit(cx, &mut parts, cancel)).await;
            Ended::Batch(parts)
        }
        Job::Queue(_, admissions) => {
            let is_queued = Box::pin(append::in_bulk(cx, &admissions)).await;
            Ended::Queue(admissions, is_queued)
        }
        Job::Step(key, allowance) => {
            let KeyState { history, run_length, outage, .. } = &mut state;
            let next_step = Box::pin(step(cx, &key, allowance, history, run_length, outage)).await;
            Ended::Step(key, state, next_step)
        }
    }
}
