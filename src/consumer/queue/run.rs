//! Drains a key's queue at the speed of new records, for as long as its messages have never failed.
//!
//! Such messages are claimed together as one run, with one fencing token for all. The first that does anything but
//! succeed ends the run, and is claimed by itself from then on.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::claimed::{self, ClaimedMessage};
use crate::Result;
use crate::consumer::attempt::{Attempt, AttemptHistory, abandon, commit_or_abandon};
use crate::consumer::context::job::JobContext;
use crate::consumer::failure::{AttemptError, HandlerFailure};
use crate::consumer::routing::dispatch::Dispatched;
use crate::consumer::routing::route::{Direct, Work};
use crate::consumer::shared::{self, BulkTimeout, Ran};
use crate::driver::database::with_timeout;
use crate::driver::transaction::Commit;
use crate::handler::message::Envelope;
use crate::model::queue::claim::{LONGEST_RUN, is_run_failure_counted};
use crate::model::queue::outcome::NextStep;
use crate::model::retry::policy::StoredFailure;
use crate::runtime::waits::Wait;
use crate::store::queue::Queued;
use crate::store::queue::runs::{self, ClaimedRun};

/// After this long a key gives its worker to whoever is next.
const TIME_SLICE: Duration = Duration::from_millis(200);

/// How many messages to claim, so that they take about one time slice. With 1 there is no run.
#[derive(Clone, Copy)]
pub(crate) struct RunLength(pub usize);

impl Default for RunLength {
    fn default() -> Self {
        Self(8)
    }
}

impl RunLength {
    pub(super) fn note(&mut self, finished: usize, took: Duration) {
        let fitting = TIME_SLICE.as_secs_f64() * finished as f64 / took.as_secs_f64();
        self.0 = (fitting as usize).min(self.0 * 4).clamp(1, LONGEST_RUN);
    }
}

/// How one transaction of a run has ended.
enum Ending {
    Committed(usize),
    /// It is tried again in parts, which end at these places.
    Split(Vec<usize>),
    /// The next message needs more than a handler, so it cannot be part of a run.
    Unfit,
    /// The run is over, and this is what its key does next.
    Over(NextStep),
}

/// `None` means that not even the first message could go this way.
pub(super) async fn drain<C: Send + 'static>(
    cx: &JobContext<C>,
    run: &ClaimedRun,
    history: &mut AttemptHistory,
    run_length: &mut RunLength,
    outage: &mut Option<Wait>,
) -> Result<Option<NextStep>> {
    let (began, mut finished) = (Instant::now(), 0);
    let next_step = run_transactions(cx, run, &mut finished, history).await;
    run_length.note(finished, began.elapsed());
    // The key has moved, so an outage now is a new one.
    outage.take_if(|_| finished > 0);
    if let Some(Queued { seq, record, .. }) = run.messages.last().filter(|_| finished < run.messages.len()) {
        claimed::release(cx, &record.topic, run.claim_of(*seq)).await;
    }
    Ok(next_step?.or((finished > 0).then_some(NextStep::Now)))
}

async fn run_transactions<C: Send + 'static>(
    cx: &JobContext<C>,
    run: &ClaimedRun,
    finished: &mut usize,
    history: &mut AttemptHistory,
) -> Result<Option<NextStep>> {
    // Where the next transactions must end, with the nearest last.
    let (began, mut ends, mut bulk_timeout) = (Instant::now(), Vec::new(), BulkTimeout::new(cx));
    while *finished < run.messages.len() && !cx.stop.is_cancelled() && !cx.topic().is_paused() {
        ends.retain(|end| *end > *finished);
        // A failure is followed up first, or the next run would meet it again.
        if began.elapsed() > 2 * TIME_SLICE && ends.is_empty() {
            break;
        }
        let end = ends.last().copied().unwrap_or(run.messages.len()).min(*finished + cx.topic().settings.batch_size);
        match run_transaction(cx, run, &run.messages[*finished..end], history, &mut bulk_timeout).await? {
            Ending::Committed(count) => *finished += count,
            Ending::Split(places) => ends.extend(places.into_iter().rev().map(|place| *finished + place)),
            Ending::Unfit => break,
            Ending::Over(next_step) => return Ok(Some(next_step)),
        }
    }
    Ok(None)
}

