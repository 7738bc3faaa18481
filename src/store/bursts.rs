//! Puts many messages of one key into the consumer's queue at once.
//!
//! A database takes longer to prepare a statement with thousands of values than to run it, so they go as lists.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::inbox::{self, Identity};
use super::queue::KeyId;
use super::{Dialect, Session, Statement, sql};
use crate::{Record, Result, header};

/// The lists are copies, and on MySQL a third longer. A larger record gains nothing by them.
pub(crate) const LARGEST_RECORD: usize = 64 << 10;

macro_rules! insert {
    ($select:literal) => {
        sql(concat!(
            "INSERT INTO oncebox_queue (consumer, topic, key_id, kafka_partition, message_key, phase,
                                        message_id, kafka_offset, kafka_timestamp, payload, headers)
             SELECT ?, ?, ?, ?, ?, 'RUN', ",
            $select
        ))
    };
}

/// Records the messages of one consumer as QUEUED, for [`append`]. It removes the duplicates from `identities`.
pub(crate) async fn reserve(db: &mut dyn Session, identities: &mut BTreeSet<Identity<'_>>) -> Result<()> {
    inbox::insert_all(db, identities, "QUEUED").await
}

/// Puts messages that have not run at the end of their key's line, in this order. They share a partition and a key.
pub(crate) async fn append(
    db: &mut dyn Session,
    consumer: &str,
    key: &KeyId,
    messages: &[(&str, &Record)],
) -> Result<()> {
    let Some((_, first)) = messages.first() else { return Ok(()) };
    let bind_shared = |insert| {
        Statement::bind(insert, consumer).bind(&first.topic).bind(&key[..]).bind(first.partition).bind(first.key())
    };
    let headers = messages.iter().map(|(_, record)| header::to_json(&record.headers));
    if db.dialect() == Dialect::Mysql {
        let entry = |((id, record), headers): (&(&str, &Record), String)| {
            let payload = record.payload().map(|payload| BASE64_STANDARD.encode(payload));
            format!("[{}, {headers}]", json!((id, record.offset, record.timestamp_ms, payload)))
        };
        let listed = json_list(messages.iter().zip(headers).map(entry));
        let insert = insert!(
            "id, at, stamp, from_base64(payload), headers FROM json_table(?, '$[*]' COLUMNS (
                 place FOR ORDINALITY, id varchar(255) CHARACTER SET utf8mb4 PATH '$[0][0]' ERROR ON ERROR,
                 at bigint PATH '$[0][1]', stamp bigint PATH '$[0][2]',
                 payload longtext CHARACTER SET ascii PATH '$[0][3]' ERROR ON ERROR, headers json PATH '$[1]')) message
             ORDER BY place"
        );
        return db.execute(bind_shared(insert).bind_json(Some(&listed))).await.map(drop);
    }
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
    let insert = insert!(
        "id, at, nullif(stamp, -1), substr(?, start::integer, nullif(length, -1)::integer), headers
         FROM ROWS FROM (jsonb_array_elements_text(?), jsonb_array_elements(?), unnest(?), unnest(?), unnest(?), unnest(?))
             AS message (id, headers, at, stamp, start, length)"
    );
    let (ids, headers) = (json_list(messages.iter().map(|(id, _)| json!(id).to_string())), json_list(headers));
    let insert = bind_shared(insert).bind(&payloads[..]).bind_json(Some(&ids)).bind_json(Some(&headers));
    db.execute(insert.bind(offsets).bind(timestamps).bind(starts).bind(lengths)).await.map(drop)
}

fn json_list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.collect::<Vec<_>>().join(","))
}
