//! Keys that wait in a consumer's queue, and what the inbox knows of a message.

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::search::Rows;
use crate::store::inbox::Identity;
use crate::store::{Session, sql};
use crate::{Cause, Result};

macro_rules! is_head {
    () => {
        // With an ORDER BY or a plain comparison, a database may walk a long queue for each of its rows.
        "(SELECT 1 FROM oncebox_queue {by oncebox_queue_heads} WHERE key_id = t.key_id AND seq - t.seq < 0 LIMIT 1) IS NULL"
    };
}

pub(crate) const QUEUED: Rows = Rows {
    noun: "held keys",
    table: "oncebox_queue",
    condition: "true",
    id: "seq",
    time: "queued_at",
    consumer: Some("consumer"),
    error: Some("last_error"),
    has_causes: false,
    has_messages: true,
    has_offsets: true,
};
pub(crate) const HEADS: Rows = Rows { condition: is_head!(), ..QUEUED };
pub(crate) const WAITING_HEADS: Rows = Rows { condition: concat!("phase <> 'DEAD' AND ", is_head!()), ..QUEUED };
pub(crate) const RETRYING_HEADS: Rows = Rows { condition: concat!("phase = 'RUN' AND ", is_head!()), ..QUEUED };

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
    /// The head's message id.
    pub message_id: String,
    /// What the head waits for: `RUN` for the handler, `FAIL` for the DLT handler, `DEAD` for an operator.
    pub phase: String,
    /// How often the handler failed for the head.
    pub attempts: u32,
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
    let columns = "seq, consumer, topic, message_key, message_id, phase, attempts,
                   (SELECT count(*) FROM oncebox_queue WHERE key_id = t.key_id), last_error,
                   {millis queued_at}, {millis due_at}";
    QUEUED
        .read(db, columns, ids, |row| {
            Ok(HeldKey {
                id: row.next()?,
                consumer: row.next()?,
                topic: row.next()?,
                key: super::key(row)?,
                message_id: row.next()?,
                phase: row.next()?,
                attempts: row.next()?,
                queued: row.next()?,
                error: row.next()?,
                held_since: row.next()?,
                due_at: row.next()?,
            })
        })
        .await
}

/// The head of the line that this queue row stands in.
pub(crate) async fn head_of(db: &mut dyn Session, id: i64) -> Result<Option<HeldKey>> {
    let select = sql("SELECT seq FROM oncebox_queue {by oncebox_queue_heads}
         WHERE key_id = (SELECT key_id FROM oncebox_queue WHERE seq = ?) ORDER BY seq LIMIT 1");
    let head: Option<i64> = db.value(select.bind(id)).await?;
    Ok(read(db, head.as_slice()).await?.pop())
}

/// The key that this consumer has held for longest, of those behind a dead letter or of the others.
pub(crate) async fn oldest(db: &mut dyn Session, consumer: &str, behind_dead_letter: bool) -> Result<Option<HeldKey>> {
    let select =
        sql(concat!("SELECT seq FROM oncebox_queue t WHERE consumer = ? AND (phase = 'DEAD') = ? AND ", is_head!()));
    let head: Option<i64> =
        db.value(select.push(" ORDER BY seq LIMIT 1").bind(consumer).bind(behind_dead_letter)).await?;
    Ok(read(db, head.as_slice()).await?.pop())
}

/// A head that is running is left alone: making it due would count as a crash.
pub(crate) async fn make_due(db: &mut dyn Session, ids: &[i64]) -> Result<usize> {
    let ids = Rows { condition: "phase <> 'DEAD' AND token IS NULL", ..QUEUED }.lock(db, ids).await?;
    db.execute(sql("UPDATE oncebox_queue {by PRIMARY} SET due_at = queued_at WHERE seq {in} ?").bind(ids)).await
}

/// Sends heads to the DLT handler. A run that has lost its token can commit nothing.
pub(crate) async fn give_up(db: &mut dyn Session, ids: &[i64]) -> Result<usize> {
    let ids = Rows { condition: "phase = 'RUN'", ..QUEUED }.lock(db, ids).await?;
    let update = sql("UPDATE oncebox_queue {by PRIMARY}
         SET phase = 'FAIL', cause = ?, last_error = concat_ws(': ', 'an operator gave up', last_error),
             token = NULL, crashes = 0, due_at = queued_at
         WHERE seq {in} ?");
    db.execute(update.bind(Cause::GivenUp.name()).bind(ids)).await
}

/// A message's state in the inbox, and since when it has it.
pub(crate) async fn inbox_state(
    db: &mut dyn Session,
    identity: Identity<'_>,
) -> Result<Option<(String, DateTime<Utc>)>> {
    let select =
        sql("SELECT state, {millis updated_at} FROM oncebox_inbox WHERE consumer = ? AND topic = ? AND message_id = ?");
    db.first(select.bind_identity(identity), |row| Ok((row.next()?, row.next()?))).await
}
