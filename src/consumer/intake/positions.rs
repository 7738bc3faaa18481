//! Stores and resumes the partitions' positions in background tasks, so that the event loop never waits for the
//! database.
//!
//! Kafka is given only an offset that the database has stored.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::Instant;

use super::assignments::Assignments;
use super::checkpoint::{self, Report, Stored};
use super::resume::{self, Outcome, Request};
use crate::driver::database::{Database, Priority};
use crate::kafka::Subscription;
use crate::model::position::Checkpoint;
use crate::runtime::tasks::died;
use crate::runtime::waits::Wait;
use crate::store::consumers::instances::Heartbeat;
use crate::store::consumers::owners::Owner;
use crate::store::consumers::pauses::Pause;
use crate::{Error, ErrorKind, Result, Settings};

/// One transaction stores all positions that have moved in this time.
pub(crate) const STORE_INTERVAL: Duration = Duration::from_millis(200);
/// Also how soon an idle consumer learns of a pause, of a seek, or of a database that went back.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

/// One run of a consumer, as the database knows it.
pub(crate) struct Instance {
    pub consumer: Arc<str>,
    pub id: String,
    pub has_id_function: bool,
    pub settings: Settings,
    pub database: Database,
}

pub(crate) enum Done {
    Stored(Database, Vec<Report>, Result<Stored>),
    Resumed(Vec<Request>, Vec<Outcome>),
}

pub(crate) struct PositionKeeper {
    /// For the next heartbeat.
    pub ready_for: Vec<String>,
    instance: Arc<Instance>,
    /// At most one job stores, and one resumes.
    jobs: JoinSet<Done>,
    /// The job that stores has it while it runs.
    database: Option<Database>,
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
    pub(crate) fn new(instance: Instance, wait: Wait) -> Self {
        Self {
            database: Some(instance.database.with_priority(Priority::Urgent)),
            ready_for: Vec::new(),
            instance: Arc::new(instance),
            jobs: JoinSet::new(),
            is_resuming: false,
            next_store: Instant::now(),
            next_heartbeat: Instant::now(),
            wait,
        }
    }

    /// Starts the jobs that are due. Call it only when the subscription has no event ready.
    pub(crate) fn start_due_jobs(&mut self, assignments: &mut Assignments, subscription: &mut Subscription) {
        assignments.end_readings().iter().for_each(|partition| subscription.stop(partition));
        // A position must not be read while this process is still writing it.
        if self.database.is_none() {
            return;
        }
        if !self.is_resuming && !assignments.has_given_up() {
            self.start_resuming(assignments.requests(!subscription.is_reading_batch_by_batch()));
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
                .for_each(|(partition, offset)| assignments.skip_to(partition, *offset));
        }
        let reports = assignments.reports(false);
        if lease.is_some() || reports.iter().any(Report::needs_storing) {
            self.start_storing(reports, lease);
        }
    }

    /// Waits for a job's end. Safe to cancel.
    pub(crate) async fn next(&mut self) -> Result<Done> {
        match self.jobs.join_next().await {
            Some(done) => done.map_err(died),
            None => std::future::pending().await,
        }
    }

    /// Returns the consumer's pauses, if the job has read them.
    pub(crate) fn note(
        &mut self,
        done: Done,
        assignments: &mut Assignments,
        subscription: &mut Subscription,
    ) -> Option<Vec<Pause>> {
        match done {
            Done::Stored(database, reports, stored) => {
                self.database = Some(database);
                match stored {
                    Ok(Stored { checkpoints, pauses }) => {
                        self.wait.end();
                        note_stored(&reports, checkpoints, assignments, subscription);
                        return pauses;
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
        None
    }

    /// Stores the last positions, and gives up every partition. If this is cancelled, the next owner reads some records
    /// again.
    pub(crate) async fn finish(
        &mut self,
        assignments: &mut Assignments,
        subscription: &mut Subscription,
    ) -> Result<()> {
        for is_last in [false, true] {
            if is_last {
                self.start_storing(assignments.reports(true), Some(Duration::ZERO));
            }
            while self.database.is_none() {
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
        // Transactions that lock positions in one order cannot deadlock.
        requests.sort_by(|a, b| a.partition.cmp(&b.partition));
        let instance = self.instance.clone();
        self.is_resuming = true;
        self.jobs.spawn(async move {
            let database = instance.database.with_priority(Priority::Urgent);
            let outcomes = resume::resume(database, &instance.settings, instance.owner(), &requests).await;
            Done::Resumed(requests, outcomes)
        });
    }

    fn start_storing(&mut self, reports: Vec<Report>, lease: Option<Duration>) {
        let (Some(mut database), instance) = (self.database.take(), self.instance.clone()) else { return };
        let has_id_function = instance.has_id_function;
        let heartbeat = lease.map(|lease| Heartbeat { has_id_function, lease, ready_for: self.ready_for.clone() });
        self.jobs.spawn(async move {
            let stored = database
                .transact_durably(|db| Box::pin(checkpoint::store(db, instance.owner(), &reports, heartbeat)))
                .await;
            Done::Stored(database, reports, stored)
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
            Some(checkpoint) if report.needs_storing() && assignments.note_stored(ownership, checkpoint) => {
                subscription.commit(&advance.partition, checkpoint);
            }
            Some(_) => {}
            None => ownership.ended.cancel(),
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
            let error = Error::new(ErrorKind::Unavailable, "another process keeps changing this consumer's position");
            assignments.postpone(request).into_iter().for_each(|wait| wait.note(&error, std::time::Instant::now()));
        }
        Outcome::Failed(error) => assignments.postpone(request).into_iter().for_each(|wait| wait.report(&error)),
    }
}
