//! Converts between the columns of `oncebox_queue` and the values that the consumer works with.
//!
//! A row is read from left to right, so each list of columns stands beside the function that reads it.

use std::sync::Arc;

use crate::driver::{Row, Statement, sql};
use crate::model::header;
use crate::model::queue::{Phase, RowState};
use crate::{Error, ErrorKind, Record, Result};

/// The message that a queue row holds.
pub(crate) struct Queued {
    pub seq: i64,
    /// An operator has put it back into the queue.
    pub redrive: bool,
    pub message_id: String,
    pub record: Arc<Record>,
}

/// `payload` is the expression for that column.
pub(super) fn message_columns(payload: Statement<'_>) -> Statement<'_> {
    sql!(
        "seq, redrive, message_id, topic, kafka_partition, kafka_offset, kafka_timestamp, message_key, ?, headers",
        payload
    )
}

pub(super) fn read_message(row: &mut Row) -> Result<Queued> {
    Ok(Queued {
        seq: row.next()?,
        redrive: row.next()?,
        message_id: row.next()?,
        record: Arc::new(Record {
            topic: row.next()?,
            partition: row.next()?,
            offset: row.next()?,
            timestamp_ms: row.next()?,
            key: row.next()?,
            payload: row.next()?,
            headers: header::from_json(&row.next::<String>()?).map_err(|why| {
                Error::new(ErrorKind::Database, format!("a row of oncebox_queue has corrupt headers: {why}"))
            })?,
        }),
    })
}

/// [`claim`](super::claims::claim) spells these out, since it may run for every message.
pub(super) fn state_columns<'a>() -> Statement<'a> {
    sql!(
        "phase = 'DEAD', phase = 'FAIL', attempts, crashes,
         CASE WHEN due_at > {now} THEN {millis due_at} - {millis {now}} END, token"
    )
}

pub(super) fn read_state(row: &mut Row) -> Result<RowState> {
    Ok(RowState {
        is_dead: row.next()?,
        phase: if row.next()? { Phase::DltHandler } else { Phase::Handler },
        attempts: row.next()?,
        crashes: row.next()?,
        due_in: row.next()?,
        token: row.next()?,
    })
}

pub(super) fn phase_name(phase: Phase) -> &'static str {
    match phase {
        Phase::Handler => "RUN",
        Phase::DltHandler => "FAIL",
    }
}
