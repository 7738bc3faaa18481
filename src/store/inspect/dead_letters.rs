//! Stored dead letters.

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::search::Rows;
use super::selection::Selection;
use crate::Result;
use crate::store::by_id::by_id;
use crate::store::queue::Phase;
use crate::store::{Row, Session, sql};

const MAX_GROUPS: u32 = 200;

pub(crate) const ALL: Rows = Rows {
    noun: "dead letters",
    table: "oncebox_dead_letter",
    condition: "true",
    id: "id",
    time: "created_at",
    consumer: Some("consumer"),
    error: Some("concat_ws(' ', error, mark_error)"),
    has_causes: true,
    has_messages: true,
    has_offsets: true,
};
pub(crate) const WHOLE: Rows = Rows { condition: "NOT erased", ..ALL };
pub(crate) const UNMARKED: Rows = Rows { condition: "NOT erased AND NOT marked", ..ALL };
/// The same two without the messages that may have taken effect already.
pub(crate) const WHOLE_AND_NEW: Rows = Rows { condition: "NOT erased AND cause <> 'too-old'", ..ALL };
pub(crate) const UNMARKED_AND_NEW: Rows = Rows { condition: "NOT erased AND NOT marked AND cause <> 'too-old'", ..ALL };

/// A message that a consumer has given up on.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct DeadLetterRow {
    /// Selects this dead letter.
    pub id: i64,
    /// The consumer that gave up.
    pub consumer: String,
    /// The original topic.
    pub topic: String,
    /// The message id.
    pub message_id: String,
    /// The key as text, or as `base64:` and its bytes.
    pub key: Option<String>,
    /// The partition in the original topic.
    pub partition: i32,
    /// The offset in the original topic.
    pub offset: i64,
    /// The class of failure, such as `retries-exhausted`.
    pub cause: String,
    /// The last error.
    pub error: String,
    /// How often the handler failed.
    pub attempts: u32,
    /// Whether the business record was marked FAIL.
    pub marked: bool,
    /// Why it was not.
    pub mark_error: Option<String>,
    /// Whether its key was forgotten.
    pub erased: bool,
    /// When it became a dead letter.
    pub created_at: DateTime<Utc>,
}

/// The dead letters of one consumer and topic whose errors differ only in their values.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct DeadLetterGroup {
    /// Their consumer.
    pub consumer: String,
    /// Their topic.
    pub topic: String,
    /// The error, with `…` for each number, address and quoted value.
    pub pattern: String,
    /// The class of failure of one of them.
    pub cause: String,
    /// How many there are.
    pub count: u64,
    /// How many have no FAIL mark.
    pub unmarked: u64,
    /// When the first came.
    pub first_at: DateTime<Utc>,
    /// When the last came.
    pub last_at: DateTime<Utc>,
}

pub(crate) async fn read(db: &mut dyn Session, ids: &[i64]) -> Result<Vec<DeadLetterRow>> {
    let columns = "id, consumer, topic, message_id, message_key, kafka_partition, kafka_offset, cause, error, attempts,
                   marked, mark_error, erased, {millis created_at}";
    ALL.read(db, columns, ids, |row| {
        Ok(DeadLetterRow {
            id: row.next()?,
            consumer: row.next()?,
            topic: row.next()?,
            message_id: row.next()?,
            key: super::key(row)?,
            partition: row.next()?,
            offset: row.next()?,
            cause: row.next()?,
            error: row.next()?,
            attempts: row.next()?,
            marked: row.next()?,
            mark_error: row.next()?,
            erased: row.next()?,
            created_at: row.next()?,
        })
    })
    .await
}

pub(crate) async fn groups(db: &mut dyn Session, selection: &Selection) -> Result<Vec<DeadLetterGroup>> {
    let columns = "consumer, topic, pattern, min(cause), count(*), count(CASE WHEN NOT marked THEN 1 END),
                   {millis min(created_at)}, {millis max(created_at)}";
    let grouping = " GROUP BY consumer, topic, pattern ORDER BY count(*) DESC, min(id) LIMIT ?";
    db.rows(ALL.select(columns, selection)?.push(grouping).bind(MAX_GROUPS), |row| {
        Ok(DeadLetterGroup {
            consumer: row.next()?,
            topic: row.next()?,
            pattern: row.next()?,
            cause: row.next()?,
            count: row.next()?,
            unmarked: row.next()?,
            first_at: row.next()?,
            last_at: row.next()?,
        })
    })
    .await
}

