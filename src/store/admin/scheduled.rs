//! This module reads and counts the events that wait for their time in `oncebox_scheduled`.
//!
//! An event is overdue from its due time on, or from when it was scheduled if that was later.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::search::{Rows, shown_key};
use crate::Result;
use crate::driver::{Dialect, Row, Session, sql};

/// Counting more than this would take too long.
const MAX_COUNTED: u32 = 100_000;

pub(crate) const ALL: Rows = Rows {
    noun: "scheduled events",
    table: || sql!("oncebox_scheduled"),
    condition: || sql!("true"),
    id: || sql!("id"),
    time: || sql!("due_at"),
    consumer: None,
    error: Some(|| sql!("last_error")),
    has_causes: false,
    has_messages: true,
    has_offsets: false,
};

/// An event that waits for its time.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ScheduledEvent {
    /// Selects this row. The event gets another id in the outbox.
    pub id: i64,
    /// The topic that it is for.
    pub topic: String,
    /// The key as text, or as `base64:` and its bytes.
    pub key: Option<String>,
    /// The key as JSON, if it is Avro and the registry answers.
    pub key_value: Option<String>,
    /// The message id.
    pub message_id: String,
    /// Sent as the `event-type` header.
    pub event_type: Option<String>,
    /// When it was scheduled, or last replaced.
    pub scheduled_at: DateTime<Utc>,
    /// When it is published.
    pub due_at: DateTime<Utc>,
    /// Why the outbox has refused it, as it may in CDC mode.
    pub error: Option<String>,
}

/// The events that wait for their time.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ScheduledStatus {
    /// How many there are.
    pub waiting: u64,
    /// Whether `waiting` comes from the database's statistics.
    pub waiting_is_estimate: bool,
    /// When the first of them is due.
    pub next_due_at: Option<DateTime<Utc>>,
    /// How long that one has been overdue, if it is.
    pub overdue_seconds: Option<f64>,
}

pub(crate) async fn read(db: &mut dyn Session, ids: &[i64]) -> Result<Vec<ScheduledEvent>> {
    let columns =
        sql!("id, topic, message_key, message_id, event_type, {millis scheduled_at}, {millis due_at}, last_error");
    let event = |row: &mut Row| {
        Ok(ScheduledEvent {
            id: row.next()?,
            topic: row.next()?,
            key: shown_key(row)?,
            key_value: None,
            message_id: row.next()?,
            event_type: row.next()?,
            scheduled_at: row.next()?,
            due_at: row.next()?,
            error: row.next()?,
        })
    };
    ALL.read(db, columns, ids, event).await
}

/// The event that is due first, and how long it has been overdue if it is.
pub(crate) async fn first(db: &mut dyn Session) -> Result<Option<(ScheduledEvent, Option<Duration>)>> {
    let select = sql!(
        "SELECT id, CASE WHEN due_at < {now} THEN {millis {now}} - {millis greatest(due_at, scheduled_at)} END
         FROM oncebox_scheduled {by oncebox_scheduled_due} ORDER BY due_at, id LIMIT 1"
    );
    let Some((id, overdue)) = db.first(select.uncached(), |row| Ok((row.next()?, row.next()?))).await? else {
        return Ok(None);
    };
    Ok(read(db, &[id]).await?.pop().map(|event| (event, overdue)))
}

pub(crate) async fn status(db: &mut dyn Session) -> Result<ScheduledStatus> {
    let counted = sql!(
        "SELECT count(*) FROM (SELECT due_at FROM oncebox_scheduled {by oncebox_scheduled_due}
                               ORDER BY due_at LIMIT ?) counted",
        MAX_COUNTED + 1
    );
    let counted: u64 = db.value(counted).await?.unwrap_or_default();
    let waiting_is_estimate = counted > MAX_COUNTED.into();
    let waiting = if waiting_is_estimate { counted.max(estimate(db).await?) } else { counted };
    let (event, overdue) = first(db).await?.unzip();
    Ok(ScheduledStatus {
        waiting,
        waiting_is_estimate,
        next_due_at: event.map(|event| event.due_at),
        overdue_seconds: overdue.flatten().map(|time| time.as_secs_f64()),
    })
}

async fn estimate(db: &mut dyn Session) -> Result<u64> {
    let rows = match db.dialect() {
        Dialect::Postgres => {
            db.value(sql!(
                "SELECT greatest(reltuples, 0)::bigint FROM pg_class WHERE oid = 'oncebox_scheduled'::regclass"
            ))
            .await?
        }
        Dialect::Mysql => {
            // By default the answer is cached for a day.
            db.run_script("SET information_schema_stats_expiry = 0").await?;
            let select = sql!(
                "SELECT cast(table_rows AS SIGNED) FROM information_schema.tables
                 WHERE table_schema = database() AND table_name = 'oncebox_scheduled'"
            );
            let rows = db.value(select.uncached()).await?;
            db.run_script("SET information_schema_stats_expiry = DEFAULT").await.map(|()| rows)?
        }
    };
    Ok(rows.unwrap_or_default())
}
