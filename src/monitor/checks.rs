//! Runs the periodic checks that keep the gauges up to date. They also raise the alerts that no single failure
//! causes: an old backlog, a key that has been held for long, a changed partition count and an absent CDC connector.
//!
//! Every process runs them, and the database decides which one alerts.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures_util::FutureExt;

use super::monitored::{Monitored, MonitoredConsumer};
use super::{REMIND_AFTER, meters};
use crate::driver::Session;
use crate::driver::database::{Database, now_ms};
use crate::kafka::TopicStatistics;
use crate::model::text::bytes_from_text;
use crate::store::admin::{counts, events, held, scheduled};
use crate::store::consumers::subscriptions;
use crate::store::monitor::alerts::{self, NewAlert};
use crate::store::monitor::{reminders, stalls};
use crate::store::outbox::cdc;
use crate::{AlertKind, Result, Settings};

/// The checks pause for this multiple of their own time. Counting a large backlog must not take
/// the time that would drain it.
const REST_FACTOR: u32 = 50;
const LONGEST_REST_INTERVALS: u32 = 6;

pub(super) struct PeriodicChecks {
    database: Database,
    settings: Settings,
    monitored: Monitored,
    /// Only a count that is new to this process is stored: another's metadata may be older.
    partition_counts: HashMap<String, u32>,
    /// Since when this process has seen the CDC connector away.
    connector_away: Option<Instant>,
}

impl PeriodicChecks {
    pub(super) fn new(database: Database, settings: Settings, monitored: Monitored) -> Self {
        Self { database, settings, monitored, partition_counts: HashMap::new(), connector_away: None }
    }

    pub(super) async fn run(mut self) {
        loop {
            let (began, mut rest) = (Instant::now(), self.settings.0.alerts.check_interval);
            match self.check().await {
                Ok(()) => rest = (began.elapsed() * REST_FACTOR).clamp(rest, rest * LONGEST_REST_INTERVALS),
                Err(error) => tracing::debug!("the gauges wait for the database: {error}"),
            }
            tokio::time::sleep(rest).await;
        }
    }

    async fn check(&mut self) -> Result<()> {
        let (Monitored { relay, consumer, .. }, limits) = (self.monitored.clone(), &self.settings.0.alerts);
        let (backlog_age, held_key_age) = (limits.backlog_age, limits.held_key_age);
        if let Some(MonitoredConsumer { name, source_topics, statistics, .. }) = &consumer {
            let mut topics = statistics.topics();
            topics.retain(|topic| source_topics.iter().any(|source| **source == topic.name));
            self.database.transact(|db| check_held_keys(db, name, held_key_age).boxed()).await?;
            self.check_partitions(Some(name), topics).await?;
        }
        if let Some(statistics) = relay {
            self.database.transact(|db| check_backlog(db, backlog_age).boxed()).await?;
            meters::show_scheduled(&self.database.transact(|db| scheduled::status(db).boxed()).await?);
            self.check_partitions(None, statistics.topics()).await?;
        }
        meters::show_undelivered_alerts(self.database.transact(|db| counts::undelivered_alerts(db).boxed()).await?);
        self.database.transact(|db| stalls::forget_ended(db).boxed()).await?;
        self.check_connector().await
    }

    /// In CDC mode the outbox is always empty, so no backlog would tell.
    async fn check_connector(&mut self) -> Result<()> {
        let Some(status) = self.database.query(|db| cdc::status(db).boxed()).await? else { return Ok(()) };
        let (is_away, limits) = (!status.connected || status.ending, &self.settings.0.alerts);
        // A switch-off waits for the connector's next flush, which is no stall.
        let limit = if status.connected { limits.backlog_age } else { limits.backlog_age.min(limits.stall_age) };
        self.connector_away = is_away.then(|| self.connector_away.unwrap_or_else(Instant::now));
        let away_for = self.connector_away.map_or(Duration::ZERO, |since| since.elapsed());
        if is_away && away_for <= limit {
            return Ok(());
        }
        let detail = format!(
            "for {} s, any new events have waited in the slot {} or behind it",
            away_for.as_secs(),
            status.slot
        );
        let alert = NewAlert { kind: AlertKind::ConnectorAway.name(), detail: &detail, ..NewAlert::default() };
        let raise = self.database.transact(|db| {
            Box::pin(async {
                if should_alert(db, "connector", is_away).await? { alerts::raise(db, alert).await } else { Ok(()) }
            })
        });
        raise.await
    }

