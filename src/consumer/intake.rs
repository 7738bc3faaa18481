//! The consumer's loop: reads records, starts jobs, and moves offsets when they end.

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until};

use super::assignments::Assignments;
use super::jobs::Jobs;
use super::positions::{PositionKeeper, STORE_INTERVAL};
use super::sweeper::Due;
use super::worker::Worker;
use crate::Result;
use crate::kafka::{Event, Subscription};
use crate::monitor::Progress;
use crate::waits::Wait;

const TICK: Duration = Duration::from_millis(100);
/// A full schedule first just stops the polling, which is free. After this long the partitions
/// are paused and polling goes on, or the group would drop this member.
const PAUSE_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Intake<C> {
    worker: Arc<Worker<C>>,
    subscription: Subscription,
    assignments: Assignments,
    positions: PositionKeeper,
    /// For the monitor, and when it is next renewed.
    progress: (Progress, Instant),
    /// For Kafka to let this member into the group.
    joining: Wait,
    jobs: Jobs<C>,
    overdue: mpsc::Receiver<Due>,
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
        overdue: mpsc::Receiver<Due>,
        revoked: mpsc::UnboundedSender<i64>,
    ) -> Self {
        Self {
            jobs: Jobs::new(worker.clone()),
            joining: worker.waits.begin(),
            worker,
            subscription,
            assignments,
            positions,
            progress: (progress, Instant::now()),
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
            self.jobs.start();
            let (next_due, schedule) = (self.assignments.next_due, &self.jobs.schedule);
            let (takes_overdue, takes_records) =
                (schedule.has_room_for_overdue(), self.all_paused || !schedule.read_ahead.is_full());
            tokio::select! {
                biased;
                _ = tick.tick() => {
                    let read_ahead = &mut self.jobs.schedule.read_ahead;
                    read_ahead.review(Instant::now().into_std());
                    self.all_paused = match self.all_paused {
                        true => !read_ahead.has_room_again(),
                        false => read_ahead.is_full() && self.last_poll.elapsed() >= PAUSE_AFTER,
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
                    self.assignments.take_due().into_iter().for_each(|admission| self.jobs.add(admission));
                    self.tend_partitions();
                }
                advanced = self.jobs.advance(&mut self.assignments) => advanced?,
                Some((topic, key, wait)) = self.overdue.recv(), if takes_overdue => match wait {
                    Duration::ZERO => self.jobs.schedule.add_overdue(topic, key),
                    wait => self.jobs.timers.set(topic, key, wait),
                },
                event = self.subscription.next(), if takes_records => {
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
        self.jobs.drain(&mut self.assignments).await
    }

    /// Stores the last positions, and hands them to Kafka's client.
    pub(super) async fn give_up_partitions(&mut self) -> Result<()> {
        self.positions.finish(&mut self.assignments, &mut self.subscription).await
    }

    /// Stores positions, and starts, pauses or resumes partitions.
    fn tend_partitions(&mut self) {
        self.note_ready_events();
        self.positions.tend(&mut self.assignments, &mut self.subscription);
        let is_paused =
            |source: &str| self.worker.topic_id(source).is_some_and(|id| self.jobs.schedule.read_ahead.is_paused(id));
        for (partition, must_wait) in self.assignments.pauses(is_paused) {
            self.subscription.set_paused(partition, self.all_paused || must_wait);
        }
        self.subscription.tend();
    }

    fn note_ready_events(&mut self) {
        while let Some(event) = self.subscription.ready() {
            self.note_event(event);
        }
    }

    fn show_progress(&mut self) {
        let ((shown, due), has_room) = (&mut self.progress, !self.jobs.schedule.read_ahead.is_full());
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
                    self.jobs.add(admission);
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
}
