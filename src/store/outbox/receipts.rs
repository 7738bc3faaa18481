//! This module takes the rows that Kafka has acknowledged out of the outbox, and archives them if that is wanted.
//!
//! Invariant: a receipt removes only the row with its [identity](super::pending::RowIdentity), so an event that has
//! been given the same id after a failover stays in the outbox.

use super::id_ranges::among;
use super::pending::{IDS_PER_STATEMENT, RowSummary};
use crate::Result;
use crate::driver::{Dialect, Session, Statement, json, sql};

/// PostgreSQL scans a range of ids that has up to so many for each receipt. Looking one id up costs about as much.
const MOST_IDS_PER_RECEIPT: i64 = 4;

/// Where Kafka put a row.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Receipt {
    pub row: RowSummary,
    pub partition: i32,
    pub offset: i64,
}

/// Removes acknowledged rows. It needs no lease: they are in Kafka, whoever sent them.
///
/// `is_retry` says that the last try has failed. This one then takes a slower way, which allows for more.
pub(crate) async fn delete(db: &mut dyn Session, receipts: &[Receipt], is_retry: bool) -> Result<()> {
    let receipts = sorted_by_id(receipts);
    match db.dialect() {
        Dialect::Postgres => db.execute(postgres_delete(&receipts)).await.map(drop),
        Dialect::Mysql => delete_mysql(db, &receipts, is_retry).await,
    }
}

/// Like [`delete`], but keeps the rows as SENT.
pub(crate) async fn archive(db: &mut dyn Session, receipts: &[Receipt], is_retry: bool) -> Result<()> {
    match db.dialect() {
        Dialect::Postgres => archive_postgres(db, &sorted_by_id(receipts), is_retry).await,
        Dialect::Mysql => archive_mysql(db, &sorted_by_id(receipts), is_retry).await,
    }
}

/// Transactions that lock in the same order cannot deadlock.
fn sorted_by_id(receipts: &[Receipt]) -> Vec<&Receipt> {
    let mut sorted: Vec<_> = receipts.iter().collect();
    sorted.sort_unstable_by_key(|receipt| receipt.row.identity.id);
    sorted
}

fn column(receipts: &[&Receipt], field: fn(&Receipt) -> i64) -> Vec<i64> {
    receipts.iter().map(|receipt| field(receipt)).collect()
}

fn ids(receipts: &[&Receipt]) -> Vec<i64> {
    column(receipts, |receipt| receipt.row.identity.id)
}

fn fingerprints(receipts: &[&Receipt]) -> Vec<i64> {
    column(receipts, |receipt| receipt.row.identity.fingerprint)
}

async fn delete_mysql(db: &mut dyn Session, receipts: &[&Receipt], is_retry: bool) -> Result<()> {
    for part in receipts.chunks(IDS_PER_STATEMENT) {
        // If the rows are gone already, a scan of their range goes on to one that may not be committed, and waits.
        let candidates = if is_retry { sql!("id {in} ?", ids(part)) } else { among(&ids(part)) };
        // The hint rules out a scan of the whole table, since the fingerprint needs columns beyond the primary key.
        let delete = sql!(
            "DELETE o FROM oncebox_outbox o {by PRIMARY} WHERE ? AND {fingerprint} {in} ?",
            candidates,
            fingerprints(part)
        );
        db.execute(delete).await?;
    }
    Ok(())
}

async fn archive_mysql(db: &mut dyn Session, receipts: &[&Receipt], is_retry: bool) -> Result<()> {
    let fields = receipts.iter().map(|it| (it.row.identity.id, it.row.identity.fingerprint, it.partition, it.offset));
    // A list of numbers cannot fail to be written.
    let fields = serde_json::to_string(&fields.collect::<Vec<_>>()).unwrap_or_default();
    // A duplicate key is no error, since a relay that lost its lease may be archiving the same rows.
    let copy = sql!(
        "INSERT INTO oncebox_outbox_archive
             (id, topic, message_key, payload, message_id, event_type, headers, enqueued_at, attempts,
              kafka_partition, kafka_offset, is_copy)
         SELECT o.id, topic, message_key, payload, message_id, event_type, headers, enqueued_at, attempts,
                receipt.kafka_partition, receipt.kafka_offset, first_enqueued_at IS NOT NULL
         FROM json_table(?, '$[*]' COLUMNS (
             id bigint PATH '$[0]', fingerprint bigint PATH '$[1]',
             kafka_partition integer PATH '$[2]', kafka_offset bigint PATH '$[3]')) receipt
         STRAIGHT_JOIN oncebox_outbox o {by PRIMARY} ON o.id = receipt.id WHERE {fingerprint} = receipt.fingerprint
         ON DUPLICATE KEY UPDATE sent_at = sent_at",
        json(fields.as_str())
    );
    db.execute(copy).await?;
    delete_mysql(db, receipts, is_retry).await
}

/// Deletes the rows of `receipts`, which are sorted by id.
fn postgres_delete(receipts: &[&Receipt]) -> Statement<'static> {
    let ids = ids(receipts);
    let candidates = match ids[..] {
        [first, .., last] if last - first < MOST_IDS_PER_RECEIPT * ids.len() as i64 => {
            sql!("id BETWEEN ? AND ?", first, last)
        }
        _ => sql!("id {in} ?", ids.clone()),
    };
    // width_bucket is a binary search in the sorted ids. Unlike a join, it has no bad plan. A row that has no receipt
    // is compared with its neighbour's, whose fingerprint is of another id.
    sql!(
        "DELETE FROM oncebox_outbox o WHERE ? AND {fingerprint} = ?[width_bucket(id, ?)]",
        candidates,
        fingerprints(receipts),
        ids
    )
}

async fn archive_postgres(db: &mut dyn Session, receipts: &[&Receipt], is_retry: bool) -> Result<()> {
    let archive = sql!(
        "WITH sent AS (
             ? RETURNING id, topic, message_key, payload, message_id, event_type, headers, enqueued_at, attempts,
                         first_enqueued_at IS NOT NULL AS is_copy, width_bucket(id, ?) AS n)
         INSERT INTO oncebox_outbox_archive
             (id, topic, message_key, payload, message_id, event_type, headers, enqueued_at, attempts,
              kafka_partition, kafka_offset, is_copy)
         SELECT id, topic, message_key, payload, message_id, event_type, headers, enqueued_at, attempts,
                ?[n], ?[n], is_copy
         FROM sent",
        postgres_delete(receipts),
        ids(receipts),
        column(receipts, |receipt| receipt.partition.into()),
        column(receipts, |receipt| receipt.offset)
    );
    // After a restore or a TRUNCATE the archive may have their ids already.
    let archive = if is_retry { sql!("? ON CONFLICT DO NOTHING", archive).uncached() } else { archive };
    db.execute(archive).await.map(drop)
}
