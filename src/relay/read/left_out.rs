//! Leaves out of a read the rows that the relay has in memory. They stay pending in the table until they are settled,
//! and would otherwise be sent again. Nothing here does I/O.
//!
//! A read leaves them out by id. After a failover or a restore, such an id may belong to a new event, which later
//! events of its key would then overtake. Ids are drawn in order, so none of them has been drawn again while the row
//! with the highest is still in the outbox. A read therefore fetches that one row again, as a sentinel. Only if the
//! sentinel does not come are all the rows looked up.

use foldhash::{HashMap, HashSet};

use crate::store::outbox::pending::{PendingRow, RowIdentity};

/// Every poll would read a larger row again, which costs more than looking the rows up when needed.
const LARGEST_SENTINEL_BYTES: u32 = 16 << 10;

pub(super) struct LeftOut {
    rows: Vec<RowIdentity>,
    /// The row with the highest id and its size, unless it is too large.
    sentinel: Option<(RowIdentity, u32)>,
}

impl LeftOut {
    /// `rows` has each row with its size in bytes.
    pub(super) fn new(rows: impl Iterator<Item = (RowIdentity, i64)>) -> Self {
        let rows: Vec<_> = rows.collect();
        let sentinel = rows.iter().max_by_key(|(row, _)| row.id).and_then(|(row, size)| {
            u32::try_from(*size).ok().filter(|&size| size <= LARGEST_SENTINEL_BYTES).map(|size| (*row, size))
        });
        Self { rows: rows.into_iter().map(|(row, _)| row).collect(), sentinel }
    }

    /// The ids to leave out: all but the sentinel's.
    pub(super) fn ids(&self) -> Vec<i64> {
        self.rows.iter().map(|row| row.id).filter(|&id| Some(id) != self.sentinel()).collect()
    }

    pub(super) fn sentinel(&self) -> Option<i64> {
        self.sentinel.map(|(row, _)| row.id)
    }

    /// The rows and the bytes that the sentinel adds to a read.
    pub(super) fn allowance(&self) -> (u32, u32) {
        self.sentinel.as_ref().map_or((0, 0), |&(_, size)| (1, size))
    }

    /// Takes the sentinel out of what was read, and returns the rows that must be looked up.
    pub(super) fn into_unconfirmed(self, read: &mut Vec<PendingRow>) -> Vec<RowIdentity> {
        let at = self.sentinel.and_then(|(sentinel, _)| read.iter().position(|row| row.identity == sentinel));
        match at {
            Some(at) => {
                read.remove(at);
                Vec::new()
            }
            None => self.rows,
        }
    }
}

/// The rows in memory that the outbox no longer has.
pub(super) struct MissingRows {
    pub rows: HashSet<RowIdentity>,
    /// Whether another event has the id of one of them.
    pub is_any_id_reused: bool,
}

impl MissingRows {
    pub(super) fn new(in_memory: Vec<RowIdentity>, in_outbox: Vec<RowIdentity>) -> Self {
        let in_outbox: HashMap<_, _> = in_outbox.into_iter().map(|row| (row.id, row)).collect();
        let rows: HashSet<_> = in_memory.into_iter().filter(|row| in_outbox.get(&row.id) != Some(row)).collect();
        Self { is_any_id_reused: rows.iter().any(|row| in_outbox.contains_key(&row.id)), rows }
    }
}
