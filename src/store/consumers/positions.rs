//! This module stores how far each consumer has come in each partition, in `oncebox_position`.
//!
//! Invariant: a position is stored after the effects before it, on the same server. A copy of the
//! database that has the position therefore has those effects too.

use std::collections::HashMap;

use super::owners::Owner;
use super::{losses, skips};
use crate::Result;
use crate::driver::{Dialect, Row, Session, json, sql};
use crate::model::position::{Checkpoint, Loss, Partition, Position, Resumption};

/// Tells one run of one database server from every other.
pub(crate) type ServerId = i64;

pub(crate) type Positions = HashMap<Partition, Position>;

/// An instance's new position in a partition that it reads.
pub(crate) struct Advance {
    pub partition: Partition,
    /// The checkpoint that the instance stored last.
    pub from: Checkpoint,
    pub offset: i64,
    /// Whether the instance gives the partition up.
    pub is_last: bool,
}

pub(crate) async fn server(db: &mut dyn Session) -> Result<ServerId> {
    Ok(db.value(sql!("SELECT {server}")).await?.unwrap_or_default())
}

pub(crate) async fn of_consumer(db: &mut dyn Session, consumer: &str) -> Result<Positions> {
    let select = sql!(
        "SELECT topic, kafka_partition, next_offset, version, topic_id, id_scope, instance, crashes, start_offset
         FROM oncebox_position WHERE consumer = ?",
        consumer
    );
    let position = |row: &mut Row| {
        let partition = Partition { topic: row.next::<String>()?.into(), number: row.next()? };
        let checkpoint = Checkpoint { offset: row.next()?, version: row.next()? };
        let (topic_id, id_scope, instance, crashes) = (row.next()?, row.next()?, row.next()?, row.next()?);
        Ok((partition, Position { checkpoint, topic_id, id_scope, instance, crashes, start: row.next()? }))
    };
    Ok(db.rows(select, position).await?.into_iter().collect())
}

/// The offset before which the consumer has passed every record of this partition.
pub(crate) async fn offset(db: &mut dyn Session, consumer: &str, topic: &str, partition: i32) -> Result<i64> {
    let select = sql!(
        "SELECT next_offset FROM oncebox_position WHERE consumer = ? AND topic = ? AND kafka_partition = ?",
        consumer,
        topic,
        partition
    );
    Ok(db.value(select).await?.unwrap_or(0))
}

/// Stores a new position with its losses, their alerts and its skips.
///
/// Returns `false` and leaves the stored position as it is, if that is no longer `before`.
pub(crate) async fn replace(
    db: &mut dyn Session,
    consumer: &str,
    partition: &Partition,
    before: Option<&Position>,
    Resumption { position, losses, skips }: &Resumption,
) -> Result<bool> {
    let Position { checkpoint: Checkpoint { offset, version }, topic_id, id_scope, instance, crashes, start } =
        position;
    let (topic, number) = (&*partition.topic, partition.number);
    if before.is_none() {
        let insert = sql!(
            "INSERT INTO oncebox_position
                 (consumer, topic, kafka_partition, next_offset, version, id_scope, crashes)
             VALUES (?, ?, ?, 0, 0, '', 0)
             {or-update consumer, topic, kafka_partition} version = oncebox_position.version",
            consumer,
            topic,
            number
        );
        db.execute(insert).await?;
    }
    let before = before.map(|position| position.checkpoint).unwrap_or_default();
    let update = sql!(
        "UPDATE oncebox_position
         SET next_offset = ?, version = ?, topic_id = ?, id_scope = ?, instance = ?, crashes = ?, start_offset = ?,
             progressed_at = CASE WHEN ? THEN {now} ELSE progressed_at END
         WHERE consumer = ? AND topic = ? AND kafka_partition = ? AND version = ?",
        *offset,
        *version,
        topic_id.as_deref(),
        id_scope,
        instance.as_deref(),
        *crashes,
        *start,
        *offset != before.offset,
        consumer,
        topic,
        number,
        before.version
    );
    if db.execute(update).await? == 0 {
        return Ok(false);
    }
    if losses.iter().any(|loss| matches!(loss, Loss::TopicReplaced(_))) {
        skips::forget_from(db, consumer, partition, 0).await?;
    } else if *offset < before.offset {
        skips::forget_from(db, consumer, partition, *offset).await?;
    }
    for loss in losses {
        losses::record(db, consumer, partition, loss.kind().name(), &loss.explain(partition, *offset)).await?;
    }
    for (cause, offsets) in skips {
        skips::record(db, consumer, partition, *cause, offsets).await?;
    }
    Ok(true)
}

