//! Sends a copy of a failed message to its retry topic or the DLT, by way of the outbox.
//!
//! The copy is enqueued in the transaction that stores the failure, so it is published if and only if that commits.

use crate::driver::Session;
use crate::driver::database::now_ms;
use crate::model::header;
use crate::model::queue::outcome::Retry;
use crate::model::retry::headers;
use crate::store::inbox::Identity;
use crate::store::outbox::enqueue;
use crate::store::outbox::enqueue::NewRow;
use crate::{Record, Result};

/// Does nothing if `retry` names no topic.
pub(crate) async fn forward(
    db: &mut dyn Session,
    identity: Identity<'_>,
    record: &Record,
    retry: &Retry<'_>,
) -> Result<()> {
    let Some(topic) = retry.forward_to else { return Ok(()) };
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
