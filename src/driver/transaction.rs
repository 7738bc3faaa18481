//! Holds the scripts with which oncebox's transactions begin and end.
//!
//! Whatever they set ends with the transaction, so they work through a transaction-mode pooler and leave a user's
//! connection as it was. A handler's transaction commits only after a check that it is still open and whole.

use super::{Dialect, Session};
use crate::{Error, ErrorKind, Result};

/// MySQL has no SET LOCAL, so the settings are saved. With autocommit on, a handler that swallows a deadlock would go
/// on to commit its later statements one by one.
const MYSQL_BEGIN: &str = "BEGIN; SET @oncebox_autocommit = @@autocommit, @oncebox_wait = @@wait_timeout,
         @oncebox_execution = @@max_execution_time, autocommit = 0";
const MYSQL_RESTORE: &str =
    "SET autocommit = @oncebox_autocommit, wait_timeout = @oncebox_wait, max_execution_time = @oncebox_execution";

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
    const ENDED: &str = "its transaction had ended";
    let refuse = |what: &str| Error::new(ErrorKind::Database, format!("the handler returned Ok, but {what}"));
    match db.transaction_depth() {
        Some(1) => {}
        Some(2..) => return Err(refuse("left an inner transaction unfinished")),
        Some(0) | None => return Err(refuse(ENDED)),
    }
    let ended = match db.dialect() {
        Dialect::Postgres => db.end("SAVEPOINT oncebox; COMMIT").await,
        Dialect::Mysql => end_on_mysql(db, "RELEASE SAVEPOINT oncebox; COMMIT").await,
    };
    ended.map_err(|error| match (db.dialect(), error.sql_state()) {
        (Dialect::Postgres, Some("25P02")) => refuse("ignored an SQL error that aborted its transaction"),
        (Dialect::Postgres, Some("25P01" | "3B001")) => refuse(ENDED),
        (Dialect::Mysql, Some("42000")) => refuse(&format!("{ENDED}, as after a deadlock that it ignored")),
        (Dialect::Postgres | Dialect::Mysql, _) => error,
    })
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

#[cfg(feature = "kafka")]
pub(crate) use with_timeouts::*;

/// The relay's and the consumer's transactions. They are READ COMMITTED, and their timeouts free the locks of a
/// process that froze or gave up.
#[cfg(feature = "kafka")]
mod with_timeouts {
    use std::time::Duration;

    use super::*;
    use crate::driver::pool::PooledSession;
    use crate::driver::{Row, Statement, encoding};

    /// Whether COMMIT waits for the disk. On MySQL it always does.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub(crate) enum Commit {
        /// It waits, since an offset commit may rest on this write.
        Synchronous,
        /// It does not wait. If a crash of the database loses this write, work is merely repeated.
        Asynchronous,
    }

    fn begin_read_committed(dialect: Dialect) -> String {
        match dialect {
            Dialect::Postgres => "BEGIN ISOLATION LEVEL READ COMMITTED".to_owned(),
            Dialect::Mysql => format!("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {MYSQL_BEGIN}"),
        }
    }

    /// Begins a transaction for oncebox's own statements.
    pub(crate) async fn begin(db: &mut dyn Session, commit: Commit) -> Result<()> {
        let mut script = begin_read_committed(db.dialect());
        match db.dialect() {
            Dialect::Postgres => {
                // These tables swing between empty and huge, and a plan cached while they were empty would scan them.
                script +=
                    "; SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
                        set_config('jit', 'off', true), set_config('statement_timeout', '15s', true),
                        set_config('idle_in_transaction_session_timeout', '5s', true)";
                if commit == Commit::Asynchronous {
                    script += ", set_config('synchronous_commit', 'off', true)";
                }
            }
            Dialect::Mysql => script += ", max_execution_time = 15000, wait_timeout = 5",
        }
        db.begin(&script).await
    }

    pub(crate) async fn commit(db: &mut dyn Session) -> Result<()> {
        match db.dialect() {
            Dialect::Postgres => db.end("COMMIT").await,
            Dialect::Mysql => end_on_mysql(db, "COMMIT").await,
        }
    }

    pub(crate) async fn begin_for_handler(db: &mut dyn Session, timeout: Duration) -> Result<()> {
        db.begin(&handler_begin(db.dialect(), timeout)).await
    }

    /// On PostgreSQL, [`begin_for_handler`] and the transaction's first statement, in one round trip if the driver can.
    ///
    /// That statement must fail unless the setting `oncebox.begun` is on, or it could commit by itself.
    pub(crate) async fn begin_for_handler_with(
        db: &mut dyn PooledSession,
        timeout: Duration,
        first: Statement<'_>,
    ) -> Result<Vec<Row>> {
        let script = handler_begin(Dialect::Postgres, timeout) + "; SET LOCAL oncebox.begun = on";
        if encoding::must_ask(&first) {
            let db: &mut dyn Session = db;
            db.begin(&script).await?;
            return db.load_rows(first).await;
        }
        let first = encoding::fit(db, first).await?;
        db.begin_and_load(&script, first).await.inspect_err(encoding::note_refusal)
    }

    fn handler_begin(dialect: Dialect, timeout: Duration) -> String {
        format!("{}; {}", begin_read_committed(dialect), handler_settings(dialect, timeout))
    }

    /// Gives a transaction from [`begin`] the settings that a handler runs with.
    pub(crate) async fn prepare_for_handler(db: &mut dyn Session, timeout: Duration) -> Result<()> {
        let usual_planner = match db.dialect() {
            Dialect::Postgres => {
                "SET LOCAL enable_seqscan TO DEFAULT; SET LOCAL enable_bitmapscan TO DEFAULT; SET LOCAL jit TO DEFAULT; "
            }
            Dialect::Mysql => "",
        };
        db.run_script(&(usual_planner.to_owned() + &handler_settings(db.dialect(), timeout))).await
    }

    /// The server's timeouts are a little longer than the client's.
    fn handler_settings(dialect: Dialect, timeout: Duration) -> String {
        let millis = (timeout + Duration::from_secs(1)).as_millis();
        match dialect {
            Dialect::Postgres => {
                format!(
                    "SET LOCAL statement_timeout = {millis}; SET LOCAL idle_in_transaction_session_timeout = {millis}"
                )
            }
            Dialect::Mysql => {
                format!(
                    "SET max_execution_time = {millis}, wait_timeout = {}; SAVEPOINT oncebox",
                    millis.div_ceil(1000)
                )
            }
        }
    }
}
