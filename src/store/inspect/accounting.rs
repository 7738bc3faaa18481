//! What `verify` reads: a producer's sent events, and what a consumer's inbox says of them.

use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};
use serde_json::json;

use crate::Result;
use crate::store::{Row, Session, sql};

/// The archive has no index by topic, so it is walked by id, this many rows at a time.
const ARCHIVE_WINDOW: u32 = 5000;

pub(crate) struct SentEvent {
    pub message_id: String,
    pub partition: i32,
    pub offset: i64,
    pub enqueued_at: DateTime<Utc>,
}

/// The topic's events among the next rows after an id, and the last id looked at, unless there was none.
pub(crate) async fn sent_events(
    db: &mut dyn Session,
    topic: &str,
    after: i64,
    enqueued_since_ms: i64,
    sent_by_ms: i64,
) -> Result<(Vec<SentEvent>, Option<i64>)> {
    let last =
        sql("SELECT max(id) FROM (SELECT id FROM oncebox_outbox_archive WHERE id > ? ORDER BY id LIMIT ?) batch");
    let last = db.value::<Option<i64>>(last.bind(after).bind(ARCHIVE_WINDOW)).await?.flatten();
    let select = sql("SELECT message_id, kafka_partition, kafka_offset, {millis enqueued_at}
         FROM oncebox_outbox_archive {by PRIMARY}
         WHERE id > ? AND id <= ? AND topic = ? AND NOT is_copy AND {millis enqueued_at} >= ? AND {millis sent_at} <= ?
         ORDER BY id");
    let select = select.bind(after).bind(last).bind(topic).bind(enqueued_since_ms).bind(sent_by_ms);
    let event = |row: &mut Row| {
        Ok(SentEvent { message_id: row.next()?, partition: row.next()?, offset: row.next()?, enqueued_at: row.next()? })
    };
    Ok((db.rows(select, event).await?, last))
}

/// The index and the state of each id that is not DONE. One that the inbox lacks has no state.
pub(crate) async fn not_done(
    db: &mut dyn Session,
    consumer: &str,
    topic: &str,
    ids: &[&str],
) -> Result<Vec<(usize, Option<String>)>> {
    // OFFSET 0 keeps each id a probe of the primary key, whatever the statistics say.
    let select = sql(db.dialect().pick(
        r#"SELECT number - 1, state FROM jsonb_array_elements_text(?) WITH ORDINALITY listed (id, number)
           LEFT JOIN LATERAL (
               SELECT state FROM oncebox_inbox WHERE consumer = ? AND topic = ? AND message_id = id COLLATE "C" OFFSET 0
           ) known ON true
           WHERE state IS DISTINCT FROM 'DONE' ORDER BY number"#,
        "SELECT cast(number AS SIGNED) - 1, state FROM json_table(?, '$[*]' COLUMNS (
             number FOR ORDINALITY, id varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin PATH '$')) listed
         LEFT JOIN oncebox_inbox {by PRIMARY} ON consumer = ? AND topic = ? AND message_id = listed.id
         WHERE NOT state <=> 'DONE' ORDER BY number",
    ));
    let ids = json!(ids).to_string();
    db.rows(select.bind_json(Some(&ids)).bind(consumer).bind(topic), |row| {
        Ok((row.next::<u32>()? as usize, row.next()?))
    })
    .await
}

/// Cleanup may have removed the id of a message that was enqueued up to this time.
pub(crate) async fn horizon(db: &mut dyn Session, consumer: &str, topic: &str) -> Result<Option<SystemTime>> {
    let select = sql("SELECT epoch_ms FROM oncebox_horizon WHERE consumer = ? AND topic = ?");
    let since_epoch: Option<Duration> = db.value(select.bind(consumer).bind(topic)).await?;
    Ok(since_epoch.and_then(|time| SystemTime::UNIX_EPOCH.checked_add(time)))
}
