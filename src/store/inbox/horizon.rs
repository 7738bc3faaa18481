//! The horizon is the time up to which cleanup may have removed a consumer's inbox rows.
//!
//! A message that was enqueued before it never takes effect, since the inbox cannot tell it from a duplicate.

use std::time::{Duration, SystemTime};

use super::Identity;
use crate::Result;
use crate::driver::{Dialect, Session, sql};

/// Inbox rows are kept for a day at least, so a younger message needs no look at the horizon.
const SURELY_REMEMBERED: Duration = Duration::from_secs(12 * 3600);

pub(crate) const EXPLANATION: &str =
    "the message is older than the ids that cleanup has removed, so it may have taken effect already";

/// How a message whose id is not in the inbox stands to the horizon.
#[derive(PartialEq, Eq)]
pub(crate) enum Age {
    /// The inbox would still have its id.
    Remembered,
    /// The same, as of a snapshot from before the inbox row's INSERT, which may have waited for a cleanup.
    RememberedInOldSnapshot,
    TooOld,
}

/// Ask after the message's inbox row is inserted: a cleanup that let it in has committed by then.
pub(crate) async fn age(db: &mut dyn Session, identity: Identity<'_>, enqueued: Option<SystemTime>) -> Result<Age> {
    let Some(enqueued) = enqueued.filter(|time| time.elapsed().is_ok_and(|age| age > SURELY_REMEMBERED)) else {
        return Ok(Age::Remembered);
    };
    let Identity { consumer, topic, .. } = identity;
    let has_old_snapshot = match db.dialect() {
        Dialect::Postgres => sql!("current_setting('transaction_isolation') IN ('repeatable read', 'serializable')"),
        // MySQL takes a transaction's snapshot at its first read, which is this one.
        Dialect::Mysql => sql!("false"),
    };
    let select = sql!(
        "SELECT max(epoch_ms), ? FROM oncebox_horizon WHERE consumer = ? AND topic = ?",
        has_old_snapshot,
        consumer,
        topic
    );
    let found: Option<(Option<Duration>, bool)> = db.first(select, |row| Ok((row.next()?, row.next()?))).await?;
    let enqueued = enqueued.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    Ok(match found.unwrap_or_default() {
        (Some(horizon), _) if enqueued <= horizon => Age::TooOld,
        (_, true) => Age::RememberedInOldSnapshot,
        (_, false) => Age::Remembered,
    })
}

/// Whether the message is [too old](Age::TooOld), in a transaction that is READ COMMITTED.
#[cfg(feature = "kafka")]
pub(crate) async fn hides(db: &mut dyn Session, identity: Identity<'_>, enqueued: Option<SystemTime>) -> Result<bool> {
    Ok(age(db, identity, enqueued).await? == Age::TooOld)
}

/// `handled_ms` is when the newest removed message was handled.
#[cfg(feature = "kafka")]
pub(in crate::store) async fn raise(db: &mut dyn Session, consumer: &str, topic: &str, handled_ms: i64) -> Result<()> {
    /// The enqueue time comes from another database, whose clock may be ahead.
    const CLOCK_MARGIN_MS: i64 = 3_600_000;
    let horizon = handled_ms + CLOCK_MARGIN_MS;
    let upsert = sql!(
        "INSERT INTO oncebox_horizon (consumer, topic, epoch_ms) VALUES (?, ?, ?)
         {or-update consumer, topic} epoch_ms = greatest(oncebox_horizon.epoch_ms, ?)",
        consumer,
        topic,
        horizon,
        horizon
    );
    db.execute(upsert).await.map(drop)
}

#[cfg(feature = "kafka")]
pub(crate) async fn clear(db: &mut dyn Session, consumer: &str, topic: &str) -> Result<()> {
    db.execute(sql!("DELETE FROM oncebox_horizon WHERE consumer = ? AND topic = ?", consumer, topic)).await.map(drop)
}
