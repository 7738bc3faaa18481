//! Waiting for a server that is away. The only file that names the `backoff` crate.

use std::fmt::Display;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use backoff::backoff::Backoff as _;
use backoff::{ExponentialBackoff, ExponentialBackoffBuilder};

use crate::Result;

const FIRST_WAIT: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(2);
const REPEAT_WARNING_AFTER: Duration = Duration::from_secs(60);

/// Growing, jittered waits that never run out.
pub(crate) struct Backoff(ExponentialBackoff);

impl Default for Backoff {
    fn default() -> Self {
        Self(
            ExponentialBackoffBuilder::new()
                .with_initial_interval(FIRST_WAIT)
                .with_multiplier(2.0)
                .with_max_interval(LONGEST_WAIT)
                .with_max_elapsed_time(None)
                .build(),
        )
    }
}

impl Backoff {
    pub(crate) fn next_wait(&mut self) -> Duration {
        self.0.next_backoff().unwrap_or(LONGEST_WAIT)
    }

    pub(crate) fn reset(&mut self) {
        self.0.reset();
    }
}

/// Reports an outage once a minute, however many tasks run into it.
#[derive(Default)]
pub(crate) struct OutageLog(Mutex<Option<Instant>>);

impl OutageLog {
    pub(crate) fn report(&self, cause: &dyn Display) {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if last.is_none_or(|at| at.elapsed() >= REPEAT_WARNING_AFTER) {
            *last = Some(Instant::now());
            tracing::warn!("work waits: {cause}");
        } else {
            tracing::debug!("work waits: {cause}");
        }
    }
}

/// Repeats a start-up check until its server gives an answer, good or bad.
pub(crate) async fn until_answered<T, F>(mut check: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let (log, mut backoff) = (OutageLog::default(), Backoff::default());
    loop {
        match check().await {
            Err(error) if error.is_temporary() => log.report(&error),
            answer => return answer,
        }
        tokio::time::sleep(backoff.next_wait()).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_grow_to_a_cap_and_have_no_deadline() {
        let mut backoff = Backoff::default();
        assert_eq!(backoff.0.max_elapsed_time, None);
        let waits: Vec<_> = (0..50).map(|_| backoff.next_wait()).collect();
        assert!(waits[0] < FIRST_WAIT * 2);
        assert!(waits[10..].iter().all(|wait| (LONGEST_WAIT / 2..LONGEST_WAIT * 2).contains(wait)));
    }
}
