//! This module keeps the pauses of consumers in `oncebox_pause`.
//!
//! An operator's pause lasts until it is resumed. A rebuild has a pause of its own, which only the rebuild's end lifts.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::Result;
use crate::driver::{Row, Session, Statement, sql};

/// A pause of one topic of a consumer, or of all.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Pause {
    /// The topic, unless it is for all of them.
    pub topic: Option<String>,
    /// Who began it, by the name that they gave.
    pub actor: String,
    /// When it began.
    pub since: DateTime<Utc>,
    /// Whether a rebuild holds it, which is still running or was interrupted.
    pub is_rebuild: bool,
    #[serde(skip)]
    pub(crate) consumer: String,
    #[serde(skip)]
    pub(crate) age: Duration,
    /// Names one run of a rebuild.
    #[serde(skip)]
    pub(crate) token: Option<String>,
}

impl Pause {
    pub(crate) fn covers(&self, topic: &str) -> bool {
        self.topic.as_deref().is_none_or(|own| own == topic)
    }
}

pub(crate) async fn of_consumer(db: &mut dyn Session, consumer: &str) -> Result<Vec<Pause>> {
    select(db, sql!("consumer = ?", consumer)).await
}

pub(crate) async fn all(db: &mut dyn Session) -> Result<Vec<Pause>> {
    select(db, sql!("true")).await
}

async fn select(db: &mut dyn Session, condition: Statement<'_>) -> Result<Vec<Pause>> {
    let select = sql!(
        "SELECT nullif(topic, ''), actor, {millis paused_at}, cause = 'rebuild', consumer,
                {millis {now}} - {millis paused_at}, token
         FROM oncebox_pause WHERE ? ORDER BY consumer, topic, cause",
        condition
    );
    db.rows(select, |row| {
        Ok(Pause {
            topic: row.next()?,
            actor: row.next()?,
            since: row.next()?,
            is_rebuild: row.next()?,
            consumer: row.next()?,
            age: row.next()?,
            token: row.next()?,
        })
    })
    .await
}

/// Stores an operator's pause that began `age` ago, unless there is one.
pub(crate) async fn add(
    db: &mut dyn Session,
    consumer: &str,
    topic: Option<&str>,
    actor: &str,
    age: Duration,
) -> Result<()> {
    let insert = sql!(
        "INSERT INTO oncebox_pause (consumer, topic, cause, actor, paused_at) VALUES (?, ?, 'pause', ?, {now} - ?)
         {or-update consumer, topic, cause} actor = oncebox_pause.actor",
        consumer,
        topic.unwrap_or_default(),
        actor,
        age
    );
    db.execute(insert).await.map(drop)
}

pub(crate) async fn remove(db: &mut dyn Session, consumer: &str, topic: Option<&str>) -> Result<()> {
    let delete = sql!(
        "DELETE FROM oncebox_pause WHERE consumer = ? AND topic = ? AND cause = 'pause'",
        consumer,
        topic.unwrap_or_default()
    );
    db.execute(delete).await.map(drop)
}

/// The pause of one run of a rebuild.
#[derive(Clone, Copy)]
pub(crate) struct RebuildPause<'a> {
    pub consumer: &'a str,
    pub topic: &'a str,
    pub token: &'a str,
}

impl RebuildPause<'_> {
    /// Takes over from any earlier run.
    pub(crate) async fn begin(self, db: &mut dyn Session, actor: &str) -> Result<()> {
        let upsert = sql!(
            "INSERT INTO oncebox_pause (consumer, topic, cause, token, actor) VALUES (?, ?, 'rebuild', ?, ?)
             {or-update consumer, topic, cause} token = ?, actor = ?, paused_at = {now}",
            self.consumer,
            self.topic,
            self.token,
            actor,
            self.token,
            actor
        );
        db.execute(upsert).await.map(drop)
    }

    /// Returns `false` if another run has taken over. Otherwise none can until the transaction ends.
    pub(crate) async fn lock(self, db: &mut dyn Session) -> Result<bool> {
        let lock = sql!("SELECT 1 FROM oncebox_pause WHERE ? FOR UPDATE", self.condition());
        Ok(db.first(lock, Row::next::<i64>).await?.is_some())
    }

    pub(crate) async fn end(self, db: &mut dyn Session) -> Result<()> {
        db.execute(sql!("DELETE FROM oncebox_pause WHERE ?", self.condition())).await.map(drop)
    }

    fn condition(&self) -> Statement<'_> {
        sql!("consumer = ? AND topic = ? AND cause = 'rebuild' AND token = ?", self.consumer, self.topic, self.token)
    }
}
