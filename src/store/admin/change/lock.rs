//! This module locks the rows that an operator's change is about to touch.
//!
//! A change is planned some time before it is applied, so the lock tests each row's condition again. It waits for no
//! row, so an operator never stands in the way of a relay or a consumer.

use crate::Result;
use crate::driver::{Row, Session, sql};
use crate::store::admin::search::Rows;

/// Returns those of `ids` whose rows still meet the condition of `rows`, and that no other transaction has locked.
pub(super) async fn lock(db: &mut dyn Session, rows: Rows, ids: &[i64]) -> Result<Vec<i64>> {
    let Rows { table, condition, id, .. } = rows;
    let select = sql!(
        "SELECT ? FROM ? t {by PRIMARY} WHERE ? {in} ? AND ? FOR UPDATE SKIP LOCKED",
        id(),
        table(),
        id(),
        ids.to_vec(),
        condition()
    );
    db.rows(select.uncached(), Row::next).await
}
