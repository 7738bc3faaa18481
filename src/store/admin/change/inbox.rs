//! This module makes a consumer forget messages, so that they take effect anew when a rebuild has it read them again.
//!
//! A queued message or a dead letter goes together with its inbox row. One that another program wrote to the DLT stays,
//! since it will not be read again.

use super::lock::lock;
use crate::Result;
use crate::driver::{Dialect, Session, Statement, sql};
use crate::model::step_kind::StepKind;
use crate::store::admin::search::Rows;
use crate::store::admin::{dead_letters, held};
use crate::store::history;
use crate::store::monitor::cleanup::last_id_of_batch;

const REBUILT: &str = "the consumer forgets the message, and reads it again";

/// Deletes the DONE ids among the next batch after `after`. Returns how many, and where the next batch starts.
pub(crate) async fn forget_done(
    db: &mut dyn Session,
    consumer: &str,
    topic: &str,
    after: &str,
) -> Result<(usize, Option<String>)> {
    let Some(last) = last_id_of_batch(db, (consumer, topic), after).await? else { return Ok((0, None)) };
    let delete = sql!(
        "DELETE FROM oncebox_inbox
         WHERE consumer = ? AND topic = ? AND message_id > ? AND message_id <= ? AND state = 'DONE'",
        consumer,
        topic,
        after,
        &last
    );
    Ok((db.execute(delete).await?, Some(last)))
}

pub(crate) async fn forget_dead_letters(db: &mut dyn Session, ids: &[i64], actor: &str) -> Result<usize> {
    let ids = lock(db, Rows { condition: || sql!("cause <> 'foreign'"), ..dead_letters::ALL }, ids).await?;
    history::add_for_rows(db, dead_letters::ALL, &ids, StepKind::Rebuilt, Some(actor), sql!("?", REBUILT)).await?;
    delete_inbox_rows(db, sql!("oncebox_dead_letter"), sql!("id"), &ids).await?;
    super::dead_letters::delete(db, ids).await
}

pub(crate) async fn forget_queued(db: &mut dyn Session, seqs: &[i64], actor: &str) -> Result<usize> {
    let condition = || sql!("phase <> 'DEAD' AND coalesce(cause, '') <> 'foreign'");
    let seqs = lock(db, Rows { condition, ..held::QUEUED }, seqs).await?;
    history::add_for_rows(db, held::QUEUED, &seqs, StepKind::Rebuilt, Some(actor), sql!("?", REBUILT)).await?;
    delete_inbox_rows(db, sql!("oncebox_queue"), sql!("seq"), &seqs).await?;
    db.execute(sql!("DELETE FROM oncebox_queue WHERE seq {in} ?", seqs)).await
}

/// Those of the messages in these rows of `table`.
async fn delete_inbox_rows(db: &mut dyn Session, table: Statement<'_>, id: Statement<'_>, ids: &[i64]) -> Result<()> {
    let same = sql!("i.consumer = t.consumer AND i.topic = t.topic AND i.message_id = t.message_id");
    let delete = match db.dialect() {
        Dialect::Postgres => sql!("DELETE FROM oncebox_inbox i USING ? t WHERE ? AND", table, same),
        Dialect::Mysql => {
            sql!("DELETE i FROM ? t {by PRIMARY} STRAIGHT_JOIN oncebox_inbox i {by PRIMARY} ON ? WHERE", table, same)
        }
    };
    db.execute(sql!("? t.? {in} ?", delete, id, ids.to_vec())).await.map(drop)
}
