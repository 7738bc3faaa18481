//! Stores what follows a failed attempt: an entry in the message's history, and a copy for its retry topic or the DLT.
//!
//! The copy is enqueued in the transaction that stores the failure, so it is published if and only if that commits.

use crate::driver::Session;
use crate::driver::database::now_ms;
use crate::model::header;
use crate::model::queue::outcome::Retry;
use crate::model::retry::headers;
use crate::model::retry::policy::AfterFailure;
use crate::model::step_kind::StepKind;
use crate::store::history;
use crate::store::inbox::Identity;
use crate::store::outbox::enqueue;
use crate::store::outbox::enqueue::NewRow;
use crate::{Record, Result};

pub(crate) async fn store(
    db: &mut dyn Session,
    identity: Identity<'_>,
    record: &Record,
    retry: &Retry<'_>,
) -> Result<()> {
    let Retry { progress, error, after, forward_to } = retry;
    let detail = match (after, forward_to) {
        // A message may be postponed without end, and its history must not grow with that.
        (AfterFailure::Postpone { .. }, _) => return Ok(()),
        (AfterFailure::MarkAgain { .. }, _) => {
            format!("failure {} of the DLT handler: {error}", progress.mark_attempts)
        }
        (_, topic) => describe(progress.attempts, error, *topic),
    };
    history::add(db, identity, record.key(), StepKind::Failed, &detail).await?;
    match forward_to {
        Some(topic) => forward(db, identity, record, retry, topic).await,
        None => Ok(()),
    }
}

/// How a story tells of a handler's failure. `attempts` is 0 if the handler has not run, as for an undecodable record.
pub(crate) fn describe(attempts: u32, error: &str, sent_to: Option<&str>) -> String {
    let number = if attempts > 0 { format!("failure {attempts}: ") } else { String::new() };
    format!("{number}{error}{}", sent_to.map_or(String::new(), |topic| format!("; sent to {topic}")))
}

async fn forward(
    db: &mut dyn Session,
    identity: Identity<'_>,
    record: &Record,
    retry: &Retry<'_>,
    topic: &str,
) -> Result<()> {
    let due_ms = now_ms(db).await?.saturating_add(retry.after.wait().as_millis().try_into().unwrap_or(i64::MAX));
    let row = NewRow {
        topic,
        key: record.key.clone(),
        payload: record.payload.clone(),
        message_id: identity.message_id.to_owned(),
        event_type: None,
        headers: Some(header::to_json(&headers::for_next_hop(record, identity.consumer, &retry.progress, due_ms))),
        due: None,
    };
    enqueue::insert_copy(db, &row).await
}
