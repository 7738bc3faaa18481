//! This module counts events, held keys, dead letters and alerts, and puts the operator's [`Status`] together.
//!
//! The monitor reads the same counts for its metrics. None of them takes longer as the archive grows.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::losses;
use super::progress::{self, InstanceStatus, PartitionStatus};
use super::scheduled::{self, ScheduledStatus};
use crate::Result;
use crate::driver::{Row, Session, sql};
use crate::store::consumers::pauses::{self, Pause};
use crate::store::monitor::stalls::{self, Stall};
use crate::store::outbox::cdc::{self, CdcStatus};

/// Counting more archived rows than this would take too long.
const MAX_COUNTED: u32 = 100_000;

/// The state of one database, at one moment.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// The database's clock.
    pub now: DateTime<Utc>,
    /// The events on their way out.
    pub outbox: OutboxStatus,
    /// The events that wait for their time.
    pub scheduled: ScheduledStatus,
    /// The relays that hold a lease.
    pub relays: Vec<RelayStatus>,
    /// The connector, in CDC mode.
    pub cdc: Option<CdcStatus>,
    /// The consumers that have run on this database.
    pub consumers: Vec<ConsumerStatus>,
    /// The alerts that a sink has yet to take.
    pub undelivered_alerts: u64,
    /// The work that has stopped, oldest first.
    pub stalls: Vec<Stall>,
}

/// Events by their state.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct OutboxStatus {
    /// Wait for a relay.
    pub pending: u64,
    /// Wait for Kafka's answer, as of each relay's last lease renewal.
    pub processing: u64,
    /// Are in the archive. Retry and DLT records and replayed events are not counted.
    pub sent: u64,
    /// Whether `sent` comes from the archive's range of ids, and the share of events among its newest rows.
    pub sent_is_estimate: bool,
    /// Wait for an operator.
    pub dead: u64,
    /// The age of the oldest event that is PENDING or PROCESSING.
    pub oldest_pending_seconds: Option<f64>,
}

/// A live relay.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct RelayStatus {
    /// As in its log.
    pub id: String,
    /// Its share of the 64 lanes.
    pub lanes: Vec<u8>,
    /// Its PROCESSING events.
    pub in_flight: u64,
    /// How many events it has published since it started.
    pub published: u64,
    /// Whether Kafka has not answered it, or it could not write to the outbox, for a whole lease.
    pub stalled: bool,
}

/// Where one consumer stands, and what it has left unfinished.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct ConsumerStatus {
    /// The consumer's name.
    pub name: String,
    /// The keys that have messages in its queue.
    pub held_keys: u64,
    /// Those messages.
    pub queued: u64,
    /// The age of the oldest.
    pub oldest_held_seconds: Option<f64>,
    /// Its dead letters.
    pub dead_letters: u64,
    /// Those of them with no FAIL mark.
    pub unmarked: u64,
    /// Its losses that no operator has acknowledged.
    pub losses: u64,
    /// Its running processes. One of release 0.1.0 does not show.
    pub instances: Vec<InstanceStatus>,
    /// The partitions of the topics that it handles.
    pub partitions: Vec<PartitionStatus>,
    /// Its pauses.
    pub pauses: Vec<Pause>,
}

/// The outbox table, with PROCESSING rows among the pending.
#[derive(Default)]
pub(crate) struct Backlog {
    pub pending: u64,
    pub dead: u64,
    pub oldest: Option<Duration>,
}

pub(crate) async fn status(db: &mut dyn Session) -> Result<Status> {
    let now = db.value(sql!("SELECT {millis {now}}")).await?.unwrap_or_default();
    let (Backlog { pending, dead, oldest }, relays) = (backlog(db).await?, relays(db).await?);
    let processing = relays.iter().map(|relay| relay.in_flight).sum::<u64>().min(pending);
    let (sent, sent_is_estimate) = sent(db).await?;
    let oldest_pending_seconds = oldest.map(|age| age.as_secs_f64());
    let outbox = OutboxStatus {
        pending: pending - processing,
        processing,
        sent,
        sent_is_estimate,
        dead,
        oldest_pending_seconds,
    };
    let mut consumers = consumers(db).await?;
    add_progress(db, &mut consumers).await?;
    Ok(Status {
        now,
        outbox,
        scheduled: scheduled::status(db).await?,
        relays,
        cdc: cdc::status(db).await?,
        consumers,
        undelivered_alerts: undelivered_alerts(db).await?,
        stalls: stalls::list(db).await?,
    })
}

