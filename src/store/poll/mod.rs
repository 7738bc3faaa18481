//! A relay's read of the outbox, and what tells it where the next read may start.

mod mysql;

use std::ops::RangeInclusive;

use foldhash::HashMap;
use serde::Deserialize;

pub(crate) use self::mysql::ids_left_out;
use super::lanes::{Lane, lane_mask};
use super::pending::{Identity, KeyHash, PendingRow};
use super::{Dialect, Row, Session, Statement, sql};
use crate::{Error, ErrorKind, Result};

/// PostgreSQL's 64-bit id of a transaction.
pub(crate) type TransactionId = i64;

/// Which rows a read is for. Topics are valid names, which have no commas.
#[derive(Debug, Clone, Default)]
pub(crate) struct Filter {
    pub only_topic: Option<String>,
    /// All keys, if it is empty.
    pub only_keys: Vec<KeyHash>,
    pub left_out_topics: Vec<String>,
    pub left_out_keys: Vec<KeyHash>,
}

impl Filter {
    pub(crate) fn may_have(&self, key: KeyHash) -> bool {
        (self.only_keys.is_empty() || self.only_keys.contains(&key)) && !self.left_out_keys.contains(&key)
    }
}

pub(crate) struct Read<'a> {
    pub filter: Filter,
    pub lanes: &'a [Lane],
    /// Rows that the relay has in memory already.
    pub loaded: Vec<i64>,
    /// On PostgreSQL only higher ids are read, and the rows that were brought back.
    pub floor: i64,
    /// How far the floor may rise after this read.
    pub highest_floor: i64,
    /// The transactions that the floor has passed while they were open.
    pub open_writers: Vec<TransactionId>,
    /// On MySQL these ids are not walked.
    pub skipped: Vec<RangeInclusive<i64>>,
    pub max_rows: u32,
    pub max_bytes: u32,
    pub hold_key_behind_dead: bool,
    /// As the last [`Survey`] said.
    pub expects_holders: bool,
}

/// What a read's snapshot shows of the whole table.
#[derive(Debug, Clone, Default, Deserialize)]
pub(crate) struct Survey {
    /// Changes whenever ids may be given out again.
    pub origin: i64,
    /// The highest id above the floor. MySQL gives none.
    pub top: Option<i64>,
    /// The last id that the read has looked at, if it did not look at all.
    pub stopped_at: Option<i64>,
    pub has_set_aside: bool,
    /// Only MySQL says this.
    #[serde(default)]
    pub has_refused: bool,
    /// On PostgreSQL, the first DEAD row that is not set aside, as release 0.1.0 leaves them. No floor may pass it.
    pub first_dead_in_place: Option<i64>,
    /// Those of the read's open writers that are no longer open.
    #[serde(default)]
    pub ended_writers: Vec<TransactionId>,
}

#[derive(Default)]
pub(crate) struct Found {
    pub survey: Survey,
    /// In id order. Both limits cut a suffix, so no row comes without the earlier rows of its key that are not held.
    pub rows: Vec<PendingRow>,
    /// For those of their keys that are held, the id from which their rows must wait.
    pub held_from: HashMap<KeyHash, i64>,
}