/// Moves the positions that are still this instance's, and that no failover or restore has rewound.
pub(crate) async fn advance(db: &mut dyn Session, owner: Owner<'_>, advances: &[&Advance]) -> Result<()> {
    let entry = |Advance { partition, from, offset, is_last }: &&Advance| {
        serde_json::json!([
            &*partition.topic,
            partition.number,
            from.version,
            offset,
            u8::from(*offset != from.offset),
            u8::from(*is_last)
        ])
    };
    let entries = advances.iter().map(entry).collect::<serde_json::Value>().to_string();
    let update = match db.dialect() {
        Dialect::Postgres => sql!(
            "WITH listed AS (
                 SELECT entry ->> 0 AS topic, (entry ->> 1)::integer AS number, (entry ->> 2)::bigint AS version,
                        (entry ->> 3)::bigint AS next_offset, entry ->> 4 = '1' AS has_moved,
                        entry ->> 5 = '1' AS is_last
                 FROM jsonb_array_elements(?) entry)
             UPDATE oncebox_position p
             SET next_offset = listed.next_offset, version = p.version + 1, crashes = 0,
                 progressed_at = CASE WHEN has_moved THEN {now} ELSE progressed_at END,
                 instance = CASE WHEN NOT is_last THEN instance END
             FROM listed
             WHERE consumer = ? AND p.topic = listed.topic AND kafka_partition = number
               AND instance = ? AND p.version >= listed.version",
            json(&*entries),
            owner.consumer,
            owner.instance
        ),
        Dialect::Mysql => sql!(
            "UPDATE json_table(?, '$[*]' COLUMNS (
                 topic varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin PATH '$[0]',
                 number integer PATH '$[1]',
                 version bigint PATH '$[2]', next_offset bigint PATH '$[3]', has_moved integer PATH '$[4]',
                 is_last integer PATH '$[5]')) listed
             STRAIGHT_JOIN oncebox_position p {by PRIMARY}
                 ON consumer = ? AND p.topic = listed.topic AND kafka_partition = number
             SET p.next_offset = listed.next_offset, p.version = p.version + 1, p.crashes = 0,
                 p.progressed_at = CASE WHEN has_moved THEN {now} ELSE progressed_at END,
                 p.instance = CASE WHEN NOT is_last THEN instance END
             WHERE instance = ? AND p.version >= listed.version",
            json(&*entries),
            owner.consumer,
            owner.instance
        ),
    };
    db.execute(update).await.map(drop)
}

/// Stores where the partitions end, for `status` to show the lag. `end_of` gives `Some(None)` for one that is gone.
pub(crate) async fn note_ends(
    db: &mut dyn Session,
    consumer: &str,
    end_of: impl Fn(&Partition) -> Option<Option<i64>> + Send,
) -> Result<()> {
    let select = sql!(
        "SELECT topic, kafka_partition, end_offset FROM oncebox_position WHERE consumer = ?
         ORDER BY topic, kafka_partition",
        consumer
    );
    let known = |row: &mut Row| {
        Ok((Partition { topic: row.next::<String>()?.into(), number: row.next()? }, row.next::<Option<i64>>()?))
    };
    let known = db.rows(select, known).await?;
    let changed = |(partition, before): (Partition, Option<i64>)| {
        let end = end_of(&partition).filter(|end| *end != before)?;
        Some(serde_json::json!([&*partition.topic, partition.number, end]))
    };
    let entries: Vec<_> = known.into_iter().filter_map(changed).collect();
    if entries.is_empty() {
        return Ok(());
    }
    let entries = serde_json::json!(entries).to_string();
    let update = match db.dialect() {
        Dialect::Postgres => sql!(
            "WITH listed AS (SELECT entry FROM jsonb_array_elements(?) entry)
             UPDATE oncebox_position SET end_offset = (entry ->> 2)::bigint FROM listed
             WHERE consumer = ? AND topic = entry ->> 0 AND kafka_partition = (entry ->> 1)::integer",
            json(&*entries),
            consumer
        ),
        Dialect::Mysql => sql!(
            "UPDATE json_table(?, '$[*]' COLUMNS (
                 topic varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin PATH '$[0]',
                 number integer PATH '$[1]',
                 end_offset bigint PATH '$[2]')) listed
             STRAIGHT_JOIN oncebox_position p {by PRIMARY}
                 ON consumer = ? AND p.topic = listed.topic AND kafka_partition = number
             SET p.end_offset = listed.end_offset",
            json(&*entries),
            consumer
        ),
    };
    db.execute(update).await.map(drop)
}

/// Keeps a running consumer from moving its positions in the topic, until the transaction ends.
pub(crate) async fn lock_topic(db: &mut dyn Session, consumer: &str, topic: &str) -> Result<()> {
    let lock = sql!(
        "SELECT 1 FROM oncebox_position WHERE consumer = ? AND topic = ? ORDER BY kafka_partition FOR UPDATE",
        consumer,
        topic
    );
    db.rows(lock, Row::next::<i64>).await.map(drop)
}
