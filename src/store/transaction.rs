//! How oncebox's transactions begin and end. Each end is one round trip.
//!
//! Whatever they set ends with them, so they work through a transaction-mode pooler and leave a
//! user's connection as it was. diesel counts one as open from before its first statement until
//! its last has succeeded, so a pool closes the connection after a cancellation or an error.

use std::num::NonZeroU32;

use diesel::connection::{InstrumentationEvent, TransactionDepthChange};
use diesel::result::Error as DieselError;

use super::{Dialect, Session, sql};
use crate::{Error, ErrorKind, Result};

// MySQL has no SET LOCAL. With autocommit on, a handler that swallows a deadlock would go on to
// commit its later statements one by one. A savepoint shows that the transaction is still the same.
macro_rules! mysql_begin {
    () => {
        "BEGIN; SET @oncebox_autocommit = @@autocommit, @oncebox_wait = @@wait_timeout,
         @oncebox_execution = @@max_execution_time, autocommit = 0"
    };
}

macro_rules! mysql_restore {
    () => {
        "SET autocommit = @oncebox_autocommit, wait_timeout = @oncebox_wait, max_execution_time = @oncebox_execution"
    };
}

/// Changes nothing, and fails with SQLSTATE 25001 inside a transaction, which goes on.
pub(super) const MYSQL_FAIL_IN_TRANSACTION: &str = "SET @@transaction_read_only = @@session.transaction_read_only";

/// The two times are equal only in a transaction's first request. In any other the division fails,
/// and the savepoint saves the transaction.
const POSTGRES_BEGIN_OR_FAIL: &str = "BEGIN; SAVEPOINT oncebox;
    SELECT 1 / (transaction_timestamp() = statement_timestamp())::integer; RELEASE SAVEPOINT oncebox";

pub(super) fn has_state(error: &DieselError, states: &[&str]) -> bool {
    let DieselError::DatabaseError(_, details) = error else { return false };
    details.sqlstate().is_some_and(|state| states.contains(&state.as_str()))
}

pub(super) async fn open(db: &mut dyn Session, script: &str) -> Result<()> {
    count_as_open(db)?;
    Ok(db.run_script(script).await?)
}

fn count_as_open(db: &mut dyn Session) -> Result<()> {
    let state = db.transaction_status().transaction_state()?;
    if state.transaction_depth().is_some() {
        return Err(DieselError::AlreadyInTransaction.into());
    }
    state.change_transaction_depth(TransactionDepthChange::IncreaseDepth)?;
    db.observer().on_connection_event(InstrumentationEvent::begin_transaction(NonZeroU32::MIN));
    Ok(())
}

/// After an error the transaction still counts as open.
pub(super) async fn close(db: &mut dyn Session, script: &str) -> Result<(), DieselError> {
    db.run_script(script).await?;
    *db.transaction_status() = Default::default();
    let ended = match script.starts_with("ROLLBACK") {
        true => InstrumentationEvent::rollback_transaction,
        false => InstrumentationEvent::commit_transaction,
    };
    db.observer().on_connection_event(ended(NonZeroU32::MIN));
    Ok(())
}

/// Begins with the connection's own isolation level and timeouts, for [`commit_after_handler`].
///
/// Returns `false` if the caller has begun a transaction with SQL of its own, which stays as it was.
pub(crate) async fn begin_plainly(db: &mut dyn Session) -> Result<bool> {
    if db.dialect() == Dialect::Mysql {
        return open_alone_on_mysql(db, concat!(mysql_begin!(), "; SAVEPOINT oncebox")).await;
    }
    count_as_open(db)?;
    match db.run_script(POSTGRES_BEGIN_OR_FAIL).await {
        Err(error) if has_state(&error, &["22012"]) => {
            db.run_script("ROLLBACK TO SAVEPOINT oncebox; RELEASE SAVEPOINT oncebox").await?;
        }
        // The caller's transaction had failed before.
        Err(error) if has_state(&error, &["25P02"]) => {}
        begun => return Ok(begun.map(|()| true)?),
    }
    *db.transaction_status() = Default::default();
    Ok(false)
}

/// Like [`open`], but returns `false` inside the caller's transaction, which BEGIN or a change of a table would commit.
///
/// With autocommit off a mere read begins a transaction, so there an open one is no reason to refuse.
pub(super) async fn open_alone_on_mysql(db: &mut dyn Session, script: &str) -> Result<bool> {
    count_as_open(db)?;
    match db.run_script(&format!("{MYSQL_FAIL_IN_TRANSACTION}; {script}")).await {
        Err(error) if has_state(&error, &["25001"]) => {}
        opened => return Ok(opened.map(|()| true)?),
    }
    if db.value(sql("SELECT @@autocommit = 0")).await? == Some(true) {
        return Ok(db.run_script(script).await.map(|()| true)?);
    }
    *db.transaction_status() = Default::default();
    Ok(false)
}

