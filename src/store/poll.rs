//! A relay's read of the outbox, and what tells it where the next read may start.

use std::ops::RangeInclusive;

use foldhash::HashMap;
use serde::Deserialize;

use super::lanes::{Lane, lane_mask};
use super::pending::{Identity, KeyHash, PendingRow};
use super::{Dialect, Row, Session, Statement, sql};
use crate::{Error, ErrorKind, Result};

/// How many ids [`ids_left_out`] looks at in one statement.
const IDS_PER_LOOK: i64 = 65_536;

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
    /// For those of their keys that are held, the lowest id that is DEAD, set aside or not due yet.
    pub held_from: HashMap<KeyHash, i64>,
}

// The same three kinds of row as from PostgreSQL's `oncebox_read_outbox`. The blobs are joined last, or MySQL
// would copy them into a temporary table. An ORDER BY with fewer columns would sort all of a key's rows.
macro_rules! mysql_read {
    ($skipped:literal) => {
        concat!(
            "WITH events AS (
                 SELECT id, key_hash, sum(size) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - size AS bytes_before
                 FROM (SELECT id, size, {key-hash} AS key_hash FROM oncebox_outbox o {by oncebox_outbox_set_aside}
                       WHERE set_aside = 0 AND state = 'PENDING' ",
            $skipped,
            "            AND (? >> lane) & 1 = 1 AND id NOT IN ? AND NOT find_in_set(topic, ?) AND topic = coalesce(?, topic)
                         AND (? OR {key-hash} NOT IN ?) AND (? OR {key-hash} IN ?)
                       ORDER BY id LIMIT ?) oldest)
             SELECT NULL, o.id, key_hash, topic, lane, attempts, size, {millis coalesce(first_enqueued_at, enqueued_at)},
                    first_enqueued_at IS NOT NULL, retry_at IS NULL OR retry_at <= {now}, false, message_id, event_type,
                    message_key, CASE WHEN size <= ? THEN payload END, CASE WHEN size <= ? THEN headers END
             FROM events STRAIGHT_JOIN oncebox_outbox o {by PRIMARY} ON o.id = events.id WHERE bytes_before < ?
             UNION ALL
             SELECT NULL, (SELECT id FROM oncebox_outbox {by oncebox_outbox_set_aside}
                           WHERE set_aside = key_hash AND state = 'PENDING' ORDER BY set_aside, state, id LIMIT 1) AS holder,
                    key_hash, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL
             FROM (SELECT DISTINCT key_hash FROM events
                   WHERE (SELECT 1 FROM oncebox_outbox {by oncebox_outbox_set_aside} WHERE set_aside > 0 LIMIT 1)) k
             HAVING holder IS NOT NULL
             UNION ALL
             SELECT NULL, (SELECT min(dead.id) FROM oncebox_outbox o {by PRIMARY}
                           STRAIGHT_JOIN oncebox_outbox dead {by oncebox_outbox_refused}
                               ON dead.refused_key = crc32(o.message_key) AND dead.state = 'DEAD'
                              AND dead.message_key = o.message_key AND dead.topic = o.topic
                           WHERE o.id = k.id) AS holder,
                    key_hash, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL
             FROM (SELECT key_hash, min(id) AS id FROM events
                   WHERE ? AND (SELECT 1 FROM oncebox_outbox {by oncebox_outbox_refused} WHERE refused_key >= 0 LIMIT 1)
                   GROUP BY key_hash) k
             HAVING holder IS NOT NULL
             UNION ALL
             SELECT cast(json_object('origin', {server}, 'has_set_aside', (
                        SELECT 1 FROM oncebox_outbox {by oncebox_outbox_set_aside} WHERE set_aside > 0 LIMIT 1
                    ) IS NOT NULL) AS char),
                    NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL"
        )
    };
}

/// Returns the oldest rows that are neither DEAD nor set aside, and what holds their keys, from one snapshot.
pub(crate) async fn read(db: &mut dyn Session, read: Read<'_>) -> Result<Found> {
    let Filter { only_topic, only_keys, left_out_topics, left_out_keys } = read.filter;
    let left_out_topics = left_out_topics.join(",");
    let among = |select| {
        Statement::bind(select, lane_mask(read.lanes))
            .bind(read.loaded)
            .bind(&left_out_topics)
            .bind(only_topic.as_deref())
    };
    let select = match db.dialect() {
        Dialect::Postgres => {
            let select = sql("SELECT * FROM oncebox_read_outbox(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
            among(select.bind(read.floor).bind(read.highest_floor).bind(read.open_writers))
                .bind(left_out_keys)
                .bind(only_keys)
                .bind(read.max_rows)
        }
        Dialect::Mysql => {
            let select = match &read.skipped[..] {
                [] => sql(mysql_read!("")),
                skipped => sql(mysql_read!("SKIPPED").replace("SKIPPED", &outside(skipped))),
            };
            let select = among(select).bind(left_out_keys.is_empty()).bind(left_out_keys);
            select
                .bind(only_keys.is_empty())
                .bind(only_keys)
                .bind(read.max_rows)
                .bind(read.max_bytes)
                .bind(read.max_bytes)
        }
    };
    let mut found = Found::default();
    for mut row in db.load_rows(select.bind(read.max_bytes).bind(read.hold_key_behind_dead)).await? {
        found.take_in(&mut row)?;
    }
    found.rows.sort_unstable_by_key(|row| row.identity.id);
    Ok(found)
}

fn outside(ranges: &[RangeInclusive<i64>]) -> String {
    ranges.iter().map(|range| format!(" AND id NOT BETWEEN {} AND {}", range.start(), range.end())).collect()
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

/// On MySQL, the ids that `filter` leaves out, in order, within a stretch that starts at the first row
/// after `after` that a read would walk. Returns them with the stretch's end, or `None` if there is no such row.
pub(crate) async fn ids_left_out(
    db: &mut dyn Session,
    filter: &Filter,
    after: i64,
    skipped: &[RangeInclusive<i64>],
) -> Result<Option<(Vec<i64>, i64)>> {
    // PostgreSQL has its floor.
    if db.dialect() == Dialect::Postgres {
        return Ok(None);
    }
    let first = sql("SELECT id FROM oncebox_outbox {by oncebox_outbox_set_aside}
         WHERE set_aside = 0 AND state = 'PENDING' AND id > ?");
    let first = first.push(&outside(skipped)).push(" ORDER BY id LIMIT 1").bind(after);
    let Some(first) = db.value::<i64>(first).await? else { return Ok(None) };
    let (last, topics) = (first.saturating_add(IDS_PER_LOOK), filter.left_out_topics.join(","));
    let select = sql("SELECT cast(coalesce(json_arrayagg(id), '[]') AS char) FROM oncebox_outbox o {by PRIMARY}
         WHERE id BETWEEN ? AND ? AND (find_in_set(topic, ?) OR {key-hash} IN ?)");
    let listed = db.value::<String>(select.bind(first).bind(last).bind(&topics).bind(filter.left_out_keys.clone()));
    let mut ids: Vec<i64> = from_json(&listed.await?.unwrap_or_default())?;
    ids.sort_unstable();
    Ok(Some((ids, last)))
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
