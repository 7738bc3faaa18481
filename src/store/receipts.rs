//! Takes the rows that Kafka has acknowledged out of the outbox.
//!
//! Invariant: a receipt settles only the row with its [identity](super::pending::Identity), so an event that has been
//! given the same id after a failover stays in the outbox.

use super::pending::Summary;
use super::{Dialect, Session, Statement, sql};
use crate::Result;

/// Where Kafka put a row.
#[derive(Debug, Clone)]
pub(crate) struct Receipt {
    pub row: Summary,
    pub partition: i32,
    pub offset: i64,
}

// width_bucket is a binary search in the sorted ids. Unlike a join, it has no bad plan.
// Without the subquery, the JSON would be parsed again for each row.
macro_rules! postgres_delete {
    () => {
        "DELETE FROM oncebox_outbox WHERE id {in} ?
           AND {millis coalesce(first_enqueued_at, enqueued_at)} = ?[width_bucket(id, ?)]
           AND (SELECT ?) ->> (width_bucket(id, ?) - 1) IN (message_id, '')"
    };
}

// A join from the list cannot scan the table, and so waits for no business transaction.
macro_rules! mysql_receipts_and_rows {
    () => {
        " FROM json_table(?, '$[*]' COLUMNS (
              id bigint PATH '$[0]', enqueued_ms bigint PATH '$[1]',
              message_id varchar(256) CHARACTER SET utf8mb4 PATH '$[2]',
              kafka_partition integer PATH '$[3]', kafka_offset bigint PATH '$[4]')) receipt
          STRAIGHT_JOIN oncebox_outbox o {by PRIMARY} ON o.id = receipt.id
          WHERE {millis coalesce(first_enqueued_at, enqueued_at)} = receipt.enqueued_ms
            AND cast(receipt.message_id AS binary) IN (o.message_id, '')"
    };
}

/// Removes acknowledged rows. It needs no lease: they are in Kafka, whoever sent them.
pub(crate) async fn delete(db: &mut dyn Session, receipts: &[Receipt]) -> Result<()> {
    let receipts = by_id(receipts);
    match db.dialect() {
        Dialect::Postgres => {
            let message_ids = message_ids(&receipts);
            db.execute(bind_identities(sql(postgres_delete!()), &receipts, &message_ids)).await.map(drop)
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
        Dialect::Postgres => archive_postgres(db, &by_id(receipts), may_conflict).await,
        Dialect::Mysql => archive_mysql(db, &as_json(&by_id(receipts))).await,
    }
}

/// Rivals that lock in one order cannot deadlock.
fn by_id(receipts: &[Receipt]) -> Vec<&Receipt> {
    let mut sorted: Vec<_> = receipts.iter().collect();
    sorted.sort_unstable_by_key(|receipt| receipt.row.identity.id);
    sorted
}

/// Empty, which matches any, if the message id may be stored in [another form](crate::escape) than it was read in.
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

async fn delete_mysql(db: &mut dyn Session, receipts: &str) -> Result<()> {
    db.execute(sql(concat!("DELETE o", mysql_receipts_and_rows!())).bind_json(Some(receipts))).await.map(drop)
}

async fn archive_mysql(db: &mut dyn Session, receipts: &str) -> Result<()> {
    let copy = sql(concat!(
        "INSERT INTO oncebox_outbox_archive
             (id, topic, message_key, payload, message_id, event_type, headers, enqueued_at, attempts,
              kafka_partition, kafka_offset, is_copy)
         SELECT o.id, topic, message_key, payload, o.message_id, event_type, headers, enqueued_at, attempts,
                receipt.kafka_partition, receipt.kafka_offset, first_enqueued_at IS NOT NULL",
        mysql_receipts_and_rows!(),
        // A relay that lost its lease may be archiving the same rows.
        " ON DUPLICATE KEY UPDATE sent_at = sent_at"
    ));
    db.execute(copy.bind_json(Some(receipts))).await?;
    delete_mysql(db, receipts).await
}

fn column(receipts: &[&Receipt], field: fn(&Receipt) -> i64) -> Vec<i64> {
    receipts.iter().map(|receipt| field(receipt)).collect()
}

fn bind_identities<'a>(delete: Statement<'a>, receipts: &[&Receipt], message_ids: &'a str) -> Statement<'a> {
    let (ids, times) =
        (column(receipts, |it| it.row.identity.id), column(receipts, |it| it.row.identity.enqueued_at_ms));
    delete.bind(ids.clone()).bind(times).bind(ids.clone()).bind_json(Some(message_ids)).bind(ids)
}

async fn archive_postgres(db: &mut dyn Session, receipts: &[&Receipt], may_conflict: bool) -> Result<()> {
    let archive = sql(concat!(
        "WITH sent AS (",
        postgres_delete!(),
        " RETURNING *, width_bucket(id, ?) AS n)
         INSERT INTO oncebox_outbox_archive
             (id, topic, message_key, payload, message_id, event_type, headers, enqueued_at, attempts,
              kafka_partition, kafka_offset, is_copy)
         SELECT id, topic, message_key, payload, message_id, event_type, headers, enqueued_at, attempts,
                ?[n], ?[n], first_enqueued_at IS NOT NULL
         FROM sent"
    ));
    let message_ids = message_ids(receipts);
    let archive = bind_identities(archive, receipts, &message_ids)
        .bind(column(receipts, |receipt| receipt.row.identity.id))
        .bind(column(receipts, |receipt| receipt.partition.into()))
        .bind(column(receipts, |receipt| receipt.offset));
    db.execute(if may_conflict { archive.push(" ON CONFLICT DO NOTHING") } else { archive }).await.map(drop)
}
