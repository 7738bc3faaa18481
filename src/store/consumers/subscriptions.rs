//! This module records which topics each consumer reads, and how many partitions those topics had.
//!
//! The operator's tools and the monitor run without a consumer's code, so this record is how they know of it.
//! Changes to one consumer's record take turns, through [`lock`].

use std::time::Duration;

use crate::Result;
use crate::driver::{Session, sql};
use crate::model::message_id::IdSources;
use crate::store::monitor::reminders;

#[derive(Debug, Clone)]
pub(crate) struct Subscribed {
    pub consumer: String,
    pub topic: String,
    /// Differs from `topic` for a retry topic or a DLT.
    pub source: String,
    pub retention_days: u32,
    pub longest_wait: Duration,
    pub id_sources: IdSources,
    /// `None` if a consumer of release 0.1.0 has stored the row.
    pub max_attempts: Option<u32>,
}

/// Keeps other transactions from changing what is stored for this consumer, until this one ends.
pub(crate) async fn lock(db: &mut dyn Session, consumer: &str) -> Result<()> {
    reminders::lock(db, &format!("subscription {consumer}")).await
}

/// Replaces what was stored for this consumer.
pub(crate) async fn register(db: &mut dyn Session, consumer: &str, topics: &[Subscribed]) -> Result<()> {
    lock(db, consumer).await?;
    db.execute(sql!("DELETE FROM oncebox_subscription WHERE consumer = ?", consumer)).await?;
    for Subscribed { consumer, topic, source, retention_days, longest_wait, id_sources, max_attempts } in topics {
        let wait_ms = i64::try_from(longest_wait.as_millis()).unwrap_or(i64::MAX);
        let insert = sql!(
            "INSERT INTO oncebox_subscription
                 (consumer, topic, source, retention_days, longest_wait_ms, overrides_ids, reads_cloud_events,
                  max_attempts)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            consumer,
            topic,
            source,
            *retention_days,
            wait_ms,
            id_sources.own_function,
            id_sources.cloud_events,
            max_attempts.map(i64::from)
        );
        db.execute(insert).await?;
    }
    Ok(())
}

pub(crate) async fn is_known(db: &mut dyn Session, consumer: &str) -> Result<bool> {
    let select = sql!("SELECT 1 FROM oncebox_subscription WHERE consumer = ? LIMIT 1", consumer);
    Ok(db.value::<i64>(select).await?.is_some())
}

pub(crate) async fn list(db: &mut dyn Session) -> Result<Vec<Subscribed>> {
    // With the table's name, the error about a column that a migration adds is known as oncebox's.
    let select = sql!(
        "SELECT consumer, topic, source, retention_days, longest_wait_ms, oncebox_subscription.overrides_ids,
                reads_cloud_events, max_attempts
         FROM oncebox_subscription ORDER BY consumer, source, topic"
    );
    db.rows(select, |row| {
        Ok(Subscribed {
            consumer: row.next()?,
            topic: row.next()?,
            source: row.next()?,
            retention_days: row.next()?,
            longest_wait: row.next()?,
            id_sources: IdSources { own_function: row.next()?, cloud_events: row.next()? },
            max_attempts: row.next()?,
        })
    })
    .await
}

/// Stores a topic's partition count, and returns the one before. Concurrent callers take turns.
pub(crate) async fn swap_partition_count(db: &mut dyn Session, topic: &str, count: u32) -> Result<u32> {
    let lock = sql!(
        "INSERT INTO oncebox_topic (topic, partitions) VALUES (?, ?)
         {or-update topic} partitions = oncebox_topic.partitions",
        topic,
        count
    );
    db.execute(lock).await?;
    let before = db.value(sql!("SELECT partitions FROM oncebox_topic WHERE topic = ?", topic)).await?;
    db.execute(sql!("UPDATE oncebox_topic SET partitions = ? WHERE topic = ?", count, topic)).await?;
    Ok(before.unwrap_or(count))
}
