//! This module keeps a marker for each partition that a consumer's instance reads, in `oncebox_partition_owner`.
//!
//! An instance removes its marker when it gives the partition up. So a new owner that finds one knows that the last
//! owner may have died, perhaps of one of the partition's next messages.

use crate::Result;
use crate::driver::{Session, sql};
use crate::model::position::Partition;

#[derive(Clone, Copy)]
pub(crate) struct Owner<'a> {
    pub consumer: &'a str,
    pub instance: &'a str,
}

/// The instance whose marker is on the partition.
pub(crate) async fn marked_by(db: &mut dyn Session, consumer: &str, partition: &Partition) -> Result<Option<String>> {
    let select = sql!(
        "SELECT instance FROM oncebox_partition_owner WHERE consumer = ? AND topic = ? AND kafka_partition = ?",
        consumer,
        &*partition.topic,
        partition.number
    );
    db.value(select).await
}

pub(crate) async fn mark(
    db: &mut dyn Session,
    owner: Owner<'_>,
    topic: &str,
    partition: i32,
    assignment: i64,
) -> Result<()> {
    let upsert = sql!(
        "INSERT INTO oncebox_partition_owner (consumer, topic, kafka_partition, instance, assignment)
         VALUES (?, ?, ?, ?, ?)
         {or-update consumer, topic, kafka_partition} instance = ?, assignment = ?",
        owner.consumer,
        topic,
        partition,
        owner.instance,
        assignment,
        owner.instance,
        assignment
    );
    db.execute(upsert).await.map(drop)
}

/// Removes the markers of these assignments, or with `None` all of this owner's.
pub(crate) async fn unmark(db: &mut dyn Session, owner: Owner<'_>, assignments: Option<Vec<i64>>) -> Result<()> {
    let delete = sql!(
        "DELETE FROM oncebox_partition_owner WHERE consumer = ? AND instance = ? AND (? OR assignment {in} ?)",
        owner.consumer,
        owner.instance,
        assignments.is_none(),
        assignments.unwrap_or_default()
    );
    db.execute(delete).await.map(drop)
}
