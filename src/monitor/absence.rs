//! Finds work that waits for a process which is not running: events with no relay, and records or retries of a
//! consumer with no instance. Such a process cannot report that itself, so every other one checks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::observed_waits::ObservedWaits;
use super::stalls::AllWaits;
use super::{log_check_interval, unread};
use crate::driver::Session;
use crate::driver::database::{Database, now_ms};
use crate::kafka::{End, Logs, OffsetsClient};
use crate::runtime::backoff::OncePerMinute;
use crate::store::admin::{counts, events};
use crate::store::consumers::{instances, subscriptions};
use crate::store::outbox::cdc;
use crate::store::queue;
use crate::{Error, ErrorKind, Result, Settings};

/// A consumer with no running instance.
pub(crate) struct AbsentConsumer {
    pub name: Arc<str>,
    topics: BTreeSet<Arc<str>>,
    /// `None` if no instance has ever made itself known.
    pub gone_for: Option<Duration>,
}

pub(crate) async fn absent_consumers(db: &mut dyn Session) -> Result<Vec<AbsentConsumer>> {
    let mut topics = BTreeMap::<_, BTreeSet<_>>::new();
    for known in subscriptions::list(db).await? {
        topics.entry(known.consumer).or_default().insert(known.source.into());
    }
    let instances = instances::list(db).await?;
    let absent = |(name, topics): (String, _)| {
        let of_consumer = instances.iter().filter(|instance| instance.consumer == name);
        let times: Vec<_> = of_consumer.map(|instance| instance.gone_for).collect::<Option<_>>()?;
        Some(AbsentConsumer { name: name.into(), topics, gone_for: times.into_iter().min() })
    };
    Ok(topics.into_iter().filter_map(absent).collect())
}

impl AbsentConsumer {
    pub(crate) async fn logs(&self, settings: &Settings) -> Result<(OffsetsClient, Logs)> {
        let offsets_client = OffsetsClient::new(settings, &self.name, End::Readable)?;
        offsets_client.logs(self.topics.iter().cloned()).await.map(|logs| (offsets_client, logs))
    }

    /// Says what waits for it, if anything does.
    pub(crate) async fn waiting_work(
        &self,
        database: &mut Database,
        offsets_client: &OffsetsClient,
        logs: &Logs,
    ) -> Result<Option<String>> {
        let unread = unread::find(database, offsets_client, &self.name, logs, |_| false).await?;
        if let Some((partition, loss)) = unread.iter().find_map(|it| Some((&it.partition, it.loss.as_ref()?))) {
            return Ok(Some(format!("in topic {}, {}", partition.topic, loss.describe(partition.number))));
        }
        if let Some(first) = unread.first() {
            let records: i64 = unread.iter().map(|it| it.offsets.end - it.offsets.start).sum();
            return Ok(Some(format!("{records} records wait for it, as in topic {}", first.partition.topic)));
        }
        let due = database.transact(|db| Box::pin(queue::count_due_keys(db, &self.name))).await?;
        // A process of release 0.1.0 shows only as a member of the group.
        if due > 0 && offsets_client.members().await? == 0 {
            return Ok(Some(format!("the retries of {due} keys are due")));
        }
        // A topic that does not exist holds nothing, but one that may not be seen might.
        match logs.errors.values().find(|error| error.kind() != ErrorKind::Topic) {
            Some(error) => Err(error.copy()),
            None => Ok(None),
        }
    }
}

/// How long the oldest event has waited while nothing publishes, and what to do about it.
pub(crate) async fn events_without_relay(db: &mut dyn Session) -> Result<Option<(Duration, &'static str)>> {
    if !counts::relays(db).await?.is_empty() || cdc::status(db).await?.is_some() {
        return Ok(None);
    }
    let (oldest, now) = (events::oldest_pending(db).await?, now_ms(db).await?);
    let age =
        oldest.map(|row| Duration::from_millis((now - row.enqueued_at.timestamp_millis()).try_into().unwrap_or(0)));
    Ok(age
        .map(|age| (age, "events wait, and no relay is running: start `oncebox relay`, or a service that embeds one")))
}

/// Keeps checking for a missing relay, and for every absent consumer but this process's own.
pub(super) async fn watch(
    mut database: Database,
    settings: Settings,
    waits: AllWaits,
    own_consumer: Option<Arc<str>>,
    is_relay: bool,
) {
    let (mut observed_waits, warnings) = (ObservedWaits::default(), OncePerMinute::default());
    let stalled = |cause: &str| Error::new(ErrorKind::Unavailable, cause);
    loop {
        sleep(log_check_interval(&settings)).await;
        if !is_relay && let Ok(Some((_, cause))) = database.transact(|db| Box::pin(events_without_relay(db))).await {
            observed_waits.found(None, || waits.unattended.begin(), &stalled(cause));
        }
        // A database that does not answer is reported by the process's own work.
        let absent = database.query(|db| Box::pin(absent_consumers(db))).await.unwrap_or_default();
        for consumer in absent.iter().filter(|consumer| Some(&consumer.name) != own_consumer.as_ref()) {
            let look = async {
                let (offsets_client, logs) = consumer.logs(&settings).await?;
                unread::store_ends(&mut database, &consumer.name, &logs).await?;
                consumer.waiting_work(&mut database, &offsets_client, &logs).await
            };
            match look.await {
                Ok(Some(work)) => {
                    let begin = || waits.absent.of_consumer(&consumer.name).begin();
                    observed_waits.found(Some(consumer.name.clone()), begin, &stalled(&work));
                }
                Ok(None) => {}
                Err(error) if error.needs_operator() && warnings.is_due() => {
                    tracing::warn!("cannot see whether records wait for the consumer {}: {error}", consumer.name);
                }
                Err(error) => tracing::debug!(consumer = &*consumer.name, "cannot see whether records wait: {error}"),
            }
        }
        observed_waits.end_round();
    }
}
