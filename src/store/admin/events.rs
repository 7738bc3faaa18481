//! This module reads events, both unsent ones in `oncebox_outbox` and sent ones in `oncebox_outbox_archive`.
//!
//! An event keeps its row id when it is archived, so both tables are read into one type, [`OutboxRow`].

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::search::{Rows, shown_key};
use crate::Result;
use crate::driver::{Dialect, Row, Session, Statement, sql};

/// The archive has no index by topic, so it is walked by id, this many rows at a time.
const ARCHIVE_WINDOW: u32 = 5000;

pub(crate) const UNSENT: Rows = Rows {
    noun: "outbox rows",
    table: || sql!("oncebox_outbox"),
    condition: || sql!("true"),
    id: || sql!("id"),
    time: || sql!("enqueued_at"),
    consumer: None,
    error: Some(|| sql!("last_error")),
    has_causes: false,
    has_messages: true,
    has_offsets: false,
};
/// The rows that Kafka has refused, whether they are DEAD or wait for a retry.
pub(crate) const STUCK: Rows = Rows { condition: || sql!("attempts > 0"), ..UNSENT };
pub(crate) const SENT: Rows =
    Rows { noun: "sent events", table: || sql!("oncebox_outbox_archive"), error: None, has_offsets: true, ..UNSENT };
pub(crate) const REPLAYABLE: Rows = Rows { condition: || sql!("NOT is_copy AND NOT erased"), ..SENT };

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
    /// The key as JSON, if it is Avro and the registry answers.
    pub key_value: Option<String>,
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

/// The columns that the outbox and the archive share, in the order that [`outbox_row`] reads them.
fn shared_columns() -> Statement<'static> {
    sql!("id, topic, message_key, message_id, event_type, attempts, {millis enqueued_at}")
}

pub(crate) async fn read_unsent(db: &mut dyn Session, ids: &[i64]) -> Result<Vec<OutboxRow>> {
    let columns = sql!(
        "?, state, first_enqueued_at IS NOT NULL, false, last_error,
         CASE WHEN state <> 'DEAD' THEN {millis retry_at} END, NULL, NULL, NULL",
        shared_columns()
    );
    UNSENT.read(db, columns, ids, outbox_row).await
}

pub(crate) async fn read_sent(db: &mut dyn Session, ids: &[i64]) -> Result<Vec<OutboxRow>> {
    let columns = sql!(
        "?, 'SENT', is_copy, erased, NULL, NULL, {millis sent_at}, kafka_partition, kafka_offset",
        shared_columns()
    );
    SENT.read(db, columns, ids, outbox_row).await
}

fn outbox_row(row: &mut Row) -> Result<OutboxRow> {
    Ok(OutboxRow {
        id: row.next()?,
        topic: row.next()?,
        key: shown_key(row)?,
        key_value: None,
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
        db.value(sql!("SELECT id FROM oncebox_outbox WHERE state = 'PENDING' ORDER BY id LIMIT 1")).await?;
    Ok(read_unsent(db, id.as_slice()).await?.pop())
}

/// The first refused row of the same key that comes before this one.
pub(crate) async fn blocker_of(db: &mut dyn Session, id: i64) -> Result<Option<i64>> {
    let join = match db.dialect() {
        Dialect::Postgres => sql!(
            "JOIN oncebox_outbox refused
             ON refused.attempts > 0 AND substr(refused.message_key, 1, 2000) = substr(o.message_key, 1, 2000)"
        ),
        Dialect::Mysql => sql!(
            "STRAIGHT_JOIN oncebox_outbox refused {by oncebox_outbox_refused}
             ON refused.refused_key = crc32(o.message_key)"
        ),
    };
    let select = sql!(
        "SELECT min(refused.id) FROM oncebox_outbox o ?
             AND refused.message_key = o.message_key AND refused.topic = o.topic AND refused.id < o.id
         WHERE o.id = ?",
        join,
        id
    );
    Ok(db.value::<Option<i64>>(select.uncached()).await?.flatten())
}

pub(crate) async fn unsent_topics(db: &mut dyn Session) -> Result<Vec<String>> {
    db.rows(sql!("SELECT DISTINCT topic FROM oncebox_outbox ORDER BY topic LIMIT 1000"), Row::next).await
}

/// An archived event, as far as `verify` needs it.
pub(crate) struct SentEvent {
    pub message_id: String,
    pub partition: i32,
    pub offset: i64,
    pub enqueued_at: DateTime<Utc>,
}

/// The topic's events among the next rows after an id, and the last id looked at, unless there was none.
pub(crate) async fn sent_to_topic(
    db: &mut dyn Session,
    topic: &str,
    after: i64,
    enqueued_since_ms: i64,
    sent_by_ms: i64,
) -> Result<(Vec<SentEvent>, Option<i64>)> {
    let last = sql!(
        "SELECT max(id) FROM (SELECT id FROM oncebox_outbox_archive WHERE id > ? ORDER BY id LIMIT ?) batch",
        after,
        ARCHIVE_WINDOW
    );
    let last = db.value::<Option<i64>>(last).await?.flatten();
    let select = sql!(
        "SELECT message_id, kafka_partition, kafka_offset, {millis enqueued_at}
         FROM oncebox_outbox_archive {by PRIMARY}
         WHERE id > ? AND id <= ? AND topic = ? AND NOT is_copy AND {millis enqueued_at} >= ? AND {millis sent_at} <= ?
         ORDER BY id",
        after,
        last,
        topic,
        enqueued_since_ms,
        sent_by_ms
    );
    let event = |row: &mut Row| {
        Ok(SentEvent { message_id: row.next()?, partition: row.next()?, offset: row.next()?, enqueued_at: row.next()? })
    };
    Ok((db.rows(select, event).await?, last))
}
