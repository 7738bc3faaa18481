//! Admits one record: runs its handler in one transaction with its inbox row, or puts it into the queue.
//!
//! The handler runs here only if the key is not held. A failure that counts is stored before the record is admitted.

use tokio_util::sync::CancellationToken;

use super::{append, first_attempt, new_message, note_duplicate, recovery};
use crate::consumer::attempt::{Attempt, AttemptHistory};
use crate::consumer::context::job::JobContext;
use crate::consumer::failure::AttemptError;
use crate::consumer::intake::arrival::Arrival;
use crate::consumer::intake::assignments::Admission;
use crate::consumer::intake::ownership::Ownership;
use crate::consumer::routing::route::Work;
use crate::driver::database::with_timeout;
use crate::driver::transaction::{Commit, roll_back};
use crate::model::queue::outcome::NextStep;
use crate::model::retry::topics::Stage;
use crate::model::text::pattern;
use crate::store::inbox::Identity;
use crate::store::inbox::admission::{self, InboxCheck};
use crate::store::monitor::alerts::{self, NewAlert};
use crate::store::queue::dead_letters;
use crate::{AlertKind, Result};

/// What an admitted record leaves to do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Admitted {
    /// When the queue of its `queue_key` needs a step.
    Step(NextStep),
    /// It was queued under its `order_key`, which needs a step now. That key is held, so the records behind this one
    /// may be queued in bulk.
    KeyHeld,
}

/// `None` means that the partition is no longer ours. An error is an outage, after which this must be called again.
pub(crate) async fn admit<C: Send + 'static>(
    cx: &JobContext<C>,
    Admission { arrival, ownership, .. }: &Admission,
    history: &mut AttemptHistory,
    cancel: &CancellationToken,
) -> Result<Option<Admitted>> {
    if ownership.ended.is_cancelled() {
        return Ok(None);
    }
    match run_or_queue(cx, arrival, ownership, history, cancel).await {
        Ok(admitted) => Ok(Some(admitted)),
        Err(AttemptError::Stored(failure)) => {
            let append = || append::failed(cx, arrival, ownership, &failure);
            Ok(cx.retry_through_outages(&arrival.record.topic, &ownership.ended, append).await.map(Admitted::Step))
        }
        Err(AttemptError::Outage(_)) if ownership.ended.is_cancelled() => Ok(None),
        Err(AttemptError::Outage(outage)) => Err(outage),
    }
}

async fn run_or_queue<C: Send + 'static>(
    cx: &JobContext<C>,
    arrival: &Arrival,
    ownership: &Ownership,
    history: &mut AttemptHistory,
    cancel: &CancellationToken,
) -> Result<Admitted, AttemptError> {
    if let Some(why) = &arrival.unreadable {
        store_unreadable(cx, arrival, why).await?;
        return Ok(Admitted::Step(NextStep::Idle));
    }
    // A retry or DLT record is usually queued already, and only says that its key is due.
    if arrival.stage != Stage::Source {
        append::forwarded(cx, arrival).await?;
        return Ok(Admitted::Step(NextStep::Now));
    }
    if recovery::is_recovering(cx, ownership).await? {
        if !append::waiting(cx, arrival, &arrival.queue_key, ownership).await? {
            return Ok(Admitted::Step(NextStep::Idle));
        }
        recovery::count_queued(ownership);
        return Ok(Admitted::Step(NextStep::Now));
    }
    // An outside call needs the queue's lease: no transaction is open to keep other workers away.
    let Some(Work::Direct(direct)) = first_attempt(cx, arrival).await? else {
        append::waiting(cx, arrival, &arrival.queue_key, ownership).await?;
        let holds_key = arrival.queue_key == arrival.order_key;
        return Ok(if holds_key { Admitted::KeyHeld } else { Admitted::Step(NextStep::Now) });
    };
    let guard = cx.run_alone.acquire(history.must_run_alone).await;
    let mut pooled = cx.acquire().await?;
    cx.check_not_paused()?;
    let (db, message, record) = (pooled.session(), new_message(cx, arrival, ownership), &arrival.record);
    let check = with_timeout(async {
        let check = admission::admit(db, message, cx.topic().settings.handler_timeout).await?;
        if check != InboxCheck::MayRun {
            roll_back(db).await?;
        }
        Ok(check)
    });
    match check.await? {
        InboxCheck::MayRun => {
            let is_skipped = direct.is_skipped();
            Attempt::new(cx, &arrival.id, record, cancel).run_and_commit(pooled, direct.alone(), history).await?;
            cx.note_handled(&arrival.id, record, is_skipped);
            Ok(Admitted::Step(NextStep::Idle))
        }
        InboxCheck::Duplicate => {
            note_duplicate(cx, arrival);
            Ok(Admitted::Step(NextStep::Idle))
        }
        // The key's last row may just have left the queue, so the key needs a step even though it was held.
        InboxCheck::MustQueue => {
            drop((pooled, guard));
            append::waiting(cx, arrival, &arrival.order_key, ownership).await?;
            Ok(Admitted::KeyHeld)
        }
        InboxCheck::OtherServer => Err(ownership.lose_server().into()),
    }
}

/// Stores the dead letter and the alert of a record that Kafka's client cannot unpack.
async fn store_unreadable<C: Send + 'static>(
    cx: &JobContext<C>,
    Arrival { record, id, .. }: &Arrival,
    why: &str,
) -> Result<()> {
    let identity @ Identity { consumer, topic, message_id } = cx.identity(record, id);
    let is_new = cx.transact(Commit::Synchronous, |db| {
        Box::pin(async move {
            let row_id = dead_letters::insert_unreadable(db, identity, record, why, &pattern(why)).await?;
            if row_id.is_some() {
                let (kind, consumer, message_id) =
                    (AlertKind::UnmarkedDeadLetter.name(), Some(consumer), Some(message_id));
                alerts::raise(db, NewAlert { kind, consumer, topic, message_id, key: None, row_id, detail: why })
                    .await?;
            }
            Ok(row_id.is_some())
        })
    });
    if is_new.await? {
        cx.topic().meters.dead.increment(1);
    }
    Ok(())
}
