//! How long the relay waits: between polls, and before it tries a refused row again.

use std::time::Duration;

use crate::settings::OutboxSettings;

/// tokio rounds it up to its next millisecond.
const SHORTEST_POLL_WAIT: Duration = Duration::from_micros(100);
/// Polling adds at most this fraction of the quiet time to an event's latency.
const QUIET_TIME_DIVISOR: u32 = 16;
const LONGEST_BACKOFF: Duration = Duration::from_secs(3600);

/// Fast just after an event or an `enqueue`, slowing down to `poll-interval-ms`.
pub(super) fn poll_wait(quiet_for: Duration, settings: &OutboxSettings) -> Duration {
    (quiet_for / QUIET_TIME_DIVISOR).max(SHORTEST_POLL_WAIT).min(settings.poll_interval)
}

/// The doubling wait after a row's `refusals`-th refusal, or `None` when that makes it DEAD.
pub(super) fn retry_wait(refusals: u32, settings: &OutboxSettings) -> Option<Duration> {
    let factor = 2_u32.saturating_pow(refusals.saturating_sub(1));
    (refusals < settings.max_retries).then(|| settings.retry_backoff.saturating_mul(factor).min(LONGEST_BACKOFF))
}

/// How long a row takes from its first refusal to its last, if each attempt takes `attempt`.
pub(super) fn all_retries(attempt: Duration, settings: &OutboxSettings) -> Duration {
    (1..).map_while(|refusals| retry_wait(refusals, settings)).map(|wait| wait + attempt).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn polling_slows_from_the_timers_next_tick_to_the_interval() {
        let waits = [0, 160, 60_000].map(|quiet| poll_wait(Duration::from_millis(quiet), &OutboxSettings::default()));
        assert_eq!(waits, [100, 10_000, 500_000].map(Duration::from_micros));
    }

    #[test]
    fn a_refused_row_waits_twice_as_long_each_time_until_it_is_dead() {
        let waits = [1, 2, 3].map(|refusals| retry_wait(refusals, &OutboxSettings::default()));
        assert_eq!(waits, [Some(Duration::from_secs(1)), Some(Duration::from_secs(2)), None]);
        let patient = OutboxSettings { max_retries: 1000, ..OutboxSettings::default() };
        assert_eq!(retry_wait(999, &patient), Some(LONGEST_BACKOFF));
    }
}
