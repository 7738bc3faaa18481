//! This module records a loss: a range of a partition whose messages a consumer may have missed.
//!
//! The loss and its alert are stored in the transaction that moves the position past it, so no loss goes unreported.

use chrono::{DateTime, Utc};

use crate::driver::{Session, sql};
use crate::model::position::Partition;
use crate::store::monitor::alerts::{self, NewAlert};
use crate::{AlertKind, Result};

/// Stores the loss and its alert. The caller holds the lock on the partition's position.
pub(super) async fn record(
    db: &mut dyn Session,
    consumer: &str,
    partition: &Partition,
    kind: &str,
    detail: &str,
) -> Result<()> {
    let (topic, number) = (&*partition.topic, partition.number);
    let insert = sql!(
        "INSERT INTO oncebox_loss (kind, consumer, topic, kafka_partition, detail) VALUES (?, ?, ?, ?, ?)",
        kind,
        consumer,
        topic,
        number,
        detail
    );
    db.execute(insert).await?;
    let stored = sql!(
        "SELECT max(id) FROM oncebox_loss WHERE consumer = ? AND topic = ? AND kafka_partition = ?",
        consumer,
        topic,
        number
    );
    let row_id = db.value(stored).await?;
    alerts::raise(db, NewAlert { kind, consumer: Some(consumer), topic, row_id, detail, ..NewAlert::default() }).await
}

/// When the consumer last found the topic replaced or truncated. An offset from before may stand for another record.
pub(crate) async fn last_change_of_log(
    db: &mut dyn Session,
    consumer: &str,
    topic: &str,
) -> Result<Option<DateTime<Utc>>> {
    let select = sql!(
        "SELECT {millis max(created_at)} FROM oncebox_loss WHERE consumer = ? AND topic = ? AND kind IN (?, ?)",
        consumer,
        topic,
        AlertKind::TopicReplaced.name(),
        AlertKind::TopicTruncated.name()
    );
    Ok(db.value(select).await?.flatten())
}
