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

/// Says that the instance runs for `lease` more, or with a lease of zero that it has stopped.
pub(crate) async fn heartbeat(
    db: &mut dyn Session,
    owner: Owner<'_>,
    has_id_function: bool,
    lease: Duration,
) -> Result<()> {
    let upsert = sql!(
        "INSERT INTO oncebox_instance (id, consumer, has_id_function, expires_at) VALUES (?, ?, ?, {now} + ?)
         {or-update id} expires_at = {now} + ?",
        owner.instance,
        owner.consumer,
        has_id_function,
        lease,
        lease
    );
    db.execute(upsert).await.map(drop)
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
