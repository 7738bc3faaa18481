//! Admits several records in one transaction, or in one for each value that the consumer splits batches by.
//!
//! A failure inside a batch does not count as an attempt. The message is excluded and then admitted by itself, where a
//! failure can only be its own. The later records of its key leave the batch too, and wait for it. If a bulk handler
//! fails, its messages are halved until one is left.

use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::{first_attempt, new_message, note_duplicate, recovery};
use crate::Result;
use crate::consumer::attempt::{abandon, commit_or_abandon};
use crate::consumer::context::job::JobContext;
use crate::consumer::failure::HandlerFailure;
use crate::consumer::intake::assignments::Admission;
use crate::consumer::routing::route::{Direct, Work};
use crate::consumer::shared::{self, BulkTimeout, LONGEST_SHARED_TRANSACTION, Ran, SHARED_HANDLER_TIMEOUT};
use crate::driver::database::with_timeout;
use crate::driver::transaction::roll_back;
use crate::store::inbox::admission::{self, InboxCheck};

/// If so many messages fail by themselves with no commit in between, the cause is hardly in them. Halving then ends,
/// and the rest go one at a time, where outages, verdicts and the breaker are dealt with.
const MOST_FAILURES_IN_A_ROW: usize = 3;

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
    /// Messages of held keys have left the batch, and the rest can be tried again.
    Shrunk,
    /// The same after the failure of one message.
    OneFailed,
    /// A bulk handler has failed, and half of its messages come before this place.
    Halve(usize),
    /// Nothing says which message is the cause, if any.
    Failed,
}

impl BatchPart {
    pub(crate) fn new(admissions: Vec<Admission>) -> Self {
        Self { kept: admissions.len(), admissions }
    }
}

/// Takes these records out of this batch, each with the later ones of its key.
fn leave(parts: &mut [BatchPart], indexes: &[BatchIndex]) {
    indexes.iter().for_each(|&(part, index)| parts[part].kept = parts[part].kept.min(index));
}

/// Like [`leave`], and keeps them out of all later batches too.
fn exclude(parts: &mut [BatchPart], indexes: &[BatchIndex]) {
    indexes.iter().for_each(|&(part, index)| parts[part].admissions[index].avoids_batch = true);
    leave(parts, indexes);
}

/// Once `hurry` is cancelled, the batch commits what it has.
pub(crate) async fn admit<C: Send + 'static>(cx: &JobContext<C>, parts: &mut [BatchPart], hurry: &CancellationToken) {
    let (began, mut bulk_timeout) = (Instant::now(), BulkTimeout::new(cx));
    let (mut is_away, mut failures_in_a_row) = (false, 0);
    let must_end = || hurry.is_cancelled() || cx.topic().is_paused();
    for group in split(cx, parts) {
        let is_late = began.elapsed() > LONGEST_SHARED_TRANSACTION;
        // The next transaction is the last here.
        let mut transactions = vec![group];
        while let Some(mut members) = transactions.pop() {
            members.retain(|&(part, index)| index < parts[part].kept);
            if members.is_empty() || is_late || is_away || must_end() {
                leave(parts, &members);
                continue;
            }
            if failures_in_a_row >= MOST_FAILURES_IN_A_ROW {
                exclude(parts, &members);
                continue;
            }
            match run_transaction(cx, parts, &mut members, &mut bulk_timeout, &must_end).await {
                Ok(Ending::Committed) => failures_in_a_row = 0,
                Ok(Ending::OneFailed) => {
                    failures_in_a_row += 1;
                    transactions.push(members);
                }
                Ok(Ending::Shrunk) => transactions.push(members),
                Ok(Ending::Halve(middle)) => transactions.extend([members.split_off(middle), members]),
                Ok(Ending::Failed) => exclude(parts, &members),
                // Each message waits out an outage by itself.
                Err(_) => {
                    exclude(parts, &members);
                    is_away = true;
                }
            }
        }
    }
}

/// The groups of records that may share a transaction.
fn split<C>(cx: &JobContext<C>, parts: &[BatchPart]) -> Vec<Vec<BatchIndex>> {
    let mut labelled = Vec::new();
    for (part, BatchPart { admissions, .. }) in parts.iter().enumerate() {
        let values = admissions.iter().map(|admission| shared::split_value(cx, &admission.arrival.record));
        labelled.extend(values.zip((0..).map(|index| (part, index))));
    }
    shared::group(labelled, |&(part, _)| part)
}

