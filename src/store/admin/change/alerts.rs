//! This module erases what stored alerts say about a key that an operator wants forgotten.
//!
//! An alert's detail may quote the payload, so it is erased with the key. The row itself stays.

use crate::Result;
use crate::driver::{Session, sql};
use crate::store::admin::search::Rows;

pub(crate) const ALL: Rows = Rows {
    noun: "alerts",
    table: || sql!("oncebox_alert"),
    condition: || sql!("true"),
    id: || sql!("id"),
    time: || sql!("created_at"),
    consumer: None,
    error: None,
    has_causes: false,
    has_messages: true,
    has_offsets: false,
};

pub(crate) async fn erase(db: &mut dyn Session, ids: &[i64]) -> Result<usize> {
    let erase = sql!(
        "UPDATE oncebox_alert {by PRIMARY} SET message_key = NULL, detail = 'erased' WHERE id {in} ?",
        ids.to_vec()
    );
    db.execute(erase).await
}
