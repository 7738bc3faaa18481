//! Finds the scheduled events that are due, and moves them into the outbox.
//!
//! Each read starts at the head of the index on `due_at`, so events that are not due cost nothing. A plan that was
//! cached while the table was empty would scan it, so those reads are planned anew.

use std::time::Duration;

use super::changes;
use crate::Result;
use crate::driver::{Dialect, Row, Session, json, sql};
use crate::store::by_id::delete_by_id;

/// The row of `oncebox_reminder` that has the time of the last move.
#[cfg(feature = "kafka")]
const LAST_MOVE: &str = "scheduled events moved";

/// What a relay polls for.
#[derive(Default)]
pub(crate) struct Outlook {
    /// How long until the next event is due, which is negative if that is past. `None` if it is over a second.
    pub due_in_ms: Option<i64>,
    /// It changes whenever any relay has moved events.
    pub last_move: Option<i64>,
    /// Whether an event that the outbox has refused may be tried again.
    pub has_retries: bool,
}

/// An event that is due.
pub(crate) struct DueEvent {
    pub id: i64,
    /// Of its topic and key. An event with no key has its id here.
    pub key_hash: i64,
    pub payload_bytes: i64,
}

#[cfg(feature = "kafka")]
pub(crate) async fn outlook(db: &mut dyn Session) -> Result<Outlook> {
    let has_retries = match db.dialect() {
        Dialect::Postgres => sql!("coalesce((SELECT min(retry_at) FROM oncebox_scheduled) <= {now}, false)"),
        Dialect::Mysql => sql!("false"),
    };
    // Without the bound, it would walk past the index entries of cancelled events, however far away they are.
    let select = sql!(
        "SELECT (SELECT {millis due_at} - {millis {now}} FROM oncebox_scheduled {by oncebox_scheduled_due}
                 WHERE due_at <= {now} + ? ORDER BY due_at, id LIMIT 1),
                (SELECT {millis due_at} FROM oncebox_reminder WHERE subject = ?), ?",
        Duration::from_secs(1),
        LAST_MOVE,
        has_retries
    );
    let outlook =
        |row: &mut Row| Ok(Outlook { due_in_ms: row.next()?, last_move: row.next()?, has_retries: row.next()? });
    Ok(db.first(select.uncached(), outlook).await?.unwrap_or_default())
}

/// Tells the other relays of a move. It takes a lock that they all need, so it should end its transaction.
#[cfg(feature = "kafka")]
pub(crate) async fn announce_move(db: &mut dyn Session) -> Result<()> {
    crate::store::monitor::reminders::postpone(db, LAST_MOVE, Duration::ZERO, 0).await
}

/// The events that have been due longest, in order and without a lock.
///
/// An event that the outbox has refused holds its key. That happens only in CDC mode, and so never on MySQL.
pub(crate) async fn list(db: &mut dyn Session, left_out_keys: Vec<i64>, limit: u32) -> Result<Vec<DueEvent>> {
    let (bytes, left_out) = match db.dialect() {
        Dialect::Postgres => (
            sql!("coalesce(octet_length(payload), 0)"),
            sql!(
                "(SELECT unnest(?) UNION ALL SELECT {key-hash} FROM oncebox_scheduled o WHERE retry_at IS NOT NULL)",
                left_out_keys
            ),
        ),
        Dialect::Mysql => (sql!("size"), sql!("?", left_out_keys)),
    };
    let select = sql!(
        "SELECT id, {key-hash}, ? FROM oncebox_scheduled o {by oncebox_scheduled_due}
         WHERE due_at <= {now} AND {key-hash} NOT IN ? ORDER BY due_at, id LIMIT ?",
        bytes,
        left_out,
        limit
    );
    let event = |row: &mut Row| Ok(DueEvent { id: row.next()?, key_hash: row.next()?, payload_bytes: row.next()? });
    db.rows(select.uncached(), event).await
}

