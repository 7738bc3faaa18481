//! Events in the outbox and its archive.

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::search::Rows;
use crate::Result;
use crate::store::by_id::by_id;
use crate::store::{Row, Session, sql};

pub(crate) const UNSENT: Rows = Rows {
    noun: "outbox rows",
    table: "oncebox_outbox",
    condition: "true",
    id: "id",
    time: "enqueued_at",
    consumer: None,
    error: Some("last_error"),
    has_causes: false,
    has_messages: true,
    has_offsets: false,
};
pub(crate) const STUCK: Rows = Rows { condition: "attempts > 0", ..UNSENT };
pub(crate) const SENT: Rows =
    Rows { noun: "sent events", table: "oncebox_outbox_archive", error: None, has_offsets: true, ..UNSENT };
pub(crate) const REPLAYABLE: Rows = Rows { condition: "NOT is_copy AND NOT erased", ..SENT };

/// An event in the outbox or its archive.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct OutboxRow {
    /// Selects this row.
    pub id: i64,
    /// The topic that it is for.
    pub topic: String,
    /// The key as text, or as `base64:` and its bytes.
    pub key: Option<String>,
    /// The message id.
    pub message_id: String,
    /// Sent as the `event-type` header.
    pub event_type: Option<String>,
    /// How often Kafka refused it.
    pub attempts: u32,
    /// When it was enqueued.
    pub enqueued_at: DateTime<Utc>,
    /// `PENDING`, `DEAD` or `SENT`.
    pub state: String,
    /// Whether it is a replayed event, or a retry or DLT record.
    pub is_copy: bool,
    /// Whether its key was forgotten.
    pub erased: bool,
    /// Kafka's last refusal.
    pub error: Option<String>,
    /// When a refused row is tried again.
    pub retry_at: Option<DateTime<Utc>>,
    /// When Kafka acknowledged it.
    pub sent_at: Option<DateTime<Utc>>,
    /// Where Kafka put it.
    pub partition: Option<i32>,
    /// Its offset there.
    pub offset: Option<i64>,
}

macro_rules! columns {
    ($own:literal) => {
        concat!("id, topic, message_key, message_id, event_type, attempts, {millis enqueued_at}, ", $own)
    };
}

pub(crate) async fn read_unsent(db: &mut dyn Session, ids: &[i64]) -> Result<Vec<OutboxRow>> {
    let columns = columns!(
        "state, first_enqueued_at IS NOT NULL, false, last_error, CASE WHEN state <> 'DEAD' THEN {millis retry_at} END,
         NULL, NULL, NULL"
    );
    UNSENT.read(db, columns, ids, outbox_row).await
}

pub(crate) async fn read_sent(db: &mut dyn Session, ids: &[i64]) -> Result<Vec<OutboxRow>> {
    let columns = columns!("'SENT', is_copy, erased, NULL, NULL, {millis sent_at}, kafka_partition, kafka_offset");
    SENT.read(db, columns, ids, outbox_row).await
}

fn outbox_row(row: &mut Row) -> Result<OutboxRow> {
    Ok(OutboxRow {
        id: row.next()?,
        topic: row.next()?,
        key: super::key(row)?,
        message_id: row.next()?,
        event_type: row.next()?,
        attempts: row.next()?,
        enqueued_at: row.next()?,
        state: row.next()?,
        is_copy: row.next()?,
        erased: row.next()?,
        error: row.next()?,
        retry_at: row.next()?,
        sent_at: row.next()?,
        partition: row.next()?,
        offset: row.next()?,
    })
}

/// The oldest row that is not DEAD.
pub(crate) async fn oldest_pending(db: &mut dyn Session) -> Result<Option<OutboxRow>> {
    let id: Option<i64> =
        db.value(sql("SELECT id FROM oncebox_outbox WHERE state = 'PENDING' ORDER BY id LIMIT 1")).await?;
    Ok(read_unsent(db, id.as_slice()).await?.pop())
}

/// The first refused row that stands before this one in its key.
pub(crate) async fn blocker_of(db: &mut dyn Session, id: i64) -> Result<Option<i64>> {
    let (join, indexed) = db.dialect().pick(
        ("JOIN", "refused.attempts > 0 AND substr(refused.message_key, 1, 2000) = substr(o.message_key, 1, 2000)"),
        ("STRAIGHT_JOIN", "refused.refused_key = crc32(o.message_key)"),
    );
    let select = sql(format!(
        "SELECT min(refused.id) FROM oncebox_outbox o {join} oncebox_outbox refused {{by oncebox_outbox_refused}}
             ON {indexed} AND refused.message_key = o.message_key AND refused.topic = o.topic AND refused.id < o.id
         WHERE o.id = ?"
    ));
    Ok(db.value::<Option<i64>>(select.bind(id)).await?.flatten())
}

pub(crate) async fn unsent_topics(db: &mut dyn Session) -> Result<Vec<String>> {
    db.rows(sql("SELECT DISTINCT topic FROM oncebox_outbox ORDER BY topic LIMIT 1000"), Row::next).await
}

/// The relay's next read finds them before the rows that they held up.
pub(crate) async fn retry(db: &mut dyn Session, ids: &[i64]) -> Result<usize> {
    let ids = STUCK.lock(db, ids).await?;
    let update = sql(
        "UPDATE oncebox_outbox {by PRIMARY} SET state = 'PENDING', attempts = 0, retry_at = NULL, last_error = NULL
         WHERE id {in} ?",
    );
    db.execute(update.bind(ids)).await
}

/// A row whose wait is over may be on its way to Kafka, and is left alone.
pub(crate) async fn discard(db: &mut dyn Session, ids: &[i64]) -> Result<usize> {
    let ids = Rows { condition: "(state = 'DEAD' OR retry_at > {now})", ..STUCK }.lock(db, ids).await?;
    db.delete_ids(by_id!("oncebox_outbox"), ids).await
}

/// The lock keeps `forget` from erasing a row while it is copied.
pub(crate) async fn replay(db: &mut dyn Session, ids: &[i64]) -> Result<usize> {
    let ids = REPLAYABLE.lock(db, ids).await?;
    let copy = sql(
        "INSERT INTO oncebox_outbox (topic, message_key, payload, message_id, event_type, headers, first_enqueued_at)
         SELECT topic, message_key, payload, message_id, event_type, headers, enqueued_at
         FROM oncebox_outbox_archive {by PRIMARY} WHERE id {in} ? ORDER BY id",
    );
    db.execute(copy.bind(ids)).await
}

pub(crate) async fn erase(db: &mut dyn Session, ids: &[i64]) -> Result<usize> {
    let erase = sql("UPDATE oncebox_outbox_archive {by PRIMARY}
         SET erased = true, message_key = NULL, payload = NULL, headers = NULL WHERE id {in} ?");
    db.execute(erase.bind(ids.to_vec())).await
}
