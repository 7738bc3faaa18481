//! Admits one record: runs its handler in one transaction with its inbox row, or puts it into the queue.
//!
//! The handler runs here only if the key is not held. A failure that counts is stored before the record is admitted.
//! The rarer steps are boxed, since every record's task would otherwise have room for them, and copy that about.

use tokio_util::sync::CancellationToken;

use super::chain::Link;
use super::{append, first_attempt, new_message, note_duplicate, recovery};
use crate::consumer::attempt::{Attempt, AttemptHistory};
use crate::consumer::context::job::JobContext;
use crate::consumer::context::run_alone::Guard;
use crate::consumer::failure::AttemptError;
use crate::consumer::intake::arrival::Arrival;
use crate::consumer::intake::assignments::Admission;
use crate::consumer::intake::ownership::Ownership;
use crate::consumer::routing::route::{Direct, Work};
use crate::driver::database::with_timeout;
use crate::driver::transaction::{Commit, roll_back};
use crate::model::pattern::pattern;
use crate::model::queue::outcome::NextStep;
use crate::model::retry::topics::Stage;
use crate::store::inbox::Identity;
use crate::store::inbox::admission::InboxCheck;
use crate::store::monitor::alerts::{self, NewAlert};
use crate::store::queue::dead_letters;
use crate::{AlertKind, Error, ErrorKind, Result};

/// What an admitted record leaves to do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Admitted {
    /// When the queue of its `queue_key` needs a step.
    Step(NextStep),
    /// It was queued under its `order_key`, which needs a step now. That key is held, so the records behind this one
    /// may be queued in bulk.
    KeyHeld,
}

enum Prepared<'c, C> {
    /// Its handler may run, if its inbox row is new and its key is not held.
    Run(Direct<C>, Guard<'c>),
    Admitted(Admitted),
}

/// `None` means that the partition is no longer ours. An error is an outage, after which this must be called again.
pub(crate) async fn admit<C: Send + 'static>(
    cx: &JobContext<C>,
    Admission { arrival, ownership, .. }: &Admission,
    history: &mut AttemptHistory,
    cancel: &CancellationToken,
    link: &mut Link<C>,
) -> Result<Option<Admitted>> {
    if ownership.ended.is_cancelled() {
        link.commit_previous().await;
        return Ok(None);
    }
    if cancel.is_cancelled() {
        link.commit_previous().await;
        return Err(Error::new(ErrorKind::Unavailable, "a job was cancelled while it waited for a worker"));
    }
    let admitted = match link.before_admission(prepare(cx, arrival, ownership, history.must_run_alone)).await {
        Ok(Prepared::Run(direct, guard)) => run(cx, (arrival, ownership), (direct, guard), history, cancel, link).await,
        Ok(Prepared::Admitted(admitted)) => Ok(admitted),
        Err(error) => Err(error),
    };
    link.commit_previous().await;
    match admitted {
        Ok(admitted) => Ok(Some(admitted)),
        Err(AttemptError::Stored(failure)) => {
            let append = || Box::pin(append::failed(cx, arrival, ownership, &failure));
            Ok(cx.retry_through_outages(&arrival.record.topic, &ownership.ended, append).await.map(Admitted::Step))
        }
        Err(AttemptError::Outage(_)) if ownership.ended.is_cancelled() => Ok(None),
        Err(AttemptError::Outage(outage)) => Err(outage),
    }
}

/// Decodes a record that needs only its handler, and puts any other into the queue.
async fn prepare<'c, C: Send + 'static>(
    cx: &'c JobContext<C>,
    arrival: &Arrival,
    ownership: &Ownership,
    must_run_alone: bool,
) -> Result<Prepared<'c, C>, AttemptError> {
    let step = |next_step| Ok(Prepared::Admitted(Admitted::Step(next_step)));
    if let Some(why) = &arrival.unreadable {
        Box::pin(store_unreadable(cx, arrival, why)).await?;
        return step(NextStep::Idle);
    }
    // A retry or DLT record is usually queued already, and only says that its key is due.
    if arrival.stage != Stage::Source {
        Box::pin(append::forwarded(cx, arrival)).await?;
        return step(NextStep::Now);
    }
    if recovery::is_recovering(cx, ownership).await? {
        if !Box::pin(append::waiting(cx, arrival, &arrival.queue_key, ownership)).await? {
            return step(NextStep::Idle);
        }
        recovery::count_queued(ownership);
        return step(NextStep::Now);
    }
    // An outside call needs the queue's lease: no transaction is open to keep other workers away.
    let Some(Work::Direct(direct)) = first_attempt(cx, arrival).await? else {
        Box::pin(append::waiting(cx, arrival, &arrival.queue_key, ownership)).await?;
        let holds_key = arrival.queue_key == arrival.order_key;
        return if holds_key { Ok(Prepared::Admitted(Admitted::KeyHeld)) } else { step(NextStep::Now) };
    };
    Ok(Prepared::Run(direct, cx.run_alone.acquire(must_run_alone).await))
}

async fn run<C: Send + 'static>(
    cx: &JobContext<C>,
    (arrival, ownership): (&Arrival, &Ownership),
    (direct, guard): (Direct<C>, Guard<'_>),
    history: &mut AttemptHistory,
    cancel: &CancellationToken,
    link: &mut Link<C>,
) -> Result<Admitted, AttemptError> {
    let (mut pooled, check) = link.admit(cx, new_message(cx, arrival, ownership)).await?;
    let not_paused = cx.check_not_paused();
    if check != InboxCheck::MayRun || not_paused.is_err() {
        with_timeout(roll_back(pooled.session())).await?;
    }
    not_paused?;
    match check {
        InboxCheck::MayRun => {
            let (is_skipped, attempt) = (direct.is_skipped(), Attempt::new(cx, &arrival.id, &arrival.record, cancel));
            attempt.run_and_commit_by(|pooled| link.commit(cx, pooled), pooled, direct.alone(), history).await?;
            cx.note_handled(&arrival.id, &arrival.record, is_skipped);
            Ok(Admitted::Step(NextStep::Idle))
        }
        InboxCheck::Duplicate => {
            note_duplicate(cx, arrival);
            Ok(Admitted::Step(NextStep::Idle))
        }
        // The key's last row may just have left the queue, so the key needs a step even though it was held.
        InboxCheck::MustQueue => {
            drop((pooled, guard));
            Box::pin(append::waiting(cx, arrival, &arrival.order_key, ownership)).await?;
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