/// The archived events without their copies, and whether that number is an estimate.
async fn sent(db: &mut dyn Session) -> Result<(u64, bool)> {
    let newest = sql!(
        "SELECT count(*), count(CASE WHEN NOT is_copy THEN 1 END)
         FROM (SELECT is_copy FROM oncebox_outbox_archive ORDER BY id DESC LIMIT ?) counted",
        MAX_COUNTED + 1
    );
    let (rows, events): (u64, u64) = db.first(newest, |row| Ok((row.next()?, row.next()?))).await?.unwrap_or_default();
    if rows <= MAX_COUNTED.into() {
        return Ok((events, false));
    }
    let range = sql!("SELECT coalesce(max(id) - min(id) + 1, 0) FROM oncebox_outbox_archive");
    let ids: u64 = db.value(range).await?.unwrap_or(rows);
    Ok(((ids as f64 * events as f64 / rows as f64) as u64, true))
}

pub(crate) async fn backlog(db: &mut dyn Session) -> Result<Backlog> {
    let select = sql!(
        "SELECT count(CASE WHEN state = 'PENDING' THEN 1 END), count(CASE WHEN state = 'DEAD' THEN 1 END),
                {millis {now}} - {millis min(CASE WHEN state = 'PENDING' THEN enqueued_at END)}
         FROM oncebox_outbox"
    );
    let backlog = |row: &mut Row| Ok(Backlog { pending: row.next()?, dead: row.next()?, oldest: row.next()? });
    Ok(db.first(select, backlog).await?.unwrap_or_default())
}

pub(crate) async fn undelivered_alerts(db: &mut dyn Session) -> Result<u64> {
    Ok(db.value(sql!("SELECT count(*) FROM oncebox_alert WHERE delivered_at IS NULL")).await?.unwrap_or_default())
}

pub(crate) async fn relays(db: &mut dyn Session) -> Result<Vec<RelayStatus>> {
    let live = sql!("SELECT id, in_flight, published, stalled FROM oncebox_relay WHERE expires_at > {now} ORDER BY id");
    let relay = |row: &mut Row| {
        Ok(RelayStatus {
            id: row.next()?,
            lanes: Vec::new(),
            in_flight: row.next()?,
            published: row.next()?,
            stalled: row.next()?,
        })
    };
    let mut relays = db.rows(live, relay).await?;
    let leased = sql!("SELECT relay_id, lane FROM oncebox_lane WHERE relay_id IS NOT NULL ORDER BY lane");
    for (owner, lane) in db.rows(leased, |row| Ok((row.next::<String>()?, row.next()?))).await? {
        relays.iter_mut().filter(|relay| relay.id == owner).for_each(|relay| relay.lanes.push(lane));
    }
    Ok(relays)
}

/// Each consumer with its counts, and without its instances, partitions and pauses.
pub(crate) async fn consumers(db: &mut dyn Session) -> Result<Vec<ConsumerStatus>> {
    let mut all = BTreeMap::<String, ConsumerStatus>::new();
    for name in db.rows(sql!("SELECT DISTINCT consumer FROM oncebox_subscription"), Row::next).await? {
        all.entry(name).or_default();
    }
    let queues = sql!(
        "SELECT consumer, count(DISTINCT key_id), count(*), {millis {now}} - {millis min(queued_at)}
         FROM oncebox_queue GROUP BY consumer"
    );
    let queue = |row: &mut Row| Ok((row.next()?, row.next()?, row.next()?, row.next::<Duration>()?));
    for (name, held_keys, queued, age) in db.rows(queues, queue).await? {
        let oldest_held_seconds = Some(age.as_secs_f64());
        all.insert(name, ConsumerStatus { held_keys, queued, oldest_held_seconds, ..ConsumerStatus::default() });
    }
    let letters = sql!(
        "SELECT consumer, count(*), count(CASE WHEN NOT marked THEN 1 END) FROM oncebox_dead_letter GROUP BY consumer"
    );
    for (name, count, unmarked) in db.rows(letters, |row| Ok((row.next()?, row.next()?, row.next()?))).await? {
        let consumer = all.entry(name).or_default();
        (consumer.dead_letters, consumer.unmarked) = (count, unmarked);
    }
    for (name, count) in losses::count_by_consumer(db).await? {
        all.entry(name).or_default().losses = count;
    }
    Ok(all.into_iter().map(|(name, consumer)| ConsumerStatus { name, ..consumer }).collect())
}

async fn add_progress(db: &mut dyn Session, consumers: &mut [ConsumerStatus]) -> Result<()> {
    for (name, instance) in progress::running_instances(db).await? {
        if let Some(consumer) = consumers.iter_mut().find(|consumer| consumer.name == name) {
            consumer.instances.push(instance);
        }
    }
    for pause in pauses::all(db).await? {
        if let Some(consumer) = consumers.iter_mut().find(|consumer| consumer.name == pause.consumer) {
            consumer.pauses.push(pause);
        }
    }
    for (name, mut partition) in progress::partitions(db).await? {
        if let Some(consumer) = consumers.iter_mut().find(|consumer| consumer.name == name) {
            partition.instance.take_if(|owner| !consumer.instances.iter().any(|instance| instance.id == *owner));
            consumer.partitions.push(partition);
        }
    }
    Ok(())
}
