//! This module keeps the list of live relays and their leases on lanes. Each outbox row is in one of 64 lanes, by the
//! hash of its key.
//!
//! A lane is leased to one relay at a time, so two relays do not share a key. Leases expire by the database's clock.

use std::time::Duration;

use crate::Result;
use crate::driver::{Row, Session, sql};

/// Fixed by the migration that derives a row's lane.
pub(crate) const LANE_COUNT: usize = 64;

pub(crate) type Lane = u8;

/// A live relay, as the others see it.
pub(crate) struct Peer {
    pub id: String,
    pub stalled: bool,
}

fn lane_list(lanes: &[Lane]) -> Vec<i64> {
    lanes.iter().copied().map(i64::from).collect()
}

/// Has one bit for each of the lanes.
pub(in crate::store) fn lane_mask(lanes: &[Lane]) -> i64 {
    lanes.iter().fold(0, |mask, lane| mask | 1 << lane)
}

/// Announces this relay, and returns all live ones in the order that every relay sees.
pub(crate) async fn heartbeat(
    db: &mut dyn Session,
    me: &Peer,
    in_flight: u32,
    published: i64,
    lease: Duration,
) -> Result<Vec<Peer>> {
    let announce = sql!(
        "INSERT INTO oncebox_relay (id, expires_at, in_flight, published, stalled)
         VALUES (?, {now} + ?, ?, ?, ?)
         {or-update id} expires_at = {now} + ?, in_flight = ?, published = ?, stalled = ?",
        &me.id,
        lease,
        in_flight,
        published,
        me.stalled,
        lease,
        in_flight,
        published,
        me.stalled
    );
    db.execute(announce).await?;
    let expired = sql!("SELECT id FROM oncebox_relay WHERE expires_at < {now} FOR UPDATE SKIP LOCKED");
    for relay in db.rows(expired, Row::next::<String>).await? {
        forget(db, &relay).await?;
    }
    let live = sql!("SELECT id, stalled FROM oncebox_relay WHERE expires_at > {now} ORDER BY id");
    db.rows(live, |row| Ok(Peer { id: row.next()?, stalled: row.next()? })).await
}

pub(crate) async fn has_peers(db: &mut dyn Session, relay: &str) -> Result<bool> {
    let peer = sql!("SELECT id FROM oncebox_relay WHERE id <> ? AND expires_at > {now} LIMIT 1", relay);
    Ok(db.value::<String>(peer).await?.is_some())
}

/// How many lanes no live relay holds.
pub(crate) async fn count_unheld(db: &mut dyn Session) -> Result<usize> {
    let held = sql!("SELECT count(*) FROM oncebox_lane WHERE relay_id IS NOT NULL AND expires_at > {now}");
    Ok(LANE_COUNT.saturating_sub(db.value::<u32>(held).await?.unwrap_or_default() as usize))
}

/// Extends the leases that nobody has taken over, and returns those lanes.
pub(crate) async fn renew(db: &mut dyn Session, relay: &str, lease: Duration) -> Result<Vec<Lane>> {
    db.execute(sql!("UPDATE oncebox_lane SET expires_at = {now} + ? WHERE relay_id = ?", lease, relay)).await?;
    db.rows(sql!("SELECT lane FROM oncebox_lane WHERE relay_id = ?", relay), Row::next).await
}

/// Extends what this relay holds, and changes nothing else.
pub(crate) async fn extend(db: &mut dyn Session, relay: &str, lease: Duration) -> Result<()> {
    db.execute(sql!("UPDATE oncebox_relay SET expires_at = {now} + ? WHERE id = ?", lease, relay)).await?;
    renew(db, relay, lease).await.map(drop)
}

/// Claims up to `count` free or expired lanes. Relays skip each other's rows and never wait.
pub(crate) async fn claim(db: &mut dyn Session, relay: &str, count: u32, lease: Duration) -> Result<Vec<Lane>> {
    let free = sql!(
        "SELECT lane FROM oncebox_lane WHERE relay_id IS NULL OR expires_at < {now}
         ORDER BY lane LIMIT ? FOR UPDATE SKIP LOCKED",
        count
    );
    let lanes = db.rows(free, Row::next).await?;
    if !lanes.is_empty() {
        let update = sql!(
            "UPDATE oncebox_lane {by PRIMARY} SET relay_id = ?, expires_at = {now} + ? WHERE lane {in} ?",
            relay,
            lease,
            lane_list(&lanes)
        );
        db.execute(update).await?;
    }
    Ok(lanes)
}

pub(crate) async fn release(db: &mut dyn Session, relay: &str, lanes: &[Lane]) -> Result<()> {
    let release =
        sql!("UPDATE oncebox_lane SET relay_id = NULL WHERE relay_id = ? AND lane {in} ?", relay, lane_list(lanes));
    db.execute(release).await.map(drop)
}

/// Frees every lane of this relay and takes it off the list.
pub(crate) async fn leave(db: &mut dyn Session, relay: &str) -> Result<()> {
    forget(db, relay).await?;
    db.execute(sql!("UPDATE oncebox_lane SET relay_id = NULL WHERE relay_id = ?", relay)).await.map(drop)
}

async fn forget(db: &mut dyn Session, relay: &str) -> Result<()> {
    db.execute(sql!("DELETE FROM oncebox_relay WHERE id = ?", relay)).await.map(drop)
}
