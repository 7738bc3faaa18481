//! Adds messages to the end of their key's queue, one at a time or many at once.
//!
//! The caller first reserves their inbox rows in the same transaction, which also finds the duplicates. Many messages
//! travel as lists, since a database takes longer to prepare a statement with thousands of values than to run it.

use std::collections::BTreeSet;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::columns::phase_name;
use crate::driver::{Dialect, Session, Statement, json, sql};
use crate::model::header;
use crate::model::queue::{KeyId, Progress};
use crate::store::inbox::{self, Identity};
use crate::{Cause, Record, Result};

/// The lists of [`many`] are copies, and on MySQL a third longer. A larger record gains nothing by them.
pub(crate) const LARGEST_AMONG_MANY: usize = 64 << 10;

/// Records the message as QUEUED in the inbox. Returns `false` for a duplicate.
pub(crate) async fn reserve(db: &mut dyn Session, identity: Identity<'_>) -> Result<bool> {
    inbox::insert(db, identity, "QUEUED").await
}

/// Records the messages of one consumer as QUEUED in the inbox, and removes the duplicates from `identities`.
pub(crate) async fn reserve_many(db: &mut dyn Session, identities: &mut BTreeSet<Identity<'_>>) -> Result<()> {
    inbox::insert_all(db, identities, "QUEUED").await
}

/// Appends a message that is due after `wait`.
pub(crate) async fn one(
    db: &mut dyn Session,
    identity: Identity<'_>,
    key: &KeyId,
    record: &Record,
    progress: &Progress,
    wait: Duration,
) -> Result<()> {
    let headers = header::to_json(&record.headers);
    let insert = sql!(
        "INSERT INTO oncebox_queue
             (consumer, topic, message_id, key_id, kafka_partition, kafka_offset, kafka_timestamp,
              message_key, payload, headers, phase, attempts, cause, last_error, due_at)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, {now} + ?)",
        identity.consumer,
        identity.topic,
        identity.message_id,
        &key[..],
        record.partition,
        record.offset,
        record.timestamp_ms,
        record.key(),
        record.payload(),
        json(headers.as_str()),
        phase_name(progress.phase),
        progress.attempts,
        progress.cause.map(Cause::name),
        progress.error.as_deref(),
        wait,
    );
    db.execute(insert).await.map(drop)
}

/// Appends messages that have not run, in this order. Each comes with its id, and all share a partition and a key.
pub(crate) async fn many(
    db: &mut dyn Session,
    consumer: &str,
    key: &KeyId,
    messages: &[(&str, &Record)],
) -> Result<()> {
    let Some((_, first)) = messages.first() else { return Ok(()) };
    let headers = messages.iter().map(|(_, record)| header::to_json(&record.headers));
    match db.dialect() {
        Dialect::Postgres => {
            // The payloads are cut from one value. In the lists, -1 stands for NULL.
            let (mut payloads, [mut offsets, mut timestamps, mut starts, mut lengths]) =
                (Vec::new(), <[Vec<i64>; 4]>::default());
            for (_, record) in messages {
                offsets.push(record.offset);
                timestamps.push(record.timestamp_ms.unwrap_or(-1));
                starts.push(payloads.len() as i64 + 1);
                lengths.push(record.payload().map_or(-1, |payload| payload.len() as i64));
                payloads.extend(record.payload().unwrap_or_default());
            }
            let ids = json_list(messages.iter().map(|(id, _)| serde_json::json!(id).to_string()));
            let headers = json_list(headers);
            let listed = sql!(
                "id, at, nullif(stamp, -1), substr(?, start::integer, nullif(length, -1)::integer), headers
                 FROM ROWS FROM (jsonb_array_elements_text(?), jsonb_array_elements(?),
                                 unnest(?), unnest(?), unnest(?), unnest(?))
                     AS message (id, headers, at, stamp, start, length)",
                &payloads[..],
                json(ids.as_str()),
                json(headers.as_str()),
                offsets,
                timestamps,
                starts,
                lengths,
            );
            db.execute(insert_listed(consumer, key, first, listed)).await.map(drop)
        }
        Dialect::Mysql => {
            let entry = |((id, record), headers): (&(&str, &Record), String)| {
                let payload = record.payload().map(|payload| BASE64_STANDARD.encode(payload));
                format!("[{}, {headers}]", serde_json::json!((id, record.offset, record.timestamp_ms, payload)))
            };
            let entries = json_list(messages.iter().zip(headers).map(entry));
            let listed = sql!(
                "id, at, stamp, from_base64(payload), headers FROM json_table(?, '$[*]' COLUMNS (
                     place FOR ORDINALITY, id varchar(255) CHARACTER SET utf8mb4 PATH '$[0][0]' ERROR ON ERROR,
                     at bigint PATH '$[0][1]', stamp bigint PATH '$[0][2]',
                     payload longtext CHARACTER SET ascii PATH '$[0][3]' ERROR ON ERROR,
                     headers json PATH '$[1]')) message
                 ORDER BY place",
                json(entries.as_str()),
            );
            db.execute(insert_listed(consumer, key, first, listed)).await.map(drop)
        }
    }
}

/// `listed` continues the SELECT with the five columns that differ from row to row, and with its FROM.
fn insert_listed<'a>(consumer: &'a str, key: &'a KeyId, first: &'a Record, listed: Statement<'a>) -> Statement<'a> {
    sql!(
        "INSERT INTO oncebox_queue (consumer, topic, key_id, kafka_partition, message_key, phase,
                                    message_id, kafka_offset, kafka_timestamp, payload, headers)
         SELECT ?, ?, ?, ?, ?, 'RUN', ?",
        consumer,
        &first.topic,
        &key[..],
        first.partition,
        first.key(),
        listed,
    )
}

fn json_list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.collect::<Vec<_>>().join(","))
}