/// Locks and returns those of the events that are still due, and that no other transaction has locked.
pub(crate) async fn lock(db: &mut dyn Session, ids: Vec<i64>) -> Result<Vec<i64>> {
    let is_due = match db.dialect() {
        // With a plain comparison, a plan might walk all events that are due.
        Dialect::Postgres => sql!("s.due_at - {now} <= interval '0'"),
        Dialect::Mysql => sql!("s.due_at <= {now}"),
    };
    changes::lock(db, ids, is_due).await
}

/// Moves locked events, which are given in the order of their due times. Returns the outbox id of the first.
pub(crate) async fn move_to_outbox(db: &mut dyn Session, ids: Vec<i64>) -> Result<Option<i64>> {
    match db.dialect() {
        Dialect::Postgres => {
            let moving = sql!(
                "WITH due AS (DELETE FROM oncebox_scheduled WHERE id {in} ? RETURNING *),
                 moved AS (
                     INSERT INTO oncebox_outbox (topic, message_key, payload, message_id, event_type, headers)
                     SELECT topic, message_key, payload, message_id, event_type, headers FROM due ORDER BY due_at, id
                     RETURNING id)
                 SELECT min(id) FROM moved",
                ids
            );
            Ok(db.value(moving).await?.flatten())
        }
        Dialect::Mysql => {
            // Sorting the rows themselves fails on a large JSON value.
            let listed = serde_json::json!(ids).to_string();
            let copy = sql!(
                "INSERT INTO oncebox_outbox (topic, message_key, payload, message_id, event_type, headers)
                 SELECT topic, message_key, payload, message_id, event_type, headers
                 FROM json_table(?, '$[*]' COLUMNS (place FOR ORDINALITY, id bigint PATH '$')) listed
                 STRAIGHT_JOIN oncebox_scheduled s {by PRIMARY} ON s.id = listed.id ORDER BY place",
                json(&*listed)
            );
            db.execute(copy).await?;
            let first = db.value(sql!("SELECT cast(last_insert_id() AS SIGNED)")).await?;
            delete_by_id(db, sql!("oncebox_scheduled"), ids).await.map(|_| first)
        }
    }
}

/// Whether a relay has yet to get to this outbox row.
pub(crate) async fn is_unread(db: &mut dyn Session, outbox_id: i64) -> Result<bool> {
    let select = sql!("SELECT attempts = 0 AND set_aside = 0 FROM oncebox_outbox WHERE id = ?", outbox_id);
    Ok(db.value(select.uncached()).await?.unwrap_or(false))
}

/// Leaves an event that the outbox has refused out of the moves, with the other events of its key.
pub(crate) async fn note_refusal(db: &mut dyn Session, id: i64, error: &str, wait: Duration) -> Result<()> {
    let ids = lock(db, vec![id]).await?;
    let update =
        sql!("UPDATE oncebox_scheduled SET retry_at = {now} + ?, last_error = ? WHERE id {in} ?", wait, error, ids);
    db.execute(update).await.map(drop)
}

/// Lets refused events be moved again, if their wait is over.
pub(crate) async fn retry_refused(db: &mut dyn Session, limit: u32) -> Result<()> {
    let select = sql!(
        "SELECT id FROM oncebox_scheduled WHERE retry_at <= {now} ORDER BY retry_at LIMIT ? FOR UPDATE SKIP LOCKED",
        limit
    );
    let ids: Vec<i64> = db.rows(select.uncached(), Row::next).await?;
    db.execute(sql!("UPDATE oncebox_scheduled SET retry_at = NULL WHERE id {in} ?", ids)).await.map(drop)
}

/// Acts as if `time` had passed for every scheduled event. Returns how many it has moved into the outbox.
#[cfg(feature = "testing")]
pub(crate) async fn advance(db: &mut dyn Session, time: Duration) -> Result<usize> {
    let select = sql!(
        "SELECT id FROM oncebox_scheduled WHERE due_at <= {statement-time} + ? ORDER BY due_at, id FOR UPDATE",
        time
    );
    let due: Vec<i64> = db.rows(select, Row::next).await?;
    let count = due.len();
    move_to_outbox(db, due).await?;
    db.execute(sql!("UPDATE oncebox_scheduled SET due_at = due_at - ?", time)).await.map(|_| count)
}
