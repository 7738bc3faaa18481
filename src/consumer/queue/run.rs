//! Drains a key's queue at the speed of new records, for as long as its messages have never failed.
//!
//! Such messages are claimed together as one run, with one fencing token for all. The first that does anything but
//! succeed ends the run, and is claimed by itself from then on.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::claimed::{self, ClaimedMessage};
use crate::Result;
use crate::consumer::attempt::{
    Attempt, AttemptHistory, LONGEST_SHARED_TRANSACTION, SHARED_HANDLER_TIMEOUT, abandon, commit,
};
use crate::consumer::context::Context;
use crate::consumer::failure::{AttemptError, HandlerFailure};
use crate::consumer::routing::dispatch::Dispatched;
use crate::consumer::routing::route::{Effect, Work};
use crate::driver::Session;
use crate::driver::database::with_timeout;
use crate::driver::transaction::Commit;
use crate::handler::message::Envelope;
use crate::model::queue::claim::{LONGEST_RUN, is_run_failure_counted};
use crate::model::queue::outcome::NextStep;
use crate::model::retry::policy::CountedFailure;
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
    /// This many messages from its start may be tried together again. The next must go alone.
    FailedAt(usize),
    /// Nothing says which of this many messages is the cause, if any.
    Failed(usize),
    /// The next message needs more than a handler, so it cannot be part of a run.
    Unfit,
    /// The run is over, and this is what its key does next.
    Over(NextStep),
}

/// `None` means that not even the first message could go this way.
pub(super) async fn drain<C: Send + 'static>(
    cx: &Context<C>,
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
    cx: &Context<C>,
    run: &ClaimedRun,
    finished: &mut usize,
    history: &mut AttemptHistory,
) -> Result<Option<NextStep>> {
    // The messages in the range `alone` go one at a time.
    let (began, mut alone) = (Instant::now(), 0..0_usize);
    while *finished < run.messages.len() && !cx.stop.is_cancelled() {
        // A failure is followed up first, or the next run would meet it again.
        if began.elapsed() > 2 * TIME_SLICE && *finished > alone.start {
            break;
        }
        let most = match alone.start.checked_sub(*finished) {
            Some(before @ 1..) => before,
            _ if alone.contains(finished) => 1,
            _ => cx.settings.batch_size as usize,
        };
        let rest = &run.messages[*finished..];
        match run_transaction(cx, run, &rest[..most.min(rest.len())], history).await? {
            Ending::Committed(count) => *finished += count,
            Ending::FailedAt(at) => alone = *finished + at..*finished + at + 1,
            Ending::Failed(count) => alone = *finished..*finished + count,
            Ending::Unfit => break,
            Ending::Over(next_step) => return Ok(Some(next_step)),
        }
    }
    Ok(None)
}

/// A failure counts as an attempt only if the transaction has a single message.
async fn run_transaction<C: Send + 'static>(
    cx: &Context<C>,
    run: &ClaimedRun,
    messages: &[Queued],
    history: &mut AttemptHistory,
) -> Result<Ending> {
    let mut effects = decode_all(cx, messages).await?;
    let messages @ [first, ..] = &messages[..effects.len()] else { return Ok(Ending::Unfit) };
    let (topic, limit) = (&first.record.topic, cx.settings.handler_timeout);
    let guard = cx.run_alone.acquire(false).await;
    let mut pooled = cx.acquire().await?;
    if !with_timeout(runs::finish(pooled.session(), &cx.name, run, messages, limit)).await? {
        // Another worker or an operator has changed a row, or the database has lost commits.
        return Ok(Ending::Over(NextStep::Now));
    }
    if let Some(effect) = effects.pop_if(|_| messages.len() == 1) {
        let ran = attempt_of(cx, first).run_and_commit(pooled, effect, history).await;
        drop(guard);
        match ran {
            Ok(()) => *history = AttemptHistory::default(),
            Err(AttemptError::Counted(failure)) => {
                return Ok(Ending::Over(count_failure(cx, run, first, &failure).await));
            }
            Err(AttemptError::Outage(outage)) => return Err(outage),
        }
    } else {
        let began = Instant::now();
        for (at, (message, effect)) in messages.iter().zip(effects).enumerate() {
            let ran = match began.elapsed() < LONGEST_SHARED_TRANSACTION {
                true => attempt_of(cx, message).run(&mut *pooled, effect, limit.min(SHARED_HANDLER_TIMEOUT)).await,
                false => Err(HandlerFailure::TimedOut),
            };
            if let Err(failure) = ran {
                abandon(pooled, failure).await;
                return Ok(Ending::FailedAt(at));
            }
            // A handler has ended the transaction or left one of its own open. The next handler's writes might commit
            // by themselves, so none runs, and the commit below fails.
            if <dyn Session>::transaction_depth(pooled.session()) != Some(1) {
                break;
            }
        }
        if let Err(failure) = commit(&mut *pooled).await {
            abandon(pooled, failure).await;
            return Ok(Ending::Failed(messages.len()));
        }
    }
    cx.measure(topic, |meters| meters.handled.increment(messages.len() as u64));
    Ok(Ending::Committed(messages.len()))
}

/// Claims the message that has failed, which had no token of its own, and stores the failure.
async fn count_failure<C: Send + 'static>(
    cx: &Context<C>,
    run: &ClaimedRun,
    message: &Queued,
    failure: &CountedFailure,
) -> NextStep {
    let Queued { seq, redrive, ref message_id, ref record } = *message;
    let (claim, identity, lease) = (run.claim_of(seq), cx.identity(record, message_id), claimed::lease(&cx.settings));
    let count = || async {
        let claiming = cx.transact(Commit::Asynchronous, |db| Box::pin(runs::claim_failed(db, run, seq, lease)));
        let Some(progress) = claiming.await? else { return Ok(NextStep::Idle) };
        if is_run_failure_counted(&progress) {
            claimed::release(cx, &record.topic, claim).await;
            return Ok(NextStep::Now);
        }
        let (key, rules) = (&run.key, cx.queue_rules(record)?);
        ClaimedMessage { key, claim, identity, record, redrive, progress, rules }.store_failure(cx, failure).await
    };
    cx.retry_through_outages(&record.topic, &cx.abort, count).await.unwrap_or(NextStep::Idle)
}

/// Decodes messages up to the first that needs more than a handler.
async fn decode_all<C: Send + 'static>(cx: &Context<C>, messages: &[Queued]) -> Result<Vec<Effect<C>>> {
    let mut effects = Vec::with_capacity(messages.len());
    for Queued { message_id, record, redrive, .. } in messages {
        let Dispatched::Now(dispatch) = cx.dispatch(record).await? else { break };
        let (consumer, id, record) = (cx.name.clone(), message_id.clone(), Arc::clone(record));
        match dispatch.bind(Envelope { consumer, id, record, attempt: 1, redrive: *redrive }, &cx.settings) {
            Ok(Work::Direct(effect)) => effects.push(effect),
            Ok(Work::AfterCall(_)) | Err(_) => break,
        }
    }
    Ok(effects)
}

fn attempt_of<'a, C: Send + 'static>(cx: &'a Context<C>, message: &'a Queued) -> Attempt<'a, C> {
    Attempt::new(cx, cx.identity(&message.record, &message.message_id), &message.record, &cx.abort)
}
