//! What the consumers read, for the tools that run without their code.

use std::time::Duration;

use super::{Session, reminders, sql};
use crate::Result;

#[derive(Debug, Clone)]
pub(crate) struct Subscribed {
    pub consumer: String,
    pub topic: String,
    /// Differs from `topic` for a retry topic or a DLT.
    pub source: String,
    pub retention_days: u32,
    pub longest_wait: Duration,
}

/// Keeps other transactions from changing what is stored for this consumer, until this one ends.
pub(crate) async fn lock(db: &mut dyn Session, consumer: &str) -> Result<()> {
    reminders::lock_if_due(db, &format!("subscription {consumer}")).await.map(drop)
}

/// Replaces what was stored for this consumer.
pub(crate) async fn register(db: &mut dyn Session, consumer: &str, topics: &[Subscribed]) -> Result<()> {
    lock(db, consumer).await?;
    db.execute(sql("DELETE FROM oncebox_subscription WHERE consumer = ?").bind(consumer)).await?;
    for Subscribed { consumer, topic, source, retention_days, longest_wait } in topics {
        let insert = sql("INSERT INTO oncebox_subscription (consumer, topic, source, retention_days, longest_wait_ms)
             VALUES (?, ?, ?, ?, ?)");
        let wait_ms = i64::try_from(longest_wait.as_millis()).unwrap_or(i64::MAX);
        db.execute(insert.bind(consumer).bind(topic).bind(source).bind(*retention_days).bind(wait_ms)).await?;
    }
    Ok(())
}

pub(crate) async fn is_known(db: &mut dyn Session, consumer: &str) -> Result<bool> {
    let select = sql("SELECT 1 FROM oncebox_subscription WHERE consumer = ? LIMIT 1");
    Ok(db.value::<i64>(select.bind(consumer)).await?.is_some())
}

pub(crate) async fn list(db: &mut dyn Session) -> Result<Vec<Subscribed>> {
    let select = sql("SELECT consumer, topic, source, retention_days, longest_wait_ms FROM oncebox_subscription
         ORDER BY consumer, source, topic");
    db.rows(select, |row| {
        Ok(Subscribed {
            consumer: row.next()?,
            topic: row.next()?,
            source: row.next()?,
            retention_days: row.next()?,
            longest_wait: row.next()?,
        })
    })
    .await
}

/// Stores a topic's partition count, and returns the one before. Rivals take turns.
pub(crate) async fn swap_partition_count(db: &mut dyn Session, topic: &str, count: u32) -> Result<u32> {
    let lock = sql("INSERT INTO oncebox_topic (topic, partitions) VALUES (?, ?)
         {or-update topic} partitions = oncebox_topic.partitions");
    db.execute(lock.bind(topic).bind(count)).await?;
    let before = db.value(sql("SELECT partitions FROM oncebox_topic WHERE topic = ?").bind(topic)).await?;
    db.execute(sql("UPDATE oncebox_topic SET partitions = ? WHERE topic = ?").bind(count).bind(topic)).await?;
    Ok(before.unwrap_or(count))
}
