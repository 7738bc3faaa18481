//! The relay's side of the outbox: reading pending rows and settling them.

use std::time::Duration;

use super::lanes::{Lane, lane_list};
use super::{Row, Session, sql};
use crate::Result;

#[derive(Debug, Clone, Default)]
pub(crate) struct PendingRow {
    pub id: i64,
    pub lane: Lane,
    pub attempts: u32,
    /// Bytes of key, payload and headers. Over the read's byte limit, they are left unread.
    pub size: i64,
    pub enqueued_at_ms: i64,
    pub topic: String,
    pub message_id: String,
    pub event_type: Option<String>,
    pub key: Option<Vec<u8>>,
    pub payload: Option<Vec<u8>>,
    pub headers: Option<String>,
}

pub(crate) struct Read<'a> {
    pub lanes: &'a [Lane],
    /// Rows that the relay has in memory already.
    pub loaded: Vec<i64>,
    pub max_rows: u32,
    pub max_bytes: u32,
    pub hold_key_behind_dead: bool,
}

/// Where Kafka put a row.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Receipt {
    pub id: i64,
    pub partition: i32,
    pub offset: i64,
}

/// Returns the oldest sendable rows, in id order and from one snapshot.
///
/// It always starts at the head: ids commit out of order, so a cursor would skip rows. Both limits
/// cut a suffix, so no row comes without the earlier rows of its key.
pub(crate) async fn read(db: &mut dyn Session, read: Read<'_>) -> Result<Vec<PendingRow>> {
    // OFFSET 0 keeps the search for a blocking row an index probe, whatever the statistics say.
    let select = sql("SELECT id, lane, attempts, size, (date_part('epoch', enqueued_at) * 1000)::bigint,
                topic, message_id, event_type, message_key,
                CASE WHEN size <= ? THEN payload END, CASE WHEN size <= ? THEN headers END
         FROM (
             SELECT *, sum(size) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - size AS bytes_before
             FROM (
                 SELECT id, lane, attempts, enqueued_at, topic, message_id, event_type, message_key,
                        payload, headers::text,
                        coalesce(octet_length(message_key), 0) + coalesce(octet_length(payload), 0)
                            + coalesce(octet_length(headers::text), 0) AS size
                 FROM oncebox_outbox o
                 WHERE (? >> lane) & 1 = 1
                   AND id NOT IN (SELECT unnest(?))
                   AND state = 'PENDING' AND (retry_at IS NULL OR retry_at <= now())
                   AND NOT EXISTS (
                       SELECT FROM oncebox_outbox refused
                       WHERE refused.attempts > 0 AND refused.message_key = o.message_key
                         AND refused.topic = o.topic
                         AND CASE refused.state WHEN 'DEAD' THEN ? ELSE refused.retry_at > now() END
                       OFFSET 0)
                 ORDER BY id LIMIT ?
             ) oldest
         ) measured
         WHERE bytes_before < ? ORDER BY id");
    let lane_mask = lane_list(read.lanes).into_iter().fold(0_i64, |mask, lane| mask | 1 << lane);
    let select = select
        .bind(read.max_bytes)
        .bind(read.max_bytes)
        .bind(lane_mask)
        .bind(read.loaded)
        .bind(read.hold_key_behind_dead)
        .bind(read.max_rows)
        .bind(read.max_bytes);
    db.rows(select, pending_row).await
}

fn pending_row(row: &mut Row) -> Result<PendingRow> {
    Ok(PendingRow {
        id: row.next()?,
        lane: row.next()?,
        attempts: row.next()?,
        size: row.next()?,
        enqueued_at_ms: row.next()?,
        topic: row.next()?,
        message_id: row.next()?,
        event_type: row.next()?,
        key: row.next()?,
        payload: row.next()?,
        headers: row.next()?,
    })
}

fn column(receipts: &[Receipt], field: fn(&Receipt) -> i64) -> Vec<i64> {
    receipts.iter().map(field).collect()
}

/// Removes acknowledged rows. It needs no lease: they are in Kafka, whoever sent them.
pub(crate) async fn delete(db: &mut dyn Session, receipts: &[Receipt]) -> Result<()> {
    let delete = sql("DELETE FROM oncebox_outbox WHERE id = ANY(?)");
    db.execute(delete.bind(column(receipts, |receipt| receipt.id))).await.map(drop)
}

/// Like [`delete`], but keeps the rows as SENT.
pub(crate) async fn archive(db: &mut dyn Session, receipts: &[Receipt]) -> Result<()> {
    let mut receipts = receipts.to_vec();
    receipts.sort_unstable_by_key(|receipt| receipt.id);
    let ids = column(&receipts, |receipt| receipt.id);
    // width_bucket is a binary search in the sorted ids. Unlike a join, it has no bad plan.
    let archive =
        sql("WITH sent AS (DELETE FROM oncebox_outbox WHERE id = ANY(?) RETURNING *, width_bucket(id, ?) AS n)
         INSERT INTO oncebox_outbox_archive
             (id, topic, message_key, payload, message_id, event_type, headers, enqueued_at, attempts,
              kafka_partition, kafka_offset)
         SELECT id, topic, message_key, payload, message_id, event_type, headers, enqueued_at, attempts,
                (?)[n], (?)[n]
         FROM sent");
    let archive = archive
        .bind(ids.clone())
        .bind(ids)
        .bind(column(&receipts, |receipt| receipt.partition.into()))
        .bind(column(&receipts, |receipt| receipt.offset));
    db.execute(archive).await.map(drop)
}

/// Counts an attempt, and backs the row off or, with no `retry_in`, makes it DEAD.
///
/// Returns `false`, with nothing changed, if the lease is gone or the attempt is counted already.
pub(crate) async fn charge(
    db: &mut dyn Session,
    relay: &str,
    row: &PendingRow,
    error: &str,
    retry_in: Option<Duration>,
) -> Result<bool> {
    let charge = sql("UPDATE oncebox_outbox o
         SET attempts = attempts + 1, last_error = ?, state = ?, retry_at = now() + ? * interval '1 ms'
         WHERE id = ? AND attempts = ?
           AND EXISTS (SELECT FROM oncebox_lane l WHERE l.lane = o.lane AND relay_id = ? AND expires_at > now())");
    let charge = charge
        .bind(error)
        .bind(if retry_in.is_some() { "PENDING" } else { "DEAD" })
        .bind(retry_in.unwrap_or_default())
        .bind(row.id)
        .bind(row.attempts)
        .bind(relay);
    Ok(db.execute(charge).await? == 1)
}
