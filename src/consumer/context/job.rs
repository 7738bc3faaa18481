//! Gives one job the consumer's [`Context`] together with its own topic, and counts what its handlers have done.

use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, PoisonError};
use std::time::Instant;

use tokio::sync::mpsc::UnboundedSender;

use super::Context;
use super::topic::{Topic, hashes};
use crate::consumer::routing::dispatch::Dispatched;
use crate::consumer::schedule::turns::{Tally, TopicId};
use crate::model::retry::policy::{AfterFailure, StoredFailure};
use crate::store::inbox::Identity;
use crate::{Error, ErrorKind, Record, Result};

/// Tells a topic's rate limit that a job has reached a function of the user's.
pub(crate) struct FirstRun {
    pub topic: TopicId,
    pub allowance: usize,
}

pub(crate) struct JobContext<C> {
    consumer: Arc<Context<C>>,
    topic: TopicId,
    /// How many messages the job is allowed.
    allowance: usize,
    /// Only under a rate limit.
    first_runs: Option<UnboundedSender<FirstRun>>,
    runs: AtomicUsize,
    handled: AtomicUsize,
}

impl<C> Deref for JobContext<C> {
    type Target = Context<C>;

    fn deref(&self) -> &Context<C> {
        &self.consumer
    }
}

impl<C: Send + 'static> JobContext<C> {
    pub(crate) fn new(
        consumer: Arc<Context<C>>,
        topic: TopicId,
        allowance: usize,
        first_runs: &UnboundedSender<FirstRun>,
    ) -> Self {
        let first_runs = consumer.topics[topic].settings.rate_limit.map(|_| first_runs.clone());
        Self { consumer, topic, allowance, first_runs, runs: AtomicUsize::new(0), handled: AtomicUsize::new(0) }
    }

    pub(crate) fn topic(&self) -> &Topic<C> {
        &self.topics[self.topic]
    }

    pub(crate) fn tally(&self) -> Tally {
        Tally { runs: self.runs.load(Ordering::Relaxed), handled: self.handled.load(Ordering::Relaxed) }
    }

    /// So many messages are about to be handed to a function of the user's.
    pub(crate) fn note_runs(&self, messages: usize) {
        let is_first = self.runs.fetch_add(messages, Ordering::Relaxed) == 0 && messages > 0;
        if is_first && let Some(first_runs) = &self.first_runs {
            first_runs.send(FirstRun { topic: self.topic, allowance: self.allowance }).ok();
        }
    }

    /// The message's effect has committed. One that was skipped says nothing about the topic's handlers.
    pub(crate) fn note_handled(&self, message_id: &str, record: &Record, is_skipped: bool) {
        self.handled.fetch_add(1, Ordering::Relaxed);
        self.topic().meters.handled.increment(1);
        if !is_skipped && let Some(mut breaker) = self.topic().breaker() {
            breaker.note_success(hashes(message_id, record), Instant::now());
        }
    }

    /// A job may have waited for long, and so looks again once it has its connection.
    pub(crate) fn check_not_paused(&self) -> Result<()> {
        match self.topic().is_paused() {
            true => Err(Error::new(ErrorKind::Unavailable, "the topic is paused")),
            false => Ok(()),
        }
    }

    /// Finds the record's route, and reports a registry that withholds its schema.
    pub(crate) async fn dispatch(&self, record: &Record) -> Result<Dispatched<'_, C>> {
        let dispatched = self.topic().source.dispatch(record, self.schemas.as_ref(), &self.settings).await?;
        if let Dispatched::Later(_, Some(error)) = &dispatched {
            let mut withheld = self.schemas_withheld.lock().unwrap_or_else(PoisonError::into_inner);
            let (wait, last_seen) = withheld.get_or_insert_with(|| (self.waits.begin(), Instant::now()));
            wait.report(error);
            *last_seen = Instant::now();
        }
        Ok(dispatched)
    }

    /// Tells the log and the relay of a failure that is now stored.
    pub(crate) fn report_failure(&self, identity: Identity<'_>, failure: &StoredFailure, after: AfterFailure) {
        let (Identity { topic, message_id: id, .. }, meters) = (identity, &self.topic().meters);
        let (outlook, counter) = match after {
            AfterFailure::Retry { wait, .. } => {
                (format!("a message failed, and is tried again in {wait:?}"), Some(&meters.retried))
            }
            AfterFailure::DeadLetter => ("a message failed, and goes to the DLT".to_owned(), None),
            AfterFailure::MarkAgain { wait } => {
                (format!("the DLT handler failed, and is tried again in {wait:?}"), None)
            }
            AfterFailure::GiveUp => ("the FAIL mark cannot be made".to_owned(), Some(&meters.dead)),
            AfterFailure::Postpone { wait } => {
                meters.postponed.increment(1);
                return tracing::info!(
                    topic,
                    id,
                    "a message waits for {wait:?}, and uses no attempt: {}",
                    failure.error()
                );
            }
        };
        counter.into_iter().for_each(|counter| counter.increment(1));
        tracing::warn!(topic, id, "{outlook}: {}", failure.error());
        crate::outbox::wake::signal();
    }
}
