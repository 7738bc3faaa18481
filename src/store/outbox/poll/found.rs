//! This module turns the rows that a read of the outbox returns into a [`ReadResult`].
//!
//! A read returns one row with the state of the table as JSON, and one for each event, all from one snapshot. PostgreSQL
//! says of each event whether it must wait. MySQL adds a row with no topic for each held key.

use foldhash::HashMap;
use serde::Deserialize;

use super::floor::TransactionId;
use crate::driver::{Row, Session, Statement};
use crate::store::outbox::pending::{KeyHash, PendingRow, RowIdentity};
use crate::{Error, ErrorKind, Result};

/// What a read's snapshot shows of the whole table.
#[derive(Debug, Clone, Default, Deserialize)]
pub(crate) struct TableState {
    /// Changes whenever ids may be given out again.
    pub id_generation: i64,
    /// The highest id above the floor that is not in memory. MySQL gives none.
    pub top: Option<i64>,
    /// The last id that the read has looked at, unless it has looked at every id.
    pub stopped_at: Option<i64>,
    pub has_set_aside: bool,
    /// Whether any row has been refused. Only MySQL says this.
    #[serde(default)]
    pub has_refused: bool,
    /// On PostgreSQL, the first DEAD row that is not set aside, as release 0.1.0 leaves them. No floor may pass it.
    pub first_dead_not_set_aside: Option<i64>,
    /// Those of the read's open writers that are no longer open.
    #[serde(default)]
    pub ended_writers: Vec<TransactionId>,
}

impl TableState {
    /// Whether any row may hold its key.
    pub(crate) fn may_have_held_keys(&self) -> bool {
        self.has_set_aside || self.has_refused
    }
}

#[derive(Default)]
pub(crate) struct ReadResult {
    pub table: TableState,
    /// In id order. Both limits cut a suffix, so no row comes without the earlier rows of its key that are not held.
    pub rows: Vec<PendingRow>,
    /// For those of their keys that are held, the id from which their rows must wait.
    pub held_from: HashMap<KeyHash, i64>,
}

pub(super) async fn load(db: &mut dyn Session, select: Statement<'_>) -> Result<ReadResult> {
    let rows = db.load_rows(select).await?;
    let mut found = ReadResult { rows: Vec::with_capacity(rows.len()), ..ReadResult::default() };
    for mut row in rows {
        found.add_row(&mut row)?;
    }
    found.rows.sort_unstable_by_key(|row| row.identity.id);
    Ok(found)
}

impl ReadResult {
    fn add_row(&mut self, row: &mut Row) -> Result<()> {
        if let Some(json) = row.next::<Option<String>>()? {
            self.table = from_json(&json)?;
            return Ok(());
        }
        let (id, key_hash) = (row.next()?, row.next()?);
        let Some(topic) = row.next()? else {
            self.hold_from(key_hash, id);
            return Ok(());
        };
        let (fingerprint, lane, size, enqueued_at_ms) = (row.next()?, row.next()?, row.next()?, row.next()?);
        let attempts = row.next::<Option<u32>>()?.unwrap_or(0);
        let mut flag = || row.next::<Option<bool>>().map(|flag| flag == Some(true));
        let (is_copy, must_wait, is_brought_back) = (flag()?, flag()?, flag()?);
        if must_wait {
            self.hold_from(key_hash, id);
        }
        self.rows.push(PendingRow {
            identity: RowIdentity { id, fingerprint },
            key_hash,
            is_brought_back,
            lane,
            attempts,
            size,
            is_copy,
            enqueued_at_ms,
            topic,
            message_id: row.next()?,
            event_type: row.next()?,
            key: row.next()?,
            payload: row.next()?,
            headers: row.next()?,
        });
        Ok(())
    }

    fn hold_from(&mut self, key: KeyHash, id: i64) {
        self.held_from.entry(key).and_modify(|lowest| *lowest = id.min(*lowest)).or_insert(id);
    }
}

pub(super) fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text)
        .map_err(|error| Error::new(ErrorKind::Database, format!("the outbox's read gave unexpected JSON: {error}")))
}
