//! This module reads held keys: the keys that have messages in a consumer's per-key queue, `oncebox_queue`.
//!
//! A key's oldest message is its head, and the later ones wait for it. The id of the head's row is also the key's id.

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::search::{Rows, shown_key};
use crate::Result;
use crate::driver::{Session, Statement, sql};

/// Whether the queue row `t` is the oldest of its key.
fn is_head() -> Statement<'static> {
    // With an ORDER BY or a plain comparison, a database may walk a long queue for each of its rows.
    sql!(
        "(SELECT 1 FROM oncebox_queue {by oncebox_queue_heads}
          WHERE key_id = t.key_id AND seq - t.seq < 0 LIMIT 1) IS NULL"
    )
}

pub(crate) const QUEUED: Rows = Rows {
    noun: "held keys",
    table: || sql!("oncebox_queue"),
    condition: || sql!("true"),
    id: || sql!("seq"),
    time: || sql!("queued_at"),
    consumer: Some(|| sql!("consumer")),
    error: Some(|| sql!("last_error")),
    has_causes: false,
    has_messages: true,
    has_offsets: true,
};
pub(crate) const HEADS: Rows = Rows { condition: is_head, ..QUEUED };
/// The heads that the consumer will run again by itself.
pub(crate) const WAITING_HEADS: Rows = Rows { condition: || sql!("phase <> 'DEAD' AND ?", is_head()), ..QUEUED };
/// The heads that wait for the handler, and not for the DLT handler.
pub(crate) const RETRYING_HEADS: Rows = Rows { condition: || sql!("phase = 'RUN' AND ?", is_head()), ..QUEUED };
/// The messages whose next failure is their last.
pub(crate) const AT_LAST_ATTEMPT: Rows =
    Rows { condition: || sql!("phase = 'RUN' AND attempts + 1 >= ?", max_attempts()), ..QUEUED };

/// How many attempts the consumer of the queue row `t` gives a message of its topic.
fn max_attempts() -> Statement<'static> {
    sql!(
        "(SELECT oncebox_subscription.max_attempts FROM oncebox_subscription
          WHERE consumer = t.consumer AND topic = t.topic)"
    )
}

/// A key whose later messages wait for its oldest, the head.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct HeldKey {
    /// Selects this key, for as long as it has this head.
    pub id: i64,
    /// The consumer that holds it.
    pub consumer: String,
    /// The original topic.
    pub topic: String,
    /// The key as text, or as `base64:` and its bytes.
    pub key: Option<String>,
    /// The key as JSON, if it is Avro and the registry answers.
    pub key_value: Option<String>,
    /// The head's message id.
    pub message_id: String,
    /// What the head waits for: `RUN` for the handler, `FAIL` for the DLT handler, `DEAD` for an operator.
    pub phase: String,
    /// How often the handler failed for the head.
    pub attempts: u32,
    /// How many attempts the handler gets. A consumer of release 0.1.0 does not tell.
    pub max_attempts: Option<u32>,
    /// How many messages wait, the head included.
    pub queued: u64,
    /// The head's last error.
    pub error: Option<String>,
    /// When the head was queued.
    pub held_since: DateTime<Utc>,
    /// When the head runs next.
    pub due_at: DateTime<Utc>,
}

pub(crate) async fn read(db: &mut dyn Session, ids: &[i64]) -> Result<Vec<HeldKey>> {
    let columns = sql!(
        "seq, consumer, topic, message_key, message_id, phase, attempts, ?,
         (SELECT count(*) FROM oncebox_queue WHERE key_id = t.key_id), last_error,
         {millis queued_at}, {millis due_at}",
        max_attempts()
    );
    QUEUED
        .read(db, columns, ids, |row| {
            Ok(HeldKey {
                id: row.next()?,
                consumer: row.next()?,
                topic: row.next()?,
                key: shown_key(row)?,
                key_value: None,
                message_id: row.next()?,
                phase: row.next()?,
                attempts: row.next()?,
                max_attempts: row.next()?,
                queued: row.next()?,
                error: row.next()?,
                held_since: row.next()?,
                due_at: row.next()?,
            })
        })
        .await
}

/// The head of the key that the queue row `id` belongs to.
pub(crate) async fn head_of(db: &mut dyn Session, id: i64) -> Result<Option<HeldKey>> {
    let select = sql!(
        "SELECT seq FROM oncebox_queue {by oncebox_queue_heads}
         WHERE key_id = (SELECT key_id FROM oncebox_queue WHERE seq = ?) ORDER BY seq LIMIT 1",
        id
    );
    let head: Option<i64> = db.value(select).await?;
    Ok(read(db, head.as_slice()).await?.pop())
}

/// The key that this consumer has held for longest, of those behind a dead letter or of the others.
pub(crate) async fn oldest(db: &mut dyn Session, consumer: &str, behind_dead_letter: bool) -> Result<Option<HeldKey>> {
    let select = sql!(
        "SELECT seq FROM oncebox_queue t WHERE consumer = ? AND (phase = 'DEAD') = ? AND ? ORDER BY seq LIMIT 1",
        consumer,
        behind_dead_letter,
        is_head()
    );
    let head: Option<i64> = db.value(select.uncached()).await?;
    Ok(read(db, head.as_slice()).await?.pop())
}