/// Commits only if the transaction that wrote the inbox row is still open and whole.
///
/// PostgreSQL answers a bare COMMIT in an aborted transaction with a rollback and no error.
/// SAVEPOINT fails there and outside a transaction, and unlike a SELECT needs no plan.
pub(crate) async fn commit_after_handler(db: &mut dyn Session) -> Result<()> {
    const ENDED: &str = "its transaction had ended";
    let refuse = |what: &str| Error::new(ErrorKind::Database, format!("the handler returned Ok, but {what}"));
    match db.transaction_depth() {
        Some(1) => {}
        Some(2..) => return Err(refuse("left an inner transaction unfinished")),
        Some(0) | None => return Err(refuse(ENDED)),
    }
    let script = db
        .dialect()
        .pick("SAVEPOINT oncebox; COMMIT", concat!("RELEASE SAVEPOINT oncebox; COMMIT; ", mysql_restore!()));
    let Err(error) = close(db, script).await else { return Ok(()) };
    let state = if let DieselError::DatabaseError(_, details) = &error { details.sqlstate() } else { None };
    Err(match (db.dialect(), state.as_ref().map(|state| state.as_str())) {
        (Dialect::Postgres, Some("25P02")) => refuse("ignored an SQL error that aborted its transaction"),
        (Dialect::Postgres, Some("25P01")) => refuse(ENDED),
        (Dialect::Mysql, Some("42000")) => refuse(&format!("{ENDED}, as after a deadlock that it ignored")),
        _ => error.into(),
    })
}

/// Also ends any inner transactions that a handler left open.
pub(crate) async fn roll_back(db: &mut dyn Session) -> Result<()> {
    let script = db.dialect().pick("ROLLBACK", concat!("ROLLBACK; ", mysql_restore!()));
    Ok(close(db, script).await?)
}

#[cfg(feature = "kafka")]
pub(crate) use bounded::*;

/// The relay's and the consumer's transactions: READ COMMITTED, and with timeouts that free the
/// locks of a process that froze or gave up.
#[cfg(feature = "kafka")]
mod bounded {
    use std::time::Duration;

    use super::*;
    use crate::store::driver::encoding;
    use crate::store::pool::Pooled;
    use crate::store::{Row, Statement};

    const MYSQL_BEGIN: &str = concat!("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; ", mysql_begin!());

    /// Whether COMMIT waits for the disk. On MySQL it always does.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub(crate) enum Durability {
        /// An offset commit may rest on this write.
        Durable,
        /// If a database crash loses this write, work is merely repeated.
        Repeatable,
    }

    /// Begins a transaction for oncebox's own statements.
    pub(crate) async fn begin(db: &mut dyn Session, durability: Durability) -> Result<()> {
        let script = match db.dialect() {
            // These tables swing between empty and huge, and a plan cached while they were empty would scan them.
            Dialect::Postgres => format!(
                "BEGIN ISOLATION LEVEL READ COMMITTED;
                 SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
                        set_config('jit', 'off', true), set_config('statement_timeout', '15s', true),
                        set_config('idle_in_transaction_session_timeout', '5s', true){}",
                if durability == Durability::Repeatable {
                    ", set_config('synchronous_commit', 'off', true)"
                } else {
                    ""
                }
            ),
            Dialect::Mysql => format!("{MYSQL_BEGIN}, max_execution_time = 15000, wait_timeout = 5"),
        };
        open(db, &script).await
    }

    pub(crate) async fn commit(db: &mut dyn Session) -> Result<()> {
        let script = db.dialect().pick("COMMIT", concat!("COMMIT; ", mysql_restore!()));
        Ok(close(db, script).await?)
    }

    pub(in crate::store) async fn begin_for_handler(db: &mut dyn Session, timeout: Duration) -> Result<()> {
        let script = handler_begin(db.dialect(), timeout);
        open(db, &script).await
    }

    /// On PostgreSQL, [`begin_for_handler`] and the transaction's first statement in one round trip.
    ///
    /// That statement must fail unless the setting `oncebox.begun` is on, or it could commit by itself.
    pub(in crate::store) async fn begin_for_handler_with(
        db: &mut dyn Pooled,
        timeout: Duration,
        first: Statement<'_>,
    ) -> Result<Vec<Row>> {
        let script = handler_begin(Dialect::Postgres, timeout) + "; SET LOCAL oncebox.begun = on";
        if encoding::must_ask(&first) {
            let db: &mut dyn Session = db;
            open(db, &script).await?;
            return Ok(db.load_rows(first).await?);
        }
        let first = encoding::fit(db, first).await?;
        count_as_open(db)?;
        Ok(db.load_after_script(&script, first).await?)
    }

    fn handler_begin(dialect: Dialect, timeout: Duration) -> String {
        let begin = dialect.pick("BEGIN ISOLATION LEVEL READ COMMITTED", MYSQL_BEGIN);
        format!("{begin}; {}", handler_settings(dialect, timeout))
    }

    /// Hands a transaction from [`begin`] over to a handler.
    pub(crate) async fn hand_over(db: &mut dyn Session, timeout: Duration) -> Result<()> {
        let planner = "SET LOCAL enable_seqscan TO DEFAULT; SET LOCAL enable_bitmapscan TO DEFAULT;
                       SET LOCAL jit TO DEFAULT; ";
        let script = db.dialect().pick(planner, "").to_owned() + &handler_settings(db.dialect(), timeout);
        Ok(db.run_script(&script).await?)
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
