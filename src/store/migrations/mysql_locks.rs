//! Deals with a migration's wait for a table's lock on MySQL, behind which every enqueue waits.
//!
//! A user may see and interrupt its own connections, so none of this needs a privilege.

use crate::driver::{Row, Session, sql};
use crate::{Error, Result};

pub(crate) async fn connection_id(db: &mut dyn Session) -> Result<i64> {
    Ok(db.value(sql!("SELECT cast(connection_id() AS SIGNED)")).await?.unwrap_or_default())
}

/// The same list in `information_schema` cannot be read while any statement in it has bytes that are not text.
pub(crate) async fn waits_for_table(db: &mut dyn Session, connection: i64) -> Result<bool> {
    let is_waiting = |row: &mut Row| {
        let id: i64 = row.next()?;
        for _user_host_database_command in 0..4 {
            row.next::<Option<Vec<u8>>>()?;
        }
        let (_seconds, state): (Option<i64>, Option<Vec<u8>>) = (row.next()?, row.next()?);
        Ok((id, state.as_deref() == Some(b"Waiting for table metadata lock")))
    };
    Ok(db.rows(sql!("SHOW PROCESSLIST"), is_waiting).await?.contains(&(connection, true)))
}

pub(crate) async fn interrupt(db: &mut dyn Session, connection: i64) -> Result<()> {
    db.run_script(&format!("KILL QUERY {connection}")).await
}

/// Whether a statement has ended at `lock_wait_timeout`, or by [`interrupt`].
pub(super) fn has_given_way(error: &Error) -> bool {
    error.sql().is_some_and(|sql| sql.state == "70100" || sql.text.contains("Lock wait timeout"))
}
