//! This module records a loss: a range of a partition whose messages a consumer may have missed.
//!
//! The loss and its alert are stored in the transaction that moves the position past it, so no loss goes unreported.

use crate::Result;
use crate::driver::{Session, sql};
use crate::model::position::Partition;
use crate::store::monitor::alerts::{self, NewAlert};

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
