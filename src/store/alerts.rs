//! Alerts, stored with their cause and kept until a sink has taken them.

use std::time::Duration;

use super::{Session, sql};
use crate::Result;

pub(crate) struct AlertRow {
    pub id: i64,
    pub kind: String,
    pub consumer: Option<String>,
    pub topic: String,
    pub message_id: String,
    pub detail: String,
}

/// Whose alerts a process delivers: it has the sinks that were meant for them.
#[derive(Clone)]
pub(crate) struct Audience {
    pub consumer: Option<String>,
    pub relay: bool,
}

pub(crate) async fn raise(
    db: &mut dyn Session,
    kind: &str,
    consumer: Option<&str>,
    topic: &str,
    message_id: &str,
    detail: &str,
) -> Result<()> {
    let insert = sql("INSERT INTO oncebox_alert (kind, consumer, topic, message_id, detail) VALUES (?, ?, ?, ?, ?)");
    db.execute(insert.bind(kind).bind(consumer).bind(topic).bind(message_id).bind(detail)).await.map(drop)
}

/// Raises one alert for each of these outbox rows, from its last error.
pub(crate) async fn raise_for_outbox_rows(db: &mut dyn Session, kind: &str, ids: Vec<i64>) -> Result<()> {
    let insert = sql("INSERT INTO oncebox_alert (kind, topic, message_id, detail)
         SELECT ?, topic, message_id, concat('row ', id, ' was refused ', attempts, ' times: ', last_error)
         FROM oncebox_outbox {by PRIMARY} WHERE id {in} ?");
    db.execute(insert.bind(kind).bind(ids)).await.map(drop)
}

/// Takes the oldest undelivered alerts. They are due again after `lease` unless they are delivered.
pub(crate) async fn claim(
    db: &mut dyn Session,
    audience: &Audience,
    limit: u32,
    lease: Duration,
) -> Result<Vec<AlertRow>> {
    let select =
        sql("SELECT id, kind, consumer, topic, message_id, detail FROM oncebox_alert {by oncebox_alert_undelivered}
         WHERE delivered_at IS NULL AND due_at <= {now} AND (consumer = ? OR (consumer IS NULL AND ?))
         ORDER BY id LIMIT ? FOR UPDATE SKIP LOCKED");
    let select = select.bind(audience.consumer.as_deref()).bind(audience.relay).bind(limit);
    let alerts = db
        .rows(select, |row| {
            Ok(AlertRow {
                id: row.next()?,
                kind: row.next()?,
                consumer: row.next()?,
                topic: row.next()?,
                message_id: row.next()?,
                detail: row.next()?,
            })
        })
        .await?;
    if !alerts.is_empty() {
        postpone(db, alerts.iter().map(|alert| alert.id).collect(), lease).await?;
    }
    Ok(alerts)
}

pub(crate) async fn postpone(db: &mut dyn Session, ids: Vec<i64>, wait: Duration) -> Result<()> {
    let update = sql("UPDATE oncebox_alert {by PRIMARY} SET due_at = {now} + ? WHERE id {in} ?");
    db.execute(update.bind(wait).bind(ids)).await.map(drop)
}

pub(crate) async fn mark_delivered(db: &mut dyn Session, ids: Vec<i64>) -> Result<()> {
    db.execute(sql("UPDATE oncebox_alert {by PRIMARY} SET delivered_at = {now} WHERE id {in} ?").bind(ids))
        .await
        .map(drop)
}
