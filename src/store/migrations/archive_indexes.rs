//! Builds and drops the archive's indexes on message ids and keys. No migration has them, since each slows the relay.
//!
//! Neither blocks a write for longer than a second, and `store::admin::search` has the queries that use them.

use super::mysql_locks;
use crate::driver::{Dialect, Session, sql};
use crate::{Error, ErrorKind, Result};

const MYSQL_TRIES: u32 = 30;

/// Each name with its columns on PostgreSQL and on MySQL.
const INDEXES: [(&str, &str, &str); 2] = [
    ("oncebox_archive_message", "message_id", "message_id"),
    ("oncebox_archive_key", "substr(message_key, 1, 200), id", "message_key(200)"),
];

/// Returns how many indexes it has built or dropped. It must run outside a transaction.
pub(crate) async fn set(db: &mut dyn Session, is_wanted: bool) -> Result<usize> {
    let mut changed = 0;
    for (name, on_postgres, on_mysql) in INDEXES {
        let (is_valid, [drop, create]) = match db.dialect() {
            Dialect::Postgres => (
                sql!(
                    "SELECT indisvalid FROM pg_index JOIN pg_class ON oid = indexrelid
                     WHERE indrelid = 'oncebox_outbox_archive'::regclass AND relname = ?",
                    name
                ),
                [
                    format!("DROP INDEX CONCURRENTLY {name}"),
                    format!("CREATE INDEX CONCURRENTLY {name} ON oncebox_outbox_archive ({on_postgres})"),
                ],
            ),
            Dialect::Mysql => (
                sql!(
                    "SELECT true FROM information_schema.statistics
                     WHERE table_schema = database() AND table_name = 'oncebox_outbox_archive' AND index_name = ?",
                    name
                ),
                [
                    format!("ALTER TABLE oncebox_outbox_archive DROP INDEX {name}, LOCK = NONE"),
                    format!("ALTER TABLE oncebox_outbox_archive ADD INDEX {name} ({on_mysql}), LOCK = NONE"),
                ],
            ),
        };
        // A build that was interrupted leaves an index that is not valid.
        let statements = match (db.value(is_valid.uncached()).await?, is_wanted) {
            (Some(true), true) | (None, false) => continue,
            (Some(false), true) => vec![drop, create],
            (None, true) => vec![create],
            (Some(_), false) => vec![drop],
        };
        for statement in statements {
            match db.dialect() {
                Dialect::Postgres => db.run_script(&statement).await?,
                Dialect::Mysql => alter_between_transactions(db, &statement).await?,
            }
        }
        changed += 1;
    }
    Ok(changed)
}

/// The relays' writes wait behind a request for the archive's lock, as they would for the whole length of a dump.
async fn alter_between_transactions(db: &mut dyn Session, statement: &str) -> Result<()> {
    db.run_script("SET lock_wait_timeout = 1").await?;
    for _ in 0..MYSQL_TRIES {
        match db.run_script(statement).await {
            Err(error) if mysql_locks::has_given_way(&error) => db.run_script("DO sleep(1)").await?,
            ended => return ended,
        }
    }
    Err(Error::new(
        ErrorKind::Database,
        "a transaction keeps using oncebox_outbox_archive: try again when it has ended",
    ))
}
