//! Holds what all workers of a running consumer share: its settings, pool, topics and hooks.
//!
//! `topic` has what differs between the topics, and `job` what one job sees of it all. `health` has the probe that tells
//! an outage from a bad message, and `run_alone` the lock that lets one handler run with no other beside it.

pub(super) mod health;
pub(super) mod job;
pub(super) mod run_alone;
pub(super) mod topic;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use self::health::HealthProbe;
use self::run_alone::RunAloneLock;
use self::topic::Topic;
use super::schedule::read_ahead::Load;
use super::schedule::turns::TopicId;
use super::shared::SplitValue;
use crate::codec::registry::WriterSchemas;
use crate::driver::database::{self, transact};
use crate::driver::pool::{PooledConnection, SharedPool};
use crate::driver::transaction::Commit;
use crate::handler::middleware::Middleware;
use crate::runtime::waits::{Wait, Waits};
use crate::settings::ConsumerSettings;
use crate::store::consumers::owners::Owner;
use crate::store::inbox::Identity;
use crate::{Record, Result};

const SCHEMA_RETRY_MARGIN: Duration = Duration::from_secs(3);

pub(crate) struct Context<C> {
    pub name: Arc<str>,
    /// Names this run of this process.
    pub instance: String,
    /// Where a topic may have a value of its own, the one here is only the default.
    pub settings: ConsumerSettings,
    pub read_ahead_limit: Load,
    pub pool: Arc<dyn SharedPool<C>>,
    /// Sorted by name. A [`TopicId`] is an index here.
    pub topics: Vec<Topic<C>>,
    pub middleware: Middleware<C>,
    pub split_value: Option<Box<SplitValue>>,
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

    pub(super) fn topic_id(&self, topic: &str) -> Option<TopicId> {
        self.topics.binary_search_by(|known| known.name.as_str().cmp(topic)).ok()
    }

    /// A key that is due within this time gets a timer, since the next sweep may come too late for it.
    pub(super) fn longest_timer(&self) -> Duration {
        2 * self.settings.sweep_interval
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
}
