//! Admits new records: each either takes effect at once, or is put into its key's queue.
//!
//! A record is admitted when its message is durable in the database as DONE, QUEUED or DEAD. Only then may its offset
//! be committed, and the next record of its key be admitted.
//!
//! `single` admits one record, and `chain` lets its COMMIT travel with the next one's admission. `batch` admits several
//! in one transaction. `append` writes those that cannot take effect now into the queue, and `recovery` sends records
//! there after a crash. This file has what they share.

pub(super) mod append;
pub(super) mod batch;
pub(super) mod chain;
mod recovery;
pub(super) mod single;

use super::context::job::JobContext;
use super::failure::AttemptError;
use super::intake::arrival::Arrival;
use super::intake::ownership::Ownership;
use super::routing::dispatch::Dispatched;
use super::routing::route::Work;
use crate::handler::message::Envelope;
use crate::model::retry::topics::Stage;
use crate::store::inbox::admission::NewMessage;

/// Decodes a message for its first attempt. `None` means that it must wait in the queue for its schema.
async fn first_attempt<C: Send + 'static>(
    cx: &JobContext<C>,
    Arrival { record, id, .. }: &Arrival,
) -> Result<Option<Work<C>>, AttemptError> {
    let Dispatched::Now(dispatch) = cx.dispatch(record).await? else { return Ok(None) };
    let envelope =
        Envelope { consumer: cx.name.clone(), id: id.clone(), record: record.clone(), attempt: 1, redrive: false };
    dispatch.bind(envelope, &cx.settings).map(Some).map_err(AttemptError::Stored)
}

fn new_message<'a, C: Send + 'static>(
    cx: &'a JobContext<C>,
    Arrival { record, id, order_key, .. }: &'a Arrival,
    ownership: &Ownership,
) -> NewMessage<'a> {
    let (identity, enqueued_at) = (cx.identity(record, id), record.enqueued_at());
    NewMessage { identity, key: order_key, enqueued_at, server: ownership.server }
}

/// A retry or DLT record is expected to be known, so it is not reported.
fn note_duplicate<C: Send + 'static>(cx: &JobContext<C>, Arrival { record, id, stage, .. }: &Arrival) {
    if *stage == Stage::Source {
        tracing::debug!(topic = record.topic, id, "dropped a duplicate");
        cx.topic().meters.duplicate.increment(1);
    }
}
