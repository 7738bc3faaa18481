//! Takes one step in a key's queue: it claims the oldest message if that is due, and runs it.
//!
//! The claim commits before any function of the user's runs, so a crash leaves its fencing token behind.

use std::time::Instant;

use super::claimed::{self, ClaimedMessage};
use super::run::{self, RunLength};
use crate::consumer::attempt::{Attempt, AttemptHistory};
use crate::consumer::context::job::JobContext;
use crate::consumer::failure::AttemptError;
use crate::consumer::routing::dispatch::{Dispatch, Dispatched};
use crate::consumer::routing::route::{DltWork, Shape, Work};
use crate::driver::database::{transact, with_timeout};
use crate::driver::pool::PooledConnection;
use crate::driver::transaction::{Commit, begin, prepare_for_handler, roll_back};
use crate::handler::message::Envelope;
use crate::model::queue::KeyId;
use crate::model::queue::claim::{Head, RunChoice};
use crate::model::queue::outcome::{Decision, NextStep, Outcome};
use crate::model::queue::task::{self, Task};
use crate::runtime::waits::Wait;
use crate::store::queue::claims::{self, Claim};
use crate::store::queue::{Queued, runs};
use crate::{DeadLetter, Result};

/// An error is an outage, after which this must be called again. `outage` is the wait that earlier errors have begun.
/// The step runs `allowance` messages at most.
pub(crate) async fn step<C: Send + 'static>(
    cx: &JobContext<C>,
    key: &KeyId,
    allowance: usize,
    history: &mut AttemptHistory,
    run_length: &mut RunLength,
    outage: &mut Option<Wait>,
) -> Result<NextStep> {
    // A message whose last try failed without counting goes by itself.
    let (began, longest_run) =
        (Instant::now(), if *history == AttemptHistory::default() { run_length.0.min(allowance) } else { 1 });
    let found = cx.transact(Commit::Asynchronous, |db| {
        Box::pin(async {
            let (head, message) = claims::head(db, key).await?;
            let may_begin_run = cx.topic().source.routes().any(|route| route.shape != Shape::WithCall);
            let choice = match head == Head::Untried && message.is_some() && may_begin_run {
                true => runs::claim(db, key, longest_run, claimed::lease(&cx.topic().settings)).await?,
                false => RunChoice::HeadAlone,
            };
            Ok((head, message, choice))
        })
    });
    let (head, message, choice) = match found.await? {
        (Head::Wait(wait), ..) | (.., RunChoice::Leased(wait)) => return Ok(NextStep::After(wait)),
        (_, None, _) => return Ok(NextStep::Idle),
        (head, Some(message), choice) => (head, message, choice),
    };
    if let RunChoice::Run(run) = choice
        && let Some(next_step) = run::drain(cx, &run, history, run_length, outage).await?
    {
        return Ok(next_step);
    }
    let next_step = claim_and_run(cx, key, message, head == Head::Crashed, history).await?;
    if longest_run == 1 {
        run_length.note(1, began.elapsed());
    }
    Ok(next_step)
}

