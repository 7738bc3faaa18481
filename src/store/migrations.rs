use super::blocking::{Blocking, BlockingConnection, finish};
use super::{Connection, Dialect, Session, sql, transaction};
use crate::{Error, ErrorKind, Result};

/// Version `n` is entry `n - 1`, for PostgreSQL and for MySQL. A released entry never changes.
const MIGRATIONS: &[(&str, &str)] = &[(
    include_str!("../../migrations/postgres/0001_oncebox/up.sql"),
    include_str!("../../migrations/mysql/0001_oncebox/up.sql"),
)];

/// Creates or upgrades oncebox's tables, and returns how many migrations that took.
///
/// It is safe to repeat and to run from several instances at once, and leaves diesel's own
/// migrations table alone. On PostgreSQL it is one transaction. MySQL commits at each change of a
/// table, so there it refuses to run inside a transaction.
pub async fn migrate(conn: &mut impl Connection) -> Result<usize> {
    match conn.dialect() {
        Dialect::Postgres => migrate_postgres(conn).await,
        Dialect::Mysql => migrate_mysql(conn).await,
    }
}

/// [`migrate`] on a plain diesel connection.
pub fn migrate_blocking(conn: &mut impl BlockingConnection) -> Result<usize> {
    finish(migrate(&mut Blocking(conn)))
}

async fn migrate_postgres(db: &mut dyn Session) -> Result<usize> {
    db.begin_transaction().await?;
    let applied = async {
        if db.transaction_depth() == Some(1) {
            // With an older snapshot, a rival's migrations would be unseen after the wait.
            db.run_script("SET TRANSACTION ISOLATION LEVEL READ COMMITTED").await?;
        }
        db.run_script("SELECT pg_advisory_xact_lock(x'6f6e6365626f78'::bigint)").await?;
        apply_missing(db).await
    };
    let applied = applied.await;
    db.end_transaction(applied).await
}

async fn migrate_mysql(db: &mut dyn Session) -> Result<usize> {
    const LOCK: &str = "concat('oncebox:', crc32(database()))";
    // The lock belongs to the session, so the connection must not go back to a pool with it.
    transaction::open(db, &format!("DO get_lock({LOCK}, -1)")).await?;
    let applied = apply_missing(db).await;
    let released = transaction::close(db, &format!("COMMIT; DO release_lock({LOCK})")).await;
    applied.and_then(|count| Ok(released.map(|()| count)?))
}

async fn apply_missing(db: &mut dyn Session) -> Result<usize> {
    db.run_script("CREATE TABLE IF NOT EXISTS oncebox_migration (version integer PRIMARY KEY)").await?;
    let current = version(db).await?;
    for (version, (postgres, mysql)) in (1_u32..).zip(MIGRATIONS).skip(current) {
        db.run_script(db.dialect().pick(postgres, mysql)).await?;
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
