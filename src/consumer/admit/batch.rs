//! Admits several records in one transaction.
//!
//! A failure inside a batch does not count as an attempt. The message is excluded and then admitted by itself, where a
//! failure can only be its own. The later records of its key leave the batch too, and wait for it.

use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::{first_attempt, new_message, note_duplicate, recovery};
use crate::Result;
use crate::consumer::attempt::{Attempt, LONGEST_SHARED_TRANSACTION, SHARED_HANDLER_TIMEOUT, abandon, commit};
use crate::consumer::context::Context;
use crate::consumer::failure::HandlerFailure;
use crate::consumer::intake::assignments::Admission;
use crate::consumer::routing::route::{Effect, Work};
use crate::driver::Session;
use crate::driver::database::with_timeout;
use crate::driver::transaction::roll_back;
use crate::store::inbox::admission::{self, InboxCheck};

/// The records that one key has in a batch.
pub(crate) struct BatchPart {
    pub admissions: Vec<Admission>,
    /// How many of them, from the first, are still in the batch. At its end, those are durable.
    pub kept: usize,
}

/// A part's index, and a record's index within that part.
type BatchIndex = (usize, usize);

/// How one transaction has ended.
enum Ending {
    Committed,
    /// Some messages have left the batch, and the rest can be tried again.
    Shrunk,
    /// Nothing says which message is the cause, if any.
    Failed,
}

impl BatchPart {
    pub(crate) fn new(admissions: Vec<Admission>) -> Self {
        Self { kept: admissions.len(), admissions }
    }

    /// Keeps this record out of all batches, and the later ones out of this batch.
    fn exclude(&mut self, index: usize) {
        self.admissions[index].avoids_batch = true;
        self.kept = self.kept.min(index);
    }
}

fn keep_before(parts: &mut [BatchPart], (part, index): BatchIndex) {
    parts[part].kept = index;
    parts[part + 1..].iter_mut().for_each(|later| later.kept = 0);
}

/// Once `hurry` is cancelled, the batch commits what it has.
pub(crate) async fn admit<C: Send + 'static>(cx: &Context<C>, parts: &mut [BatchPart], hurry: &CancellationToken) {
    loop {
        match run_transaction(cx, parts, hurry).await {
            Ok(Ending::Committed) => return,
            Ok(Ending::Shrunk) => {}
            // Each message waits out an outage by itself.
            Ok(Ending::Failed) | Err(_) => break,
        }
    }
    for part in parts {
        (0..part.kept).for_each(|index| part.exclude(index));
    }
}

async fn run_transaction<C: Send + 'static>(
    cx: &Context<C>,
    parts: &mut [BatchPart],
    hurry: &CancellationToken,
) -> Result<Ending> {
    let (indexes, effects): (Vec<_>, Vec<_>) = decode_all(cx, parts).await?.into_iter().unzip();
    if indexes.is_empty() {
        return Ok(Ending::Committed);
    }
    let admissions = indexes.iter().map(|&(part, index)| &parts[part].admissions[index]);
    let (arrivals, messages): (Vec<_>, Vec<_>) =
        admissions.map(|it| (&it.arrival, new_message(cx, &it.arrival, &it.ownership))).unzip();
    let limit = cx.settings.handler_timeout;
    let _guard = cx.run_alone.acquire(false).await;
    let mut pooled = cx.acquire().await?;
    let Ok(checks) = timeout(SHARED_HANDLER_TIMEOUT, admission::admit_all(pooled.session(), &messages, limit)).await
    else {
        abandon(pooled, HandlerFailure::TimedOut).await;
        return Ok(Ending::Failed);
    };
    let checks = checks?;
    if checks.contains(&InboxCheck::OtherServer) {
        return with_timeout(roll_back(pooled.session())).await.map(|()| Ending::Failed);
    }
    if checks.contains(&InboxCheck::MustQueue) {
        with_timeout(roll_back(pooled.session())).await?;
        let held = indexes.iter().zip(&checks).filter(|(_, check)| **check == InboxCheck::MustQueue);
        held.for_each(|(&(part, index), _)| parts[part].exclude(index));
        return Ok(Ending::Shrunk);
    }

    let (began, mut end) = (Instant::now(), indexes.len());
    for (at, effect) in effects.into_iter().enumerate().filter(|(at, _)| checks[*at] == InboxCheck::MayRun) {
        if began.elapsed() > LONGEST_SHARED_TRANSACTION || hurry.is_cancelled() {
            end = end.min(at);
            with_timeout(admission::withdraw(pooled.session(), messages[at].identity)).await?;
            continue;
        }
        let attempt = Attempt::new(cx, messages[at].identity, &arrivals[at].record, &cx.abort);
        if let Err(failure) = attempt.run(&mut *pooled, effect, limit.min(SHARED_HANDLER_TIMEOUT)).await {
            abandon(pooled, failure).await;
            // Only the handlers that have just succeeded run again here, so none runs over and over.
            let (part, index) = indexes[at];
            parts[part].exclude(index);
            keep_before(parts, indexes[at]);
            return Ok(Ending::Shrunk);
        }
        // A handler has ended the transaction or left one of its own open. The next handler's writes might commit by
        // themselves, so none runs, and the commit below fails.
        if <dyn Session>::transaction_depth(pooled.session()) != Some(1) {
            break;
        }
    }
    if let Err(failure) = commit(&mut *pooled).await {
        if let HandlerFailure::Returned { error, .. } = abandon(pooled, failure).await {
            let ids: Vec<_> = arrivals.iter().map(|arrival| &arrival.id).collect();
            tracing::warn!(?ids, "a batch did not commit, and its messages run again alone: {error}");
        }
        return Ok(Ending::Failed);
    }
    for (arrival, check) in arrivals.into_iter().zip(checks).take(end) {
        match check {
            InboxCheck::Duplicate => note_duplicate(cx, arrival),
            _ => cx.measure(&arrival.record.topic, |meters| meters.handled.increment(1)),
        }
    }
    if let Some(&first_left) = indexes.get(end) {
        keep_before(parts, first_left);
    }
    Ok(Ending::Committed)
}

/// Decodes the messages that are kept, and excludes those that need more than a handler.
async fn decode_all<C: Send + 'static>(
    cx: &Context<C>,
    parts: &mut [BatchPart],
) -> Result<Vec<(BatchIndex, Effect<C>)>> {
    let mut decoded = Vec::new();
    for (number, part) in parts.iter_mut().enumerate() {
        for index in 0..part.kept {
            let Admission { arrival, ownership, .. } = &part.admissions[index];
            let is_plain = !ownership.ended.is_cancelled() && !recovery::is_recovering(cx, ownership).await?;
            if is_plain && let Ok(Some(Work::Direct(effect))) = first_attempt(cx, arrival).await {
                decoded.push(((number, index), effect));
            } else {
                (index..part.kept).for_each(|index| part.exclude(index));
                break;
            }
        }
    }
    Ok(decoded)
}
