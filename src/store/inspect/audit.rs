//! Who changed what, and when.

use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::Result;
use crate::store::{Dialect, Session, sql};
use crate::text::tame;

/// One change by an operator or by cleanup.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct AuditEntry {
    /// Rises with time.
    pub id: i64,
    /// When it began.
    pub at: DateTime<Utc>,
    /// Who made it, in their own word.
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
        Self { actor: tame(actor), action, selection, id: None }
    }

    pub(crate) async fn add(&mut self, db: &mut dyn Session, changed: usize) -> Result<()> {
        if changed == 0 {
            return Ok(());
        }
        if self.id.is_none() {
            let insert = sql("INSERT INTO oncebox_audit (actor, action, selection) VALUES (?, ?, ?)");
            let insert = insert.bind(&self.actor).bind(self.action).bind(&self.selection);
            self.id = if db.dialect() == Dialect::Postgres {
                db.value(insert.push(" RETURNING id")).await?
            } else {
                db.execute(insert).await?;
                db.value(sql("SELECT cast(last_insert_id() AS SIGNED)")).await?
            };
        }
        let count = sql("UPDATE oncebox_audit SET changed = changed + ? WHERE id = ?");
        db.execute(count.bind(changed as i64).bind(self.id)).await.map(drop)
    }
}

/// Newest first.
pub(crate) async fn list(db: &mut dyn Session, before: i64, limit: u32) -> Result<Vec<AuditEntry>> {
    let select = sql("SELECT id, {millis created_at}, actor, action, selection, changed FROM oncebox_audit
         WHERE id < ? ORDER BY id DESC LIMIT ?");
    db.rows(select.bind(before).bind(limit), |row| {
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
