//! Stores a message that a consumer gives up in `oncebox_dead_letter`.
//!
//! The inbox row becomes DEAD in the same transaction, so a message has at most one dead letter.

use super::claims::{Claim, remove, set_inbox_state};
use crate::driver::{Session, sql};
use crate::model::queue::outcome::UNREADABLE_EVENT;
use crate::model::step_kind::StepKind;
use crate::store::admin::dead_letters;
use crate::store::history;
use crate::store::inbox::{self, Identity};
use crate::{Cause, Record, Result};

/// What a dead letter has beyond the columns of its queue row.
pub(crate) struct NewDeadLetter<'a> {
    /// Why the FAIL mark is not made.
    pub mark_error: Option<&'a str>,
    /// The error without its variable parts, by which dead letters are grouped.
    pub pattern: &'a str,
    /// The queue row stays, so that the key's later messages wait for an operator.
    pub holds_key: bool,
}

/// Turns a claimed row into a dead letter. Returns its id, or `None` with nothing changed if the claim is lost.
pub(crate) async fn insert(
    db: &mut dyn Session,
    identity: Identity<'_>,
    claim: Claim<'_>,
    NewDeadLetter { mark_error, pattern, holds_key }: NewDeadLetter<'_>,
) -> Result<Option<i64>> {
    if !lock(db, identity, claim).await? {
        return Ok(None);
    }
    set_inbox_state(db, identity, "DEAD").await?;
    let insert = sql!(
        "INSERT INTO oncebox_dead_letter
             (consumer, topic, message_id, kafka_partition, kafka_offset, kafka_timestamp, message_key,
              payload, headers, cause, error, attempts, key_id, marked, mark_error, pattern, queue_seq)
         SELECT consumer, topic, message_id, kafka_partition, kafka_offset, kafka_timestamp, message_key,
                payload, headers, cause, last_error, attempts, key_id, ?, ?, ?, ?
         FROM oncebox_queue WHERE seq = ?",
        mark_error.is_none(),
        mark_error,
        pattern,
        holds_key.then_some(claim.seq),
        claim.seq,
    );
    db.execute(insert).await?;
    if holds_key {
        db.execute(sql!("UPDATE oncebox_queue SET phase = 'DEAD', token = NULL WHERE seq = ?", claim.seq)).await?;
    } else {
        remove(db, claim).await?;
    }
    add_to_history(db, identity).await
}

/// Stores the dead letter of a record whose bytes cannot be had. Returns its id, or `None` if it has one already.
///
/// It counts as erased, since a redrive would hand the handler a tombstone.
pub(crate) async fn insert_unreadable(
    db: &mut dyn Session,
    identity: Identity<'_>,
    record: &Record,
    error: &str,
    pattern: &str,
) -> Result<Option<i64>> {
    if !inbox::insert(db, identity, "DEAD").await? {
        return Ok(None);
    }
    let no_key: &[u8] = &[0; 32];
    let insert = sql!(
        "INSERT INTO oncebox_dead_letter
             (consumer, topic, message_id, kafka_partition, kafka_offset, cause, error, pattern, mark_error, key_id,
              headers, attempts, marked, erased)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, '[]', 0, false, true)",
        identity.consumer,
        identity.topic,
        identity.message_id,
        record.partition,
        record.offset,
        Cause::Undecodable.name(),
        error,
        pattern,
        UNREADABLE_EVENT,
        no_key,
    );
    db.execute(insert).await?;
    add_to_history(db, identity).await
}

/// Locks the message's inbox row and then its queue row. Returns whether the claim still holds.
async fn lock(db: &mut dyn Session, identity: Identity<'_>, Claim { seq, token }: Claim<'_>) -> Result<bool> {
    db.value::<i64>(sql!("SELECT 1 FROM oncebox_inbox WHERE ? FOR UPDATE", identity.condition())).await?;
    let lock = sql!("SELECT 1 FROM oncebox_queue WHERE seq = ? AND token = ? FOR UPDATE", seq, token);
    Ok(db.value::<i64>(lock).await?.is_some())
}

/// Returns the id of the message's new dead letter.
async fn add_to_history(db: &mut dyn Session, identity: Identity<'_>) -> Result<Option<i64>> {
    let select = sql!("SELECT id, marked FROM oncebox_dead_letter WHERE ?", identity.condition());
    let Some((id, is_marked)) = db.first(select, |row| Ok((row.next()?, row.next()?))).await? else { return Ok(None) };
    history::add_for_rows(db, dead_letters::ALL, &[id], StepKind::DeadLetter, None, dead_letters::description())
        .await?;
    if is_marked {
        let detail = sql!("'the DLT handler has committed: the business record is marked FAIL'");
        history::add_for_rows(db, dead_letters::ALL, &[id], StepKind::Marked, None, detail).await?;
    }
    Ok(Some(id))
}
