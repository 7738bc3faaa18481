//! What every job of a running consumer shares.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::dispatch::{Dispatch, Dispatched, Source};
use super::gate::Gate;
use super::health::Health;
use super::route::{Work, no_effect};
use super::turns::TopicId;
use crate::avro::WriterSchemas;
use crate::handler::message::Envelope;
use crate::monitor::meters::TopicMeters;
use crate::retry::policy::{Next, Setback};
use crate::settings::{ConsumerSettings, UnknownEvents};
use crate::store::inbox::Identity;
use crate::store::link::{self, transact};
use crate::store::owners::Owner;
use crate::store::pool::{Lender, Loan};
use crate::store::transaction::Durability;
use crate::waits::{Wait, Waits};
use crate::{Cause, Error, ErrorKind, Record, Result};

pub(super) struct Worker<C> {
    pub name: Arc<str>,
    /// Names this run of this process.
    pub instance: String,
    pub settings: ConsumerSettings,
    pub pool: Arc<dyn Lender<C>>,
    pub sources: HashMap<String, Source<C>>,
    /// The names of `sources`, sorted. A [`TopicId`] is an index here.
    pub topics: Vec<String>,
    pub meters: HashMap<String, TopicMeters>,
    pub schemas: Option<WriterSchemas>,
    pub health: Health,
    pub gate: Gate,
    /// Start nothing new.
    pub stop: CancellationToken,
    /// Cancel the handlers that still run.
    pub abort: CancellationToken,
    pub waits: Waits,
    /// The wait of the messages for which the registry shows no schema, and when one last asked.
    /// They are in the queue, so no job holds it.
    pub schemas_withheld: Mutex<Option<(Wait, Instant)>>,
}

/// What to do about a key once a job on it has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Then {
    Rest,
    Step,
    /// Like `Step`, for its line's key. That is held, so the records behind this one may be queued in bulk.
    StepHeld,
    StepIn(Duration),
}

impl Then {
    /// After a failure. A retry record waits no longer than its topic's delay, and may lie behind others,
    /// so a handler's own wait needs a timer.
    pub(super) fn after(setback: &Setback, next: Next) -> Self {
        match (setback, next) {
            (Setback::Passing { wait: Some(_), .. }, Next::Retry { wait, .. }) => Self::StepIn(wait),
            _ => Self::Rest,
        }
    }
}

impl<C: Send + 'static> Worker<C> {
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

    pub(super) fn topic_id(&self, topic: &str) -> Option<TopicId> {
        self.topics.binary_search_by(|known| known.as_str().cmp(topic)).ok()
    }

    /// A key that is due within this time gets a timer, since the next sweep may come too late for it.
    pub(super) fn timer_horizon(&self) -> Duration {
        2 * self.settings.sweep_interval
    }

    pub(super) fn measure(&self, topic: &str, record: impl FnOnce(&TopicMeters)) {
        if let Some(meters) = self.meters.get(topic) {
            record(meters);
        }
    }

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

    /// Decodes the message for its handler, or says why it can have none.
    pub(super) fn bind(&self, dispatch: &Dispatch<'_, C>, envelope: Envelope) -> Result<Work<C>, Setback> {
        match &dispatch.problem {
            Some(Setback::Final { cause: Cause::UnknownType, .. })
                if self.settings.unknown_events == UnknownEvents::Skip =>
            {
                Ok(Work::Direct(no_effect()))
            }
            Some(problem) => Err(problem.clone()),
            None => (dispatch.route.work)(dispatch.writer.as_deref(), envelope)
                .map_err(|error| Setback::Final { cause: Cause::Undecodable, error }),
        }
    }

    pub(super) async fn lend(&self) -> Result<Box<dyn Loan<C>>> {
        self.pool.lend().await
    }

    pub(super) async fn transact<'a, T>(&self, durability: Durability, work: impl link::Work<'a, T>) -> Result<T> {
        transact(self.lend().await?.session(), durability, work).await
    }

    /// Repeats `work` through outages of the database, in which no other job could use the worker either.
    /// `None` means that it is no longer `wanted`.
    pub(super) async fn persist<T, F>(
        &self,
        topic: &str,
        wanted: &CancellationToken,
        mut work: impl FnMut() -> F,
    ) -> Option<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut wait = self.waits.begin_on(topic);
        loop {
            match work().await {
                Ok(value) => return Some(value),
                Err(_) if wanted.is_cancelled() => return None,
                Err(outage) => wanted.run_until_cancelled(wait.pause_after(&outage)).await?,
            }
        }
    }

    /// Tells the log and the relay of a setback that is now stored.
    pub(super) fn announce(&self, identity: Identity<'_>, setback: &Setback, next: Next) {
        let outlook = match next {
            Next::Retry { wait, .. } => format!("a message failed, and is tried again in {wait:?}"),
            Next::DeadLetter => "a message failed, and goes to the DLT".to_owned(),
            Next::MarkAgain { wait } => format!("the DLT handler failed, and is tried again in {wait:?}"),
            Next::GiveUp => "the FAIL mark cannot be made".to_owned(),
        };
        self.measure(identity.topic, |meters| match next {
            Next::Retry { .. } => meters.retried.increment(1),
            Next::GiveUp => meters.dead.increment(1),
            Next::DeadLetter | Next::MarkAgain { .. } => {}
        });
        tracing::warn!(topic = identity.topic, id = identity.message_id, "{outlook}: {}", setback.error());
        crate::outbox::wake::signal();
    }
}
