//! The relay's side of the outbox: reading pending rows and counting their refusals.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use super::lanes::{Lane, lane_list};
use super::{Dialect, Row, Session, Statement, sql};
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

#[derive(Debug, Clone, Default)]
pub(crate) struct PendingRow {
    pub identity: Identity,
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

pub(crate) struct Read<'a> {
    /// Only higher ids are read. It is 0 unless earlier reads brought a [`Survey`].
    pub floor: i64,
    pub lanes: &'a [Lane],
    /// Rows that the relay has in memory already.
    pub loaded: Vec<i64>,
    /// Valid topic names, which have no commas.
    pub left_out_topics: Vec<String>,
    pub max_rows: u32,
    pub max_bytes: u32,
    pub hold_key_behind_dead: bool,
}

/// What a read's snapshot shows of the whole table.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Survey {
    /// The highest id above the floor.
    pub top: Option<i64>,
    /// Changes whenever a row that was not sendable may have become so.
    pub landmark: i64,
}

// The blobs are joined last, or MySQL would copy them into a temporary table.
const MYSQL_READ: &str = "
    SELECT o.id, lane, attempts, size, {millis coalesce(first_enqueued_at, enqueued_at)}, first_enqueued_at IS NOT NULL,
           topic, message_id, event_type, message_key,
           CASE WHEN size <= ? THEN payload END, CASE WHEN size <= ? THEN headers END
    FROM (
        SELECT id, sum(size) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - size AS bytes_before
        FROM (
            SELECT id, size FROM oncebox_outbox o {by PRIMARY}
            WHERE (? >> lane) & 1 = 1
              AND id NOT IN ? AND NOT find_in_set(topic, ?)
              AND state = 'PENDING' AND (retry_at IS NULL OR retry_at <= {now})
              AND (SELECT 1 FROM oncebox_outbox refused {by oncebox_outbox_refused}
                   WHERE refused.refused_key = crc32(o.message_key)
                     AND refused.message_key = o.message_key AND refused.topic = o.topic AND refused.id < o.id
                     AND CASE refused.state WHEN 'DEAD' THEN ? ELSE refused.retry_at > {now} END
                   LIMIT 1) IS NULL
            ORDER BY id LIMIT ?
        ) oldest
    ) measured STRAIGHT_JOIN oncebox_outbox o {by PRIMARY} ON o.id = measured.id
    WHERE bytes_before < ?";

/// Returns the oldest sendable rows, in id order and from one snapshot. Both limits cut a suffix,
/// so no row comes without the earlier rows of its key.
///
/// MySQL gives no survey, since it does not tell an ordinary user who is writing to a table.
pub(crate) async fn read(db: &mut dyn Session, read: Read<'_>) -> Result<(Vec<PendingRow>, Option<Survey>)> {
    let lane_mask = lane_list(read.lanes).into_iter().fold(0_i64, |mask, lane| mask | 1 << lane);
    let left_out_topics = read.left_out_topics.join(",");
    let among = |select| {
        Statement::bind(select, read.max_bytes)
            .bind(lane_mask)
            .bind(read.loaded)
            .bind(&left_out_topics)
            .bind(read.hold_key_behind_dead)
            .bind(read.max_rows)
    };
    let (survey, found) = match db.dialect() {
        Dialect::Postgres => {
            let select = among(sql("SELECT * FROM oncebox_sendable(?, ?, ?, ?, ?, ?, ?)").bind(read.floor));
            let mut found = db.load_rows(select).await?.into_iter();
            (found.next().map(survey_row).transpose()?, found)
        }
        Dialect::Mysql => {
            let select = among(sql(MYSQL_READ).bind(read.max_bytes)).bind(read.max_bytes);
            (None, db.load_rows(select).await?.into_iter())
        }
    };
    let mut rows = found.map(pending_row).collect::<Result<Vec<_>>>()?;
    rows.sort_unstable_by_key(|row| row.identity.id);
    Ok((rows, survey))
}

fn survey_row(mut row: Row) -> Result<Survey> {
    let (top, _lane, _attempts): (_, Option<i64>, Option<i64>) = (row.next()?, row.next()?, row.next()?);
    Ok(Survey { top, landmark: row.next()? })
}

/// Names the open transactions that may hold an id of PostgreSQL's outbox.
///
/// An INSERT takes this lock before it draws an id, which is before it has a transaction id, and
/// keeps it until its row is visible. `None` stands for a prepared transaction, whose name may have changed.
pub(crate) async fn writers(db: &mut dyn Session) -> Result<Vec<Option<String>>> {
    let select = sql("SELECT CASE WHEN pid IS NOT NULL THEN virtualtransaction END FROM pg_locks
         WHERE relation = 'oncebox_outbox'::regclass AND mode = 'RowExclusiveLock'");
    db.rows(select, Row::next).await
}

fn pending_row(mut row: Row) -> Result<PendingRow> {
    let (id, lane, attempts, size) = (row.next()?, row.next()?, row.next()?, row.next()?);
    let (enqueued_at_ms, is_copy, topic) = (row.next()?, row.next()?, row.next()?);
    Ok(PendingRow {
        identity: Identity { id, enqueued_at_ms, message_id: row.next::<String>()?.into() },
        lane,
        attempts,
        size,
        is_copy,
        topic,
        event_type: row.next()?,
        key: row.next()?,
        payload: row.next()?,
        headers: row.next()?,
    })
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
    pub attempts: u32,
    pub error: String,
}

/// Counts an attempt, and backs the rows off or, with no `retry_in`, makes them DEAD.
///
/// Returns the rows that it changed: not those whose lease is gone or whose attempt is counted already.
pub(crate) async fn charge(
    db: &mut dyn Session,
    relay: &str,
    charge: &Charge,
    retry_in: Option<Duration>,
) -> Result<Vec<i64>> {
    let ours = sql(concat!(
        select_identities!(),
        " AND attempts = ?
          AND EXISTS (SELECT 1 FROM oncebox_lane l WHERE l.lane = {lane} AND relay_id = ? AND expires_at > {now})
         FOR UPDATE SKIP LOCKED"
    ));
    let locked = db.rows(ours.bind(ids(&charge.rows)).bind(charge.attempts).bind(relay), identity_row).await?;
    let refused: HashSet<_> = charge.rows.iter().collect();
    let ids: Vec<_> = locked.iter().filter(|row| refused.contains(row)).map(|row| row.id).collect();
    let update = sql("UPDATE oncebox_outbox {by PRIMARY}
         SET attempts = attempts + 1, last_error = ?, state = ?, retry_at = {now} + ? WHERE id {in} ?");
    let state = if retry_in.is_some() { "PENDING" } else { "DEAD" };
    db.execute(update.bind(&charge.error).bind(state).bind(retry_in.unwrap_or_default()).bind(ids.clone())).await?;
    Ok(ids)
}
