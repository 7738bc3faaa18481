//! This module has the queries that keep the floor safe. The floor is the id above which a relay's reads start on
//! PostgreSQL.
//!
//! It may pass an id only if no row can appear there unnoticed. [`writers`] lists the transactions that could still
//! commit one, and [`find_missed`] checks below the floor for a row that a restore has put there.

use std::ops::RangeInclusive;

use crate::Result;
use crate::driver::{Session, sql};
use crate::store::outbox::lanes::{Lane, lane_mask};

/// PostgreSQL's 64-bit id of a transaction.
pub(crate) type TransactionId = i64;

/// An open transaction that may hold an id of PostgreSQL's outbox.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Writer {
    /// `None` stands for a prepared transaction, whose name may have changed.
    pub name: Option<String>,
    /// It has one once it has written anything.
    pub transaction_id: Option<TransactionId>,
}

/// Lists the transactions that hold a write lock on the outbox. An INSERT takes that lock before it draws an id,
/// which is before it has a transaction id, and keeps it until its row is visible.
pub(crate) async fn writers(db: &mut dyn Session) -> Result<Vec<Writer>> {
    // A transaction's own id is older than those of its savepoints. pg_locks has only an id's lower half.
    let select = sql!(
        "WITH held AS MATERIALIZED
                  (SELECT * FROM pg_locks WHERE mode IN ('RowExclusiveLock', 'ExclusiveLock')),
              recent AS (SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint AS id)
         SELECT CASE WHEN pid IS NOT NULL THEN virtualtransaction END,
                (SELECT min(recent.id + (transactionid::text::bigint - recent.id)::bit(32)::integer)
                 FROM held own, recent
                 WHERE own.virtualtransaction = writer.virtualtransaction
                   AND own.locktype = 'transactionid' AND own.granted)
         FROM held writer WHERE relation = 'oncebox_outbox'::regclass AND mode = 'RowExclusiveLock'"
    );
    db.rows(select, |row| Ok(Writer { name: row.next()?, transaction_id: row.next()? })).await
}

/// Looks at up to `limit` rows with ids in `range`. Returns the last one's id if more may follow, and whether a
/// read should have returned one of them.
pub(crate) async fn find_missed(
    db: &mut dyn Session,
    range: RangeInclusive<i64>,
    limit: u32,
    lanes: &[Lane],
    in_memory: Vec<i64>,
) -> Result<(Option<i64>, bool)> {
    let select = sql!(
        "SELECT CASE WHEN count(*) = ? THEN max(id) END, count(CASE WHEN is_unread AND NOT id {in} ? THEN 1 END)
         FROM (SELECT id, set_aside = 0 AND state = 'PENDING' AND (? >> {lane}) & 1 = 1 AS is_unread
               FROM oncebox_outbox o WHERE id BETWEEN ? AND ? ORDER BY id LIMIT ?) passed",
        limit,
        in_memory,
        lane_mask(lanes),
        *range.start(),
        *range.end(),
        limit
    );
    Ok(db.first(select, |row| Ok((row.next()?, row.next()?))).await?.unwrap_or_default())
}
