//! This module acknowledges losses, so that the checks no longer report them.
//!
//! The row of an acknowledged loss stays in `oncebox_loss`, and no message is brought back.

use super::lock::lock;
use crate::Result;
use crate::driver::{Session, sql};
use crate::store::admin::losses::UNACKNOWLEDGED;

pub(crate) async fn acknowledge(db: &mut dyn Session, ids: &[i64]) -> Result<usize> {
    let ids = lock(db, UNACKNOWLEDGED, ids).await?;
    db.execute(sql!("UPDATE oncebox_loss {by PRIMARY} SET acknowledged_at = {now} WHERE id {in} ?", ids)).await
}
