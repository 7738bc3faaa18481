//! Spaces out the tries to reach a server that is away. This is the only file that names the `backoff` crate.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use backoff::backoff::Backoff as _;
use backoff::{ExponentialBackoff, ExponentialBackoffBuilder};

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
}

/// Lets one line a minute into the log, however many tasks run into the same trouble.
#[derive(Default)]
pub(crate) struct OncePerMinute(Mutex<Option<Instant>>);

impl OncePerMinute {
    pub(crate) fn is_due(&self) -> bool {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_due = last.is_none_or(|at| at.elapsed() >= REPEAT_WARNING_AFTER);
        if is_due {
            *last = Some(Instant::now());
        }
        is_due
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
