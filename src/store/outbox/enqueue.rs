//! Writes new rows to the outbox, or to the scheduled events if they have a time, in the caller's transaction. Their ids
//! rise in the order in which they are given.

use crate::driver::atomic::Atomic;
use crate::driver::{Row, Session, Statement, json, sql};
use crate::model::header;
use crate::store::scheduled::changes::{self, DueTime};
use crate::{Header, Record, Result};

/// Far below the 65,535 values that one statement can bind.
const ROWS_PER_INSERT: usize = 500;
/// Far below MySQL's `max_allowed_packet`.
const BYTES_PER_INSERT: usize = 2 << 20;

/// An event in its final wire form.
pub(crate) struct NewRow<'a> {
    pub topic: &'a str,
    pub key: Option<Vec<u8>>,
    pub payload: Option<Vec<u8>>,
    pub message_id: String,
    pub event_type: Option<&'a str>,
    pub headers: Option<String>,
    pub due: Option<DueTime>,
}

/// Inserts all rows or none, with ids in the given order.
pub(crate) async fn insert(db: &mut dyn Session, mut rows: Vec<NewRow<'_>>) -> Result<()> {
    rows.sort_by_key(|row| row.due.is_some());
    if first_chunk(&rows).len() == rows.len() {
        return insert_in_chunks(db, &rows).await;
    }
    let atomic = Atomic::begin(db).await?;
    let inserted = insert_in_chunks(db, &rows).await;
    atomic.end(db, inserted).await
}

/// Inserts a retry or DLT record, which a replay leaves out.
///
/// Escapes can make a message id too long for the outbox. The record is only a timer, so it is then
/// not sent, and the consumer's sweeper wakes the key.
#[cfg(feature = "kafka")]
pub(crate) async fn insert_copy(db: &mut dyn Session, row: &NewRow<'_>) -> Result<()> {
    let insert = sql!(
        "INSERT INTO oncebox_outbox (topic, message_key, payload, message_id, event_type, headers, first_enqueued_at)
         SELECT ?, {now} WHERE octet_length(?) <= ?",
        values(row),
        &row.message_id,
        crate::model::names::MAX_ID_BYTES as i64
    );
    db.execute(insert).await.map(drop)
}

/// Every unsent row, oldest first.
pub(crate) async fn unsent(db: &mut dyn Session) -> Result<Vec<Record>> {
    records(db, sql!("oncebox_outbox ORDER BY id")).await
}

/// Every scheduled event, in the order of their due times.
pub(crate) async fn scheduled(db: &mut dyn Session) -> Result<Vec<Record>> {
    records(db, sql!("oncebox_scheduled {by oncebox_scheduled_due} ORDER BY due_at, id")).await
}

/// Each has the headers that a relay would add.
async fn records(db: &mut dyn Session, table_and_order: Statement<'_>) -> Result<Vec<Record>> {
    let select = sql!(
        "SELECT topic, message_key, payload, headers, message_id, event_type, {millis {now}} FROM ?",
        table_and_order
    );
    let record = |row: &mut Row| {
        let (topic, key, payload, own) = (row.next()?, row.next()?, row.next()?, row.next::<Option<String>>()?);
        let mut headers = own.and_then(|text| header::from_json(&text).ok()).unwrap_or_default();
        headers.push(Header::new(header::ID, row.next::<String>()?));
        headers.extend(row.next::<Option<String>>()?.map(|name| Header::new(header::EVENT_TYPE, name)));
        headers.push(Header::new(header::ENQUEUED_AT, row.next::<i64>()?.to_string()));
        Ok(Record { topic, partition: 0, offset: 0, timestamp_ms: None, key, payload, headers })
    };
    db.rows(select, record).await
}

pub(in crate::store) fn values<'a>(
    NewRow { topic, key, payload, message_id, event_type, headers, .. }: &'a NewRow<'_>,
) -> Statement<'a> {
    sql!(
        "?, ?, ?, ?, ?, ?",
        *topic,
        key.as_deref(),
        payload.as_deref(),
        message_id,
        *event_type,
        json(headers.as_deref())
    )
}

/// The rows of one INSERT, which are all for one table.
fn first_chunk<'r, 'a>(rows: &'r [NewRow<'a>]) -> &'r [NewRow<'a>] {
    let mut bytes = 0;
    let fits = |row: &&NewRow<'_>| {
        let before = bytes;
        bytes += [&row.key, &row.payload].into_iter().flatten().map(Vec::len).sum::<usize>();
        bytes += row.headers.as_ref().map_or(0, String::len);
        before < BYTES_PER_INSERT && row.due.is_some() == rows[0].due.is_some()
    };
    &rows[..rows.iter().take(ROWS_PER_INSERT).take_while(fits).count()]
}

async fn insert_in_chunks(db: &mut dyn Session, mut rows: &[NewRow<'_>]) -> Result<()> {
    while !rows.is_empty() {
        let chunk = first_chunk(rows);
        rows = &rows[chunk.len()..];
        if chunk.iter().all(|row| row.due.is_some()) {
            changes::insert(db, chunk).await?;
            continue;
        }
        let all_values = match chunk {
            [row] => values(row),
            _ => Statement::join(chunk.iter().map(values), "), ("),
        };
        let insert = sql!(
            "INSERT INTO oncebox_outbox (topic, message_key, payload, message_id, event_type, headers) VALUES (?)",
            all_values
        );
        db.execute(insert).await?;
    }
    Ok(())
}
