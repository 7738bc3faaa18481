//! How far back cleanup has removed inbox rows. Before that, a new id cannot be told from an old one.

use std::time::{Duration, SystemTime};

use super::inbox::Identity;
use super::{Session, sql};
use crate::Result;

/// Inbox rows are kept for a day at least, so a younger message needs no look at the horizon.
const SURELY_REMEMBERED: Duration = Duration::from_secs(12 * 3600);

pub(crate) const EXPLANATION: &str =
    "the message is older than the ids that cleanup has removed, so it may have taken effect already";

/// Ask after the message's inbox row is inserted: a cleanup that let it in has committed by then.
pub(crate) async fn hides(db: &mut dyn Session, identity: Identity<'_>, enqueued: Option<SystemTime>) -> Result<bool> {
    let Some(enqueued) = enqueued.filter(|time| time.elapsed().is_ok_and(|age| age > SURELY_REMEMBERED)) else {
        return Ok(false);
    };
    let select = sql("SELECT epoch_ms FROM oncebox_horizon WHERE consumer = ? AND topic = ?");
    let horizon: Option<Duration> = db.value(select.bind(identity.consumer).bind(identity.topic)).await?;
    Ok(horizon.is_some_and(|horizon| enqueued.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default() <= horizon))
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
