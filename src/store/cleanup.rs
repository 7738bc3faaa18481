//! Removes what is past its retention, a small batch at a time. It waits for no row's lock.

use super::by_id::{ById, by_id};
use super::{Row, Session, horizon, sql};
use crate::Result;

const BATCH: u32 = 2000;

/// A table whose ids rise with time, so that a walk can stop at the first batch of young rows.
pub(crate) struct Log {
    table: &'static str,
    began: &'static str,
    ended: &'static str,
    delete: ById,
}

pub(crate) const ARCHIVE: Log = Log {
    table: "oncebox_outbox_archive",
    began: "enqueued_at",
    ended: "sent_at",
    delete: by_id!("oncebox_outbox_archive"),
};
pub(crate) const ALERTS: Log =
    Log { table: "oncebox_alert", began: "created_at", ended: "delivered_at", delete: by_id!("oncebox_alert") };

#[derive(Clone, Copy)]
pub(crate) struct Rule {
    /// In epoch milliseconds. What ended up to then has expired.
    pub cutoff: i64,
    pub only_count: bool,
}

pub(crate) struct Batch<Place> {
    pub removed: usize,
    /// Where the next batch starts, unless this was the last.
    pub next: Option<Place>,
}

pub(crate) async fn log_batch(db: &mut dyn Session, log: &Log, rule: Rule, after: i64) -> Result<Batch<i64>> {
    let Log { table, began, ended, delete } = *log;
    let select = sql(format!(
        "SELECT id, {{millis {began}}}, {{millis {ended}}} FROM {table} {{by PRIMARY}} WHERE id > ? ORDER BY id LIMIT ?"
    ));
    let rows: Vec<(i64, i64, Option<i64>)> =
        db.rows(select.bind(after).bind(BATCH), |row| Ok((row.next()?, row.next()?, row.next()?))).await?;
    let next = rows.last().map(|&(id, ..)| id).filter(|_| rows.iter().any(|&(_, began, _)| began <= rule.cutoff));
    let is_expired = |(.., ended): &&(i64, i64, Option<i64>)| ended.is_some_and(|ended| ended <= rule.cutoff);
    let expired: Vec<i64> = rows.iter().filter(is_expired).map(|&(id, ..)| id).collect();
    if rule.only_count || expired.is_empty() {
        return Ok(Batch { removed: expired.len(), next });
    }
    let lock = sql(format!("SELECT id FROM {table} {{by PRIMARY}} WHERE id {{in}} ? FOR UPDATE SKIP LOCKED"));
    let ours = db.rows(lock.bind(expired), Row::next).await?;
    Ok(Batch { removed: db.delete_ids(delete, ours).await?, next })
}

/// Walks one consumer's ids for one topic. The horizon moves in the same transaction.
pub(crate) async fn inbox_batch(
    db: &mut dyn Session,
    (consumer, topic): (&str, &str),
    rule: Rule,
    after: &str,
) -> Result<Batch<String>> {
    let last = sql("SELECT max(message_id) FROM (
             SELECT message_id FROM oncebox_inbox WHERE consumer = ? AND topic = ? AND message_id > ?
             ORDER BY message_id LIMIT ?) batch");
    let last = db.value::<Option<String>>(last.bind(consumer).bind(topic).bind(after).bind(BATCH)).await?;
    let Some(last) = last.flatten() else { return Ok(Batch { removed: 0, next: None }) };
    let expired = sql("SELECT message_id, {millis updated_at} FROM oncebox_inbox
         WHERE consumer = ? AND topic = ? AND message_id > ? AND message_id <= ?
           AND state = 'DONE' AND {millis updated_at} <= ?");
    let expired = expired.push(if rule.only_count { "" } else { " FOR UPDATE SKIP LOCKED" });
    let expired = expired.bind(consumer).bind(topic).bind(after).bind(&last).bind(rule.cutoff);
    let (ids, times): (Vec<String>, Vec<i64>) =
        db.rows(expired, |row| Ok((row.next::<String>()?, row.next::<i64>()?))).await?.into_iter().unzip();
    if let Some(newest) = times.into_iter().max().filter(|_| !rule.only_count) {
        horizon::raise(db, consumer, topic, newest).await?;
        let delete = sql(db.dialect().pick(
            "DELETE FROM oncebox_inbox
             WHERE message_id = ANY (ARRAY(SELECT jsonb_array_elements_text(?))) AND consumer = ? AND topic = ?",
            "DELETE i FROM json_table(?, '$[*]' COLUMNS (
                 id varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin PATH '$')) listed
             STRAIGHT_JOIN oncebox_inbox i {by PRIMARY} ON consumer = ? AND topic = ? AND message_id = listed.id",
        ));
        db.execute(delete.bind_json(Some(&serde_json::json!(ids).to_string())).bind(consumer).bind(topic)).await?;
    }
    Ok(Batch { removed: ids.len(), next: Some(last) })
}

/// Each consumer and topic that has inbox rows, at one index probe each.
pub(crate) async fn inbox_scopes(db: &mut dyn Session) -> Result<Vec<(String, String)>> {
    let (mut scopes, mut consumer, mut topic) = (Vec::new(), String::new(), String::new());
    let scope = |row: &mut Row| Ok((row.next()?, row.next()?));
    loop {
        let same =
            sql("SELECT consumer, topic FROM oncebox_inbox WHERE consumer = ? AND topic > ? ORDER BY topic LIMIT 1");
        let other =
            sql("SELECT consumer, topic FROM oncebox_inbox WHERE consumer > ? ORDER BY consumer, topic LIMIT 1");
        let next = match db.first(same.bind(&consumer).bind(&topic), scope).await? {
            None => db.first(other.bind(&consumer), scope).await?,
            found => found,
        };
        let Some(next) = next else { return Ok(scopes) };
        scopes.push(next.clone());
        (consumer, topic) = next;
    }
}
