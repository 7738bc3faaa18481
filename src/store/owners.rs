//! Markers that tell a partition's next owner whether the last one died.

use super::{Session, sql};
use crate::Result;
use crate::position::Partition;

#[derive(Clone, Copy)]
pub(crate) struct Owner<'a> {
    pub consumer: &'a str,
    pub instance: &'a str,
}

/// The instance whose marker is on the partition.
pub(crate) async fn marked_by(db: &mut dyn Session, consumer: &str, partition: &Partition) -> Result<Option<String>> {
    let select =
        sql("SELECT instance FROM oncebox_partition_owner WHERE consumer = ? AND topic = ? AND kafka_partition = ?");
    db.value(select.bind(consumer).bind(&*partition.topic).bind(partition.number)).await
}

pub(crate) async fn mark(
    db: &mut dyn Session,
    owner: Owner<'_>,
    topic: &str,
    partition: i32,
    assignment: i64,
) -> Result<()> {
    let upsert = sql("INSERT INTO oncebox_partition_owner (consumer, topic, kafka_partition, instance, assignment)
         VALUES (?, ?, ?, ?, ?)
         {or-update consumer, topic, kafka_partition} instance = ?, assignment = ?");
    let upsert = upsert.bind(owner.consumer).bind(topic).bind(partition).bind(owner.instance).bind(assignment);
    db.execute(upsert.bind(owner.instance).bind(assignment)).await.map(drop)
}

/// Removes the markers of these assignments, or with `None` all of this owner's.
pub(crate) async fn unmark(db: &mut dyn Session, owner: Owner<'_>, assignments: Option<Vec<i64>>) -> Result<()> {
    let delete =
        sql("DELETE FROM oncebox_partition_owner WHERE consumer = ? AND instance = ? AND (? OR assignment {in} ?)");
    db.execute(
        delete
            .bind(owner.consumer)
            .bind(owner.instance)
            .bind(assignments.is_none())
            .bind(assignments.unwrap_or_default()),
    )
    .await
    .map(drop)
}