/// It leaves `members` as those that were in the transaction, in the order in which they ran.
async fn run_transaction<C: Send + 'static>(
    cx: &JobContext<C>,
    parts: &mut [BatchPart],
    members: &mut Vec<BatchIndex>,
    bulk_timeout: &mut BulkTimeout,
    must_end: impl Fn() -> bool,
) -> Result<Ending> {
    let decoded: Vec<_>;
    (*members, decoded) = decode_all(cx, parts, members).await?.into_iter().unzip();
    if members.is_empty() {
        return Ok(Ending::Committed);
    }
    let admissions = members.iter().map(|&(part, index)| &parts[part].admissions[index]);
    let (arrivals, messages): (Vec<_>, Vec<_>) =
        admissions.map(|it| (&it.arrival, new_message(cx, &it.arrival, &it.ownership))).unzip();
    let limit = cx.topic().settings.handler_timeout;
    let _guard = cx.run_alone.acquire(false).await;
    let mut pooled = cx.acquire().await?;
    let Ok(checks) = timeout(SHARED_HANDLER_TIMEOUT, admission::admit_all(pooled.session(), &messages, limit)).await
    else {
        abandon(pooled, HandlerFailure::TimedOut).await;
        return Ok(Ending::Failed);
    };
    let (checks, skipped) = (checks?, Vec::from_iter(decoded.iter().map(Direct::is_skipped)));
    if checks.contains(&InboxCheck::OtherServer) {
        return with_timeout(roll_back(pooled.session())).await.map(|()| Ending::Failed);
    }
    if checks.contains(&InboxCheck::MustQueue) {
        with_timeout(roll_back(pooled.session())).await?;
        let held = members.iter().zip(&checks).filter(|(_, check)| **check == InboxCheck::MustQueue);
        exclude(parts, &held.map(|(&index, _)| index).collect::<Vec<_>>());
        return Ok(Ending::Shrunk);
    }

    let new = decoded.into_iter().enumerate().filter(|(place, _)| checks[*place] == InboxCheck::MayRun).collect();
    let end = match shared::run_handlers(cx, &mut *pooled, new, bulk_timeout, must_end).await {
        Ran::All => members.len(),
        Ran::Before(end) => end,
        Ran::Failed(failure, places) => {
            abandon(pooled, failure).await;
            let [place] = places[..] else { return Ok(Ending::Halve(places[places.len() / 2])) };
            // Only the handlers that have just succeeded run again here, so none runs over and over.
            exclude(parts, &members[place..=place]);
            leave(parts, &members[place..]);
            return Ok(Ending::OneFailed);
        }
    };
    for place in (end..members.len()).filter(|&place| checks[place] == InboxCheck::MayRun) {
        with_timeout(admission::withdraw(pooled.session(), messages[place].identity)).await?;
    }
    if let Err(failure) = commit_or_abandon(pooled).await {
        if let HandlerFailure::Returned { error, .. } = failure {
            let ids: Vec<_> = arrivals.iter().map(|arrival| &arrival.id).collect();
            tracing::warn!(?ids, "a batch did not commit, and its messages run again alone: {error}");
        }
        return Ok(Ending::Failed);
    }
    for ((arrival, check), is_skipped) in arrivals.into_iter().zip(checks).zip(skipped).take(end) {
        match check {
            InboxCheck::Duplicate => note_duplicate(cx, arrival),
            _ => cx.note_handled(&arrival.id, &arrival.record, is_skipped),
        }
    }
    leave(parts, &members[end..]);
    Ok(Ending::Committed)
}

/// Decodes the messages, and excludes those that need more than a handler. Those of each bulk handler then stand
/// together, as far as the order of their keys allows.
async fn decode_all<C: Send + 'static>(
    cx: &JobContext<C>,
    parts: &mut [BatchPart],
    members: &[BatchIndex],
) -> Result<Vec<(BatchIndex, Direct<C>)>> {
    let mut decoded = Vec::new();
    for &(part, index) in members {
        let Admission { arrival, ownership, .. } = &parts[part].admissions[index];
        let may_run = index < parts[part].kept
            && !ownership.ended.is_cancelled()
            && !recovery::is_recovering(cx, ownership).await?;
        if may_run && let Ok(Some(Work::Direct(direct))) = first_attempt(cx, arrival).await {
            decoded.push((direct.bulk_handler(), ((part, index), direct)));
        } else {
            exclude(parts, &[(part, index)]);
        }
    }
    Ok(shared::group(decoded, |((part, _), _)| *part).into_iter().flatten().collect())
}
