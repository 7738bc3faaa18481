//! Says how long a refused outbox row waits before its next attempt, and when it has none left. The wait doubles with
//! each refusal, up to an hour.

use std::time::Duration;

use crate::settings::OutboxSettings;

const LONGEST_BACKOFF: Duration = Duration::from_secs(3600);

/// The doubling wait after a row's `refusals`-th refusal, or `None` when that makes it DEAD.
pub(crate) fn retry_wait(refusals: u32, settings: &OutboxSettings) -> Option<Duration> {
    let factor = 2_u32.saturating_pow(refusals.saturating_sub(1));
    (refusals < settings.max_retries).then(|| settings.retry_backoff.saturating_mul(factor).min(LONGEST_BACKOFF))
}

/// How long a row takes from its first refusal to its last, if each attempt takes `attempt`.
pub(crate) fn time_of_all_attempts(attempt: Duration, settings: &OutboxSettings) -> Duration {
    (1..).map_while(|refusals| retry_wait(refusals, settings)).map(|wait| wait + attempt).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_row_waits_twice_as_long_each_time_until_it_is_dead() {
        let waits = [1, 2, 3].map(|refusals| retry_wait(refusals, &OutboxSettings::default()));
        assert_eq!(waits, [Some(Duration::from_secs(1)), Some(Duration::from_secs(2)), None]);
        let patient = OutboxSettings { max_retries: 1000, ..OutboxSettings::default() };
        assert_eq!(retry_wait(999, &patient), Some(LONGEST_BACKOFF));
    }
}
