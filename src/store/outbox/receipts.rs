//! This module takes the rows that Kafka has acknowledged out of the outbox, and archives them if that is wanted.
//!
//! Invariant: a receipt removes only the row with its [identity](super::pending::RowIdentity), so an event that has
//! been given the same id after a failover stays in the outbox.

use super::pending::RowSummary;
use crate::Result;
use crate::driver::{Dialect, Session, Statement, json, sql};

/// Where Kafka put a row.
#[derive(Debug, Clone)]
pub(crate) struct Receipt {
    pub row: RowSummary,
    pub partition: i32,
    pub offset: i64,
}

/// Removes acknowledged rows. It needs no lease: they are in Kafka, whoever sent them.
pub(crate) async fn delete(db: &mut dyn Session, receipts: &[Receipt]) -> Result<()> {
    let receipts = sorted_by_id(receipts);
    match db.dialect() {
        Dialect::Postgres => {
            let message_ids = message_ids(&receipts);
            db.execute(postgres_delete(&receipts, &message_ids)).await.map(drop)
        }
        Dialect::Mysql => delete_mysql(db, &as_json(&receipts)).await,
    }
}

/// Like [`delete`], but keeps the rows as SENT.
///
/// After a restore or a TRUNCATE the archive may have their ids already. Allowing for that is slower
/// on PostgreSQL, so there it takes `may_conflict`.
pub(crate) async fn archive(db: &mut dyn Session, receipts: &[Receipt], may_conflict: bool) -> Result<()> {
    match db.dialect() {
        Dialect::Postgres => archive_postgres(db, &sorted_by_id(receipts), may_conflict).await,
        Dialect::Mysql => archive_mysql(db, &as_json(&sorted_by_id(receipts))).await,
    }
}

/// Transactions that lock in the same order cannot deadlock.
fn sorted_by_id(receipts: &[Receipt]) -> Vec<&Receipt> {
    let mut sorted: Vec<_> = receipts.iter().collect();
    sorted.sort_unstable_by_key(|receipt| receipt.row.identity.id);
    sorted
}

/// Empty, which matches any, if the message id may be stored in [another form](crate::model::escape) than it was read in.
/// The enqueue time then decides alone: a receipt that missed its row would have it published again and again.
fn comparable_message_id(receipt: &Receipt) -> &str {
    Some(&*receipt.row.identity.message_id).filter(|id| id.is_ascii() && !id.contains('{')).unwrap_or_default()
}

fn as_json(receipts: &[&Receipt]) -> String {
    let fields = receipts.iter().map(|it| {
        (it.row.identity.id, it.row.identity.enqueued_at_ms, comparable_message_id(it), it.partition, it.offset)
    });
    to_json(&fields.collect::<Vec<_>>())
}

fn message_ids(receipts: &[&Receipt]) -> String {
    to_json(&receipts.iter().map(|receipt| comparable_message_id(receipt)).collect::<Vec<_>>())
}

/// Lists of numbers and strings cannot fail to be written.
fn to_json(list: &impl serde::Serialize) -> String {
    serde_json::to_string(list).unwrap_or_default()
}

/// The FROM and WHERE clauses that pair each receipt with its row `o`. `receipts` comes from [`as_json`].
fn mysql_receipts_and_rows(receipts: &str) -> Statement<'_> {
    // A join from the list cannot scan the table, and so waits for no business transaction.
    sql!(
        "FROM json_table(?, '$[*]' COLUMNS (
             id bigint PATH '$[0]', enqueued_ms bigint PATH '$[1]',
             message_id varchar(256) CHARACTER SET utf8mb4 PATH '$[2]',
             kafka_partition integer PATH '$[3]', kafka_offset bigint PATH '$[4]')) receipt
         STRAIGHT_JOIN oncebox_outbox o {by PRIMARY} ON o.id = receipt.id
         WHERE {millis coalesce(first_enqueued_at, enqueued_at)} = receipt.enqueued_ms
           AND cast(receipt.message_id AS binary) IN (o.message_id, '')",
        json(receipts)
    )
}

async fn delete_mysql(db: &mut dyn Session, receipts: &str) -> Result<()> {
    db.execute(sql!("DELETE o ?", mysql_receipts_and_rows(receipts))).await.map(drop)
}

async fn archive_mysql(db: &mut dyn Session, receipts: &str) -> Result<()> {
    // A duplicate key is no error, since a relay that lost its lease may be archiving the same rows.
    let copy = sql!(
        "INSERT INTO oncebox_outbox_archive
             (id, topic, message_key, payload, message_id, event_type, headers, enqueued_at, attempts,
              kafka_partition, kafka_offset, is_copy)
         SELECT o.id, topic, message_key, payload, o.message_id, event_type, headers, enqueued_at, attempts,
                receipt.kafka_partition, receipt.kafka_offset, first_enqueued_at IS NOT NULL
         ?
         ON DUPLICATE KEY UPDATE sent_at = sent_at",
        mysql_receipts_and_rows(receipts)
    );
    db.execute(copy).await?;
    delete_mysql(db, receipts).await
}

fn column(receipts: &[&Receipt], field: fn(&Receipt) -> i64) -> Vec<i64> {
    receipts.iter().map(|receipt| field(receipt)).collect()
}

/// Deletes the rows of `receipts`, which are sorted by id. `message_ids` comes from [`message_ids`].
fn postgres_delete<'a>(receipts: &[&Receipt], message_ids: &'a str) -> Statement<'a> {
    let ids = column(receipts, |receipt| receipt.row.identity.id);
    let times = column(receipts, |receipt| receipt.row.identity.enqueued_at_ms);
    // width_bucket is a binary search in the sorted ids. Unlike a join, it has no bad plan.
    // Without the subquery, the JSON would be parsed again for each row.
    sql!(
        "DELETE FROM oncebox_outbox WHERE id {in} ?
           AND {millis coalesce(first_enqueued_at, enqueued_at)} = ?[width_bucket(id, ?)]
           AND (SELECT ?) ->> (width_bucket(id, ?) - 1) IN (message_id, '')",
        ids.clone(),
        times,
        ids.clone(),
        json(message_ids),
        ids
    )
}

async fn archive_postgres(db: &mut dyn Session, receipts: &[&Receipt], may_conflict: bool) -> Result<()> {
    let message_ids = message_ids(receipts);
    let archive = sql!(
        "WITH sent AS (? RETURNING *, width_bucket(id, ?) AS n)
         INSERT INTO oncebox_outbox_archive
             (id, topic, message_key, payload, message_id, event_type, headers, enqueued_at, attempts,
              kafka_partition, kafka_offset, is_copy)
         SELECT id, topic, message_key, payload, message_id, event_type, headers, enqueued_at, attempts,
                ?[n], ?[n], first_enqueued_at IS NOT NULL
         FROM sent",
        postgres_delete(receipts, &message_ids),
        column(receipts, |receipt| receipt.row.identity.id),
        column(receipts, |receipt| receipt.partition.into()),
        column(receipts, |receipt| receipt.offset)
    );
    let archive = if may_conflict { sql!("? ON CONFLICT DO NOTHING", archive).uncached() } else { archive };
    db.execute(archive).await.map(drop)
}
