//! This module sets aside the outbox rows that must wait, so that no read walks them, and later brings them back.
//!
//! A row that is set aside holds the later rows of its key, which each read checks in its own snapshot.
//! So any relay may set aside or bring back any row at any time, even one that has lost its lease.

use super::lanes::{Lane, lane_mask};
use super::pending::{IDS_PER_STATEMENT, KeyHash};
use crate::Result;
use crate::driver::{Dialect, Row, Session, Statement, sql};

/// The oldest of a key's rows that are set aside.
#[derive(Debug, Clone)]
pub(crate) struct FirstSetAside {
    pub key_hash: KeyHash,
    pub topic: String,
    /// It is in one of this relay's lanes, its backoff is over, and no DEAD row holds it.
    pub may_go_on: bool,
}

pub(crate) async fn set_aside(db: &mut dyn Session, ids: Vec<i64>) -> Result<()> {
    for ids in ids.chunks(IDS_PER_STATEMENT) {
        let update =
            sql!("UPDATE oncebox_outbox o {by PRIMARY} SET set_aside = {key-hash} WHERE id {in} ?", ids.to_vec());
        db.execute(update).await?;
    }
    Ok(())
}

/// For PostgreSQL: sets aside up to `limit` of the DEAD rows that are not.
pub(crate) async fn set_dead_aside(db: &mut dyn Session, limit: u32) -> Result<()> {
    let select = sql!(
        "SELECT id FROM oncebox_outbox WHERE set_aside BETWEEN 0 AND 0 AND state = 'DEAD'
         ORDER BY set_aside, id LIMIT ? FOR UPDATE SKIP LOCKED",
        limit
    );
    let ids = db.rows(select, Row::next).await?;
    set_aside(db, ids).await
}

/// Lists about `limit` keys in the order of their hashes, from `first` on, at a cost that does not grow with their
/// rows. Returns them with the last one if more may follow.
pub(crate) async fn heads(
    db: &mut dyn Session,
    first: KeyHash,
    limit: u32,
    lanes: &[Lane],
    hold_key_behind_dead: bool,
) -> Result<(Vec<FirstSetAside>, Option<KeyHash>)> {
    let first = first.max(1);
    let select = |is_same_key: Statement<'static>, heads: Statement<'static>| {
        sql!(
            "SELECT o.set_aside, o.topic,
                    (? >> {lane}) & 1 = 1 AND (o.retry_at IS NULL OR o.retry_at <= {now}) AND (NOT ? OR (
                        SELECT 1 FROM oncebox_outbox dead {by oncebox_outbox_refused}
                        WHERE ? AND dead.message_key = o.message_key AND dead.topic = o.topic
                          AND dead.state = 'DEAD' AND dead.id - o.id < 0 LIMIT 1) IS NULL)
             FROM ?",
            lane_mask(lanes),
            hold_key_behind_dead,
            is_same_key,
            heads
        )
    };
    let head = |row: &mut Row| Ok(FirstSetAside { key_hash: row.next()?, topic: row.next()?, may_go_on: row.next()? });
    match db.dialect() {
        Dialect::Postgres => {
            let is_same_key =
                sql!("dead.attempts > 0 AND substr(dead.message_key, 1, 2000) = substr(o.message_key, 1, 2000)");
            let heads = sql!(
                "(WITH RECURSIVE head AS (
                      (SELECT id, set_aside, topic, message_key, retry_at FROM oncebox_outbox
                       WHERE set_aside >= ? AND set_aside <> 0 AND state = 'PENDING' ORDER BY set_aside, id LIMIT 1)
                      UNION ALL
                      SELECT next.* FROM head, LATERAL (
                          SELECT id, set_aside, topic, message_key, retry_at FROM oncebox_outbox
                          WHERE set_aside > head.set_aside AND set_aside <> 0 AND state = 'PENDING'
                          ORDER BY set_aside, id LIMIT 1) next)
                  SELECT * FROM head LIMIT ?) o",
                first,
                limit
            );
            let heads = db.rows(select(is_same_key, heads), head).await?;
            let stopped_at = heads.last().filter(|_| heads.len() == limit as usize).map(|last| last.key_hash);
            Ok((heads, stopped_at))
        }
        Dialect::Mysql => {
            let (ids, stopped_at) = first_ids_on_mysql(db, first, limit).await?;
            let is_same_key = sql!("dead.refused_key = crc32(o.message_key)");
            let heads =
                sql!("oncebox_outbox o {by PRIMARY} WHERE o.id IN ? AND o.set_aside > 0 ORDER BY o.set_aside", ids);
            Ok((db.rows(select(is_same_key, heads), head).await?, stopped_at))
        }
    }
}

