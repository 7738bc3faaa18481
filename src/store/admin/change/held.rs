//! This module retries or gives up on the head of a held key, which is its oldest message in the consumer's queue.
//!
//! It only updates the head's row and runs no handler. The consumer finds the row due, and runs it in the usual way.

use super::lock::lock;
use crate::driver::{Session, sql};
use crate::model::step_kind::StepKind;
use crate::store::admin::held::QUEUED;
use crate::store::admin::search::Rows;
use crate::store::history;
use crate::{Cause, Result};

/// Makes heads due now. One that is running is left alone, since that would count as a crash of its attempt.
pub(crate) async fn make_due(db: &mut dyn Session, ids: &[i64], actor: &str) -> Result<usize> {
    let ids = lock(db, Rows { condition: || sql!("phase <> 'DEAD' AND token IS NULL"), ..QUEUED }, ids).await?;
    let detail = sql!("'the next attempt is made now, without its wait'");
    history::add_for_rows(db, QUEUED, &ids, StepKind::Retried, Some(actor), detail).await?;
    db.execute(sql!("UPDATE oncebox_queue {by PRIMARY} SET due_at = queued_at WHERE seq {in} ?", ids)).await
}

/// Sends heads to the DLT handler. This clears the fencing token, so an attempt that is running cannot commit.
pub(crate) async fn give_up(db: &mut dyn Session, ids: &[i64], actor: &str) -> Result<usize> {
    let ids = lock(db, Rows { condition: || sql!("phase = 'RUN'"), ..QUEUED }, ids).await?;
    let detail = sql!("'the message gets no more attempts, and goes to the DLT handler'");
    history::add_for_rows(db, QUEUED, &ids, StepKind::GivenUp, Some(actor), detail).await?;
    let update = sql!(
        "UPDATE oncebox_queue {by PRIMARY}
         SET phase = 'FAIL', cause = ?, last_error = concat_ws(': ', 'an operator gave up', last_error),
             token = NULL, crashes = 0, due_at = queued_at
         WHERE seq {in} ?",
        Cause::GivenUp.name(),
        ids
    );
    db.execute(update).await
}
