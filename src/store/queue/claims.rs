//! Reads the oldest row of a key, claims it, and ends the claim.
//!
//! A write that ends a claim has `WHERE token = ?`. It returns `false` if the claim is lost: its lease ran out and
//! another worker claimed the row, or an operator changed it.

use std::time::Duration;

use super::columns::{Queued, message_columns, phase_name, read_message, read_state, state_columns};
use crate::driver::{Row, Session, sql};
use crate::model::queue::claim::{Granted, Head, grant};
use crate::model::queue::{KeyId, Progress};
use crate::store::inbox::Identity;
use crate::{Cause, Result};

/// A queue row, and the fencing token that gives the right to run it.
#[derive(Clone, Copy)]
pub(crate) struct Claim<'a> {
    pub seq: i64,
    pub token: &'a str,
}

/// Returns what a key's oldest row calls for, and its message if that is due.
pub(crate) async fn head(db: &mut dyn Session, key: &KeyId) -> Result<(Head, Option<Queued>)> {
    // With an equality, PostgreSQL may look for it in the order of `seq`, through the long queue of another key.
    let select = sql!(
        "SELECT ?, ? FROM oncebox_queue {by oncebox_queue_heads}
         WHERE key_id BETWEEN ? AND ? ORDER BY key_id, seq LIMIT 1",
        state_columns(),
        message_columns(sql!("CASE WHEN due_at <= {now} THEN payload END")),
        &key[..],
        &key[..],
    );
    let read = |row: &mut Row| {
        let head = Head::of(&read_state(row)?);
        Ok((head, head.is_due().then(|| read_message(row)).transpose()?))
    };
    match db.first(select, read).await? {
        // A handler may run for longer than its lease. Its transaction then has the row's lock.
        Some((Head::Crashed, Some(message))) if is_locked(db, message.seq).await? => Ok((Head::Nothing, None)),
        found => Ok(found.unwrap_or((Head::Nothing, None))),
    }
}

async fn is_locked(db: &mut dyn Session, seq: i64) -> Result<bool> {
    let lock = sql!("SELECT 1 FROM oncebox_queue WHERE seq = ? FOR UPDATE SKIP LOCKED", seq);
    Ok(db.value::<i64>(lock).await?.is_none())
}

/// Writes the token and the lease into the row, and returns its progress. `None` means that it cannot be claimed now.
pub(crate) async fn claim(db: &mut dyn Session, claim: Claim<'_>, lease: Duration) -> Result<Option<Progress>> {
    // The condition repeats that of `grant`, so that a row which cannot be claimed is not locked either.
    let lock = sql!(
        "SELECT phase = 'DEAD', phase = 'FAIL', attempts, crashes,
                CASE WHEN due_at > {now} THEN {millis due_at} - {millis {now}} END, token,
                mark_attempts, cause, last_error
         FROM oncebox_queue WHERE seq = ? AND (due_at <= {now} OR token = ?) AND phase <> 'DEAD'
         FOR UPDATE SKIP LOCKED",
        claim.seq,
        claim.token,
    );
    let read = |row: &mut Row| Ok((read_state(row)?, row.next()?, row.next::<Option<String>>()?, row.next()?));
    let Some((state, mark_attempts, cause, error)) = db.first(lock, read).await? else { return Ok(None) };
    let Some(Granted { crashes }) = grant(&state, claim.token) else { return Ok(None) };
    let update = sql!(
        "UPDATE oncebox_queue SET crashes = ?, token = ?, due_at = {now} + ? WHERE seq = ?",
        crashes,
        claim.token,
        lease,
        claim.seq,
    );
    db.execute(update).await?;
    let cause = cause.as_deref().map(Cause::from_stored_name);
    Ok(Some(Progress { phase: state.phase, attempts: state.attempts, mark_attempts, crashes, cause, error }))
}

/// Ends a claim without counting anything against the message.
pub(crate) async fn release(db: &mut dyn Session, Claim { seq, token }: Claim<'_>) -> Result<bool> {
    let update = sql!("UPDATE oncebox_queue SET token = NULL, due_at = {now} WHERE seq = ? AND token = ?", seq, token);
    Ok(db.execute(update).await? == 1)
}

/// Ends a claim with a failure, after which the row is due in `wait`.
pub(crate) async fn reschedule(
    db: &mut dyn Session,
    claim: Claim<'_>,
    progress: &Progress,
    wait: Duration,
) -> Result<bool> {
    let update = sql!(
        "UPDATE oncebox_queue
         SET token = NULL, phase = ?, attempts = ?, mark_attempts = ?, crashes = ?, cause = ?, last_error = ?,
             due_at = {now} + ?
         WHERE seq = ? AND token = ?",
        phase_name(progress.phase),
        progress.attempts,
        progress.mark_attempts,
        progress.crashes,
        progress.cause.map(Cause::name),
        progress.error.as_deref(),
        wait,
        claim.seq,
        claim.token,
    );
    Ok(db.execute(update).await? == 1)
}

/// Ends a claim with success: sets DONE and removes the row. After `false` the caller must roll back.
pub(crate) async fn finish(db: &mut dyn Session, identity: Identity<'_>, claim: Claim<'_>) -> Result<bool> {
    set_inbox_state(db, identity, "DONE").await?;
    remove(db, claim).await
}

/// Moves a row that must wait to the queue of another key. Only a consumer that holds no keys does this.
pub(crate) async fn move_to(db: &mut dyn Session, seq: i64, key: &KeyId) -> Result<()> {
    db.execute(sql!("UPDATE oncebox_queue SET key_id = ? WHERE seq = ?", &key[..], seq)).await.map(drop)
}

pub(super) async fn set_inbox_state(db: &mut dyn Session, identity: Identity<'_>, state: &str) -> Result<()> {
    let update = sql!(
        "UPDATE oncebox_inbox SET state = ?, updated_at = {now} WHERE consumer = ? AND topic = ? AND message_id = ?",
        state,
        identity.consumer,
        identity.topic,
        identity.message_id,
    );
    db.execute(update).await.map(drop)
}

pub(super) async fn remove(db: &mut dyn Session, Claim { seq, token }: Claim<'_>) -> Result<bool> {
    Ok(db.execute(sql!("DELETE FROM oncebox_queue WHERE seq = ? AND token = ?", seq, token)).await? == 1)
}
