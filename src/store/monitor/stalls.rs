//! This module stores stalls in `oncebox_stall`. A stall is work that is due and has not moved for too long.
//!
//! Several processes may see one stall, and its row decides which of them alerts. A stall ends when none renews it.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::Result;
use crate::driver::{Session, sql};

/// Work that is due and does not move.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Stall {
    /// The kind of its alert: `stalled`, `consumer-not-running`, `overdue`, `breaker-open` or `forgotten-pause`.
    pub kind: String,
    /// Whose work it is; `None` for the relays'.
    pub consumer: Option<String>,
    /// The topic, unless it is about all of them.
    pub topic: Option<String>,
    /// Why, with the remedy.
    pub cause: String,
    /// When the wait began.
    pub since: DateTime<Utc>,
}

impl Stall {
    pub(crate) fn subject(&self) -> (&str, &str, &str) {
        (self.consumer.as_deref().unwrap_or_default(), self.topic.as_deref().unwrap_or_default(), &self.kind)
    }
}

/// Keeps the stall listed for `lease`. Returns `true` to the one caller that must alert: when it is
/// new, and again after each `remind_after`.
pub(crate) async fn renew(
    db: &mut dyn Session,
    stall: &Stall,
    lease: Duration,
    remind_after: Duration,
) -> Result<bool> {
    let (consumer, topic, kind) = stall.subject();
    let lock = sql!(
        "INSERT INTO oncebox_stall (consumer, topic, kind, cause, began_at, alerted_at, expires_at)
         VALUES (?, ?, ?, '', {now}, {now}, '2000-01-01')
         {or-update consumer, topic, kind} cause = oncebox_stall.cause",
        consumer,
        topic,
        kind
    );
    db.execute(lock).await?;
    let look = sql!(
        "SELECT expires_at < {now}, alerted_at + ? < {now} FROM oncebox_stall
         WHERE consumer = ? AND topic = ? AND kind = ?",
        remind_after,
        consumer,
        topic,
        kind
    );
    let (is_new, is_reminder_due): (bool, bool) =
        db.first(look, |row| Ok((row.next()?, row.next()?))).await?.unwrap_or_default();
    let age = (Utc::now() - stall.since).to_std().unwrap_or_default();
    let update = sql!(
        "UPDATE oncebox_stall SET cause = ?, expires_at = {now} + ?,
             began_at = CASE WHEN ? THEN {now} - ? ELSE began_at END,
             alerted_at = CASE WHEN ? THEN {now} ELSE alerted_at END
         WHERE consumer = ? AND topic = ? AND kind = ?",
        &stall.cause,
        lease,
        is_new,
        age,
        is_new || is_reminder_due,
        consumer,
        topic,
        kind
    );
    db.execute(update).await?;
    Ok(is_new || is_reminder_due)
}

/// Oldest first.
pub(crate) async fn list(db: &mut dyn Session) -> Result<Vec<Stall>> {
    let select = sql!(
        "SELECT kind, nullif(consumer, ''), nullif(topic, ''), cause, {millis began_at} FROM oncebox_stall
         WHERE expires_at > {now} ORDER BY began_at"
    );
    db.rows(select, |row| {
        Ok(Stall {
            kind: row.next()?,
            consumer: row.next()?,
            topic: row.next()?,
            cause: row.next()?,
            since: row.next()?,
        })
    })
    .await
}

pub(crate) async fn forget_consumer(db: &mut dyn Session, consumer: &str) -> Result<()> {
    db.execute(sql!("DELETE FROM oncebox_stall WHERE consumer = ?", consumer)).await.map(drop)
}

/// Deletes the stalls that have ended, since their causes may quote a message.
pub(crate) async fn forget_ended(db: &mut dyn Session) -> Result<()> {
    db.execute(sql!("DELETE FROM oncebox_stall WHERE expires_at < {now}")).await.map(drop)
}

/// Changes nothing, and fails as a write would: on a read-only server, with a binary log that
/// cannot hold it, or without the right to deliver alerts.
pub(crate) async fn probe_write(db: &mut dyn Session) -> Result<()> {
    db.execute(sql!("UPDATE oncebox_alert SET sent_to = sent_to WHERE id = 0")).await.map(drop)
}
