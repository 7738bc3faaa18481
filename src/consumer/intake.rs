//! The consumer's loop: reads records, starts jobs, and moves offsets when they end.

use std::collections::HashSet;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use futures_util::StreamExt;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until};
use tokio_util::time::DelayQueue;

use super::assignments::{Admission, Assignments};
use super::batch::Share;
use super::positions::{PositionKeeper, STORE_INTERVAL};
use super::schedule::{Job, Limits, Schedule};
use super::worker::{Then, Worker};
use crate::Result;
use crate::kafka::{Event, Subscription};
use crate::monitor::Progress;
use crate::store::queue::KeyId;
use crate::tasks::died;
use crate::waits::Wait;

const TICK: Duration = Duration::from_millis(100);
/// A full schedule first just stops the polling, which is free. After this long the partitions
/// are paused and polling goes on, or the group would drop this member.
const PAUSE_AFTER: Duration = Duration::from_secs(1);
/// Keys beyond these are left to their retry records and the sweeper.
const MAX_TIMERS: usize = 10_000;

enum Ended {
    /// Of one line and one assignment. `None` means that they were given up.
    Admissions(Vec<Admission>, Option<Then>),
    Batch(Vec<Share>),
    Step(KeyId, Then),
}

pub(super) struct Intake<C> {
    worker: Arc<Worker<C>>,
    subscription: Subscription,
    assignments: Assignments,
    positions: PositionKeeper,
    /// For the monitor, and when it is next renewed.
    progress: (Progress, Instant),
    /// For Kafka to let this member into the group.
    joining: Wait,
    schedule: Schedule<Admission>,
    running: JoinSet<Ended>,
    timers: DelayQueue<KeyId>,
    timed: HashSet<KeyId>,
    overdue: mpsc::Receiver<KeyId>,
    /// Takes the assignments whose markers should go.
    revoked: mpsc::UnboundedSender<i64>,
    last_poll: Instant,
    all_paused: bool,
}

