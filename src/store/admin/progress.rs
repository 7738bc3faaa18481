//! This module reads which processes run each consumer, and how far each has come in its partitions.
//!
//! It asks only the database, so a partition's lag is as old as the last look that some process took at Kafka.

use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::Result;
use crate::driver::{Row, Session, sql};
use crate::store::consumers::instances;

/// A running process of a consumer.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct InstanceStatus {
    /// As in its log.
    pub id: String,
    /// When it started.
    pub started_at: DateTime<Utc>,
}

/// How far a consumer has come in one partition of a topic that it handles.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct PartitionStatus {
    /// The topic.
    pub topic: String,
    /// The partition.
    pub partition: i32,
    /// Every record before this offset is finished.
    pub position: i64,
    /// The records from there on, as of the last look that any process took at Kafka.
    pub lag: Option<u64>,
    /// The running instance that reads it.
    pub instance: Option<String>,
    /// When the position last moved, or was first stored.
    pub progressed_at: DateTime<Utc>,
}

impl PartitionStatus {
    pub(crate) fn set_end(&mut self, end: Option<i64>) {
        self.lag = end.map(|end| (end - self.position).try_into().unwrap_or(0));
    }
}

/// The running instances, each with the name of its consumer.
pub(super) async fn running_instances(db: &mut dyn Session) -> Result<Vec<(String, InstanceStatus)>> {
    let running = instances::list(db).await?.into_iter().filter(|instance| instance.gone_for.is_none());
    Ok(running.map(|it| (it.consumer, InstanceStatus { id: it.id, started_at: it.started_at })).collect())
}

/// The partitions of the topics that consumers handle, each with the name of its consumer.
///
/// A partition's `instance` is the one that is stored, which may no longer be running.
pub(super) async fn partitions(db: &mut dyn Session) -> Result<Vec<(String, PartitionStatus)>> {
    let select = sql!(
        "SELECT p.consumer, p.topic, kafka_partition, next_offset, instance, {millis progressed_at}, end_offset
         FROM oncebox_position p JOIN oncebox_subscription s ON s.consumer = p.consumer AND s.topic = p.topic
         WHERE s.topic = s.source ORDER BY p.topic, kafka_partition"
    );
    let partition = |row: &mut Row| {
        let (consumer, topic, partition, position) = (row.next::<String>()?, row.next()?, row.next()?, row.next()?);
        let mut status = PartitionStatus {
            topic,
            partition,
            position,
            lag: None,
            instance: row.next()?,
            progressed_at: row.next()?,
        };
        status.set_end(row.next()?);
        Ok((consumer, status))
    };
    db.rows(select, partition).await
}
