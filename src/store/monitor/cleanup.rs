//! This module deletes archived events, delivered alerts, history entries and inbox ids that are past their retention.
//!
//! It works a small batch at a time and waits for no row's lock, so it never holds up a relay or a consumer.

use crate::Result;
use crate::driver::{Dialect, Row, Session, Statement, json, sql};
use crate::store::by_id::delete_by_id;
use crate::store::inbox::horizon;

const BATCH: u32 = 2000;

/// A table whose ids rise with time, so that a walk can stop at the first batch of young rows.
pub(crate) struct Log {
    table: fn() -> Statement<'static>,
    /// The column with the time when a row was written.
    began: fn() -> Statement<'static>,
    /// The column with the time from which a row's retention counts. While it is NULL the row stays.
    ended: fn() -> Statement<'static>,
}

pub(crate) const ARCHIVE: Log =
    Log { table: || sql!("oncebox_outbox_archive"), began: || sql!("enqueued_at"), ended: || sql!("sent_at") };
pub(crate) const ALERTS: Log =
    Log { table: || sql!("oncebox_alert"), began: || sql!("created_at"), ended: || sql!("delivered_at") };
pub(crate) const HISTORY: Log =
    Log { table: || sql!("oncebox_history"), began: || sql!("created_at"), ended: || sql!("created_at") };

#[derive(Clone, Copy)]
pub(crate) struct Rule {
    /// In epoch milliseconds. What ended up to then has expired.
    pub cutoff: i64,
    pub only_count: bool,
}

pub(crate) struct Batch<Cursor> {
    pub removed: usize,
    /// Where the next batch starts, unless this was the last.
    pub next: Option<Cursor>,
}

/// Deletes the expired rows among the next batch after the id `after`.
pub(crate) async fn log_batch(db: &mut dyn Session, log: &Log, rule: Rule, after: i64) -> Result<Batch<i64>> {
    let Log { table, began, ended } = *log;
    let select = sql!(
        "SELECT id, {millis ?}, {millis ?} FROM ? {by PRIMARY} WHERE id > ? ORDER BY id LIMIT ?",
        began(),
        ended(),
        table(),
        after,
        BATCH
    );
    let rows: Vec<(i64, i64, Option<i64>)> =
        db.rows(select.uncached(), |row| Ok((row.next()?, row.next()?, row.next()?))).await?;
    let next = rows.last().map(|&(id, ..)| id).filter(|_| rows.iter().any(|&(_, began, _)| began <= rule.cutoff));
    let is_expired = |(.., ended): &&(i64, i64, Option<i64>)| ended.is_some_and(|ended| ended <= rule.cutoff);
    let expired: Vec<i64> = rows.iter().filter(is_expired).map(|&(id, ..)| id).collect();
    if rule.only_count || expired.is_empty() {
        return Ok(Batch { removed: expired.len(), next });
    }
    let lock = sql!("SELECT id FROM ? {by PRIMARY} WHERE id {in} ? FOR UPDATE SKIP LOCKED", table(), expired);
    let locked = db.rows(lock.uncached(), Row::next).await?;
    Ok(Batch { removed: delete_by_id(db, table(), locked).await?, next })
}

/// Deletes the next batch of one consumer's expired ids for one topic. The same transaction raises the horizon,
/// which is the time up to which ids may have been removed.
pub(crate) async fn inbox_batch(
    db: &mut dyn Session,
    (consumer, topic): (&str, &str),
    rule: Rule,
    after: &str,
) -> Result<Batch<String>> {
    let Some(last) = last_id_of_batch(db, (consumer, topic), after).await? else {
        return Ok(Batch { removed: 0, next: None });
    };
    let expired = sql!(
        "SELECT message_id, {millis updated_at} FROM oncebox_inbox
         WHERE consumer = ? AND topic = ? AND message_id > ? AND message_id <= ?
           AND state = 'DONE' AND {millis updated_at} <= ?",
        consumer,
        topic,
        after,
        &last,
        rule.cutoff
    );
    let expired = if rule.only_count { expired } else { sql!("? FOR UPDATE SKIP LOCKED", expired) };
    let (ids, times): (Vec<String>, Vec<i64>) =
        db.rows(expired.uncached(), |row| Ok((row.next::<String>()?, row.next::<i64>()?))).await?.into_iter().unzip();
    if let Some(newest) = times.into_iter().max().filter(|_| !rule.only_count) {
        horizon::raise(db, consumer, topic, newest).await?;
        let listed = serde_json::json!(ids).to_string();
        let delete = match db.dialect() {
            Dialect::Postgres => sql!(
                "DELETE FROM oncebox_inbox
                 WHERE message_id = ANY (ARRAY(SELECT jsonb_array_elements_text(?))) AND consumer = ? AND topic = ?",
                json(&*listed),
                consumer,
                topic
            ),
            Dialect::Mysql => sql!(
                "DELETE i FROM json_table(?, '$[*]' COLUMNS (
                     id varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin PATH '$')) listed
                 STRAIGHT_JOIN oncebox_inbox i {by PRIMARY} ON consumer = ? AND topic = ? AND message_id = listed.id",
                json(&*listed),
                consumer,
                topic
            ),
        };
        db.execute(delete).await?;
    }
    Ok(Batch { removed: ids.len(), next: Some(last) })
}

/// Where the batch of inbox rows that follows the id `after` ends, unless no row follows.
pub(in crate::store) async fn last_id_of_batch(
    db: &mut dyn Session,
    (consumer, topic): (&str, &str),
    after: &str,
) -> Result<Option<String>> {
    let last = sql!(
        "SELECT max(message_id) FROM (
             SELECT message_id FROM oncebox_inbox WHERE consumer = ? AND topic = ? AND message_id > ?
             ORDER BY message_id LIMIT ?) batch",
        consumer,
        topic,
        after,
        BATCH
    );
    Ok(db.value::<Option<String>>(last).await?.flatten())
}

/// Each consumer and topic that has inbox rows, at one index probe each.
pub(crate) async fn inbox_scopes(db: &mut dyn Session) -> Result<Vec<(String, String)>> {
    let (mut scopes, mut consumer, mut topic) = (Vec::new(), String::new(), String::new());
    let scope = |row: &mut Row| Ok((row.next()?, row.next()?));
    loop {
        let same = sql!(
            "SELECT consumer, topic FROM oncebox_inbox WHERE consumer = ? AND topic > ? ORDER BY topic LIMIT 1",
            &consumer,
            &topic
        );
        let other = sql!(
            "SELECT consumer, topic FROM oncebox_inbox WHERE consumer > ? ORDER BY consumer, topic LIMIT 1",
            &consumer
        );
        let next = match db.first(same, scope).await? {
            None => db.first(other, scope).await?,
            found => found,
        };
        let Some(next) = next else { return Ok(scopes) };
        scopes.push(next.clone());
        (consumer, topic) = next;
    }
}