    async fn check_partitions(&mut self, consumer: Option<&str>, topics: Vec<TopicStatistics>) -> Result<()> {
        for TopicStatistics { name, partitions, .. } in topics {
            // A consumer's client and its relay's learn of a change at different times.
            let seen_by = format!("{} {name}", consumer.is_some());
            if self.partition_counts.get(&seen_by) != Some(&partitions) {
                self.database.transact(|db| note_partitions(db, consumer, &name, partitions).boxed()).await?;
                self.partition_counts.insert(seen_by, partitions);
            }
        }
        Ok(())
    }
}

/// Whether this caller should raise the alert for a condition that lasts. One process does, once in each
/// [`REMIND_AFTER`].
async fn should_alert(db: &mut dyn Session, subject: &str, is_present: bool) -> Result<bool> {
    if is_present {
        reminders::claim(db, subject, REMIND_AFTER).await
    } else {
        reminders::clear(db, subject).await.map(|()| false)
    }
}

async fn check_backlog(db: &mut dyn Session, limit: Duration) -> Result<()> {
    let backlog = counts::backlog(db).await?;
    meters::show_backlog(&backlog);
    let age = backlog.oldest.unwrap_or_default();
    if should_alert(db, "backlog", age > limit).await?
        && let Some(oldest) = events::oldest_pending(db).await?
    {
        let why = match events::blocker_of(db, oldest.id).await? {
            Some(blocker) => format!(", behind row {blocker} of its key, which Kafka refuses"),
            None => String::new(),
        };
        let detail =
            format!("{} events are pending, and this one has waited for {} s{why}", backlog.pending, age.as_secs());
        let (kind, message_id) = (AlertKind::Backlog.name(), Some(&*oldest.message_id));
        alerts::raise(db, NewAlert { kind, topic: &oldest.topic, message_id, detail: &detail, ..NewAlert::default() })
            .await?;
    }
    Ok(())
}

async fn check_held_keys(db: &mut dyn Session, consumer: &str, limit: Duration) -> Result<()> {
    let Some(status) = counts::consumers(db).await?.into_iter().find(|status| status.name == consumer) else {
        return Ok(());
    };
    meters::show_consumer(&status);
    let (any_is_old, now) = (status.oldest_held_seconds > Some(limit.as_secs_f64()), now_ms(db).await?);
    // Apart, so that a key which is parked for good does not hide the others.
    for behind_dead_letter in [false, true] {
        let head = if any_is_old { held::oldest(db, consumer, behind_dead_letter).await? } else { None };
        let seconds = head.as_ref().map_or(0.0, |head| (now - head.held_since.timestamp_millis()) as f64 / 1000.0);
        let subject = format!("{} keys {consumer}", if behind_dead_letter { "parked" } else { "held" });
        let should_alert = should_alert(db, &subject, seconds > limit.as_secs_f64()).await?;
        let Some(head) = head.filter(|_| should_alert) else { continue };
        let error = head.error.as_deref().unwrap_or("it has not run yet");
        let detail = format!(
            "{} keys are held, this one for {seconds:.0} s with {} messages: {error}",
            status.held_keys, head.queued
        );
        let key = head.key.as_deref().and_then(bytes_from_text);
        let alert = NewAlert {
            kind: AlertKind::HeldKey.name(),
            consumer: Some(consumer),
            topic: &head.topic,
            message_id: Some(&head.message_id),
            key: key.as_deref(),
            row_id: (!behind_dead_letter).then_some(head.id),
            detail: &detail,
        };
        alerts::raise(db, alert).await?;
    }
    Ok(())
}

async fn note_partitions(db: &mut dyn Session, consumer: Option<&str>, topic: &str, count: u32) -> Result<()> {
    let before = subscriptions::swap_partition_count(db, topic, count).await?;
    // The database orders retries, so the partitions of a retry topic or a DLT do not matter.
    if before == count
        || subscriptions::list(db).await?.iter().any(|known| known.topic == topic && known.source != topic)
    {
        return Ok(());
    }
    let detail =
        format!("it had {before} partitions and has {count}, so a key's new events may overtake its older ones");
    let kind = AlertKind::PartitionsChanged.name();
    alerts::raise(db, NewAlert { kind, consumer, topic, detail: &detail, ..NewAlert::default() }).await
}
