//! This module changes the tables themselves: it migrates them, and adds or drops the archive's optional indexes.
//!
//! Both may take long, so they run on a connection of their own with no timeout.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Operator;
use crate::driver::database::with_timeout;
use crate::driver::{Dialect, Session};
use crate::store::admin::audit::Recorder;
use crate::store::migrations::{self, archive_indexes, mysql_locks};
use crate::{Error, Result};

/// Every enqueue waits behind a migration's request for the outbox's lock.
const LONGEST_LOCK_WAIT: Duration = Duration::from_millis(400);
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

impl Operator {
    /// Like [`migrate`](crate::migrate). On PostgreSQL, `schema` says where new tables go, and is created
    /// if need be. Every connection's `search_path` must then name it.
    pub async fn migrate(&self, schema: Option<&str>) -> Result<usize> {
        let mut db = with_timeout(self.connector.connect()).await?;
        match db.dialect() {
            Dialect::Postgres => migrations::migrate_into(&mut *db, schema).await,
            Dialect::Mysql => {
                let migrating = mysql_locks::connection_id(&mut *db).await?;
                let mut watcher = with_timeout(self.connector.connect()).await?;
                let watch = async {
                    let Err(error) = cut_lock_waits_short(&mut *watcher, migrating).await;
                    tracing::warn!("enqueues may wait for a second at a time during this migration: {error}");
                    std::future::pending().await
                };
                tokio::select! {
                    applied = migrations::migrate_into(&mut *db, schema) => applied,
                    never = watch => never,
                }
            }
        }
    }

    /// Gives the archive indexes on its keys and message ids, or with `false` drops them. It is safe to repeat.
    ///
    /// With them, a trace, a replay or an erasure of one key need not read the whole archive, and a relay archives
    /// more slowly. Relays and producers go on while they are built.
    pub async fn set_archive_indexes(&self, is_wanted: bool, actor: &str) -> Result<()> {
        let mut db = with_timeout(self.connector.connect()).await?;
        let changed = archive_indexes::set(&mut *db, is_wanted).await?;
        let action = if is_wanted { "outbox index" } else { "outbox index --drop" };
        let mut recorder = Recorder::new(actor, action, "the archive".to_owned());
        self.database().transact_durably(|db| Box::pin(recorder.add(db, changed))).await
    }
}

/// MySQL's own timeout for a table's lock is a second at least. The migration tries again after an interruption.
async fn cut_lock_waits_short(db: &mut dyn Session, migrating: i64) -> Result<Infallible, Error> {
    let mut was_free_at = Instant::now();
    loop {
        sleep(CHECK_INTERVAL).await;
        if mysql_locks::waits_for_table(db, migrating).await? {
            if was_free_at.elapsed() < LONGEST_LOCK_WAIT {
                continue;
            }
            mysql_locks::interrupt(db, migrating).await?;
        }
        was_free_at = Instant::now();
    }
}
