//! Deletes rows by their ids, and locks no others.
//!
//! For `id IN (...)` MySQL may scan a small table, even with FORCE INDEX, and would then wait for
//! each row that a business transaction has yet to commit. A join from the list cannot scan.

use super::{Dialect, Session, sql};
use crate::Result;

/// The DELETE for PostgreSQL and for MySQL.
#[derive(Clone, Copy)]
pub(super) struct ById(pub &'static str, pub &'static str);

macro_rules! by_id {
    ($table:literal) => {
        $crate::store::by_id::ById(
            concat!("DELETE FROM ", $table, " WHERE id {in} ?"),
            concat!(
                "DELETE t FROM json_table(?, '$[*]' COLUMNS (id bigint PATH '$')) listed STRAIGHT_JOIN ",
                $table,
                " t {by PRIMARY} ON t.id = listed.id"
            ),
        )
    };
}
pub(super) use by_id;

impl dyn Session + '_ {
    pub(super) async fn delete_ids(&mut self, ById(postgres, mysql): ById, mut ids: Vec<i64>) -> Result<usize> {
        // Rivals that lock in one order cannot deadlock.
        ids.sort_unstable();
        match self.dialect() {
            Dialect::Postgres => self.execute(sql(postgres).bind(ids)).await,
            Dialect::Mysql => self.execute(sql(mysql).bind_json(Some(&serde_json::json!(ids).to_string()))).await,
        }
    }
}
