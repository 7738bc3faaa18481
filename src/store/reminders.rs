//! Lets one of many processes do a thing, and none do it again for a while.

use std::time::Duration;

use super::{Session, sql};
use crate::Result;

pub(crate) struct Due {
    pub since: Duration,
    /// What [`postpone`] was last given.
    pub streak: u32,
}

/// Locks the subject until the transaction ends. A subject that is new is due.
pub(crate) async fn lock_if_due(db: &mut dyn Session, subject: &str) -> Result<Option<Due>> {
    let lock = sql("INSERT INTO oncebox_reminder (subject, due_at, streak) VALUES (?, {now}, 0)
         {or-update subject} streak = oncebox_reminder.streak");
    db.execute(lock.bind(subject)).await?;
    let due = sql(
        "SELECT {millis now} - {millis due_at}, streak FROM oncebox_reminder WHERE subject = ? AND due_at <= {now}",
    );
    db.first(due.bind(subject), |row| Ok(Due { since: row.next()?, streak: row.next()? })).await
}

pub(crate) async fn postpone(db: &mut dyn Session, subject: &str, wait: Duration, streak: u32) -> Result<()> {
    let upsert = sql("INSERT INTO oncebox_reminder (subject, due_at, streak) VALUES (?, {now} + ?, ?)
         {or-update subject} due_at = {now} + ?, streak = ?");
    db.execute(upsert.bind(subject).bind(wait).bind(streak).bind(wait).bind(streak)).await.map(drop)
}

/// Returns `true` to one caller in each `interval`.
pub(crate) async fn claim(db: &mut dyn Session, subject: &str, interval: Duration) -> Result<bool> {
    if lock_if_due(db, subject).await?.is_none() {
        return Ok(false);
    }
    postpone(db, subject, interval, 0).await.map(|()| true)
}

pub(crate) async fn is_postponed(db: &mut dyn Session, subject: &str) -> Result<bool> {
    let select = sql("SELECT due_at > {now} FROM oncebox_reminder WHERE subject = ?");
    Ok(db.value(select.bind(subject)).await?.unwrap_or(false))
}

pub(crate) async fn clear(db: &mut dyn Session, subject: &str) -> Result<()> {
    db.execute(sql("DELETE FROM oncebox_reminder WHERE subject = ?").bind(subject)).await.map(drop)
}
