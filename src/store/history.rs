//! This module writes, reads and erases `oncebox_history`: each failure of a message, and each operator's change to it.
//!
//! An entry is written in the transaction of what it tells. A message that simply succeeds has none.

use chrono::{DateTime, Utc};

use super::admin::search::{Rows, shown_key};
use super::inbox::Identity;
use crate::Result;
use crate::driver::{Session, Statement, sql};
use crate::model::step_kind::StepKind;

pub(crate) const ALL: Rows = Rows {
    noun: "history entries",
    table: || sql!("oncebox_history"),
    condition: || sql!("true"),
    id: || sql!("id"),
    time: || sql!("created_at"),
    consumer: Some(|| sql!("consumer")),
    error: None,
    has_causes: false,
    has_messages: true,
    has_offsets: false,
};

pub(crate) struct HistoryEntry {
    pub at: DateTime<Utc>,
    pub kind: StepKind,
    pub consumer: Option<String>,
    pub topic: String,
    pub message_id: String,
    pub key: Option<String>,
    pub actor: Option<String>,
    pub detail: String,
}

/// Adds an entry for a consumer's message.
pub(super) async fn add(
    db: &mut dyn Session,
    Identity { consumer, topic, message_id }: Identity<'_>,
    key: Option<&[u8]>,
    kind: StepKind,
    detail: &str,
) -> Result<()> {
    let insert = sql!(
        "INSERT INTO oncebox_history (kind, consumer, topic, message_id, message_key, detail) VALUES (?, ?, ?, ?, ?, ?)",
        kind.name(),
        consumer,
        topic,
        message_id,
        key,
        detail
    );
    db.execute(insert).await.map(drop)
}

/// Adds an entry for the message in each of these rows. `detail` is an expression on the row's columns.
pub(super) async fn add_for_rows(
    db: &mut dyn Session,
    Rows { table, id, consumer, .. }: Rows,
    ids: &[i64],
    kind: StepKind,
    actor: Option<&str>,
    detail: Statement<'_>,
) -> Result<()> {
    let insert = sql!(
        "INSERT INTO oncebox_history (kind, consumer, topic, message_id, message_key, actor, detail)
         SELECT ?, ?, topic, message_id, message_key, ?, ? FROM ? {by PRIMARY} WHERE ? {in} ? ORDER BY ?",
        kind.name(),
        consumer.map_or(sql!("NULL"), |column| column()),
        actor,
        detail,
        table(),
        id(),
        ids.to_vec(),
        id()
    );
    db.execute(insert.uncached()).await.map(drop)
}

/// Oldest first.
pub(crate) async fn read(db: &mut dyn Session, ids: &[i64]) -> Result<Vec<HistoryEntry>> {
    let columns = sql!("{millis created_at}, kind, consumer, topic, message_id, message_key, actor, detail");
    ALL.read(db, columns, ids, |row| {
        Ok(HistoryEntry {
            at: row.next()?,
            kind: StepKind::from_stored_name(&row.next::<String>()?),
            consumer: row.next()?,
            topic: row.next()?,
            message_id: row.next()?,
            key: shown_key(row)?,
            actor: row.next()?,
            detail: row.next()?,
        })
    })
    .await
}

/// A detail may quote the payload, so it is erased with the key. What happened, when and by whom stays.
pub(crate) async fn erase(db: &mut dyn Session, ids: &[i64]) -> Result<usize> {
    let erase = sql!(
        "UPDATE oncebox_history {by PRIMARY} SET message_key = NULL, detail = 'erased' WHERE id {in} ?",
        ids.to_vec()
    );
    db.execute(erase).await
}
