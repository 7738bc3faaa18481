//! This module retries or discards the outbox rows that Kafka has refused, replays or erases archived events, and
//! cancels scheduled ones.
//!
//! It publishes nothing itself: a retried or replayed event is an ordinary outbox row, which a relay finds.

use super::lock::lock;
use crate::Result;
use crate::driver::{Session, sql};
use crate::model::step_kind::StepKind;
use crate::store::admin::events::{REPLAYABLE, STUCK};
use crate::store::admin::scheduled;
use crate::store::admin::search::Rows;
use crate::store::admin::selection::Selection;
use crate::store::by_id::delete_by_id;
use crate::store::history;
use crate::store::scheduled::changes;

/// Gives refused rows fresh attempts. The relay's next read finds them before the rows that they held up.
pub(crate) async fn retry(db: &mut dyn Session, ids: &[i64], actor: &str) -> Result<usize> {
    let ids = lock(db, STUCK, ids).await?;
    let detail = sql!("concat('outbox row ', id, ' gets fresh attempts')");
    history::add_for_rows(db, STUCK, &ids, StepKind::Retried, Some(actor), detail).await?;
    let update = sql!(
        "UPDATE oncebox_outbox {by PRIMARY} SET state = 'PENDING', attempts = 0, retry_at = NULL, last_error = NULL
         WHERE id {in} ?",
        ids
    );
    db.execute(update).await
}

/// Deletes refused rows. One whose backoff is over may be on its way to Kafka, and is left alone.
pub(crate) async fn discard(db: &mut dyn Session, ids: &[i64], actor: &str) -> Result<usize> {
    let ids = lock(db, Rows { condition: || sql!("(state = 'DEAD' OR retry_at > {now})"), ..STUCK }, ids).await?;
    let detail = sql!("concat('outbox row ', id, ' is deleted, and is never published')");
    history::add_for_rows(db, STUCK, &ids, StepKind::Discarded, Some(actor), detail).await?;
    delete_by_id(db, sql!("oncebox_outbox"), ids).await
}

/// Copies archived events into the outbox. The lock keeps [`erase`] from erasing a row while it is copied.
pub(crate) async fn replay(db: &mut dyn Session, ids: &[i64], actor: &str) -> Result<usize> {
    let ids = lock(db, REPLAYABLE, ids).await?;
    let detail = sql!("concat('outbox row ', id, ' is copied from the archive, to be published again')");
    history::add_for_rows(db, REPLAYABLE, &ids, StepKind::Replayed, Some(actor), detail).await?;
    let copy = sql!(
        "INSERT INTO oncebox_outbox (topic, message_key, payload, message_id, event_type, headers, first_enqueued_at)
         SELECT topic, message_key, payload, message_id, event_type, headers, enqueued_at
         FROM oncebox_outbox_archive {by PRIMARY} WHERE id {in} ? ORDER BY id",
        ids
    );
    db.execute(copy).await
}

/// Erases the content of archived events, and keeps their ids.
pub(crate) async fn erase(db: &mut dyn Session, ids: &[i64]) -> Result<usize> {
    let erase = sql!(
        "UPDATE oncebox_outbox_archive {by PRIMARY}
         SET erased = true, message_key = NULL, payload = NULL, headers = NULL WHERE id {in} ?",
        ids.to_vec()
    );
    db.execute(erase).await
}

/// Deletes scheduled events. One that a relay is moving into the outbox is left alone, and so is one that has been
/// replaced and no longer matches.
pub(crate) async fn cancel(db: &mut dyn Session, ids: &[i64], selection: &Selection, actor: &str) -> Result<usize> {
    let ids = changes::lock(db, ids.to_vec(), sql!("true")).await?;
    let ids = scheduled::ALL.matching(db, selection, ids).await?;
    let detail = sql!("concat('scheduled event ', id, ' is deleted, and is never published')");
    history::add_for_rows(db, scheduled::ALL, &ids, StepKind::Cancelled, Some(actor), detail).await?;
    delete_by_id(db, sql!("oncebox_scheduled"), ids).await
}
