//! Keeps track of the work in this process that cannot go on, whatever the cause.
//!
//! Every loop that tries something again holds a [`Wait`] and reports its errors there. A wait that
//! lasts is a stall: the monitor raises an alert for it, and `/readyz` fails until it ends.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::backoff::{Backoff, OncePerMinute};
use crate::{Error, ErrorKind, Result};

/// An error that waiting cannot mend is a stall after this fraction of `alerts.stall-age-ms`. It
/// gets a little time, since a failover can make a database read-only for a moment.
const REFUSAL_AGE_DIVISOR: u32 = 6;

/// The waits of one process. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Waits {
    shared: Arc<Shared>,
    /// Whose work waits through this handle. `None` is the relay.
    consumer: Option<Arc<str>>,
}

#[derive(Default)]
struct Shared {
    open: Mutex<Open>,
    outages: OncePerMinute,
    refusals: OncePerMinute,
}

#[derive(Default)]
struct Open {
    issued: u64,
    by_id: BTreeMap<u64, Waiting>,
}

/// What some work waits for.
#[derive(Debug, Clone)]
pub(crate) struct Waiting {
    pub consumer: Option<Arc<str>>,
    /// Empty if all of that consumer's or relay's work waits.
    pub topic: String,
    /// The last error. oncebox's errors name their remedy.
    pub cause: String,
    pub needs_operator: bool,
    pub since: Instant,
}

/// One piece of work that may have to wait. It costs nothing before its first report, and ends when it is dropped.
pub(crate) struct Wait {
    waits: Waits,
    topic: String,
    id: Option<u64>,
    backoff: Option<Backoff>,
}

impl Waits {
    pub(crate) fn of_consumer(&self, name: &Arc<str>) -> Self {
        Self { shared: self.shared.clone(), consumer: Some(name.clone()) }
    }

    pub(crate) fn of_relay(&self) -> Self {
        Self { shared: self.shared.clone(), consumer: None }
    }

    /// For work that is not about one topic.
    pub(crate) fn begin(&self) -> Wait {
        self.begin_on("")
    }

    pub(crate) fn begin_on(&self, topic: &str) -> Wait {
        Wait { waits: self.clone(), topic: topic.to_owned(), id: None, backoff: None }
    }

    /// The waits that have lasted, with one for each consumer and topic: the one that an operator
    /// must mend, or else the oldest.
    pub(crate) fn stalls(&self, stall_age: Duration) -> Vec<Waiting> {
        let has_lasted = |waiting: &&Waiting| {
            waiting.since.elapsed() * if waiting.needs_operator { REFUSAL_AGE_DIVISOR } else { 1 } >= stall_age
        };
        let mut stalls: Vec<_> = self.open().by_id.values().filter(has_lasted).cloned().collect();
        stalls.sort_by_cached_key(|it| (it.consumer.clone(), it.topic.clone(), !it.needs_operator, it.since));
        stalls.dedup_by(|later, first| (&later.consumer, &later.topic) == (&first.consumer, &first.topic));
        stalls
    }

    /// Repeats a start-up check through outages and refusals. It fails only on what a restart must
    /// follow anyway: wrong settings, missing migrations or a missing topic.
    pub(crate) async fn until_answered<T, F>(&self, mut check: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut wait = self.begin();
        loop {
            match check().await {
                Err(error) if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Database) => {
                    wait.pause_after(&error).await;
                }
                answer => return answer,
            }
        }
    }

    fn open(&self) -> MutexGuard<'_, Open> {
        self.shared.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Wait {
    /// Says why the work cannot go on. The wait counts from the first report.
    pub(crate) fn report(&mut self, error: &Error) {
        self.report_since(error, Instant::now());
    }

    /// Like [`report`](Self::report), for work that is known to have stood still from an earlier time.
    pub(crate) fn report_since(&mut self, error: &Error, since: Instant) {
        let Shared { outages, refusals, .. } = &*self.waits.shared;
        match error.needs_operator() {
            true if refusals.is_due() => tracing::error!("work waits for an operator: {error}"),
            false if outages.is_due() => tracing::warn!("work waits: {error}"),
            _ => tracing::debug!("work waits: {error}"),
        }
        self.note(error, since);
    }

    /// Logs nothing, for trouble that may well pass or, with a time to come, never begin.
    pub(crate) fn note(&mut self, error: &Error, since: Instant) {
        let mut open = self.waits.open();
        let id = *self.id.get_or_insert_with(|| {
            open.issued += 1;
            open.issued
        });
        let waiting = Waiting {
            consumer: self.waits.consumer.clone(),
            topic: self.topic.clone(),
            cause: error.to_string(),
            needs_operator: error.needs_operator(),
            since: open.by_id.get(&id).map_or(since, |before| before.since.min(since)),
        };
        open.by_id.insert(id, waiting);
    }

    /// The growing time to rest before the next try.
    pub(crate) fn next_pause(&mut self) -> Duration {
        self.backoff.get_or_insert_default().next_wait()
    }

    pub(crate) async fn pause_after(&mut self, error: &Error) {
        self.report(error);
        tokio::time::sleep(self.next_pause()).await;
    }

    /// The work has moved. The next report begins a new wait.
    pub(crate) fn end(&mut self) {
        if let Some(id) = self.id.take() {
            self.waits.open().by_id.remove(&id);
        }
        self.backoff = None;
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        self.end();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STALL_AGE: Duration = Duration::from_secs(30);

    fn waiting(waits: &Waits, topic: &str, kind: ErrorKind, seconds: u64) -> Wait {
        let mut wait = waits.begin_on(topic);
        let error = Error::new(kind, format!("{kind:?} for {seconds}"));
        wait.note(&error, Instant::now() - Duration::from_secs(seconds));
        wait
    }

    fn causes(waits: &Waits) -> Vec<String> {
        waits.stalls(STALL_AGE).into_iter().map(|stall| stall.cause).collect()
    }

    #[test]
    fn a_refusal_is_a_stall_sooner_than_an_outage_and_until_the_work_moves() {
        let waits = Waits::default();
        let _young = [waiting(&waits, "a", ErrorKind::Unavailable, 10), waiting(&waits, "b", ErrorKind::Database, 1)];
        let mut refused = waiting(&waits, "c", ErrorKind::Database, 10);
        let away = waiting(&waits, "d", ErrorKind::Unavailable, 31);
        assert_eq!(causes(&waits), ["Database for 10", "Unavailable for 31"]);
        refused.end();
        drop(away);
        assert!(causes(&waits).is_empty());
    }

    #[test]
    fn a_topic_has_one_stall_whose_cause_is_the_one_to_mend() {
        let waits = Waits::default();
        let _all = [(ErrorKind::Unavailable, 60), (ErrorKind::Database, 6), (ErrorKind::Database, 8)]
            .map(|(kind, seconds)| waiting(&waits, "orders", kind, seconds));
        assert_eq!(causes(&waits), ["Database for 8"]);
    }
}