/// Returns the oldest rows that are neither DEAD nor set aside, and what holds their keys, from one snapshot.
pub(crate) async fn read(db: &mut dyn Session, read: &Read<'_>) -> Result<Found> {
    let Filter { only_topic, only_keys, left_out_topics, left_out_keys } = &read.filter;
    let left_out_topics = left_out_topics.join(",");
    if db.dialect() == Dialect::Postgres {
        let select = sql("SELECT * FROM oncebox_read_outbox(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
        let select = select.bind(read.floor).bind(read.highest_floor).bind(read.open_writers.clone());
        let select = select.bind(lane_mask(read.lanes)).bind(read.loaded.clone());
        let select = select
            .bind(&left_out_topics)
            .bind(only_topic.as_deref())
            .bind(left_out_keys.clone())
            .bind(only_keys.clone());
        return load(db, select.bind(read.max_rows).bind(read.max_bytes).bind(read.hold_key_behind_dead)).await;
    }
    // MySQL plans a statement for each run, so the look for held keys is left out while no row holds any.
    let found = load(db, mysql::statement(read, &left_out_topics, read.expects_holders)).await?;
    if found.survey.has_holders() && !read.expects_holders && !found.rows.is_empty() {
        return load(db, mysql::statement(read, &left_out_topics, true)).await;
    }
    Ok(found)
}

async fn load(db: &mut dyn Session, select: Statement<'_>) -> Result<Found> {
    let mut found = Found::default();
    for mut row in db.load_rows(select).await? {
        found.take_in(&mut row)?;
    }
    found.rows.sort_unstable_by_key(|row| row.identity.id);
    Ok(found)
}

impl Survey {
    /// Whether any row may hold its key.
    pub(crate) fn has_holders(&self) -> bool {
        self.has_set_aside || self.has_refused
    }
}

impl Found {
    fn take_in(&mut self, row: &mut Row) -> Result<()> {
        if let Some(survey) = row.next::<Option<String>>()? {
            self.survey = from_json(&survey)?;
            return Ok(());
        }
        let (id, key_hash) = (row.next()?, row.next()?);
        let Some(topic) = row.next()? else {
            self.hold_from(key_hash, id);
            return Ok(());
        };
        let (lane, attempts, size, enqueued_at_ms) = (row.next()?, row.next()?, row.next()?, row.next()?);
        let (is_copy, is_due, is_brought_back): (_, bool, _) = (row.next()?, row.next()?, row.next()?);
        if !is_due {
            self.hold_from(key_hash, id);
        }
        self.rows.push(PendingRow {
            identity: Identity { id, enqueued_at_ms, message_id: row.next::<String>()?.into() },
            key_hash,
            is_brought_back,
            lane,
            attempts,
            size,
            is_copy,
            topic,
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

fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text)
        .map_err(|error| Error::new(ErrorKind::Database, format!("the outbox's read gave unexpected JSON: {error}")))
}

/// An open transaction that may hold an id of PostgreSQL's outbox.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Writer {
    /// `None` stands for a prepared transaction, whose name may have changed.
    pub name: Option<String>,
    /// It has one once it has written anything.
    pub transaction_id: Option<TransactionId>,
}

/// An INSERT takes this lock before it draws an id, which is before it has a transaction id, and
/// keeps it until its row is visible.
pub(crate) async fn writers(db: &mut dyn Session) -> Result<Vec<Writer>> {
    // A transaction's own id is older than those of its savepoints. pg_locks has only an id's lower half.
    let select = sql("WITH held AS MATERIALIZED (SELECT * FROM pg_locks WHERE mode IN ('RowExclusiveLock', 'ExclusiveLock')),
              recent AS (SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint AS id)
         SELECT CASE WHEN pid IS NOT NULL THEN virtualtransaction END,
                (SELECT min(recent.id + (transactionid::text::bigint - recent.id)::bit(32)::integer) FROM held own, recent
                 WHERE own.virtualtransaction = writer.virtualtransaction AND own.locktype = 'transactionid' AND own.granted)
         FROM held writer WHERE relation = 'oncebox_outbox'::regclass AND mode = 'RowExclusiveLock'");
    db.rows(select, |row| Ok(Writer { name: row.next()?, transaction_id: row.next()? })).await
}

/// Looks at up to `limit` rows with ids in `range`. Returns the last one's id if more may follow, and whether a read should have
/// returned one of them.
pub(crate) async fn find_missed(
    db: &mut dyn Session,
    range: RangeInclusive<i64>,
    limit: u32,
    lanes: &[Lane],
    loaded: Vec<i64>,
) -> Result<(Option<i64>, bool)> {
    let select =
        sql("SELECT CASE WHEN count(*) = ? THEN max(id) END, count(CASE WHEN is_unread AND NOT id {in} ? THEN 1 END)
         FROM (SELECT id, set_aside = 0 AND state = 'PENDING' AND (? >> {lane}) & 1 = 1 AS is_unread
               FROM oncebox_outbox o WHERE id BETWEEN ? AND ? ORDER BY id LIMIT ?) passed");
    let select =
        select.bind(limit).bind(loaded).bind(lane_mask(lanes)).bind(*range.start()).bind(*range.end()).bind(limit);
    Ok(db.first(select, |row| Ok((row.next()?, row.next()?))).await?.unwrap_or_default())
}
