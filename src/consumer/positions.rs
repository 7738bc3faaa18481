//! Keeps the partitions' positions in the database, beside the consumer's loop.
//!
//! Invariant: Kafka is given only an offset that the database has stored.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::Instant;

use super::assignments::Assignments;
use super::checkpoint::{self, Heartbeat, Report};
use super::resume::{self, Outcome, Request};
use crate::kafka::Subscription;
use crate::position::Checkpoint;
use crate::store::link::Link;
use crate::store::owners::Owner;
use crate::store::pool::SharedConnector;
use crate::tasks::died;
use crate::waits::Wait;
use crate::{Error, ErrorKind, Result, Settings};

/// One transaction stores all positions that have moved in this time.
pub(super) const STORE_INTERVAL: Duration = Duration::from_millis(200);
/// Also how soon an idle consumer learns of a seek, or of a database that went back.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

/// One run of a consumer, as the database knows it.
pub(super) struct Instance {
    pub consumer: Arc<str>,
    pub id: String,
    pub has_id_function: bool,
    pub settings: Settings,
    pub connector: SharedConnector,
}

pub(super) enum Done {
    Stored(Link, Vec<Report>, Result<Vec<Option<Checkpoint>>>),
    Resumed(Vec<Request>, Vec<Outcome>),
}

pub(super) struct PositionKeeper {
    instance: Arc<Instance>,
    /// At most one job stores, and one resumes.
    jobs: JoinSet<Done>,
    /// The job that stores has it while it runs.
    link: Option<Link>,
    is_resuming: bool,
    next_store: Instant,
    next_heartbeat: Instant,
    wait: Wait,
}

impl Instance {
    fn owner(&self) -> Owner<'_> {
        Owner { consumer: &self.consumer, instance: &self.id }
    }
}

impl PositionKeeper {
    pub(super) fn new(instance: Instance, wait: Wait) -> Self {
        Self {
            link: Some(Link::new(&instance.connector)),
            instance: Arc::new(instance),
            jobs: JoinSet::new(),
            is_resuming: false,
            next_store: Instant::now(),
            next_heartbeat: Instant::now(),
            wait,
        }
    }

    /// Starts the jobs that are due. Call it only when the subscription has no event ready.
    pub(super) fn tend(&mut self, assignments: &mut Assignments, subscription: &mut Subscription) {
        assignments.end_readings().iter().for_each(|partition| subscription.stop(partition));
        // A position must not be read while this process is still writing it.
        if self.link.is_none() {
            return;
        }
        if !self.is_resuming && !assignments.has_given_up() {
            self.start_resuming(assignments.requests(!subscription.is_reading_carefully()));
        }
        let now = Instant::now();
        if self.next_store > now && !assignments.has_given_up() {
            return;
        }
        self.next_store = now + STORE_INTERVAL;
        let lease = (self.next_heartbeat <= now).then(|| self.instance.settings.0.alerts.liveness_lease());
        if lease.is_some() {
            self.next_heartbeat = now + HEARTBEAT_INTERVAL;
            subscription
                .passed_without_records()
                .iter()
                .for_each(|(partition, offset)| assignments.pass(partition, *offset));
        }
        let reports = assignments.reports(false);
        if lease.is_some() || reports.iter().any(Report::is_news) {
            self.start_storing(reports, lease);
        }
    }

    /// Waits for a job's end. Safe to cancel.
    pub(super) async fn next(&mut self) -> Result<Done> {
        match self.jobs.join_next().await {
            Some(done) => done.map_err(died),
            None => std::future::pending().await,
        }
    }

    pub(super) fn note(&mut self, done: Done, assignments: &mut Assignments, subscription: &mut Subscription) {
        match done {
            Done::Stored(link, reports, stored) => {
                self.link = Some(link);
                match stored {
                    Ok(checkpoints) => {
                        self.wait.end();
                        note_stored(&reports, checkpoints, assignments, subscription);
                    }
                    Err(error) => {
                        self.wait.report(&error);
                        self.next_store = Instant::now() + self.wait.next_pause();
                    }
                }
            }
            Done::Resumed(requests, outcomes) => {
                self.is_resuming = false;
                for (request, outcome) in requests.iter().zip(outcomes) {
                    note_resumed(request, outcome, assignments, subscription);
                }
            }
        }
    }

    /// Stores the last positions, and gives up every partition. If this is cancelled, the next owner reads some records again.
    pub(super) async fn finish(
        &mut self,
        assignments: &mut Assignments,
        subscription: &mut Subscription,
    ) -> Result<()> {
        for is_last in [false, true] {
            if is_last {
                self.start_storing(assignments.reports(true), Some(Duration::ZERO));
            }
            while self.link.is_none() {
                let done = self.next().await?;
                self.note(done, assignments, subscription);
            }
        }
        Ok(())
    }

    fn start_resuming(&mut self, mut requests: Vec<Request>) {
        if requests.is_empty() {
            return;
        }
        // Those who lock positions in one order cannot deadlock.
        requests.sort_by(|a, b| a.partition.cmp(&b.partition));
        let instance = self.instance.clone();
        self.is_resuming = true;
        self.jobs.spawn(async move {
            let link = Link::new(&instance.connector);
            let outcomes = resume::resume(link, &instance.settings, instance.owner(), &requests).await;
            Done::Resumed(requests, outcomes)
        });
    }

    fn start_storing(&mut self, reports: Vec<Report>, lease: Option<Duration>) {
        let (Some(mut link), instance) = (self.link.take(), self.instance.clone()) else { return };
        self.jobs.spawn(async move {
            let heartbeat = lease.map(|lease| Heartbeat { has_id_function: instance.has_id_function, lease });
            let stored = link
                .transact_durably(|db| Box::pin(checkpoint::store(db, instance.owner(), &reports, heartbeat)))
                .await;
            Done::Stored(link, reports, stored)
        });
    }
}

fn note_stored(
    reports: &[Report],
    checkpoints: Vec<Option<Checkpoint>>,
    assignments: &mut Assignments,
    subscription: &Subscription,
) {
    for (report @ Report { advance, ownership }, checkpoint) in reports.iter().zip(checkpoints) {
        match checkpoint {
            Some(checkpoint) if report.is_news() && assignments.note_stored(ownership, checkpoint) => {
                subscription.commit(&advance.partition, checkpoint);
            }
            Some(_) => {}
            None => ownership.wanted.cancel(),
        }
    }
}

fn note_resumed(request: &Request, outcome: Outcome, assignments: &mut Assignments, subscription: &mut Subscription) {
    let partition = &request.partition;
    match outcome {
        Outcome::Resumed(resumed) if assignments.resume(request, &resumed) => {
            let checkpoint = resumed.position.checkpoint;
            if request.is_source && request.stored.is_some() {
                let (topic, offset) = (&*partition.topic, checkpoint.offset);
                tracing::info!(topic, partition = partition.number, offset, "going on from the stored position");
            }
            subscription.start(partition, checkpoint.offset, resumed.position.topic_id, resumed.fetching);
            subscription.commit_at_once(partition, checkpoint);
        }
        Outcome::Resumed(_) => {}
        Outcome::AwaitsTurn => assignments.await_turn(request),
        Outcome::Overtaken => {
            let rival = Error::new(ErrorKind::Unavailable, "another process keeps changing this consumer's position");
            assignments.postpone(request).into_iter().for_each(|wait| wait.note(&rival, std::time::Instant::now()));
        }
        Outcome::Failed(error) => assignments.postpone(request).into_iter().for_each(|wait| wait.report(&error)),
    }
}
