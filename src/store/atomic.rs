//! Makes several statements all or nothing on a caller's connection, and never ends the caller's transaction.
//!
//! diesel counts only the transactions that it began. After a raw BEGIN it would send a second one,
//! and its COMMIT would commit the caller's work. So where diesel counts none, the server is asked.

use diesel::connection::TransactionDepthChange;

use super::transaction::{MYSQL_FAIL_IN_TRANSACTION, has_state};
use super::{Dialect, Session, sql};
use crate::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
#[must_use]
pub(super) enum Atomic {
    /// A transaction of its own.
    Alone,
    /// A savepoint in a transaction of diesel's.
    InDiesels,
    /// A savepoint in a transaction that diesel does not know of.
    InRaw,
}

impl Atomic {
    pub(super) async fn begin(db: &mut dyn Session) -> Result<Self> {
        if db.transaction_depth() != Some(0) {
            db.begin_transaction().await?;
            return Ok(Self::InDiesels);
        }
        if !is_in_raw_transaction(db).await? {
            db.begin_transaction().await?;
            return Ok(Self::Alone);
        }
        db.run_script("SAVEPOINT oncebox_atomic").await?;
        // After a cancellation, this makes a pool close the connection.
        db.transaction_status().transaction_state()?.change_transaction_depth(TransactionDepthChange::IncreaseDepth)?;
        Ok(Self::InRaw)
    }

    /// Keeps the statements' work after a success, and takes it back after an error.
    pub(super) async fn end<T>(self, db: &mut dyn Session, result: Result<T>) -> Result<T> {
        if self != Self::InRaw {
            return db.end_transaction(result).await;
        }
        let script = match result {
            Ok(_) => "RELEASE SAVEPOINT oncebox_atomic",
            Err(_) => "ROLLBACK TO SAVEPOINT oncebox_atomic; RELEASE SAVEPOINT oncebox_atomic",
        };
        let ended = db.run_script(script).await;
        *db.transaction_status() = Default::default();
        result.and_then(|value| Ok(ended.map(|()| value)?))
    }
}

/// Whether the next statement would wait for a COMMIT.
async fn is_in_raw_transaction(db: &mut dyn Session) -> Result<bool> {
    let select = match db.dialect() {
        Dialect::Postgres => {
            // A local setting outlives its statement only inside a transaction.
            db.run_script("SELECT set_config('oncebox.inside', 'on', true)").await?;
            "SELECT current_setting('oncebox.inside', true) IS NOT DISTINCT FROM 'on'"
        }
        Dialect::Mysql => match db.run_script(MYSQL_FAIL_IN_TRANSACTION).await {
            Err(error) if has_state(&error, &["25001"]) => return Ok(true),
            answer => answer.map(|()| "SELECT @@autocommit = 0")?,
        },
    };
    Ok(db.value(sql(select)).await? == Some(true))
}
