//! This module reads losses: the times that a consumer may have missed messages, as `oncebox_loss` records them.
//!
//! A loss is listed and counted until an operator acknowledges it.

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::search::Rows;
use crate::Result;
use crate::driver::{Row, Session, sql};

pub(crate) const UNACKNOWLEDGED: Rows = Rows {
    noun: "losses",
    table: || sql!("oncebox_loss"),
    condition: || sql!("acknowledged_at IS NULL"),
    id: || sql!("id"),
    time: || sql!("created_at"),
    consumer: Some(|| sql!("consumer")),
    error: Some(|| sql!("detail")),
    has_causes: false,
    has_messages: false,
    has_offsets: false,
};

/// Messages of one partition that a consumer may have lost.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct LossRow {
    /// Selects this loss.
    pub id: i64,
    /// The kind of its alert, such as `gap`.
    pub kind: String,
    /// The consumer that noticed it.
    pub consumer: String,
    /// The topic.
    pub topic: String,
    /// The partition.
    pub partition: i32,
    /// What happened, with the offsets and the command that gets the messages back.
    pub detail: String,
    /// When it was noticed.
    pub created_at: DateTime<Utc>,
}

fn loss_row(row: &mut Row) -> Result<LossRow> {
    Ok(LossRow {
        id: row.next()?,
        kind: row.next()?,
        consumer: row.next()?,
        topic: row.next()?,
        partition: row.next()?,
        detail: row.next()?,
        created_at: row.next()?,
    })
}

pub(crate) async fn read(db: &mut dyn Session, ids: &[i64]) -> Result<Vec<LossRow>> {
    let columns = sql!("id, kind, consumer, topic, kafka_partition, detail, {millis created_at}");
    UNACKNOWLEDGED.read(db, columns, ids, loss_row).await
}

pub(crate) async fn count_by_consumer(db: &mut dyn Session) -> Result<Vec<(String, u64)>> {
    let select = sql!("SELECT consumer, count(*) FROM oncebox_loss WHERE acknowledged_at IS NULL GROUP BY consumer");
    db.rows(select, |row| Ok((row.next()?, row.next()?))).await
}
