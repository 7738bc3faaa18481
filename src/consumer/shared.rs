//! Runs the handlers of several messages in one transaction, for a batch of new records or a run of queued ones.
//!
//! Neighbours that have the same bulk handler go to it in one call. No failure here counts as an attempt: the caller
//! narrows it down to one message, and runs that alone.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use tokio::time::Instant;
use tracing::Span;

use super::attempt;
use super::context::job::JobContext;
use super::failure::HandlerFailure;
use super::routing::route::Direct;
use crate::driver::Session;
use crate::driver::pool::PooledConnection;
use crate::runtime::spans;
use crate::{Next, Record};

/// How long one message may keep the others of its transaction waiting, in its handler or for its inbox row.
pub(super) const SHARED_HANDLER_TIMEOUT: Duration = Duration::from_secs(1);
/// After this long a transaction of several messages starts no more handlers, since others may wait for its locks.
pub(super) const LONGEST_SHARED_TRANSACTION: Duration = Duration::from_secs(2);

/// Finds the value that all messages of a transaction must have in common.
pub(super) type SplitValue = dyn Fn(&Record) -> Option<&[u8]> + Send + Sync;

/// A message is known by its place in the transaction.
pub(super) enum Ran {
    All,
    /// The messages from this place on have not run, for lack of time.
    Before(usize),
    /// The handler of the messages at these places has failed.
    Failed(HandlerFailure, Vec<usize>),
}

/// The time that a bulk handler gets for several messages. It halves with each timeout, so that the search for a
/// message which hangs takes about two timeouts in all.
pub(super) struct BulkTimeout(Duration);

impl BulkTimeout {
    pub(super) fn new<C: Send + 'static>(cx: &JobContext<C>) -> Self {
        Self(cx.topic().settings.handler_timeout)
    }
}

/// Only messages with equal results may share a transaction. If the user's function panics, the result is the offset.
pub(super) fn split_value<'r, C>(cx: &JobContext<C>, record: &'r Record) -> Result<Option<&'r [u8]>, (i32, i64)> {
    let Some(split_value) = &cx.split_value else { return Ok(None) };
    catch_unwind(AssertUnwindSafe(|| split_value(record))).map_err(|_| (record.partition, record.offset))
}

/// Sorts messages into groups with equal labels. Taken in their order, the groups keep the order of each key.
///
/// `key_of` gives a small number for a message's key.
pub(super) fn group<T, Label: PartialEq>(mut rest: Vec<(Label, T)>, key_of: impl Fn(&T) -> usize) -> Vec<Vec<T>> {
    let (keys, mut groups) = (rest.iter().map(|(_, message)| key_of(message) + 1).max().unwrap_or(0), Vec::new());
    while !rest.is_empty() {
        let ((label, first), mut is_behind) = (rest.remove(0), vec![false; keys]);
        let joins = |(other, message): &mut (Label, T)| {
            is_behind[key_of(message)] |= *other != label;
            !is_behind[key_of(message)]
        };
        groups.push([first].into_iter().chain(rest.extract_if(.., joins).map(|(_, message)| message)).collect());
    }
    groups
}

/// The transaction must be open on `pooled`, and the caller must end it.
pub(super) async fn run_handlers<C: Send + 'static>(
    cx: &JobContext<C>,
    pooled: &mut dyn PooledConnection<C>,
    messages: Vec<(usize, Direct<C>)>,
    bulk_timeout: &mut BulkTimeout,
    must_end: impl Fn() -> bool,
) -> Ran {
    let (began, plain_timeout) = (Instant::now(), SHARED_HANDLER_TIMEOUT.min(cx.topic().settings.handler_timeout));
    let mut messages = messages.into_iter().peekable();
    while let Some((place, first)) = messages.next() {
        if began.elapsed() > LONGEST_SHARED_TRANSACTION || must_end() {
            return Ran::Before(place);
        }
        let (mut places, bulk_handler) = (vec![place], first.bulk_handler());
        let (handler, limit) = match first {
            Direct::Plain(handler) => (handler, plain_timeout),
            Direct::Bulk(handler, first) => {
                let mut all = vec![first];
                while let Some((place, Direct::Bulk(_, message))) =
                    messages.next_if(|(_, next)| next.bulk_handler() == bulk_handler)
                {
                    places.push(place);
                    all.push(message);
                }
                (handler(all), bulk_timeout.0)
            }
        };
        cx.note_runs(handler.records().len());
        let span = span_of(&cx.name, &handler);
        if let Err(failure) = attempt::run(cx, pooled, handler, span, limit, &cx.abort).await {
            if matches!(failure, HandlerFailure::TimedOut) {
                bulk_timeout.0 = (bulk_timeout.0 / 2).max(plain_timeout);
            }
            return Ran::Failed(failure, places);
        }
        // A handler has ended the transaction or left one of its own open. The next handler's writes might commit by
        // themselves, so none runs, and the caller's commit fails.
        if <dyn Session>::transaction_depth(pooled.session()) != Some(1) {
            break;
        }
    }
    Ran::All
}

/// Several messages have no one trace to continue.
fn span_of<C>(consumer: &str, handler: &Next<C>) -> Span {
    match &handler.input.records[..] {
        [(id, record)] => spans::process(consumer, id, record),
        _ => Span::none(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_message_joins_an_earlier_group_unless_it_would_pass_one_of_its_key() {
        let messages = [('a', (0, 1)), ('b', (0, 2)), ('a', (0, 3)), ('a', (1, 1)), ('b', (1, 2))];
        assert_eq!(group(messages.into(), |&(key, _)| key), [vec![(0, 1), (1, 1)], vec![(0, 2), (1, 2)], vec![(0, 3)]]);
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn groups_have_one_label_and_all_messages_in_the_order_of_each_key(
            messages in prop::collection::vec((0..3_u8, 0..4_usize), 0..30),
        ) {
            let labelled = messages.iter().enumerate().map(|(place, (label, _))| (label, place)).collect();
            let groups = group(labelled, |&place| messages[place].1);
            prop_assert!(groups.iter().all(|group| group.iter().all(|&place| messages[place].0 == messages[group[0]].0)));
            let (mut found, mut expected) = (groups.concat(), Vec::from_iter(0..messages.len()));
            found.sort_by_key(|&place| messages[place].1);
            expected.sort_by_key(|&place| messages[place].1);
            prop_assert_eq!(found, expected);
        }
    }
}
