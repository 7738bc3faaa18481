//! Lists and counts held keys, which are the keys that have rows in the queue.
//!
//! Only the oldest row of a key can run, so that row alone says when the key is due. Nothing here takes a lock.

use std::time::Duration;

use crate::Result;
use crate::driver::{Dialect, Session, sql};
use crate::model::queue::KeyId;

/// One held key, as the sweeper sees it.
pub(crate) struct HeldKey {
    pub key: KeyId,
    pub consumer: String,
    pub topic: String,
    /// How long until its oldest row is due, which is negative if that is past. `None` behind a dead letter.
    pub due_in_ms: Option<i64>,
}

/// Lists held keys after `after`, at one index probe for each key however long its queue is.
pub(crate) async fn list(db: &mut dyn Session, after: &[u8], limit: u32) -> Result<Vec<HeldKey>> {
    let select = match db.dialect() {
        Dialect::Postgres => sql!(
            "WITH RECURSIVE head AS (
                 (SELECT key_id, consumer, topic, phase, due_at FROM oncebox_queue
                  WHERE key_id > ? ORDER BY key_id, seq LIMIT 1)
                 UNION ALL
                 SELECT next.* FROM head, LATERAL (
                     SELECT key_id, consumer, topic, phase, due_at FROM oncebox_queue
                     WHERE key_id > head.key_id ORDER BY key_id, seq LIMIT 1) next)
             SELECT key_id, consumer, topic, CASE WHEN phase <> 'DEAD' THEN {millis due_at} - {millis {now}} END
             FROM head LIMIT ?",
            after,
            limit,
        ),
        Dialect::Mysql => sql!(
            "SELECT key_id, consumer, topic, CASE WHEN phase <> 'DEAD' THEN {millis due_at} - {millis {now}} END
             FROM (SELECT min(seq) AS seq FROM oncebox_queue WHERE key_id > ?
                   GROUP BY key_id ORDER BY key_id LIMIT ?) head
             STRAIGHT_JOIN oncebox_queue q ON q.seq = head.seq ORDER BY key_id",
            after,
            limit,
        ),
    };
    db.rows(select, |row| {
        Ok(HeldKey { key: row.next()?, consumer: row.next()?, topic: row.next()?, due_in_ms: row.next()? })
    })
    .await
}

/// Counts the consumer's keys whose oldest row is due.
pub(crate) async fn count_due_keys(db: &mut dyn Session, consumer: &str) -> Result<u64> {
    let select = sql!(
        "SELECT count(*) FROM (SELECT min(seq) AS seq FROM oncebox_queue WHERE consumer = ? GROUP BY key_id) head
         JOIN oncebox_queue q ON q.seq = head.seq WHERE phase <> 'DEAD' AND due_at <= {now}",
        consumer,
    );
    Ok(db.value(select).await?.unwrap_or_default())
}

/// Counts the keys of a topic whose message has begun to fail within `time`, among the queue's newest rows.
pub(crate) async fn count_newly_failing(
    db: &mut dyn Session,
    consumer: &str,
    topic: &str,
    time: Duration,
) -> Result<u32> {
    let select = sql!(
        "SELECT count(DISTINCT key_id) FROM (
             SELECT key_id, consumer, topic, phase, attempts, queued_at FROM oncebox_queue ORDER BY seq DESC LIMIT 2000
         ) newest
         WHERE consumer = ? AND topic = ? AND phase = 'RUN' AND attempts > 0 AND queued_at > {now} - ?",
        consumer,
        topic,
        time
    );
    Ok(db.value(select).await?.unwrap_or_default())
}
