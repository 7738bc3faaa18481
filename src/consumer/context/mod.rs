//! Holds what all workers of a running consumer share: its settings, pool, routes and metrics.
//!
//! A job borrows the [`Context`], and keeps its own state elsewhere. `health` has the probe that tells an outage from a
//! bad message, and `run_alone` the lock that lets one handler run with no other beside it.

pub(super) mod health;
pub(super) mod run_alone;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use self::health::HealthProbe;
use self::run_alone::RunAloneLock;
use super::routing::dispatch::{Dispatched, Source};
use super::schedule::turns::TopicId;
use crate::codec::avro::WriterSchemas;
use crate::driver::database::{self, transact};
use crate::driver::pool::{PooledConnection, SharedPool};
use crate::driver::transaction::Commit;
use crate::model::queue::outcome::Rules;
use crate::model::retry::policy::{AfterFailure, CountedFailure};
use crate::monitor::meters::TopicMeters;
use crate::runtime::waits::{Wait, Waits};
use crate::settings::{ConsumerSettings, HoldKeys};
use crate::store::consumers::owners::Owner;
use crate::store::inbox::Identity;
use crate::{Error, ErrorKind, Record, Result};

const SCHEMA_RETRY_MARGIN: Duration = Duration::from_secs(3);

pub(super) struct Context<C> {
    pub name: Arc<str>,
    /// Names this run of this process.
    pub instance: String,
    pub settings: ConsumerSettings,
    pub pool: Arc<dyn SharedPool<C>>,
    pub sources: HashMap<String, Source<C>>,
    /// The names of `sources`, sorted. A [`TopicId`] is an index here.
    pub topics: Vec<String>,
    pub meters: HashMap<String, TopicMeters>,
    pub schemas: Option<WriterSchemas>,
    pub health_probe: HealthProbe,
    pub run_alone: RunAloneLock,
    /// Once this is cancelled, no new work starts.
    pub stop: CancellationToken,
    /// Once this is cancelled, so are the handlers that still run.
    pub abort: CancellationToken,
    pub waits: Waits,
    /// The wait of the messages for which the registry shows no schema, and when one last asked.
    /// They are in the queue, so no job holds it.
    pub schemas_withheld: Mutex<Option<(Wait, Instant)>>,
}

impl<C: Send + 'static> Context<C> {
    pub(super) fn identity<'a>(&'a self, record: &'a Record, message_id: &'a str) -> Identity<'a> {
        Identity { consumer: &self.name, topic: &record.topic, message_id }
    }

    pub(super) fn owner(&self) -> Owner<'_> {
        Owner { consumer: &self.name, instance: &self.instance }
    }

    pub(super) fn source(&self, record: &Record) -> Result<&Source<C>> {
        let unknown =
            || Error::new(ErrorKind::Topic, format!("this consumer has no handler for topic `{}`", record.topic));
        self.sources.get(&record.topic).ok_or_else(unknown)
    }

    pub(super) fn queue_rules(&self, record: &Record) -> Result<Rules<'_>> {
        Ok(Rules {
            retry_delays: &self.settings.retry_delays,
            retry_topics: &self.source(record)?.retry_topics,
            dead_letter_holds_key: self.settings.hold_keys == HoldKeys::AfterDeadLetter,
        })
    }

    pub(super) fn topic_id(&self, topic: &str) -> Option<TopicId> {
        self.topics.binary_search_by(|known| known.as_str().cmp(topic)).ok()
    }

    /// A key that is due within this time gets a timer, since the next sweep may come too late for it.
    pub(super) fn longest_timer(&self) -> Duration {
        2 * self.settings.sweep_interval
    }

    pub(super) fn measure(&self, topic: &str, record: impl FnOnce(&TopicMeters)) {
        if let Some(meters) = self.meters.get(topic) {
            record(meters);
        }
    }

    /// Finds the record's route, and reports a registry that withholds its schema.
    pub(super) async fn dispatch(&self, record: &Record) -> Result<Dispatched<'_, C>> {
        let dispatched = self.source(record)?.dispatch(record, self.schemas.as_ref(), &self.settings).await?;
        if let Dispatched::Later(_, Some(error)) = &dispatched {
            let mut withheld = self.schemas_withheld.lock().unwrap_or_else(PoisonError::into_inner);
            let (wait, last_seen) = withheld.get_or_insert_with(|| (self.waits.begin(), Instant::now()));
            wait.report(error);
            *last_seen = Instant::now();
        }
        Ok(dispatched)
    }

    /// Ends the wait for withheld schemas if no message has asked lately. One that still waits asks again by the next
    /// sweep at the latest.
    pub(super) fn end_stale_schema_wait(&self) {
        let is_over = |(_, last_seen): &mut (_, Instant)| {
            last_seen.elapsed() > 2 * self.settings.sweep_interval + SCHEMA_RETRY_MARGIN
        };
        self.schemas_withheld.lock().unwrap_or_else(PoisonError::into_inner).take_if(is_over);
    }

    pub(super) async fn acquire(&self) -> Result<Box<dyn PooledConnection<C>>> {
        self.pool.acquire().await
    }

    pub(super) async fn transact<'a, T>(&self, commit: Commit, work: impl database::Work<'a, T>) -> Result<T> {
        transact(self.acquire().await?.session(), commit, work).await
    }

    /// Repeats `work` through outages of the database, in which no other job could use the worker either.
    /// `None` means that `cancel` was cancelled first.
    pub(super) async fn retry_through_outages<T, F>(
        &self,
        topic: &str,
        cancel: &CancellationToken,
        mut work: impl FnMut() -> F,
    ) -> Option<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut wait = self.waits.begin_on(topic);
        loop {
            match work().await {
                Ok(value) => return Some(value),
                Err(_) if cancel.is_cancelled() => return None,
                Err(outage) => cancel.run_until_cancelled(wait.pause_after(&outage)).await?,
            }
        }
    }

    /// Tells the log and the relay of a failure that is now stored.
    pub(super) fn report_failure(&self, identity: Identity<'_>, failure: &CountedFailure, after: AfterFailure) {
        let outlook = match after {
            AfterFailure::Retry { wait, .. } => format!("a message failed, and is tried again in {wait:?}"),
            AfterFailure::DeadLetter => "a message failed, and goes to the DLT".to_owned(),
            AfterFailure::MarkAgain { wait } => format!("the DLT handler failed, and is tried again in {wait:?}"),
            AfterFailure::GiveUp => "the FAIL mark cannot be made".to_owned(),
        };
        self.measure(identity.topic, |meters| match after {
            AfterFailure::Retry { .. } => meters.retried.increment(1),
            AfterFailure::GiveUp => meters.dead.increment(1),
            AfterFailure::DeadLetter | AfterFailure::MarkAgain { .. } => {}
        });
        tracing::warn!(topic = identity.topic, id = identity.message_id, "{outlook}: {}", failure.error());
        crate::outbox::wake::signal();
    }
}
