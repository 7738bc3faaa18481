//! Creates and upgrades oncebox's tables. Each migration is applied once, however many processes try at the same time.

#[cfg(feature = "kafka")]
pub(crate) mod archive_indexes;
pub(crate) mod for_diesel;
pub(crate) mod mysql_locks;

use std::time::{Duration, Instant};

use crate::driver::atomic::Atomic;
use crate::driver::blocking::{self, finish};
use crate::driver::{Dialect, Driver, Session, connection, encoding, sql};
use crate::model::text::sanitize;
use crate::{BlockingConnection, Connection, Error, ErrorKind, Result};

/// A migration's SQL for one database.
struct Script {
    up: &'static str,
    down: &'static str,
}

macro_rules! script {
    ($folder:literal) => {
        Script {
            up: include_str!(concat!("../../../migrations/", $folder, "/up.sql")),
            down: include_str!(concat!("../../../migrations/", $folder, "/down.sql")),
        }
    };
}

/// Version `n` is entry `n - 1`, for PostgreSQL and for MySQL. A released entry never changes.
const MIGRATIONS: &[(Script, Script)] = &[
    (script!("postgres/0001_oncebox"), script!("mysql/0001_oncebox")),
    (script!("postgres/0002_oncebox"), script!("mysql/0002_oncebox")),
];

const CREATE_VERSIONS: &str = "CREATE TABLE IF NOT EXISTS oncebox_migration (version integer PRIMARY KEY)";
/// Marks tables whose schema was chosen, and which a search_path may therefore miss.
const SET_APART: &str = "In a schema of their own";
const POSTGRES_LOCK: &str = "pg_advisory_xact_lock(x'6f6e6365626f78'::bigint)";
const MYSQL_LOCK_NAME: &str = "concat('oncebox:', crc32(database()))";
const MYSQL_PATIENCE: Duration = Duration::from_secs(60);
/// The server sleeps, since `migrate_blocking` has no runtime.
const MYSQL_PAUSE: &str = "DO sleep(1)";
/// A migration that has failed leaves its own timeout in the session.
const MYSQL_RESTORE_TIMEOUT: &str =
    "SET lock_wait_timeout = coalesce(@oncebox_lock_wait, @@lock_wait_timeout), @oncebox_lock_wait = NULL";

fn scripts(dialect: Dialect) -> impl Iterator<Item = (u32, &'static Script)> {
    (1..).zip(MIGRATIONS.iter().map(move |(postgres, mysql)| match dialect {
        Dialect::Postgres => postgres,
        Dialect::Mysql => mysql,
    }))
}

/// Creates or upgrades oncebox's tables, and returns how many migrations that took.
///
/// It is safe to repeat and to run from several instances at once, and leaves diesel's own
/// migrations table alone. On PostgreSQL it is one transaction. MySQL commits at each change of a
/// table, so there it refuses to run inside a transaction.
///
/// Tables that PostgreSQL's `search_path` finds are upgraded where they are. New ones go into its first schema.
///
/// ```no_run
/// # async fn example(settings: oncebox::Settings) -> Result<(), oncebox::BoxError> {
/// let pool = oncebox::postgres::pool(&settings).await?;
/// oncebox::migrate(&mut pool.get().await?).await?;
/// # Ok(())
/// # }
/// ```
pub async fn migrate<D: Driver>(conn: &mut impl Connection<D>) -> Result<usize> {
    migrate_into(&mut *connection::session(conn), None).await
}

/// [`migrate`] on a plain diesel connection.
pub fn migrate_blocking(conn: &mut impl BlockingConnection) -> Result<usize> {
    finish(migrate_into(&mut blocking::session(conn), None))
}

pub(crate) async fn migrate_into(db: &mut dyn Session, schema: Option<&str>) -> Result<usize> {
    match (db.dialect(), schema) {
        (Dialect::Postgres, _) => {
            let atomic = Atomic::begin(db).await?;
            let applied = migrate_postgres(db, atomic, schema).await;
            atomic.end(db, applied).await
        }
        (Dialect::Mysql, None) => migrate_mysql(db).await,
        (Dialect::Mysql, Some(_)) => {
            Err(Error::settings("MySQL has no schemas: the tables go into the URL's database"))
        }
    }
}

async fn migrate_postgres(db: &mut dyn Session, atomic: Atomic, wanted: Option<&str>) -> Result<usize> {
    if atomic == Atomic::Transaction {
        // With an older snapshot, a rival's migrations would be unseen after the wait.
        db.run_script("SET TRANSACTION ISOLATION LEVEL READ COMMITTED").await?;
    }
    db.run_script(&format!("SELECT {POSTGRES_LOCK}")).await?;
    let present = home_schema(db).await?;
    let home = match (present.as_deref(), wanted) {
        (Some(present), Some(wanted)) if present != wanted => {
            let message =
                format!("oncebox's tables are in the schema `{}` already, and are not moved", sanitize(present));
            return Err(Error::new(ErrorKind::Refused, message));
        }
        (Some(home), _) | (None, Some(home)) => home,
        (None, None) => {
            refuse_second_set(db).await?;
            return apply_missing(db).await;
        }
    };
    let find = sql!(
        "SELECT current_setting('search_path'), quote_ident(?), EXISTS (SELECT FROM pg_namespace WHERE nspname = ?)",
        home,
        home
    );
    let found = db.first(find, |row| Ok((row.next()?, row.next()?, row.next()?))).await?;
    let (path, quoted, exists): (String, String, bool) = found.unwrap_or_default();
    // Even IF NOT EXISTS needs the right to create schemas.
    if !exists {
        db.run_script(&format!("CREATE SCHEMA {quoted}")).await?;
    }
    let set_path = |path| sql!("SELECT set_config('search_path', ?, true)", path);
    db.execute(set_path(&quoted)).await?;
    let applied = apply_missing(db).await?;
    if wanted.is_some() && applied > 0 {
        db.run_script(&format!("COMMENT ON TABLE oncebox_migration IS '{SET_APART}'")).await?;
    }
    db.execute(set_path(&path)).await.map(|_| applied)
}

