//! Finds work that waits for a process which is not running, and so cannot say so itself.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::findings::Findings;
use super::stalls::AllWaits;
use super::{look_interval, unread};
use crate::kafka::{End, Logs, Observer};
use crate::outage::OncePerMinute;
use crate::store::inspect::{counts, events};
use crate::store::link::{Link, now_ms};
use crate::store::{Session, cdc, instances, queue, subscriptions};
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
    pub(crate) async fn logs(&self, settings: &Settings) -> Result<(Observer, Logs)> {
        let observer = Observer::new(settings, &self.name, End::Readable)?;
        observer.logs(self.topics.iter().cloned()).await.map(|logs| (observer, logs))
    }

    /// Says what waits for it, if anything does.
    pub(crate) async fn waiting_work(
        &self,
        link: &mut Link,
        observer: &Observer,
        logs: &Logs,
    ) -> Result<Option<String>> {
        let unread = unread::find(link, observer, &self.name, logs, |_| false).await?;
        if let Some((partition, loss)) = unread.iter().find_map(|it| Some((&it.partition, it.loss.as_ref()?))) {
            return Ok(Some(format!("in topic {}, {}", partition.topic, loss.describe(partition.number))));
        }
        if let Some(first) = unread.first() {
            let records: i64 = unread.iter().map(|it| it.offsets.end - it.offsets.start).sum();
            return Ok(Some(format!("{records} records wait for it, as in topic {}", first.partition.topic)));
        }
        let due = link.transact(|db| Box::pin(queue::count_due_keys(db, &self.name))).await?;
        // A process of release 0.1.0 shows only as a member of the group.
        if due > 0 && observer.members().await? == 0 {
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

/// Keeps looking, for every consumer but this process's own.
pub(super) async fn watch(
    mut link: Link,
    settings: Settings,
    waits: AllWaits,
    own_consumer: Option<Arc<str>>,
    is_relay: bool,
) {
    let (mut findings, blindness) = (Findings::default(), OncePerMinute::default());
    let stalled = |cause: &str| Error::new(ErrorKind::Unavailable, cause);
    loop {
        sleep(look_interval(&settings)).await;
        if !is_relay && let Ok(Some((_, cause))) = link.transact(|db| Box::pin(events_without_relay(db))).await {
            findings.found(None, || waits.unattended.begin(), &stalled(cause));
        }
        // A database that does not answer is reported by the process's own work.
        let absent = link.look(|db| Box::pin(absent_consumers(db))).await.unwrap_or_default();
        for consumer in absent.iter().filter(|consumer| Some(&consumer.name) != own_consumer.as_ref()) {
            let look = async {
                let (observer, logs) = consumer.logs(&settings).await?;
                unread::store_ends(&mut link, &consumer.name, &logs).await?;
                consumer.waiting_work(&mut link, &observer, &logs).await
            };
            match look.await {
                Ok(Some(work)) => {
                    let begin = || waits.absent.of_consumer(&consumer.name).begin();
                    findings.found(Some(consumer.name.clone()), begin, &stalled(&work));
                }
                Ok(None) => {}
                Err(error) if error.needs_operator() && blindness.is_due() => {
                    tracing::warn!("cannot see whether records wait for the consumer {}: {error}", consumer.name);
                }
                Err(error) => tracing::debug!(consumer = &*consumer.name, "cannot see whether records wait: {error}"),
            }
        }
        findings.end_round();
    }
}
