//! Holds the SQL with which adapters keep a driver's count of transactions in step with oncebox's scripts.
//!
//! Most drivers count a transaction only if they have sent its BEGIN and its COMMIT themselves. Each of those then
//! gets an empty transaction, and oncebox's scripts begin and end the real one between them.
//!
//! sqlx, and SeaORM on top of it, also roll back one level too many when a nested `begin` fails or is cancelled. A handler
//! that goes on would then commit its writes without the inbox row. On MySQL such a ROLLBACK is made to close the
//! connection. PostgreSQL cannot do that, so there a handler runs inside a spare savepoint, which is lost instead.

#![allow(dead_code, reason = "each adapter uses a part")]

use crate::Result;
use crate::driver::atomic::{is_autocommit_off, is_in_raw_transaction};
use crate::driver::{Dialect, Session};

/// For a savepoint that the driver does not set.
pub(super) const BEGIN_SAVEPOINT: &str = "SAVEPOINT oncebox_atomic";

pub(super) fn end_savepoint(keeps: bool) -> &'static str {
    match keeps {
        true => "RELEASE SAVEPOINT oncebox_atomic",
        false => "ROLLBACK TO SAVEPOINT oncebox_atomic; RELEASE SAVEPOINT oncebox_atomic",
    }
}

/// Whether the caller has begun a transaction with SQL of its own. With autocommit off, a mere read begins one.
pub(super) async fn has_callers_transaction(db: &mut dyn Session) -> Result<bool> {
    Ok(is_in_raw_transaction(db).await? && !is_autocommit_off(db).await?)
}

/// What to run on a caller's connection, after the driver's BEGIN, in order to begin with `script`.
pub(super) fn after_drivers_begin(dialect: Dialect, script: &str) -> Option<String> {
    match dialect {
        Dialect::Postgres => (script != "BEGIN").then(|| format!("ROLLBACK; {script}")),
        Dialect::Mysql => Some(format!("ROLLBACK; {MYSQL_CLOSE_AT_ROLLBACK}; {script}")),
    }
}

/// Makes a bare ROLLBACK or COMMIT close the connection. A driver sends one after a cancellation too, and its pool would
/// then hand the connection out with autocommit off, so that the next user's writes would be lost.
pub(super) const MYSQL_CLOSE_AT_ROLLBACK: &str =
    "SET @oncebox_completion = @@completion_type, completion_type = 'RELEASE'";

/// Undoes that, once oncebox's script has ended the transaction.
pub(super) const MYSQL_STAY_OPEN: &str = "SET completion_type = @oncebox_completion";

/// What to run before the driver's COMMIT, in order to end with `script`.
pub(super) fn before_drivers_commit(script: &str) -> Option<String> {
    (script != "COMMIT").then(|| format!("{script}; BEGIN"))
}
