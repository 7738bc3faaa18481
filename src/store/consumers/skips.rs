//! This module keeps the ranges of offsets that a consumer has passed without reading them, in `oncebox_skip`.
//!
//! `verify` needs them to tell a record that was skipped on purpose from one that was lost. So a range is cut back
//! whenever the consumer goes back into it.

use std::ops::Range;

use crate::Result;
use crate::driver::{Session, sql};
use crate::model::position::{Partition, SkipCause};

const SKIP_CAUSES: [(SkipCause, &str); 4] = [
    (SkipCause::Seek, "seek"),
    (SkipCause::Reset, "reset"),
    (SkipCause::FirstStart, "first-start"),
    (SkipCause::StartFrom, "start-from"),
];

pub(super) async fn record(
    db: &mut dyn Session,
    consumer: &str,
    partition: &Partition,
    cause: SkipCause,
    Range { start, end }: &Range<i64>,
) -> Result<()> {
    let (topic, number) = (&*partition.topic, partition.number);
    let name = SKIP_CAUSES.iter().find(|(known, _)| *known == cause).map(|(_, name)| *name);
    let insert = sql!(
        "INSERT INTO oncebox_skip (consumer, topic, kafka_partition, first_offset, end_offset, cause)
         VALUES (?, ?, ?, ?, ?, ?)",
        consumer,
        topic,
        number,
        *start,
        *end,
        name
    );
    db.execute(insert).await.map(drop)
}

/// Removes the offsets from `offset` on, which will be read after all.
pub(super) async fn forget_from(
    db: &mut dyn Session,
    consumer: &str,
    partition: &Partition,
    offset: i64,
) -> Result<()> {
    let (topic, number) = (&*partition.topic, partition.number);
    let delete = sql!(
        "DELETE FROM oncebox_skip WHERE consumer = ? AND topic = ? AND kafka_partition = ? AND first_offset >= ?",
        consumer,
        topic,
        number,
        offset
    );
    db.execute(delete).await?;
    let shorten = sql!(
        "UPDATE oncebox_skip SET end_offset = least(end_offset, ?)
         WHERE consumer = ? AND topic = ? AND kafka_partition = ?",
        offset,
        consumer,
        topic,
        number
    );
    db.execute(shorten).await.map(drop)
}

/// The skipped ranges, each with its partition. A cause that a newer release stored counts as a reset.
pub(crate) async fn list(
    db: &mut dyn Session,
    consumer: &str,
    topic: &str,
) -> Result<Vec<(i32, SkipCause, Range<i64>)>> {
    let select = sql!(
        "SELECT kafka_partition, cause, first_offset, end_offset FROM oncebox_skip
         WHERE consumer = ? AND topic = ? ORDER BY id",
        consumer,
        topic
    );
    db.rows(select, |row| {
        let (partition, stored) = (row.next()?, row.next::<String>()?);
        let cause = SKIP_CAUSES.iter().find(|(_, name)| *name == stored).map_or(SkipCause::Reset, |(cause, _)| *cause);
        Ok((partition, cause, row.next()?..row.next()?))
    })
    .await
}
