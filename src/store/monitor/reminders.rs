//! This module is a timer that all processes share, with one row in `oncebox_reminder` for each named subject.
//!
//! The process that locks a subject while it is due does the work and postpones it, so that no other repeats the work.

use std::time::Duration;

use crate::Result;
use crate::driver::{Session, sql};

pub(crate) struct Due {
    /// How long ago the subject became due.
    pub since: Duration,
    /// The count that [`postpone`] was last given, with which a caller can lengthen its backoff.
    pub streak: u32,
}

/// Locks the subject until the transaction ends. A new subject is stored as due.
pub(crate) async fn lock(db: &mut dyn Session, subject: &str) -> Result<()> {
    let upsert = sql!(
        "INSERT INTO oncebox_reminder (subject, due_at, streak) VALUES (?, {now}, 0)
         {or-update subject} streak = oncebox_reminder.streak",
        subject
    );
    db.execute(upsert).await.map(drop)
}

/// Takes the [`lock`], and returns `None` if the subject is not due yet.
pub(crate) async fn lock_if_due(db: &mut dyn Session, subject: &str) -> Result<Option<Due>> {
    lock(db, subject).await?;
    let due = sql!(
        "SELECT {millis {now}} - {millis due_at}, streak FROM oncebox_reminder WHERE subject = ? AND due_at <= {now}",
        subject
    );
    db.first(due, |row| Ok(Due { since: row.next()?, streak: row.next()? })).await
}

pub(crate) async fn postpone(db: &mut dyn Session, subject: &str, wait: Duration, streak: u32) -> Result<()> {
    let upsert = sql!(
        "INSERT INTO oncebox_reminder (subject, due_at, streak) VALUES (?, {now} + ?, ?)
         {or-update subject} due_at = {now} + ?, streak = ?",
        subject,
        wait,
        streak,
        wait,
        streak
    );
    db.execute(upsert).await.map(drop)
}

/// Returns `true` to one caller in each `interval`.
pub(crate) async fn claim(db: &mut dyn Session, subject: &str, interval: Duration) -> Result<bool> {
    if lock_if_due(db, subject).await?.is_none() {
        return Ok(false);
    }
    postpone(db, subject, interval, 0).await.map(|()| true)
}

pub(crate) async fn is_postponed(db: &mut dyn Session, subject: &str) -> Result<bool> {
    let select = sql!("SELECT due_at > {now} FROM oncebox_reminder WHERE subject = ?", subject);
    Ok(db.value(select).await?.unwrap_or(false))
}

pub(crate) async fn clear(db: &mut dyn Session, subject: &str) -> Result<()> {
    db.execute(sql!("DELETE FROM oncebox_reminder WHERE subject = ?", subject)).await.map(drop)
}