/// Empty tables in `public` would hide the real ones from every role, and the inbox would forget.
async fn refuse_second_set(db: &mut dyn Session) -> Result<()> {
    let elsewhere = sql!(
        "SELECT relnamespace::regnamespace::text FROM pg_class
         WHERE relname = 'oncebox_migration' AND obj_description(oid, 'pg_class') = ? AND current_schema = 'public'",
        SET_APART
    );
    let Some(schema) = db.value::<String>(elsewhere).await? else { return Ok(()) };
    let message = format!(
        "oncebox's tables are in the schema {}: add it to this role's search_path, or make a second set with \
         `oncebox migrate --schema public`",
        sanitize(&schema)
    );
    Err(Error::new(ErrorKind::Refused, message))
}

/// Where PostgreSQL's `search_path` finds our tables. Unlike `to_regclass`, this sees a rival's last commit.
async fn home_schema(db: &mut dyn Session) -> Result<Option<String>> {
    db.value(sql!(
        "SELECT schemaname FROM pg_tables WHERE tablename = 'oncebox_migration'
           AND schemaname = ANY (current_schemas(false))
         ORDER BY array_position(current_schemas(false), schemaname)"
    ))
    .await
}

async fn migrate_mysql(db: &mut dyn Session) -> Result<usize> {
    // The lock belongs to the session, so the connection must not go back to a pool with it.
    let lock = format!("BEGIN; DO get_lock({MYSQL_LOCK_NAME}, -1)");
    if db.transaction_depth() != Some(0) || !db.begin_unless_in_raw(&lock).await? {
        let message = "`migrate` cannot run inside a transaction, which MySQL would commit: end it first";
        return Err(Error::new(ErrorKind::Database, message));
    }
    let applied = apply_between_transactions(db).await;
    let released =
        db.end(&format!("COMMIT NO RELEASE; {MYSQL_RESTORE_TIMEOUT}; DO release_lock({MYSQL_LOCK_NAME})")).await;
    applied.and_then(|count| released.map(|()| count))
}

/// A migration on MySQL gives way to a transaction that keeps using the outbox, and is safe to repeat.
async fn apply_between_transactions(db: &mut dyn Session) -> Result<usize> {
    let began = Instant::now();
    db.run_script(CREATE_VERSIONS).await?;
    let missing = MIGRATIONS.len().saturating_sub(version(db).await?);
    loop {
        match apply_missing(db).await {
            Err(error) if mysql_locks::has_given_way(&error) => db.run_script(MYSQL_PAUSE).await?,
            applied => return applied.map(|_| missing),
        }
        if began.elapsed() > MYSQL_PATIENCE {
            let message = "a transaction has used oncebox_outbox for a minute: end it, and migrate again";
            return Err(Error::new(ErrorKind::Database, message));
        }
    }
}

async fn apply_missing(db: &mut dyn Session) -> Result<usize> {
    db.run_script(CREATE_VERSIONS).await?;
    let current = version(db).await?;
    for (version, script) in scripts(db.dialect()).skip(current) {
        db.run_script(script.up).await?;
        db.execute(sql!("INSERT INTO oncebox_migration (version) VALUES (?)", version)).await?;
    }
    Ok(MIGRATIONS.len().saturating_sub(current))
}

/// Fails unless every migration of this release is applied. A newer database passes.
#[cfg(feature = "kafka")]
pub(crate) async fn check(mut database: crate::driver::database::Database) -> Result<()> {
    database.query(|db| Box::pin(require(db, MIGRATIONS.len()))).await
}

/// A program that only enqueues uses no table of a later migration.
pub(crate) async fn check_for_producer(db: &mut dyn Session) -> Result<()> {
    require(db, 1).await
}

async fn require(db: &mut dyn Session, needed: usize) -> Result<()> {
    let current = version(db).await?;
    if current >= needed {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::NotMigrated,
        format!("oncebox's tables are at version {current}, but this release needs {needed}: run `oncebox migrate`"),
    ))
}

async fn version(db: &mut dyn Session) -> Result<usize> {
    // This is where a process first meets a database whose pool the caller has built.
    encoding::ask_and_note(db).await?;
    let version: Option<u32> = db.value(sql!("SELECT coalesce(max(version), 0) FROM oncebox_migration")).await?;
    Ok(version.unwrap_or(0) as usize)
}
