//! Holds the scripts with which oncebox's transactions begin and end.
//!
//! Whatever they set ends with the transaction, so they work through a transaction-mode pooler and leave a user's
//! connection as it was. A handler's transaction commits only after a check that it is still open and whole.

#[cfg(feature = "kafka")]
mod with_timeouts;

#[cfg(feature = "kafka")]
pub(crate) use self::with_timeouts::*;
use super::{Dialect, Session};
use crate::{Error, ErrorKind, Result};

/// MySQL has no SET LOCAL, so the settings are saved. With autocommit on, a handler that swallows a deadlock would go
/// on to commit its later statements one by one.
const MYSQL_BEGIN: &str = "BEGIN; SET @oncebox_autocommit = @@autocommit, @oncebox_wait = @@wait_timeout,
         @oncebox_execution = @@max_execution_time, autocommit = 0";
const MYSQL_RESTORE: &str =
    "SET autocommit = @oncebox_autocommit, wait_timeout = @oncebox_wait, max_execution_time = @oncebox_execution";
const ENDED: &str = "its transaction had ended";

/// Begins with the connection's own isolation level and timeouts, for [`commit_after_handler`].
///
/// Returns `false` if the caller has begun a transaction with SQL of its own, which stays as it was.
pub(crate) async fn begin_on_callers_connection(db: &mut dyn Session) -> Result<bool> {
    match db.dialect() {
        Dialect::Postgres => db.begin_unless_in_raw("BEGIN").await,
        Dialect::Mysql => db.begin_unless_in_raw(&format!("{MYSQL_BEGIN}; SAVEPOINT oncebox")).await,
    }
}

/// Rolls back, and begins again with the same settings and a new snapshot.
pub(crate) async fn restart(db: &mut dyn Session) -> Result<()> {
    db.run_script("ROLLBACK AND CHAIN").await
}

/// Commits only if the transaction that wrote the inbox row is still open and whole.
///
/// PostgreSQL answers a bare COMMIT in an aborted transaction with a rollback and no error. SAVEPOINT fails there and
/// outside a transaction, and unlike a SELECT needs no plan. On MySQL the savepoint from the start of the transaction
/// is gone if that has ended.
pub(crate) async fn commit_after_handler(db: &mut dyn Session) -> Result<()> {
    check_depth(db)?;
    let ended = match db.dialect() {
        Dialect::Postgres => db.end(checked_commit(Dialect::Postgres)).await,
        Dialect::Mysql => end_on_mysql(db, checked_commit(Dialect::Mysql)).await,
    };
    ended.map_err(|error| explain_refusal(db.dialect(), error))
}

fn checked_commit(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Postgres => "SAVEPOINT oncebox; COMMIT",
        Dialect::Mysql => "RELEASE SAVEPOINT oncebox; COMMIT",
    }
}

fn check_depth(db: &mut dyn Session) -> Result<()> {
    match db.transaction_depth() {
        Some(1) => Ok(()),
        Some(2..) => Err(refuse("left an inner transaction unfinished")),
        Some(0) | None => Err(refuse(ENDED)),
    }
}

fn explain_refusal(dialect: Dialect, error: Error) -> Error {
    match (dialect, error.sql_state()) {
        (Dialect::Postgres, Some("25P02")) => refuse("ignored an SQL error that aborted its transaction"),
        (Dialect::Postgres, Some("25P01" | "3B001")) => refuse(ENDED),
        (Dialect::Mysql, Some("42000")) => refuse(&format!("{ENDED}, as after a deadlock that it ignored")),
        (Dialect::Postgres | Dialect::Mysql, _) => error,
    }
}

fn refuse(what: &str) -> Error {
    Error::new(ErrorKind::Database, format!("the handler returned Ok, but {what}"))
}

/// Also ends any inner transactions that a handler left open.
pub(crate) async fn roll_back(db: &mut dyn Session) -> Result<()> {
    match db.dialect() {
        Dialect::Postgres => db.end("ROLLBACK").await,
        Dialect::Mysql => end_on_mysql(db, "ROLLBACK").await,
    }
}

/// Some adapters have MySQL disconnect at any end of the transaction but one that says NO RELEASE.
async fn end_on_mysql(db: &mut dyn Session, ending: &str) -> Result<()> {
    db.end(&format!("{ending} NO RELEASE; {MYSQL_RESTORE}")).await
}
