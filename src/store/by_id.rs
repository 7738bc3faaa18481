//! This module deletes rows by their ids, and locks no other rows.
//!
//! For `id IN (...)` MySQL may scan a small table, even with FORCE INDEX, and would then wait for
//! each row that a business transaction has yet to commit. A join from the list cannot scan.

use crate::Result;
use crate::driver::{Dialect, Session, Statement, json, sql};

/// Returns how many rows of `table` it deleted.
pub(in crate::store) async fn delete_by_id(
    db: &mut dyn Session,
    table: Statement<'_>,
    mut ids: Vec<i64>,
) -> Result<usize> {
    // Transactions that lock in the same order cannot deadlock.
    ids.sort_unstable();
    match db.dialect() {
        Dialect::Postgres => db.execute(sql!("DELETE FROM ? WHERE id {in} ?", table, ids)).await,
        Dialect::Mysql => {
            let ids = serde_json::json!(ids).to_string();
            let delete = sql!(
                "DELETE t FROM json_table(?, '$[*]' COLUMNS (id bigint PATH '$')) listed
                 STRAIGHT_JOIN ? t {by PRIMARY} ON t.id = listed.id",
                json(&*ids),
                table
            );
            db.execute(delete).await
        }
    }
}
