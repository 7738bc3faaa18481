//! This module reads dead letters from `oncebox_dead_letter`, one by one or in groups with alike errors.
//!
//! It also says which of them can be run again: an erased one cannot, since its payload is gone.

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::search::{Rows, shown_key};
use super::selection::Selection;
use crate::Result;
use crate::driver::{Session, Statement, sql};

const MAX_GROUPS: u32 = 200;

pub(crate) const ALL: Rows = Rows {
    noun: "dead letters",
    table: || sql!("oncebox_dead_letter"),
    condition: || sql!("true"),
    id: || sql!("id"),
    time: || sql!("created_at"),
    consumer: Some(|| sql!("consumer")),
    error: Some(|| sql!("concat_ws(' ', error, mark_error)")),
    has_causes: true,
    has_messages: true,
    has_offsets: true,
};
pub(crate) const REDRIVABLE: Rows = Rows { condition: || sql!("NOT erased"), ..ALL };
pub(crate) const UNMARKED: Rows = Rows { condition: || sql!("NOT erased AND NOT marked"), ..ALL };
/// These two leave out the letters that are `too-old`, whose messages may have taken effect already.
pub(crate) const REDRIVABLE_IN_BULK: Rows = Rows { condition: || sql!("NOT erased AND cause <> 'too-old'"), ..ALL };
pub(crate) const UNMARKED_IN_BULK: Rows =
    Rows { condition: || sql!("NOT erased AND NOT marked AND cause <> 'too-old'"), ..ALL };
pub(crate) const TOO_OLD: Rows = Rows { condition: || sql!("cause = 'too-old'"), ..ALL };

/// How a story tells of a dead letter, as an expression on its columns.
pub(in crate::store) fn description() -> Statement<'static> {
    sql!(
        "concat('dead letter ', id, ' (', cause, '): ', error,
                CASE WHEN NOT marked THEN concat('; not marked: ', mark_error) ELSE '' END)"
    )
}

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
    /// The key as JSON, if it is Avro and the registry answers.
    pub key_value: Option<String>,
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
    /// The error, with `…` for each number, address and quoted value. Status codes and the names of columns stay.
    pub pattern: String,
    /// The class of failure of one of them.
    pub cause: String,
    /// How many there are.
    pub count: u64,
    /// How many have no FAIL mark.
    pub unmarked: u64,
    /// How many have no payload, and so cannot be redriven.
    pub erased: u64,
    /// When the first came.
    pub first_at: DateTime<Utc>,
    /// When the last came.
    pub last_at: DateTime<Utc>,
}

pub(crate) async fn read(db: &mut dyn Session, ids: &[i64]) -> Result<Vec<DeadLetterRow>> {
    let columns = sql!(
        "id, consumer, topic, message_id, message_key, kafka_partition, kafka_offset, cause, error, attempts,
         marked, mark_error, erased, {millis created_at}"
    );
    ALL.read(db, columns, ids, |row| {
        Ok(DeadLetterRow {
            id: row.next()?,
            consumer: row.next()?,
            topic: row.next()?,
            message_id: row.next()?,
            key: shown_key(row)?,
            key_value: None,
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
    let columns = sql!(
        "consumer, topic, pattern, min(cause), count(*), count(CASE WHEN NOT marked THEN 1 END),
         count(CASE WHEN erased THEN 1 END), {millis min(created_at)}, {millis max(created_at)}"
    );
    let select = sql!(
        "? GROUP BY consumer, topic, pattern ORDER BY count(*) DESC, min(id) LIMIT ?",
        ALL.select(columns, selection)?,
        MAX_GROUPS
    );
    db.rows(select, |row| {
        Ok(DeadLetterGroup {
            consumer: row.next()?,
            topic: row.next()?,
            pattern: row.next()?,
            cause: row.next()?,
            count: row.next()?,
            unmarked: row.next()?,
            erased: row.next()?,
            first_at: row.next()?,
            last_at: row.next()?,
        })
    })
    .await
}
