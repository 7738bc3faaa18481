//! This module writes and reads the audit log, `oncebox_audit`, which says who changed what, and when.
//!
//! An entry is written in the same transaction as its change. A change that touches no row leaves no entry.

use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::Result;
use crate::driver::{Dialect, Session, sql};
use crate::model::text::sanitize;

/// One change by an operator or by cleanup.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct AuditEntry {
    /// Rises with time.
    pub id: i64,
    /// When it began.
    pub at: DateTime<Utc>,
    /// Who made it, by the name that they gave.
    pub actor: String,
    /// What it was, as the CLI calls it.
    pub action: String,
    /// Which rows it was meant for.
    pub selection: String,
    /// How many rows it changed.
    pub changed: u64,
}

/// Counts each batch of a change in that batch's transaction, so the entry is true after a crash too.
pub(crate) struct Recorder {
    actor: String,
    action: &'static str,
    selection: String,
    id: Option<i64>,
}

impl Recorder {
    pub(crate) fn new(actor: &str, action: &'static str, selection: String) -> Self {
        Self { actor: sanitize(actor), action, selection, id: None }
    }

    /// As it is stored.
    pub(crate) fn actor(&self) -> &str {
        &self.actor
    }

    pub(crate) async fn add(&mut self, db: &mut dyn Session, changed: usize) -> Result<()> {
        if changed == 0 {
            return Ok(());
        }
        if self.id.is_none() {
            let insert = sql!(
                "INSERT INTO oncebox_audit (actor, action, selection) VALUES (?, ?, ?)",
                &self.actor,
                self.action,
                &self.selection
            );
            self.id = match db.dialect() {
                Dialect::Postgres => db.value(sql!("? RETURNING id", insert).uncached()).await?,
                Dialect::Mysql => {
                    db.execute(insert).await?;
                    db.value(sql!("SELECT cast(last_insert_id() AS SIGNED)")).await?
                }
            };
        }
        let count = sql!("UPDATE oncebox_audit SET changed = changed + ? WHERE id = ?", changed as i64, self.id);
        db.execute(count).await.map(drop)
    }
}

/// Newest first.
pub(crate) async fn list(db: &mut dyn Session, before: i64, limit: u32) -> Result<Vec<AuditEntry>> {
    let select = sql!(
        "SELECT id, {millis created_at}, actor, action, selection, changed FROM oncebox_audit
         WHERE id < ? ORDER BY id DESC LIMIT ?",
        before,
        limit
    );
    db.rows(select, |row| {
        Ok(AuditEntry {
            id: row.next()?,
            at: row.next()?,
            actor: row.next()?,
            action: row.next()?,
            selection: row.next()?,
            changed: row.next()?,
        })
    })
    .await
}