async fn claim_and_run<C: Send + 'static>(
    cx: &JobContext<C>,
    key: &KeyId,
    Queued { seq, redrive, message_id, record }: Queued,
    has_crashed: bool,
    history: &mut AttemptHistory,
) -> Result<NextStep> {
    if cx.stop.is_cancelled() {
        return Ok(NextStep::Idle);
    }
    let (identity, rules) = (cx.identity(&record, &message_id), cx.topic().queue_rules());
    let settings = &cx.topic().settings;
    let dispatch = match cx.dispatch(&record).await? {
        Dispatched::Now(dispatch) => dispatch,
        Dispatched::Later(wait, _) => {
            let Some(own_key) = claimed::own_key(settings, key, identity) else {
                return Ok(NextStep::After(wait));
            };
            cx.transact(Commit::Asynchronous, |db| Box::pin(claims::move_to(db, seq, &own_key))).await?;
            return Ok(NextStep::Now);
        }
    };
    let token = uuid::Uuid::now_v7().to_string();
    let claim = Claim { seq, token: &token };
    let lease = settings.handler_timeout * (dispatch.route.shape == Shape::WithCall).into() + claimed::lease(settings);

    let guard = cx.run_alone.acquire(has_crashed || history.must_run_alone).await;
    let mut pooled = cx.acquire().await?;
    cx.check_not_paused()?;
    let claiming = transact(pooled.session(), Commit::Asynchronous, |db| Box::pin(claims::claim(db, claim, lease)));
    let progress = match claiming.await {
        Ok(Some(progress)) => progress,
        // Another worker has the row, and goes on with the key.
        Ok(None) => return Ok(NextStep::Idle),
        Err(outage) => {
            drop((pooled, guard));
            // The claim may have committed with its answer lost.
            claimed::release(cx, &record.topic, claim).await;
            return Err(outage);
        }
    };
    let message = ClaimedMessage { key, claim, identity, record: &record, redrive, progress, rules };
    let ran = run_claimed(cx, pooled, &message, &dispatch, history).await;
    drop(guard);
    match ran {
        Ok(next_step) => Ok(next_step),
        Err(AttemptError::Stored(failure)) => {
            let store = || message.store_failure(cx, &failure);
            Ok(cx.retry_through_outages(&record.topic, &cx.abort, store).await.unwrap_or(NextStep::Idle))
        }
        Err(AttemptError::Outage(outage)) => {
            message.store_outage(cx).await;
            Err(outage)
        }
    }
}

/// Runs the handler or the DLT handler, and commits its effect together with the change to the queue row.
async fn run_claimed<C: Send + 'static>(
    cx: &JobContext<C>,
    mut pooled: Box<dyn PooledConnection<C>>,
    message: &ClaimedMessage<'_>,
    dispatch: &Dispatch<'_, C>,
    history: &mut AttemptHistory,
) -> Result<NextStep, AttemptError> {
    let ClaimedMessage { identity, record, redrive, ref progress, .. } = *message;
    let begin_attempt = || Attempt::new(cx, identity.message_id, record, &cx.abort);
    let (id, record) = (identity.message_id.to_owned(), record.clone());
    let task = task::choose(progress, redrive, dispatch.route.dlt_work.as_ref(), cx.settings.max_crashes);
    let (attempt, handler, success) = match task {
        Task::CountFailure(failure) => return Err(AttemptError::Stored(failure)),
        Task::Handler { attempt: number } => {
            let mut attempt = begin_attempt();
            let envelope = Envelope { consumer: cx.name.clone(), id, record, attempt: number, redrive };
            let handler = match dispatch.bind(envelope, &cx.settings).map_err(AttemptError::Stored)? {
                Work::Direct(direct) => direct.alone(),
                Work::AfterCall(call) => attempt.call(call).await?,
            };
            (attempt, handler, Outcome::Handled)
        }
        Task::DltHandler(bind) => {
            let (attempt, (cause, error)) = (begin_attempt(), progress.last_failure());
            let letter =
                DeadLetter { event: None, id, record, cause, error: error.to_owned(), attempts: progress.attempts };
            let DltWork { handler, is_readable } =
                bind(dispatch.problem.is_none().then_some(&dispatch.writers), letter);
            (attempt, handler, Outcome::Marked { is_readable })
        }
    };
    // Success is written first. That checks the token and locks the row, and a failure rolls it back.
    let (Decision { change, next_step }, db) = (message.decide(success), pooled.session());
    let is_still_claimed = with_timeout(async {
        begin(db, Commit::Synchronous).await?;
        let is_still_claimed = message.write(db, &change).await?;
        match is_still_claimed {
            true => prepare_for_handler(db, cx.topic().settings.handler_timeout).await?,
            false => roll_back(db).await?,
        }
        Ok(is_still_claimed)
    });
    if is_still_claimed.await? {
        let is_skipped = handler.is_skipped();
        attempt.run_and_commit(pooled, handler, history).await?;
        match success {
            Outcome::Handled => cx.note_handled(identity.message_id, message.record, is_skipped),
            _ => cx.topic().meters.dead.increment(1),
        }
    }
    Ok(next_step)
}
