//! How far each consumer has come in each partition, and which offsets it has skipped.
//!
//! Invariant: a position is stored after the effects before it, on the same server. A copy of the
//! database that has the position therefore has those effects too.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::json;

use super::owners::Owner;
use super::{Row, Session, losses, sql};
use crate::Result;
use crate::position::{Checkpoint, Loss, Partition, Position, Resumption, SkipCause};

/// Tells one run of one database server from every other.
pub(crate) type ServerId = i64;

pub(crate) type Positions = HashMap<Partition, Position>;

/// What an instance says of a partition that it reads.
pub(crate) struct Advance {
    pub partition: Partition,
    /// What it stored last.
    pub from: Checkpoint,
    pub offset: i64,
    /// Whether it gives the partition up.
    pub is_last: bool,
}

const SKIP_CAUSES: [(SkipCause, &str); 3] =
    [(SkipCause::Seek, "seek"), (SkipCause::Reset, "reset"), (SkipCause::FirstStart, "first-start")];

pub(crate) async fn server(db: &mut dyn Session) -> Result<ServerId> {
    Ok(db.value(sql("SELECT {server}")).await?.unwrap_or_default())
}

pub(crate) async fn of_consumer(db: &mut dyn Session, consumer: &str) -> Result<Positions> {
    let select = sql("SELECT topic, kafka_partition, next_offset, version, topic_id, id_scope, instance, crashes
         FROM oncebox_position WHERE consumer = ?");
    let position = |row: &mut Row| {
        let partition = Partition { topic: row.next::<String>()?.into(), number: row.next()? };
        let checkpoint = Checkpoint { offset: row.next()?, version: row.next()? };
        let (topic_id, id_scope, instance, crashes) = (row.next()?, row.next()?, row.next()?, row.next()?);
        Ok((partition, Position { checkpoint, topic_id, id_scope, instance, crashes }))
    };
    Ok(db.rows(select.bind(consumer), position).await?.into_iter().collect())
}

/// The offset before which the consumer has passed every record of this partition.
pub(crate) async fn offset(db: &mut dyn Session, consumer: &str, topic: &str, partition: i32) -> Result<i64> {
    let select =
        sql("SELECT next_offset FROM oncebox_position WHERE consumer = ? AND topic = ? AND kafka_partition = ?");
    Ok(db.value(select.bind(consumer).bind(topic).bind(partition)).await?.unwrap_or(0))
}

/// Stores a new position with its losses, their alerts and its skips.
///
/// Returns `false` and leaves it as it is, if it is no longer the one that the decision was made on.
pub(crate) async fn replace(
    db: &mut dyn Session,
    consumer: &str,
    partition: &Partition,
    before: Option<&Position>,
    Resumption { position, losses, skips }: &Resumption,
) -> Result<bool> {
    let Position { checkpoint: Checkpoint { offset, version }, topic_id, id_scope, instance, crashes } = position;
    let (topic, number) = (&*partition.topic, partition.number);
    if before.is_none() {
        let insert = sql("INSERT INTO oncebox_position (consumer, topic, kafka_partition, next_offset, version, id_scope, crashes)
             VALUES (?, ?, ?, 0, 0, '', 0) {or-update consumer, topic, kafka_partition} version = oncebox_position.version");
        db.execute(insert.bind(consumer).bind(topic).bind(number)).await?;
    }
    let before = before.map(|position| position.checkpoint).unwrap_or_default();
    let update = sql("UPDATE oncebox_position
         SET next_offset = ?, version = ?, topic_id = ?, id_scope = ?, instance = ?, crashes = ?,
             progressed_at = CASE WHEN ? THEN {now} ELSE progressed_at END
         WHERE consumer = ? AND topic = ? AND kafka_partition = ? AND version = ?");
    let update = update.bind(*offset).bind(*version).bind(topic_id.as_deref()).bind(id_scope).bind(instance.as_deref());
    let update = update.bind(*crashes).bind(*offset != before.offset).bind(consumer).bind(topic).bind(number);
    if db.execute(update.bind(before.version)).await? == 0 {
        return Ok(false);
    }
    if losses.iter().any(|loss| matches!(loss, Loss::TopicReplaced(_))) {
        forget_skips_from(db, consumer, partition, 0).await?;
    } else if *offset < before.offset {
        forget_skips_from(db, consumer, partition, *offset).await?;
    }
    for loss in losses {
        losses::record(db, consumer, partition, loss.kind().name(), &loss.explain(partition, *offset)).await?;
    }
    for (cause, Range { start, end }) in skips {
        let insert = sql("INSERT INTO oncebox_skip (consumer, topic, kafka_partition, first_offset, end_offset, cause)
             VALUES (?, ?, ?, ?, ?, ?)");
        let name = SKIP_CAUSES.iter().find(|(known, _)| known == cause).map(|(_, name)| *name);
        db.execute(insert.bind(consumer).bind(topic).bind(number).bind(*start).bind(*end).bind(name)).await?;
    }
    Ok(true)
}

/// These offsets will be read after all.
async fn forget_skips_from(db: &mut dyn Session, consumer: &str, partition: &Partition, offset: i64) -> Result<()> {
    let (topic, number) = (&*partition.topic, partition.number);
    let delete =
        sql("DELETE FROM oncebox_skip WHERE consumer = ? AND topic = ? AND kafka_partition = ? AND first_offset >= ?");
    db.execute(delete.bind(consumer).bind(topic).bind(number).bind(offset)).await?;
    let shorten = sql("UPDATE oncebox_skip SET end_offset = least(end_offset, ?)
         WHERE consumer = ? AND topic = ? AND kafka_partition = ?");
    db.execute(shorten.bind(offset).bind(consumer).bind(topic).bind(number)).await.map(drop)
}

/// Moves the positions that are still this instance's, and that the database has not taken back.
pub(crate) async fn advance(db: &mut dyn Session, owner: Owner<'_>, advances: &[&Advance]) -> Result<()> {
    let entry = |Advance { partition, from, offset, is_last }: &&Advance| {
        json!([
            &*partition.topic,
            partition.number,
            from.version,
            offset,
            u8::from(*offset != from.offset),
            u8::from(*is_last)
        ])
    };
    let entries = advances.iter().map(entry).collect::<serde_json::Value>().to_string();
    let update = sql(db.dialect().pick(
        "WITH listed AS (
             SELECT entry ->> 0 AS topic, (entry ->> 1)::integer AS number, (entry ->> 2)::bigint AS version,
                    (entry ->> 3)::bigint AS next_offset, entry ->> 4 = '1' AS has_moved, entry ->> 5 = '1' AS is_last
             FROM jsonb_array_elements(?) entry)
         UPDATE oncebox_position p
         SET next_offset = listed.next_offset, version = p.version + 1, crashes = 0,
             progressed_at = CASE WHEN has_moved THEN {now} ELSE progressed_at END,
             instance = CASE WHEN NOT is_last THEN instance END
         FROM listed
         WHERE consumer = ? AND p.topic = listed.topic AND kafka_partition = number
           AND instance = ? AND p.version >= listed.version",
        "UPDATE json_table(?, '$[*]' COLUMNS (
             topic varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin PATH '$[0]', number integer PATH '$[1]',
             version bigint PATH '$[2]', next_offset bigint PATH '$[3]', has_moved integer PATH '$[4]',
             is_last integer PATH '$[5]')) listed
         STRAIGHT_JOIN oncebox_position p {by PRIMARY}
             ON consumer = ? AND p.topic = listed.topic AND kafka_partition = number
         SET p.next_offset = listed.next_offset, p.version = p.version + 1, p.crashes = 0,
             p.progressed_at = CASE WHEN has_moved THEN {now} ELSE progressed_at END,
             p.instance = CASE WHEN NOT is_last THEN instance END
         WHERE instance = ? AND p.version >= listed.version",
    ));
    db.execute(update.bind_json(Some(&entries)).bind(owner.consumer).bind(owner.instance)).await.map(drop)
}

/// Stores where the partitions end, for `status` to show the lag. `end_of` gives `Some(None)` for one that is gone.
pub(crate) async fn note_ends(
    db: &mut dyn Session,
    consumer: &str,
    end_of: impl Fn(&Partition) -> Option<Option<i64>> + Send,
) -> Result<()> {
    let select = sql("SELECT topic, kafka_partition, end_offset FROM oncebox_position WHERE consumer = ?
         ORDER BY topic, kafka_partition");
    let known = |row: &mut Row| {
        Ok((Partition { topic: row.next::<String>()?.into(), number: row.next()? }, row.next::<Option<i64>>()?))
    };
    let known = db.rows(select.bind(consumer), known).await?;
    let changed = |(partition, before): (Partition, Option<i64>)| {
        let end = end_of(&partition).filter(|end| *end != before)?;
        Some(json!([&*partition.topic, partition.number, end]))
    };
    let entries: Vec<_> = known.into_iter().filter_map(changed).collect();
    if entries.is_empty() {
        return Ok(());
    }
    let update = sql(db.dialect().pick(
        "WITH listed AS (SELECT entry FROM jsonb_array_elements(?) entry)
         UPDATE oncebox_position SET end_offset = (entry ->> 2)::bigint FROM listed
         WHERE consumer = ? AND topic = entry ->> 0 AND kafka_partition = (entry ->> 1)::integer",
        "UPDATE json_table(?, '$[*]' COLUMNS (
             topic varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin PATH '$[0]', number integer PATH '$[1]',
             end_offset bigint PATH '$[2]')) listed
         STRAIGHT_JOIN oncebox_position p {by PRIMARY}
             ON consumer = ? AND p.topic = listed.topic AND kafka_partition = number
         SET p.end_offset = listed.end_offset",
    ));
    db.execute(update.bind_json(Some(&json!(entries).to_string())).bind(consumer)).await.map(drop)
}

/// Keeps a running consumer from moving its positions in the topic, until the transaction ends.
pub(crate) async fn lock_topic(db: &mut dyn Session, consumer: &str, topic: &str) -> Result<()> {
    let lock =
        sql("SELECT 1 FROM oncebox_position WHERE consumer = ? AND topic = ? ORDER BY kafka_partition FOR UPDATE");
    db.rows(lock.bind(consumer).bind(topic), Row::next::<i64>).await.map(drop)
}

/// By partition. A cause that a newer release stored counts as a reset.
pub(crate) async fn skips(
    db: &mut dyn Session,
    consumer: &str,
    topic: &str,
) -> Result<Vec<(i32, SkipCause, Range<i64>)>> {
    let select = sql("SELECT kafka_partition, cause, first_offset, end_offset FROM oncebox_skip
         WHERE consumer = ? AND topic = ? ORDER BY id");
    db.rows(select.bind(consumer).bind(topic), |row| {
        let (partition, stored) = (row.next()?, row.next::<String>()?);
        let cause = SKIP_CAUSES.iter().find(|(_, name)| *name == stored).map_or(SkipCause::Reset, |(cause, _)| *cause);
        Ok((partition, cause, row.next()?..row.next()?))
    })
    .await
}