/// Turns dead letters back into queue rows that are due. One that holds its key keeps its place at the head.
pub(crate) async fn requeue(db: &mut dyn Session, ids: &[i64], phase: Phase) -> Result<usize> {
    let (rows, progress) = match phase {
        Phase::Run => (WHOLE, "'RUN', 0, NULL, NULL"),
        Phase::Fail => (UNMARKED, "'FAIL', attempts, cause, error"),
    };
    let ids = rows.lock(db, ids).await?;
    set_inbox_state(db, &ids, "QUEUED").await?;
    // A due time in the past needs no retry record, and the sweeper takes it at once.
    let append = sql(format!(
        "INSERT INTO oncebox_queue
             (key_id, consumer, topic, message_id, kafka_partition, kafka_offset, kafka_timestamp, message_key,
              payload, headers, redrive, due_at, phase, attempts, cause, last_error)
         SELECT key_id, consumer, topic, message_id, kafka_partition, kafka_offset, kafka_timestamp, message_key,
                payload, headers, true, created_at, {progress}
         FROM oncebox_dead_letter {{by PRIMARY}} WHERE id {{in}} ? AND queue_seq IS NULL ORDER BY id"
    ));
    db.execute(append.bind(ids.clone())).await?;
    let progress = match phase {
        Phase::Run => "phase = 'RUN', attempts = 0, cause = NULL, last_error = NULL",
        Phase::Fail => "phase = 'FAIL'",
    };
    let revive = sql(format!(
        "UPDATE oncebox_queue {{by PRIMARY}} SET {progress}, redrive = true, mark_attempts = 0, crashes = 0, due_at = queued_at
         WHERE seq {{in}} ?"
    ));
    let holding = holding_rows(db, &ids).await?;
    db.execute(revive.bind(holding)).await?;
    db.delete_ids(by_id!("oncebox_dead_letter"), ids).await
}

/// The inbox keeps the ids, so that a later copy is still a duplicate.
pub(crate) async fn discard(db: &mut dyn Session, ids: &[i64]) -> Result<usize> {
    let ids = ALL.lock(db, ids).await?;
    set_inbox_state(db, &ids, "DISCARDED").await?;
    for seq in holding_rows(db, &ids).await? {
        db.execute(sql("DELETE FROM oncebox_queue WHERE seq = ?").bind(seq)).await?;
    }
    db.delete_ids(by_id!("oncebox_dead_letter"), ids).await
}

/// An error may quote the payload, so it goes too.
pub(crate) async fn erase(db: &mut dyn Session, ids: &[i64]) -> Result<usize> {
    let erase = sql("UPDATE oncebox_dead_letter {by PRIMARY}
         SET erased = true, message_key = NULL, payload = NULL, headers = '[]', key_id = ?,
             error = 'erased', pattern = 'erased', mark_error = CASE WHEN NOT marked THEN 'erased' END
         WHERE id {in} ?");
    db.execute(erase.bind(&[0; 32][..]).bind(ids.to_vec())).await
}

async fn holding_rows(db: &mut dyn Session, ids: &[i64]) -> Result<Vec<i64>> {
    let select = sql("SELECT queue_seq FROM oncebox_dead_letter WHERE id {in} ? AND queue_seq IS NOT NULL");
    db.rows(select.bind(ids.to_vec()), Row::next).await
}

async fn set_inbox_state(db: &mut dyn Session, ids: &[i64], state: &str) -> Result<()> {
    let update = sql(db.dialect().pick(
        "UPDATE oncebox_inbox i SET state = ?, updated_at = {now} FROM oncebox_dead_letter d
         WHERE d.id {in} ? AND i.consumer = d.consumer AND i.topic = d.topic AND i.message_id = d.message_id",
        "UPDATE oncebox_dead_letter d {by PRIMARY} STRAIGHT_JOIN oncebox_inbox i {by PRIMARY}
             ON i.consumer = d.consumer AND i.topic = d.topic AND i.message_id = d.message_id
         SET i.state = ?, i.updated_at = {now} WHERE d.id {in} ?",
    ));
    db.execute(update.bind(state).bind(ids.to_vec())).await.map(drop)
}
