//! What becomes of a message that failed: the decision (`policy`), the topics that it then
//! travels through (`topics`) and what it carries there (`headers`).

pub(crate) mod headers;
pub(crate) mod policy;
pub(crate) mod topics;

use std::time::Duration;

use crate::store::outbox::{self, NewRow};
use crate::store::queue::{self, Progress};
use crate::store::{Session, inbox::Identity};
use crate::{Record, Result, header};

/// Enqueues the message for its retry topic or the DLT, in the transaction that schedules it.
pub(crate) async fn forward(
    db: &mut dyn Session,
    identity: Identity<'_>,
    record: &Record,
    progress: &Progress,
    topic: &str,
    wait: Duration,
) -> Result<()> {
    let due_ms = queue::due_time(db, wait).await?;
    let row = NewRow {
        topic,
        key: record.key.clone(),
        payload: record.payload.clone(),
        message_id: identity.message_id.to_owned(),
        event_type: None,
        headers: Some(header::to_json(&headers::for_next_hop(record, identity.consumer, progress, due_ms))),
    };
    outbox::insert_copy(db, &row).await
}