/// A failure counts as an attempt only if the transaction has a single message.
async fn run_transaction<C: Send + 'static>(
    cx: &JobContext<C>,
    run: &ClaimedRun,
    messages: &[Queued],
    history: &mut AttemptHistory,
    bulk_timeout: &mut BulkTimeout,
) -> Result<Ending> {
    let mut decoded = decode_all(cx, messages).await?;
    let messages @ [first, ..] = &messages[..decoded.len()] else { return Ok(Ending::Unfit) };
    let guard = cx.run_alone.acquire(false).await;
    let (mut pooled, limit) = (cx.acquire().await?, cx.topic().settings.handler_timeout);
    cx.check_not_paused()?;
    let skipped: Vec<_> = decoded.iter().map(Direct::is_skipped).collect();
    if !with_timeout(runs::finish(pooled.session(), &cx.name, run, messages, limit)).await? {
        // Another worker or an operator has changed a row, or the database has lost commits.
        return Ok(Ending::Over(NextStep::Now));
    }
    if let Some(direct) = decoded.pop_if(|_| messages.len() == 1) {
        let attempt = Attempt::new(cx, &first.message_id, &first.record, &cx.abort);
        let ran = attempt.run_and_commit(pooled, direct.alone(), history).await;
        drop(guard);
        match ran {
            Ok(()) => *history = AttemptHistory::default(),
            Err(AttemptError::Stored(failure)) => {
                return Ok(Ending::Over(count_failure(cx, run, first, &failure).await));
            }
            Err(AttemptError::Outage(outage)) => return Err(outage),
        }
    } else {
        let decoded = decoded.into_iter().enumerate().collect();
        let ran = shared::run_handlers(cx, &mut *pooled, decoded, bulk_timeout, || cx.topic().is_paused()).await;
        let (failure, ends) = match ran {
            Ran::All => (None, (1..=messages.len()).collect()),
            Ran::Before(place) => (Some(HandlerFailure::TimedOut), vec![place, place + 1]),
            // These ends halve the messages of a bulk handler, and leave a single message by itself.
            Ran::Failed(failure, places) => (Some(failure), vec![places[places.len() / 2], places[0] + places.len()]),
        };
        if let Some(failure) = failure {
            abandon(pooled, failure).await;
            return Ok(Ending::Split(ends));
        }
        // Nothing says which message is the cause of a failed commit, so each goes alone.
        if commit_or_abandon(pooled).await.is_err() {
            return Ok(Ending::Split(ends));
        }
    }
    for (message, is_skipped) in messages.iter().zip(skipped) {
        cx.note_handled(&message.message_id, &message.record, is_skipped);
    }
    Ok(Ending::Committed(messages.len()))
}

/// Claims the message that has failed, which had no token of its own, and stores the failure.
async fn count_failure<C: Send + 'static>(
    cx: &JobContext<C>,
    run: &ClaimedRun,
    message: &Queued,
    failure: &StoredFailure,
) -> NextStep {
    let Queued { seq, redrive, ref message_id, ref record } = *message;
    let (claim, identity, lease) =
        (run.claim_of(seq), cx.identity(record, message_id), claimed::lease(&cx.topic().settings));
    let count = || async {
        let claiming = cx.transact(Commit::Asynchronous, |db| Box::pin(runs::claim_failed(db, run, seq, lease)));
        let Some(progress) = claiming.await? else { return Ok(NextStep::Idle) };
        if is_run_failure_counted(&progress) {
            claimed::release(cx, &record.topic, claim).await;
            return Ok(NextStep::Now);
        }
        let (key, rules) = (&run.key, cx.topic().queue_rules());
        ClaimedMessage { key, claim, identity, record, redrive, progress, rules }.store_failure(cx, failure).await
    };
    cx.retry_through_outages(&record.topic, &cx.abort, count).await.unwrap_or(NextStep::Idle)
}

/// Decodes messages up to the first that needs more than a handler, or may not share a transaction with the others.
async fn decode_all<C: Send + 'static>(cx: &JobContext<C>, messages: &[Queued]) -> Result<Vec<Direct<C>>> {
    let (mut decoded, mut first_value) = (Vec::with_capacity(messages.len()), None);
    for Queued { message_id, record, redrive, .. } in messages {
        let value = shared::split_value(cx, record);
        if *first_value.get_or_insert(value) != value {
            break;
        }
        let Dispatched::Now(dispatch) = cx.dispatch(record).await? else { break };
        let (consumer, id, record) = (cx.name.clone(), message_id.clone(), Arc::clone(record));
        match dispatch.bind(Envelope { consumer, id, record, attempt: 1, redrive: *redrive }, &cx.settings) {
            Ok(Work::Direct(direct)) => decoded.push(direct),
            Ok(Work::AfterCall(_)) | Err(_) => break,
        }
    }
    Ok(decoded)
}
