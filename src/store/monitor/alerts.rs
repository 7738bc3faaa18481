//! This module stores alerts in `oncebox_alert`, and hands them out for delivery.
//!
//! An alert is raised in the same transaction as its cause, and comes due again until every sink has taken it.

use std::time::Duration;

use crate::Result;
use crate::driver::{Row, Session, sql};

#[derive(Default)]
pub(crate) struct NewAlert<'a> {
    pub kind: &'a str,
    /// `None` for a relay's alert.
    pub consumer: Option<&'a str>,
    pub topic: &'a str,
    pub message_id: Option<&'a str>,
    pub key: Option<&'a [u8]>,
    pub row_id: Option<i64>,
    pub detail: &'a str,
}

pub(crate) struct AlertRow {
    pub id: i64,
    pub kind: String,
    pub consumer: Option<String>,
    pub topic: String,
    pub message_id: Option<String>,
    pub row_id: Option<i64>,
    pub detail: String,
    pub sent_to: String,
}

pub(crate) async fn raise(db: &mut dyn Session, alert: NewAlert<'_>) -> Result<()> {
    let NewAlert { kind, consumer, topic, message_id, key, row_id, detail } = alert;
    let insert = sql!(
        "INSERT INTO oncebox_alert (kind, consumer, topic, message_id, message_key, row_id, detail)
         VALUES (?, ?, ?, ?, ?, ?, ?)",
        kind,
        consumer,
        topic,
        message_id,
        key,
        row_id,
        detail
    );
    db.execute(insert).await.map(drop)
}

/// Raises one alert for each of these outbox rows, from its last error.
pub(crate) async fn raise_for_outbox_rows(db: &mut dyn Session, kind: &str, ids: Vec<i64>) -> Result<()> {
    let insert = sql!(
        "INSERT INTO oncebox_alert (kind, topic, message_id, message_key, row_id, detail)
         SELECT ?, topic, message_id, message_key, id,
                concat('row ', id, ' was refused ', attempts, ' times: ', last_error)
         FROM oncebox_outbox {by PRIMARY} WHERE id {in} ?",
        kind,
        ids
    );
    db.execute(insert).await.map(drop)
}

/// The alerts of one kind and consumer that are due.
pub(crate) struct Due {
    /// `None` for the relays.
    pub consumer: Option<String>,
    pub kind: String,
    pub longest_wait: Duration,
}

pub(crate) async fn due(db: &mut dyn Session) -> Result<Vec<Due>> {
    let select = sql!(
        "SELECT consumer, kind, {millis {now}} - {millis min(due_at)}
         FROM oncebox_alert {by oncebox_alert_undelivered}
         WHERE delivered_at IS NULL AND due_at <= {now} GROUP BY consumer, kind"
    );
    db.rows(select, |row| Ok(Due { consumer: row.next()?, kind: row.next()?, longest_wait: row.next()? })).await
}

/// Claims the alerts that have been due longest, of one kind or of all.
/// They are due again after `lease` unless they are delivered.
pub(crate) async fn claim(
    db: &mut dyn Session,
    consumer: Option<&str>,
    kind: Option<&str>,
    limit: u32,
    lease: Duration,
) -> Result<Vec<AlertRow>> {
    let select = sql!(
        "SELECT id, kind, consumer, topic, message_id, row_id, detail, sent_to
         FROM oncebox_alert {by oncebox_alert_undelivered}
         WHERE delivered_at IS NULL AND due_at <= {now} AND coalesce(consumer, '') = ? AND (? OR kind = ?)
         ORDER BY due_at LIMIT ? FOR UPDATE SKIP LOCKED",
        consumer.unwrap_or_default(),
        kind.is_none(),
        kind.unwrap_or_default(),
        limit
    );
    let mut alerts = db.rows(select, alert_row).await?;
    alerts.sort_unstable_by_key(|alert| alert.id);
    postpone(db, alerts.iter().map(|alert| alert.id).collect(), lease, "").await?;
    Ok(alerts)
}

fn alert_row(row: &mut Row) -> Result<AlertRow> {
    Ok(AlertRow {
        id: row.next()?,
        kind: row.next()?,
        consumer: row.next()?,
        topic: row.next()?,
        message_id: row.next()?,
        row_id: row.next()?,
        detail: row.next()?,
        sent_to: row.next()?,
    })
}

/// Makes the alerts due again after `wait`, and appends `sent_to` to the list of sinks that have taken each.
pub(crate) async fn postpone(db: &mut dyn Session, ids: Vec<i64>, wait: Duration, sent_to: &str) -> Result<()> {
    let update = sql!(
        "UPDATE oncebox_alert {by PRIMARY} SET due_at = {now} + ?, sent_to = concat(sent_to, ?) WHERE id {in} ?",
        wait,
        sent_to,
        ids
    );
    db.execute(update).await.map(drop)
}

pub(crate) async fn mark_delivered(db: &mut dyn Session, ids: Vec<i64>) -> Result<()> {
    db.execute(sql!("UPDATE oncebox_alert {by PRIMARY} SET delivered_at = {now} WHERE id {in} ?", ids)).await.map(drop)
}
