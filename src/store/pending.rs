//! The outbox rows that a relay has in memory, and the counting of their refusals.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use super::lanes::Lane;
use super::{Dialect, Row, Session, sql};
use crate::Result;

/// With a longer list MySQL's range optimiser runs out of its memory, and scans.
pub(crate) const IDS_PER_STATEMENT: usize = 5000;

/// Tells a row from every other. Its id alone does not: a database that has lost commits gives their ids out again.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    pub id: i64,
    /// For a copy, that of its original.
    pub enqueued_at_ms: i64,
    pub message_id: Arc<str>,
}

/// Stands for a topic and a key, as the database has hashed them. Each row with no key has its own.
pub(crate) type KeyHash = i64;

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct PendingRow {
    pub identity: Identity,
    pub key_hash: KeyHash,
    /// It was set aside before, and reads find it wherever their floor is.
    pub is_brought_back: bool,
    pub lane: Lane,
    pub attempts: u32,
    /// Bytes of key, payload and headers. Over the read's byte limit, they are left unread.
    pub size: i64,
    pub is_copy: bool,
    pub topic: String,
    pub event_type: Option<String>,
    pub key: Option<Vec<u8>>,
    pub payload: Option<Vec<u8>>,
    pub headers: Option<String>,
}

/// What a relay must know of a row for as long as it is in memory, without its content.
#[derive(Debug, Clone)]
pub(crate) struct Summary {
    pub identity: Identity,
    pub key_hash: KeyHash,
    pub is_brought_back: bool,
    pub lane: Lane,
    pub size: i64,
}

impl PendingRow {
    pub(crate) fn summary(&self) -> Summary {
        let Self { key_hash, is_brought_back, lane, size, .. } = *self;
        Summary { identity: self.identity.clone(), key_hash, is_brought_back, lane, size }
    }
}

macro_rules! select_identities {
    () => {
        "SELECT id, {millis coalesce(first_enqueued_at, enqueued_at)}, message_id
         FROM oncebox_outbox o {by PRIMARY} WHERE id {in} ?"
    };
}

fn identity_row(row: &mut Row) -> Result<Identity> {
    Ok(Identity { id: row.next()?, enqueued_at_ms: row.next()?, message_id: row.next::<String>()?.into() })
}

fn ids(rows: &[Identity]) -> Vec<i64> {
    rows.iter().map(|row| row.id).collect()
}

/// The rows that now have the ids of these.
pub(crate) async fn look_up(db: &mut dyn Session, rows: &[Identity]) -> Result<Vec<Identity>> {
    let mut found = Vec::with_capacity(rows.len());
    for rows in rows.chunks(IDS_PER_STATEMENT) {
        found.extend(db.rows(sql(select_identities!()).bind(ids(rows)), identity_row).await?);
    }
    Ok(found)
}

/// Rows that were refused with one error, after the same number of attempts.
pub(crate) struct Charge {
    pub rows: Vec<Identity>,
    pub attempts_before: u32,
    pub attempts_after: u32,
    pub error: String,
    /// For this long they are set aside. With none they are DEAD.
    pub retry_in: Option<Duration>,
}

/// Counts their attempts.
///
/// Returns the rows that it changed: not those whose lease is gone or whose attempt is counted already.
pub(crate) async fn charge(db: &mut dyn Session, relay: &str, charge: &Charge) -> Result<Vec<i64>> {
    let retry_in = charge.retry_in;
    let ours = sql(concat!(
        select_identities!(),
        " AND attempts = ?
          AND EXISTS (SELECT 1 FROM oncebox_lane l WHERE l.lane = {lane} AND relay_id = ? AND expires_at > {now})
         FOR UPDATE SKIP LOCKED"
    ));
    let locked = db.rows(ours.bind(ids(&charge.rows)).bind(charge.attempts_before).bind(relay), identity_row).await?;
    let refused: HashSet<_> = charge.rows.iter().collect();
    let ids: Vec<_> = locked.iter().filter(|row| refused.contains(row)).map(|row| row.id).collect();
    let update = sql("UPDATE oncebox_outbox o {by PRIMARY}
         SET attempts = ?, last_error = ?, state = ?, retry_at = {now} + ?,
             set_aside = CASE WHEN ? THEN {key-hash} ELSE 0 END
         WHERE id {in} ?");
    // MySQL's reads find a retried row where it is. PostgreSQL's have passed it.
    let is_set_aside = retry_in.is_some() || db.dialect() == Dialect::Postgres;
    let state = if retry_in.is_some() { "PENDING" } else { "DEAD" };
    let update = update.bind(charge.attempts_after).bind(&charge.error).bind(state);
    db.execute(update.bind(retry_in.unwrap_or_default()).bind(is_set_aside).bind(ids.clone())).await?;
    Ok(ids)
}