/// MySQL jumps from key to key only if its statistics favour that, and otherwise walks every row. So this
/// reads a few pages of the index, each of which starts behind the last key of the one before.
async fn first_ids_on_mysql(
    db: &mut dyn Session,
    mut first: KeyHash,
    limit: u32,
) -> Result<(Vec<i64>, Option<KeyHash>)> {
    const MOST_PAGES: usize = 8;
    let mut ids = Vec::new();
    for _ in 0..MOST_PAGES {
        let page = sql!(
            "SELECT set_aside, id FROM oncebox_outbox {by oncebox_outbox_set_aside}
             WHERE set_aside >= ? AND state = 'PENDING' ORDER BY set_aside, state, id LIMIT ?",
            first,
            limit
        );
        let mut page: Vec<(KeyHash, i64)> = db.rows(page, |row| Ok((row.next()?, row.next()?))).await?;
        let next = page.last().filter(|_| page.len() == limit as usize).and_then(|(key, _)| key.checked_add(1));
        page.dedup_by_key(|(key, _)| *key);
        ids.extend(page.into_iter().map(|(_, id)| id));
        let Some(next) = next else { return Ok((ids, None)) };
        first = next;
        if ids.len() >= limit as usize {
            break;
        }
    }
    Ok((ids, Some(first - 1)))
}

/// Brings back up to `limit` rows of these keys: key after key, and oldest first. If that
/// many were there, returns the last one's key, which may have more.
pub(crate) async fn bring_back(db: &mut dyn Session, keys: Vec<KeyHash>, limit: u32) -> Result<Option<KeyHash>> {
    let select = match db.dialect() {
        Dialect::Postgres => sql!(
            "SELECT id, key FROM unnest(?) key, LATERAL (
                 SELECT id FROM oncebox_outbox
                 WHERE set_aside BETWEEN key AND key AND set_aside <> 0 AND state = 'PENDING'
                 ORDER BY set_aside, id OFFSET 0) oldest LIMIT ?",
            keys,
            limit
        ),
        Dialect::Mysql => sql!(
            "SELECT id, set_aside FROM oncebox_outbox {by oncebox_outbox_set_aside}
             WHERE set_aside IN ? AND state = 'PENDING' ORDER BY set_aside, state, id LIMIT ?",
            keys,
            limit
        ),
    };
    let rows: Vec<(i64, KeyHash)> = db.rows(select, |row| Ok((row.next()?, row.next()?))).await?;
    let ids: Vec<_> = rows.iter().map(|&(id, _)| id).collect();
    let update = match db.dialect() {
        // PostgreSQL's reads have passed these ids, and find the rows by the -1.
        Dialect::Postgres => sql!("UPDATE oncebox_outbox SET set_aside = -1 WHERE id {in} ?", ids),
        Dialect::Mysql => sql!("UPDATE oncebox_outbox {by PRIMARY} SET set_aside = 0 WHERE id {in} ?", ids),
    };
    db.execute(update).await?;
    Ok(rows.last().filter(|_| rows.len() == limit as usize).map(|&(_, key)| key))
}