impl<C: Send + 'static> Intake<C> {
    pub(super) fn new(
        worker: Arc<Worker<C>>,
        subscription: Subscription,
        assignments: Assignments,
        positions: PositionKeeper,
        progress: Progress,
        overdue: mpsc::Receiver<KeyId>,
        revoked: mpsc::UnboundedSender<i64>,
    ) -> Self {
        Self {
            schedule: Schedule::new(Limits::new(&worker.settings)),
            joining: worker.waits.begin(),
            worker,
            subscription,
            assignments,
            positions,
            progress: (progress, Instant::now()),
            running: JoinSet::new(),
            timers: DelayQueue::new(),
            timed: HashSet::new(),
            overdue,
            revoked,
            last_poll: Instant::now(),
            all_paused: false,
        }
    }

    /// Returns only an error. Safe to cancel.
    pub(super) async fn run(&mut self) -> Result<()> {
        let mut tick = interval(TICK);
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            self.start_jobs();
            let next_due = self.assignments.next_due;
            tokio::select! {
                biased;
                _ = tick.tick() => {
                    self.all_paused = match self.all_paused {
                        true => !self.schedule.has_room_again(),
                        false => self.schedule.is_full() && self.last_poll.elapsed() >= PAUSE_AFTER,
                    };
                    self.tend_partitions();
                    self.show_progress();
                }
                done = self.positions.next() => {
                    self.note_ready_events();
                    self.positions.note(done?, &mut self.assignments, &mut self.subscription);
                    self.tend_partitions();
                }
                () = sleep_until(next_due.unwrap_or(self.last_poll)), if next_due.is_some() => {
                    self.assignments.take_due().into_iter().for_each(|admission| self.add(admission));
                    self.tend_partitions();
                }
                Some(ended) = self.running.join_next() => self.note_end(ended.map_err(died)?),
                Some(timer) = self.timers.next(), if self.schedule.has_room_for_overdue() => {
                    self.timed.remove(timer.get_ref());
                    self.schedule.add_step(timer.into_inner());
                }
                Some(key) = self.overdue.recv(), if self.schedule.has_room_for_overdue() => self.schedule.add_step(key),
                event = self.subscription.next(), if self.all_paused || !self.schedule.is_full() => {
                    self.last_poll = Instant::now();
                    if self.note_event(event?) {
                        self.tend_partitions();
                    }
                }
            }
        }
    }

    /// Waits for the jobs that are running, and starts no more. Safe to cancel.
    pub(super) async fn drain(&mut self) -> Result<()> {
        while let Some(ended) = self.running.join_next().await {
            self.note_end(ended.map_err(died)?);
        }
        Ok(())
    }

    /// Stores the last positions, and hands them to Kafka's client.
    pub(super) async fn give_up_partitions(&mut self) -> Result<()> {
        self.positions.finish(&mut self.assignments, &mut self.subscription).await
    }

    /// Stores positions, and starts, pauses or resumes partitions.
    fn tend_partitions(&mut self) {
        self.note_ready_events();
        self.positions.tend(&mut self.assignments, &mut self.subscription);
        for (partition, has_early_records) in self.assignments.pauses() {
            self.subscription.set_paused(partition, self.all_paused || has_early_records);
        }
        self.subscription.tend();
    }

    fn note_ready_events(&mut self) {
        while let Some(event) = self.subscription.ready() {
            self.note_event(event);
        }
    }

    fn show_progress(&mut self) {
        let ((shown, due), has_room) = (&mut self.progress, !self.schedule.is_full());
        if *due <= Instant::now() {
            *due = Instant::now() + STORE_INTERVAL;
            *shown.lock().unwrap_or_else(PoisonError::into_inner) =
                self.assignments.progress(|partition| has_room && self.subscription.is_fetching(partition));
        }
    }

    /// Cancels the jobs that still run.
    pub(super) fn into_subscription(self) -> Subscription {
        self.subscription
    }

    /// Returns whether a partition may need to be started or paused now.
    fn note_event(&mut self, event: Event) -> bool {
        if matches!(event, Event::Fetched(_) | Event::Assigned(_)) {
            self.joining.end();
        }
        match event {
            Event::Fetched(fetched) => match self.assignments.receive(fetched) {
                Some(admission) => {
                    self.add(admission);
                    return false;
                }
                None => return true,
            },
            Event::Interrupted { partition, diverged_at } => self.assignments.interrupt(&partition, diverged_at),
            Event::Denied(error) => self.joining.report(&error),
            Event::Assigned(partitions) => {
                tracing::info!(consumer = &*self.worker.name, "assigned {} partitions", partitions.len());
                partitions.into_iter().for_each(|partition| self.assignments.assign(partition));
            }
            Event::Revoked(partitions) => {
                for assignment in partitions.iter().filter_map(|partition| self.assignments.revoke(partition)) {
                    self.revoked.send(assignment).ok();
                }
            }
        }
        true
    }

    fn add(&mut self, admission: Admission) {
        let (line, bytes) = (admission.arrival.line, admission.arrival.record.size());
        self.schedule.add_admission(line, admission, bytes);
    }

    fn start_jobs(&mut self) {
        while let free_places @ 1.. = self.worker.settings.concurrency as usize - self.running.len()
            && let Some(job) = self.schedule.start_next(free_places, |admission| !admission.is_set_apart)
        {
            let worker = self.worker.clone();
            match job {
                Job::Admit(_, admission) => self.running.spawn(async move {
                    let then = worker.admit(&admission.arrival, &admission.ownership).await;
                    Ended::Admissions(vec![admission], then)
                }),
                Job::Batch(lines) => self.running.spawn(async move {
                    let mut shares: Vec<_> = lines.into_iter().map(Share::new).collect();
                    worker.admit_together(&mut shares).await;
                    Ended::Batch(shares)
                }),
                Job::Queue(admissions) => self.running.spawn(async move {
                    let arrivals: Vec<_> = admissions.iter().map(|admission| &admission.arrival).collect();
                    let is_queued = worker.queue_all(&arrivals, &admissions[0].ownership).await;
                    Ended::Admissions(admissions, is_queued.then_some(Then::Step))
                }),
                Job::Step(key) => self.running.spawn(async move { Ended::Step(key, worker.step(&key).await) }),
            };
        }
    }

    fn note_end(&mut self, ended: Ended) {
        let (key, then) = match ended {
            Ended::Admissions(admissions, then) => {
                let Admission { arrival, ownership, .. } = &admissions[0];
                self.schedule.admissions_ended(arrival.line, admissions.len(), size_of_all(&admissions), |next| {
                    then == Some(Then::StepHeld)
                        && next.arrival.key == arrival.key
                        && next.arrival.unreadable.is_none()
                        && Arc::ptr_eq(&next.ownership, ownership)
                });
                let Some(then) = then else { return };
                admissions.iter().for_each(|admission| self.assignments.finish(admission));
                (arrival.key, then)
            }
            Ended::Batch(shares) => {
                for Share { mut admissions, kept } in shares {
                    let line = admissions[0].arrival.line;
                    self.schedule.put_back(line, admissions.split_off(kept));
                    self.schedule.admissions_ended(line, kept, size_of_all(&admissions), |_| false);
                    admissions.iter().for_each(|admission| self.assignments.finish(admission));
                }
                return;
            }
            Ended::Step(key, then) => {
                self.schedule.step_ended(key);
                (key, then)
            }
        };
        match then {
            Then::Step | Then::StepHeld => self.schedule.add_step(key),
            // A retry record comes early if the database's clock is behind ours.
            Then::StepIn(wait) if wait <= self.worker.settings.sweep_interval => {
                if self.timed.len() < MAX_TIMERS && self.timed.insert(key) {
                    self.timers.insert(key, wait);
                }
            }
            Then::StepIn(_) | Then::Rest => {}
        }
    }
}

fn size_of_all(admissions: &[Admission]) -> usize {
    admissions.iter().map(|admission| admission.arrival.record.size()).sum()
}
