//! How far back cleanup has removed inbox rows. Before that, a new id cannot be told from an old one.

use std::time::{Duration, SystemTime};

use super::inbox::Identity;
use super::{Session, sql};
use crate::Result;

/// Inbox rows are kept for a day at least, so a younger message needs no look at the horizon.
const SURELY_REMEMBERED: Duration = Duration::from_secs(12 * 3600);

pub(crate) const EXPLANATION: &str =
    "the message is older than the ids that cleanup has removed, so it may have taken effect already";

/// What the horizon says of a message whose id is not in the inbox.
#[derive(PartialEq, Eq)]
pub(crate) enum Sight {
    Clear,
    Hidden,
    /// Clear in a snapshot from before the inbox row's INSERT, which may have waited for a cleanup.
    MayBeStale,
}

/// Ask after the message's inbox row is inserted: a cleanup that let it in has committed by then.
pub(crate) async fn look(db: &mut dyn Session, identity: Identity<'_>, enqueued: Option<SystemTime>) -> Result<Sight> {
    let Some(enqueued) = enqueued.filter(|time| time.elapsed().is_ok_and(|age| age > SURELY_REMEMBERED)) else {
        return Ok(Sight::Clear);
    };
    // MySQL takes a transaction's snapshot at its first read, which is this one.
    let select = sql(db.dialect().pick(
        "SELECT max(epoch_ms), current_setting('transaction_isolation') IN ('repeatable read', 'serializable')
         FROM oncebox_horizon WHERE consumer = ? AND topic = ?",
        "SELECT max(epoch_ms), false FROM oncebox_horizon WHERE consumer = ? AND topic = ?",
    ));
    let select = select.bind(identity.consumer).bind(identity.topic);
    let found: Option<(Option<Duration>, bool)> = db.first(select, |row| Ok((row.next()?, row.next()?))).await?;
    let enqueued = enqueued.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    Ok(match found.unwrap_or_default() {
        (Some(horizon), _) if enqueued <= horizon => Sight::Hidden,
        (_, true) => Sight::MayBeStale,
        (_, false) => Sight::Clear,
    })
}

/// [`look`] in a transaction that is READ COMMITTED.
#[cfg(feature = "kafka")]
pub(crate) async fn hides(db: &mut dyn Session, identity: Identity<'_>, enqueued: Option<SystemTime>) -> Result<bool> {
    Ok(look(db, identity, enqueued).await? == Sight::Hidden)
}

/// `handled_ms` is when the newest removed message was handled.
#[cfg(feature = "kafka")]
pub(super) async fn raise(db: &mut dyn Session, consumer: &str, topic: &str, handled_ms: i64) -> Result<()> {
    /// The enqueue time comes from another database, whose clock may be ahead.
    const CLOCK_MARGIN_MS: i64 = 3_600_000;
    let horizon = handled_ms + CLOCK_MARGIN_MS;
    let upsert = sql("INSERT INTO oncebox_horizon (consumer, topic, epoch_ms) VALUES (?, ?, ?)
         {or-update consumer, topic} epoch_ms = greatest(oncebox_horizon.epoch_ms, ?)");
    db.execute(upsert.bind(consumer).bind(topic).bind(horizon).bind(horizon)).await.map(drop)
}
