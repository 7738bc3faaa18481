//! Makes several statements all or nothing on a caller's connection, and never ends the caller's transaction.
//!
//! A driver counts only the transactions that it began. After a raw BEGIN it would send a second one, and its COMMIT
//! would commit the caller's work. So where the driver counts none, the server is asked.

use super::{Dialect, Session, sql};
use crate::Result;

/// Changes nothing, and fails with SQLSTATE 25001 inside a transaction, which goes on.
pub(super) const MYSQL_FAIL_IN_TRANSACTION: &str = "SET @@transaction_read_only = @@session.transaction_read_only";

#[derive(Clone, Copy, PartialEq, Eq)]
#[must_use]
pub(crate) enum Atomic {
    /// A transaction of its own.
    Transaction,
    /// A savepoint in the caller's transaction.
    Savepoint,
}

impl Atomic {
    pub(crate) async fn begin(db: &mut dyn Session) -> Result<Self> {
        if db.transaction_depth() != Some(0) || is_in_raw_transaction(db).await? || is_autocommit_off(db).await? {
            db.begin_savepoint().await.map(|()| Self::Savepoint)
        } else {
            db.begin("BEGIN").await.map(|()| Self::Transaction)
        }
    }

    /// Keeps the statements' work after a success, and undoes it after an error.
    pub(crate) async fn end<T>(self, db: &mut dyn Session, result: Result<T>) -> Result<T> {
        if self == Self::Savepoint {
            let ended = db.end_savepoint(result.is_ok()).await;
            return result.and_then(|value| ended.map(|()| value));
        }
        let (commit, rollback) = match db.dialect() {
            Dialect::Postgres => ("COMMIT", "ROLLBACK"),
            Dialect::Mysql => ("COMMIT NO RELEASE", "ROLLBACK NO RELEASE"),
        };
        let committed = match result {
            Ok(value) => db.end(commit).await.map(|()| value),
            failed => failed,
        };
        if committed.is_err() {
            // The first error says more. If this fails too, the transaction still counts as open.
            db.end(rollback).await.ok();
        }
        committed
    }
}

/// Whether the server has a transaction open on this connection.
pub(super) async fn is_in_raw_transaction(db: &mut dyn Session) -> Result<bool> {
    match db.dialect() {
        Dialect::Postgres => {
            // A local setting outlives its statement only inside a transaction.
            db.run_script("SELECT set_config('oncebox.inside', 'on', true)").await?;
            let is_set = sql!("SELECT current_setting('oncebox.inside', true) IS NOT DISTINCT FROM 'on'");
            Ok(db.value(is_set).await? == Some(true))
        }
        Dialect::Mysql => match db.run_script(MYSQL_FAIL_IN_TRANSACTION).await {
            Err(error) if error.sql_state() == Some("25001") => Ok(true),
            answer => answer.map(|()| false),
        },
    }
}

/// Whether every statement begins a transaction, and waits for a COMMIT.
pub(super) async fn is_autocommit_off(db: &mut dyn Session) -> Result<bool> {
    match db.dialect() {
        Dialect::Postgres => Ok(false),
        Dialect::Mysql => Ok(db.value(sql!("SELECT @@autocommit = 0")).await? == Some(true)),
    }
}
