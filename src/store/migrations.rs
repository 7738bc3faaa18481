use super::{Connection, Session, sql};
use crate::{Error, ErrorKind, Result};

/// Version `n` is entry `n - 1`. A released entry never changes.
const MIGRATIONS: &[&str] = &[include_str!("../../migrations/postgres/0001_oncebox/up.sql")];

// The lock lets instances that start together take turns. It ends with the transaction.
const PREPARE: &str = "
    SELECT pg_advisory_xact_lock(x'6f6e6365626f78'::bigint);
    CREATE TABLE IF NOT EXISTS oncebox_migration (
        version    integer PRIMARY KEY,
        applied_at timestamptz NOT NULL DEFAULT now()
    )";

/// Creates or upgrades oncebox's tables, and returns how many migrations that took.
///
/// It runs in one transaction, is safe to repeat and to run from several instances at once, and
/// leaves diesel's own migrations table alone.
pub async fn migrate(conn: &mut impl Connection) -> Result<usize> {
    let db: &mut dyn Session = conn;
    db.begin_transaction().await?;
    let applied = apply_missing(db).await;
    db.end_transaction(applied).await
}

async fn apply_missing(db: &mut dyn Session) -> Result<usize> {
    if db.transaction_depth() == Some(1) {
        // With an older snapshot, a rival's migrations would be unseen after the wait.
        db.run_script("SET TRANSACTION ISOLATION LEVEL READ COMMITTED").await?;
    }
    db.run_script(PREPARE).await?;
    let current = version(db).await?;
    for (version, script) in (1_u32..).zip(MIGRATIONS).skip(current) {
        db.run_script(script).await?;
        db.execute(sql("INSERT INTO oncebox_migration (version) VALUES (?)").bind(version)).await?;
    }
    Ok(MIGRATIONS.len().saturating_sub(current))
}

/// Fails unless every migration of this release is applied. A newer database passes.
pub(crate) async fn check(db: &mut dyn Session) -> Result<()> {
    let (current, needed) = (version(db).await?, MIGRATIONS.len());
    if current >= needed {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::NotMigrated,
        format!("oncebox's tables are at version {current}, but this release needs {needed}: run `oncebox migrate`"),
    ))
}

async fn version(db: &mut dyn Session) -> Result<usize> {
    let version: Option<u32> = db.value(sql("SELECT coalesce(max(version), 0) FROM oncebox_migration")).await?;
    Ok(version.unwrap_or(0) as usize)
}
