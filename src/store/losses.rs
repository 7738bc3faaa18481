//! The times that messages may have been lost, each kept until an operator acknowledges it.

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::alerts::{self, NewAlert};
use super::inspect::search::Rows;
use super::{Row, Session, sql};
use crate::Result;
use crate::position::Partition;

pub(crate) const UNACKNOWLEDGED: Rows = Rows {
    noun: "losses",
    table: "oncebox_loss",
    condition: "acknowledged_at IS NULL",
    id: "id",
    time: "created_at",
    consumer: Some("consumer"),
    error: Some("detail"),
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

const COLUMNS: &str = "id, kind, consumer, topic, kafka_partition, detail, {millis created_at}";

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

/// Stores the loss and its alert. The caller holds the lock on the partition's position.
pub(super) async fn record(
    db: &mut dyn Session,
    consumer: &str,
    partition: &Partition,
    kind: &str,
    detail: &str,
) -> Result<()> {
    let (topic, number) = (&*partition.topic, partition.number);
    let insert =
        sql("INSERT INTO oncebox_loss (kind, consumer, topic, kafka_partition, detail) VALUES (?, ?, ?, ?, ?)");
    db.execute(insert.bind(kind).bind(consumer).bind(topic).bind(number).bind(detail)).await?;
    let stored = sql("SELECT max(id) FROM oncebox_loss WHERE consumer = ? AND topic = ? AND kafka_partition = ?");
    let row_id = db.value(stored.bind(consumer).bind(topic).bind(number)).await?;
    alerts::raise(db, NewAlert { kind, consumer: Some(consumer), topic, row_id, detail, ..NewAlert::default() }).await
}

pub(crate) async fn read(db: &mut dyn Session, ids: &[i64]) -> Result<Vec<LossRow>> {
    UNACKNOWLEDGED.read(db, COLUMNS, ids, loss_row).await
}

pub(crate) async fn count_by_consumer(db: &mut dyn Session) -> Result<Vec<(String, u64)>> {
    let select = sql("SELECT consumer, count(*) FROM oncebox_loss WHERE acknowledged_at IS NULL GROUP BY consumer");
    db.rows(select, |row| Ok((row.next()?, row.next()?))).await
}

pub(crate) async fn acknowledge(db: &mut dyn Session, ids: &[i64]) -> Result<usize> {
    let ids = UNACKNOWLEDGED.lock(db, ids).await?;
    db.execute(sql("UPDATE oncebox_loss {by PRIMARY} SET acknowledged_at = {now} WHERE id {in} ?").bind(ids)).await
}
