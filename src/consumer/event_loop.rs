//! The consumer's event loop reads records, starts jobs, and moves offsets when jobs end.
//!
//! It is one task that owns all scheduling state, so that needs no lock. It never waits for the database or a handler.

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until};

use super::context::Context;
use super::intake::assignments::Assignments;
use super::intake::positions::{PositionKeeper, STORE_INTERVAL};
use super::queue::sweeper::Due;
use super::stops::Stops;
use super::workers::Workers;
use crate::Result;
use crate::kafka::{Event, Subscription};
use crate::monitor::{MonitoredConsumer, Progress};
use crate::runtime::waits::Wait;

const TICK: Duration = Duration::from_millis(100);
/// A full schedule first just stops the polling, which is free. After this long the partitions
/// are paused and polling goes on, or the group would drop this member.
const PAUSE_AFTER: Duration = Duration::from_secs(1);
const MOST_RECORDS_AT_ONCE: usize = 100;

pub(super) struct EventLoop<C> {
    cx: Arc<Context<C>>,
    subscription: Subscription,
    assignments: Assignments,
    positions: PositionKeeper,
    /// What the monitor is shown, and when that is next renewed.
    progress: (Progress, Instant),
    /// The wait for Kafka to let this member into the group.
    joining: Wait,
    workers: Workers<C>,
    stops: Stops,
    overdue: mpsc::Receiver<Due>,
    /// Takes the assignments whose crash markers should be removed.
    revoked: mpsc::UnboundedSender<i64>,
    last_poll: Instant,
    all_paused: bool,
}

impl<C: Send + 'static> EventLoop<C> {
    pub(super) fn new(
        cx: Arc<Context<C>>,
        subscription: Subscription,
        assignments: Assignments,
        positions: PositionKeeper,
        MonitoredConsumer { progress, stopped_topics, .. }: MonitoredConsumer,
        overdue: mpsc::Receiver<Due>,
        revoked: mpsc::UnboundedSender<i64>,
    ) -> Self {
        let mut workers = Workers::new(cx.clone());
        Self {
            stops: Stops::new(&cx, &mut workers, stopped_topics),
            workers,
            joining: cx.waits.begin(),
            cx,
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

    /// Returns at the consumer's stop, or with an error.
    pub(super) async fn run_until_stopped(mut self) -> (Self, Result<()>) {
        let ran = self.cx.stop.clone().run_until_cancelled(self.run()).await;
        (self, ran.unwrap_or(Ok(())))
    }

    /// Returns only an error. Safe to cancel.
    async fn run(&mut self) -> Result<()> {
        let mut tick = interval(TICK);
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            self.workers.start();
            let (next_due, schedule) = (self.assignments.next_due, &self.workers.schedule);
            let (takes_overdue, takes_records) =
                (schedule.has_room_for_overdue(), self.all_paused || !schedule.read_ahead.is_full());
            tokio::select! {
                biased;
                _ = tick.tick() => {
                    self.workers.schedule.review_read_ahead(Instant::now().into_std());
                    let read_ahead = &self.workers.schedule.read_ahead;
                    self.all_paused = match self.all_paused {
                        true => !read_ahead.has_room_again(),
                        false => read_ahead.is_full() && self.last_poll.elapsed() >= PAUSE_AFTER,
                    };
                    if let Some(event) = self.subscription.renew_secrets() {
                        self.note_event(event);
                    }
                    self.stops.review_breakers(&self.cx, &mut self.workers);
                    self.positions.ready_for = self.stops.ready_for(&self.cx, &self.workers);
                    self.update_partitions();
                    self.show_progress();
                }
                done = self.positions.next() => {
                    self.note_ready_events();
                    if let Some(pauses) = self.positions.note(done?, &mut self.assignments, &mut self.subscription) {
                        self.stops.note_pauses(&self.cx, pauses, &mut self.workers, &mut self.assignments);
                    }
                    self.update_partitions();
                }
                () = sleep_until(next_due.unwrap_or(self.last_poll)), if next_due.is_some() => {
                    self.assignments.take_due().into_iter().for_each(|admission| self.workers.add(admission));
                    self.update_partitions();
                }
                advanced = self.workers.advance(&mut self.assignments) => advanced?,
                Some((topic, key, wait)) = self.overdue.recv(), if takes_overdue => match wait {
                    Duration::ZERO => self.workers.schedule.add_overdue(topic, key),
                    wait => self.workers.timers.set(topic, key, wait),
                },
                event = self.subscription.next(), if takes_records => {
                    self.last_poll = Instant::now();
                    self.note_events_from(event?)?;
                }
            }
        }
    }

    /// Waits for the jobs that are running, and starts no more. Safe to cancel.
    pub(super) async fn drain(&mut self) -> Result<()> {
        self.workers.drain(&mut self.assignments).await
    }

    /// Stores the last positions, and hands them to Kafka's client.
    pub(super) async fn give_up_partitions(&mut self) -> Result<()> {
        self.positions.finish(&mut self.assignments, &mut self.subscription).await
    }

    /// Stores positions, and starts, pauses or resumes partitions.
    fn update_partitions(&mut self) {
        self.note_ready_events();
        self.positions.start_due_jobs(&mut self.assignments, &mut self.subscription);
        let is_paused =
            |source: &str| self.cx.topic_id(source).is_some_and(|id| self.workers.schedule.read_ahead.is_paused(id));
        for (partition, must_wait) in self.assignments.pauses(is_paused) {
            self.subscription.set_paused(partition, self.all_paused || must_wait);
        }
        self.subscription.start_due_reads();
    }

    /// Also takes the records that the client has at hand. A turn of the loop for each would cost more than the record.
    fn note_events_from(&mut self, mut event: Event) -> Result<()> {
        for taken in 1.. {
            if self.note_event(event) {
                self.update_partitions();
                break;
            }
            let may_take_more = taken < MOST_RECORDS_AT_ONCE && !self.workers.schedule.read_ahead.is_full();
            let Some(next) = may_take_more.then(|| self.subscription.next().now_or_never()).flatten() else { break };
            event = next?;
        }
        Ok(())
    }

    fn note_ready_events(&mut self) {
        while let Some(event) = self.subscription.ready() {
            self.note_event(event);
        }
    }

    fn show_progress(&mut self) {
        let ((shown, due), has_room) = (&mut self.progress, !self.workers.schedule.read_ahead.is_full());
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
                    self.workers.add(admission);
                    return false;
                }
                None => return true,
            },
            Event::Interrupted { partition, diverged_at } => self.assignments.interrupt(&partition, diverged_at),
            Event::Denied(error) => self.joining.report(&error),
            Event::Assigned(partitions) => {
                tracing::info!(consumer = &*self.cx.name, "assigned {} partitions", partitions.len());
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
