//! Puts new records into the per-key queue: those that must wait, and those whose first attempt has failed.
//!
//! Each function here is one transaction, which also inserts the inbox row and so drops a duplicate. A message that is
//! older than the horizon may be a duplicate too, and is queued to become a dead letter.

use std::collections::BTreeSet;
use std::time::Duration;

use super::note_duplicate;
use crate::consumer::context::job::JobContext;
use crate::consumer::intake::arrival::Arrival;
use crate::consumer::intake::assignments::Admission;
use crate::consumer::intake::ownership::Ownership;
use crate::driver::Session;
use crate::driver::transaction::Commit;
use crate::model::queue::outcome::{NextStep, decide_first_failure};
use crate::model::queue::{KeyId, Progress};
use crate::model::retry::headers;
use crate::model::retry::policy::StoredFailure;
use crate::model::retry::topics::Stage;
use crate::store::consumers::positions;
use crate::store::inbox::{Identity, horizon};
use crate::store::queue::append;
use crate::store::queue::failures;
use crate::{Cause, Record, Result};

/// Queues a message that has not run here. Returns `false` for a duplicate.
pub(super) async fn waiting<C: Send + 'static>(
    cx: &JobContext<C>,
    arrival: &Arrival,
    key: &KeyId,
    ownership: &Ownership,
) -> Result<bool> {
    let is_new = cx.transact(Commit::Synchronous, |db| {
        Box::pin(async {
            check_server(db, ownership).await?;
            append_if_new(cx, db, arrival, key).await
        })
    });
    is_new.await
}

/// Queues the message of a retry or DLT record, if the database does not know it.
///
/// A record of ours may tell of a failure that the database has lost. It must not overtake its original, which comes
/// again unless the stored position is past it.
pub(super) async fn forwarded<C: Send + 'static>(cx: &JobContext<C>, arrival: &Arrival) -> Result<()> {
    let record = &arrival.record;
    let appended = cx.transact(Commit::Synchronous, |db| {
        Box::pin(async {
            if headers::is_ours(record)
                && positions::offset(db, &cx.name, &record.topic, record.partition).await? <= record.offset
            {
                return Ok(());
            }
            append_if_new(cx, db, arrival, &arrival.queue_key).await.map(drop)
        })
    });
    appended.await
}

/// Queues a message whose first attempt has failed, and forwards its record to a retry topic or the DLT.
pub(super) async fn failed<C: Send + 'static>(
    cx: &JobContext<C>,
    Arrival { record, id, queue_key, .. }: &Arrival,
    ownership: &Ownership,
    failure: &StoredFailure,
) -> Result<NextStep> {
    let identity = cx.identity(record, id);
    let (retry, next_step) = decide_first_failure(failure, cx.topic().queue_rules());
    let is_scheduled = cx.transact(Commit::Synchronous, |db| {
        Box::pin(async {
            check_server(db, ownership).await?;
            let is_scheduled = append::reserve(db, identity).await?
                && append_reserved(db, identity, record, queue_key, &retry.progress, retry.after.wait()).await?;
            if is_scheduled {
                failures::store(db, identity, record, &retry).await?;
            }
            Ok(is_scheduled)
        })
    });
    if is_scheduled.await? {
        cx.report_failure(identity, failure, retry.after);
    }
    Ok(next_step)
}

/// Queues records of one key together. Returns `false` if their partition is no longer ours.
pub(crate) async fn in_bulk<C: Send + 'static>(cx: &JobContext<C>, admissions: &[Admission]) -> bool {
    let [Admission { ownership, .. }, ..] = admissions else { return true };
    let append_all = || {
        cx.transact(Commit::Synchronous, |db| {
            Box::pin(async {
                check_server(db, ownership).await?;
                append_all(cx, db, admissions.iter().map(|admission| &admission.arrival).collect()).await
            })
        })
    };
    !ownership.ended.is_cancelled()
        && cx.retry_through_outages(&ownership.partition.topic, &ownership.ended, append_all).await.is_some()
}

async fn append_all<C: Send + 'static>(
    cx: &JobContext<C>,
    db: &mut dyn Session,
    mut arrivals: Vec<&Arrival>,
) -> Result<()> {
    let mut new: BTreeSet<_> = arrivals.iter().map(|it| cx.identity(&it.record, &it.id)).collect();
    append::reserve_many(db, &mut new).await?;
    let duplicates = arrivals.extract_if(.., |it| !new.remove(&cx.identity(&it.record, &it.id)));
    duplicates.for_each(|arrival| note_duplicate(cx, arrival));
    let oldest = arrivals.iter().filter_map(|arrival| arrival.record.enqueued_at()).min();
    let Some(Arrival { record, id, order_key, .. }) = arrivals.first() else { return Ok(()) };
    let are_small = arrivals.iter().all(|arrival| arrival.record.size() <= append::LARGEST_AMONG_MANY);
    if are_small && !horizon::hides(db, cx.identity(record, id), oldest).await? {
        let messages: Vec<_> = arrivals.iter().map(|arrival| (&*arrival.id, &*arrival.record)).collect();
        return append::many(db, &cx.name, order_key, &messages).await;
    }
    for Arrival { record, id, .. } in &arrivals {
        append_reserved(db, cx.identity(record, id), record, order_key, &Progress::default(), Duration::ZERO).await?;
    }
    Ok(())
}

/// Returns `false` for a duplicate.
async fn append_if_new<C: Send + 'static>(
    cx: &JobContext<C>,
    db: &mut dyn Session,
    arrival @ Arrival { record, id, stage, .. }: &Arrival,
    key: &KeyId,
) -> Result<bool> {
    let identity = cx.identity(record, id);
    if !append::reserve(db, identity).await? {
        note_duplicate(cx, arrival);
        return Ok(false);
    }
    let progress = if *stage == Stage::Dead {
        let unknown = || "another program wrote this record to the DLT".to_owned();
        Progress::failed(Cause::Foreign, headers::last_error(record).unwrap_or_else(unknown))
    } else {
        Progress::default()
    };
    append_reserved(db, identity, record, key, &progress, Duration::ZERO).await.map(|_| true)
}

/// Returns `false` if the message is older than the horizon, and was queued as such in place of `progress`.
async fn append_reserved(
    db: &mut dyn Session,
    identity: Identity<'_>,
    record: &Record,
    key: &KeyId,
    progress: &Progress,
    wait: Duration,
) -> Result<bool> {
    if horizon::hides(db, identity, record.enqueued_at()).await? {
        let too_old = Progress::failed(Cause::TooOld, horizon::EXPLANATION.to_owned());
        append::one(db, identity, key, record, &too_old, Duration::ZERO).await.map(|()| false)
    } else {
        append::one(db, identity, key, record, progress, wait).await.map(|()| true)
    }
}

async fn check_server(db: &mut dyn Session, ownership: &Ownership) -> Result<()> {
    if positions::server(db).await? == ownership.server { Ok(()) } else { Err(ownership.lose_server()) }
}
