//! This module has the outbox rows that a relay holds in memory, and counts an attempt when Kafka refuses one.
//!
//! A row is recognised by more than its id, since a failover can give that id to another event.

use std::collections::HashSet;
use std::time::Duration;

use super::lanes::Lane;
use crate::Result;
use crate::driver::{Dialect, Row, Session, Statement, sql};
use crate::model::step_kind::StepKind;
use crate::store::admin::events;
use crate::store::history;

/// With a longer list MySQL's range optimiser runs out of its memory, and scans.
pub(crate) const IDS_PER_STATEMENT: usize = 5000;

/// Tells a row from every other. Its id alone does not: a database that has lost commits gives their ids out again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct RowIdentity {
    pub id: i64,
    /// The database's hash of its id, its message id and its enqueue time.
    pub fingerprint: i64,
}

/// Stands for a topic and a key, as the database has hashed them. Each row with no key has its own.
pub(crate) type KeyHash = i64;

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct PendingRow {
    pub identity: RowIdentity,
    pub key_hash: KeyHash,
    /// It was set aside before, and reads find it wherever their floor is.
    pub is_brought_back: bool,
    pub lane: Lane,
    pub attempts: u32,
    /// Bytes of key, payload and headers. Over the read's byte limit, they are left unread.
    pub size: i64,
    pub is_copy: bool,
    /// For a copy, that of its original.
    pub enqueued_at_ms: i64,
    pub message_id: String,
    pub topic: String,
    pub event_type: Option<String>,
    pub key: Option<Vec<u8>>,
    pub payload: Option<Vec<u8>>,
    pub headers: Option<String>,
}

/// What a relay must know of a row for as long as it is in memory, without its content.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RowSummary {
    pub identity: RowIdentity,
    pub key_hash: KeyHash,
    pub is_brought_back: bool,
    pub lane: Lane,
    pub size: i64,
}

impl PendingRow {
    pub(crate) fn summary(&self) -> RowSummary {
        let Self { identity, key_hash, is_brought_back, lane, size, .. } = *self;
        RowSummary { identity, key_hash, is_brought_back, lane, size }
    }
}

/// Selects the rows that now have the ids of `rows`, for [`identity_row`] to read. More conditions may be appended.
fn select_identities(rows: &[RowIdentity]) -> Statement<'static> {
    let ids: Vec<_> = rows.iter().map(|row| row.id).collect();
    sql!("SELECT id, {fingerprint} FROM oncebox_outbox o {by PRIMARY} WHERE id {in} ?", ids)
}

pub(super) fn identity_row(row: &mut Row) -> Result<RowIdentity> {
    Ok(RowIdentity { id: row.next()?, fingerprint: row.next()? })
}

/// The rows that now have the ids of these.
pub(crate) async fn look_up(db: &mut dyn Session, rows: &[RowIdentity]) -> Result<Vec<RowIdentity>> {
    let mut found = Vec::with_capacity(rows.len());
    for rows in rows.chunks(IDS_PER_STATEMENT) {
        found.extend(db.rows(select_identities(rows), identity_row).await?);
    }
    Ok(found)
}

/// Rows that were refused with one error, after the same number of attempts.
pub(crate) struct RefusedRows {
    pub rows: Vec<RowIdentity>,
    pub attempts_before: u32,
    pub attempts_after: u32,
    pub error: String,
    /// The backoff, for which they are set aside. With `None` they are DEAD.
    pub retry_in: Option<Duration>,
}

/// Stores the attempts and the error of refused rows, and either their backoff or that they are DEAD. Each gets an
/// entry in its history.
///
/// Returns the rows that it changed: not those whose lease is gone or whose attempt is counted already.
pub(crate) async fn count_attempts(db: &mut dyn Session, relay: &str, refused: &RefusedRows) -> Result<Vec<i64>> {
    let RefusedRows { rows, attempts_before, attempts_after, error, retry_in } = refused;
    let lock = sql!(
        "? AND attempts = ?
           AND EXISTS (SELECT 1 FROM oncebox_lane l WHERE l.lane = {lane} AND relay_id = ? AND expires_at > {now})
         FOR UPDATE SKIP LOCKED",
        select_identities(rows),
        *attempts_before,
        relay
    );
    let locked = db.rows(lock, identity_row).await?;
    let rows: HashSet<_> = rows.iter().collect();
    let ids: Vec<_> = locked.iter().filter(|row| rows.contains(row)).map(|row| row.id).collect();
    // A DEAD row that an operator retries is found by MySQL's reads where it is. PostgreSQL's floor has passed it.
    let is_set_aside = match db.dialect() {
        Dialect::Postgres => true,
        Dialect::Mysql => retry_in.is_some(),
    };
    let state = if retry_in.is_some() { "PENDING" } else { "DEAD" };
    let update = sql!(
        "UPDATE oncebox_outbox o {by PRIMARY}
         SET attempts = ?, last_error = ?, state = ?, retry_at = {now} + ?,
             set_aside = CASE WHEN ? THEN {key-hash} ELSE 0 END
         WHERE id {in} ?",
        *attempts_after,
        error,
        state,
        retry_in.unwrap_or_default(),
        is_set_aside,
        ids.clone()
    );
    db.execute(update).await?;
    let (kind, outcome) = if retry_in.is_some() { (StepKind::Refused, "") } else { (StepKind::Dead, "; it is DEAD") };
    let detail = sql!("concat('outbox row ', id, ', refusal ', attempts, ': ', last_error, ?)", outcome);
    history::add_for_rows(db, events::UNSENT, &ids, kind, None, detail).await.map(|()| ids)
}
