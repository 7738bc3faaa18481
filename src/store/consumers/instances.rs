//! This module keeps the list of each consumer's processes, called instances, in `oncebox_instance`.
//!
//! An instance counts as running until its lease expires, by the database's clock.

use std::time::Duration;

use chrono::{DateTime, Utc};

use super::owners::Owner;
use crate::Result;
use crate::driver::{Row, Session, sql};

pub(crate) struct Instance {
    pub id: String,
    pub consumer: String,
    pub has_id_function: bool,
    pub started_at: DateTime<Utc>,
    /// `None` while it runs.
    pub gone_for: Option<Duration>,
}

/// What an instance says of itself each second.
pub(crate) struct Heartbeat {
    pub has_id_function: bool,
    /// For how much longer it counts as running. Zero says that it has stopped.
    pub lease: Duration,
    /// The tokens of the rebuilds whose topics it has stopped working on.
    pub ready_for: Vec<String>,
}

pub(crate) async fn heartbeat(db: &mut dyn Session, owner: Owner<'_>, heartbeat: Heartbeat) -> Result<()> {
    let (lease, ready_for) = (heartbeat.lease, heartbeat.ready_for.join(" "));
    let upsert = sql!(
        "INSERT INTO oncebox_instance (id, consumer, has_id_function, expires_at, ready_for) VALUES (?, ?, ?, {now} + ?, ?)
         {or-update id} expires_at = {now} + ?, ready_for = ?",
        owner.instance,
        owner.consumer,
        heartbeat.has_id_function,
        lease,
        &ready_for,
        lease,
        &ready_for
    );
    db.execute(upsert).await.map(drop)
}

/// A running instance of the consumer that may still work on the topic of this rebuild.
pub(crate) async fn not_ready_for(db: &mut dyn Session, consumer: &str, token: &str) -> Result<Option<String>> {
    db.value(sql!(
        "SELECT id FROM oncebox_instance
         WHERE consumer = ? AND expires_at > {now} AND position(? IN coalesce(ready_for, '')) = 0 LIMIT 1",
        consumer,
        token
    ))
    .await
}

/// Removes the rows of a consumer's instances that have stopped.
pub(crate) async fn forget_stopped(db: &mut dyn Session, consumer: &str) -> Result<()> {
    let stopped = sql!(
        "SELECT id FROM oncebox_instance WHERE consumer = ? AND expires_at <= {now} FOR UPDATE SKIP LOCKED",
        consumer
    );
    for id in db.rows(stopped, Row::next::<String>).await? {
        db.execute(sql!("DELETE FROM oncebox_instance WHERE id = ?", &id)).await?;
    }
    Ok(())
}

/// The instances of all consumers, oldest first.
pub(crate) async fn list(db: &mut dyn Session) -> Result<Vec<Instance>> {
    let select = sql!(
        "SELECT id, consumer, has_id_function, {millis started_at},
                CASE WHEN expires_at <= {now} THEN {millis {now}} - {millis expires_at} END
         FROM oncebox_instance ORDER BY id"
    );
    db.rows(select, |row| {
        Ok(Instance {
            id: row.next()?,
            consumer: row.next()?,
            has_id_function: row.next()?,
            started_at: row.next()?,
            gone_for: row.next()?,
        })
    })
    .await
}
