//! This module redrives, discards or erases dead letters.
//!
//! A dead letter has a row in the inbox, and one in the per-key queue while it holds its key. A redrive or a discard
//! changes all three in one transaction, so a message is never both queued and dead.

use super::lock::lock;
use crate::Result;
use crate::driver::{Dialect, Row, Session, sql};
use crate::model::queue::Phase;
use crate::model::step_kind::StepKind;
use crate::store::admin::dead_letters::{ALL, REDRIVABLE, UNMARKED};
use crate::store::by_id::delete_by_id;
use crate::store::history;

/// Turns dead letters back into queue rows that are due. One that holds its key stays the head of that key.
pub(crate) async fn requeue(db: &mut dyn Session, ids: &[i64], phase: Phase, actor: &str) -> Result<usize> {
    let (rows, progress, outcome) = match phase {
        Phase::Handler => (REDRIVABLE, sql!("'RUN', 0, NULL, NULL"), " gets fresh attempts"),
        Phase::DltHandler => (UNMARKED, sql!("'FAIL', attempts, cause, error"), " goes to the DLT handler again"),
    };
    let ids = lock(db, rows, ids).await?;
    set_inbox_state(db, &ids, "QUEUED").await?;
    let detail = sql!("concat('dead letter ', id, ?)", outcome);
    history::add_for_rows(db, ALL, &ids, StepKind::Redriven, Some(actor), detail).await?;
    // A due time in the past needs no retry record, and the sweeper takes it at once.
    let append = sql!(
        "INSERT INTO oncebox_queue
             (key_id, consumer, topic, message_id, kafka_partition, kafka_offset, kafka_timestamp, message_key,
              payload, headers, redrive, due_at, phase, attempts, cause, last_error)
         SELECT key_id, consumer, topic, message_id, kafka_partition, kafka_offset, kafka_timestamp, message_key,
                payload, headers, true, created_at, ?
         FROM oncebox_dead_letter {by PRIMARY} WHERE id {in} ? AND queue_seq IS NULL ORDER BY id",
        progress,
        ids.clone()
    );
    db.execute(append.uncached()).await?;
    let progress = match phase {
        Phase::Handler => sql!("phase = 'RUN', attempts = 0, cause = NULL, last_error = NULL"),
        Phase::DltHandler => sql!("phase = 'FAIL'"),
    };
    let holding = holding_rows(db, &ids).await?;
    let update = sql!(
        "UPDATE oncebox_queue {by PRIMARY}
         SET ?, redrive = true, mark_attempts = 0, crashes = 0, due_at = queued_at
         WHERE seq {in} ?",
        progress,
        holding
    );
    db.execute(update.uncached()).await?;
    delete_by_id(db, sql!("oncebox_dead_letter"), ids).await
}

/// Deletes dead letters. The inbox keeps the ids, so that a later copy is still a duplicate.
pub(crate) async fn discard(db: &mut dyn Session, ids: &[i64], actor: &str) -> Result<usize> {
    let ids = lock(db, ALL, ids).await?;
    set_inbox_state(db, &ids, "DISCARDED").await?;
    let detail = sql!("concat('dead letter ', id, ' is deleted, and the message never takes effect')");
    history::add_for_rows(db, ALL, &ids, StepKind::Discarded, Some(actor), detail).await?;
    delete(db, ids).await
}

/// Deletes locked dead letters, and the queue rows with which they hold their keys.
pub(super) async fn delete(db: &mut dyn Session, ids: Vec<i64>) -> Result<usize> {
    for seq in holding_rows(db, &ids).await? {
        db.execute(sql!("DELETE FROM oncebox_queue WHERE seq = ?", seq)).await?;
    }
    delete_by_id(db, sql!("oncebox_dead_letter"), ids).await
}

/// Erases the content of dead letters. An error may quote the payload, so it is erased too.
pub(crate) async fn erase(db: &mut dyn Session, ids: &[i64]) -> Result<usize> {
    let erase = sql!(
        "UPDATE oncebox_dead_letter {by PRIMARY}
         SET erased = true, message_key = NULL, payload = NULL, headers = '[]', key_id = ?,
             error = 'erased', pattern = 'erased', mark_error = CASE WHEN NOT marked THEN 'erased' END
         WHERE id {in} ?",
        &[0; 32][..],
        ids.to_vec()
    );
    db.execute(erase).await
}

/// The queue rows with which these dead letters hold their keys.
async fn holding_rows(db: &mut dyn Session, ids: &[i64]) -> Result<Vec<i64>> {
    let select =
        sql!("SELECT queue_seq FROM oncebox_dead_letter WHERE id {in} ? AND queue_seq IS NOT NULL", ids.to_vec());
    db.rows(select, Row::next).await
}

async fn set_inbox_state(db: &mut dyn Session, ids: &[i64], state: &str) -> Result<()> {
    let update = match db.dialect() {
        Dialect::Postgres => sql!(
            "UPDATE oncebox_inbox i SET state = ?, updated_at = {now} FROM oncebox_dead_letter d
             WHERE d.id {in} ? AND i.consumer = d.consumer AND i.topic = d.topic AND i.message_id = d.message_id",
            state,
            ids.to_vec()
        ),
        Dialect::Mysql => sql!(
            "UPDATE oncebox_dead_letter d {by PRIMARY} STRAIGHT_JOIN oncebox_inbox i {by PRIMARY}
                 ON i.consumer = d.consumer AND i.topic = d.topic AND i.message_id = d.message_id
             SET i.state = ?, i.updated_at = {now} WHERE d.id {in} ?",
            state,
            ids.to_vec()
        ),
    };
    db.execute(update).await.map(drop)
}
