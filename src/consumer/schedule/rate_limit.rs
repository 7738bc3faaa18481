//! Spaces a topic's messages evenly in time. It saves up no burst while the topic is quiet.
//!
//! A job takes its messages' time when it starts. At its end it gives back what it has not used, as for a duplicate.

use std::time::{Duration, Instant};

/// A start that is late by this much at most, as timers are, is made up for.
const TOLERANCE: Duration = Duration::from_millis(20);

pub(super) struct RateLimit {
    interval: Duration,
    /// When the next message may start.
    next: Instant,
}

impl RateLimit {
    pub(super) fn new(per_second: f64, now: Instant) -> Self {
        Self { interval: Duration::from_secs_f64(per_second.recip()), next: now }
    }

    pub(super) fn next(&self) -> Instant {
        self.next
    }

    /// How many messages may start now.
    pub(super) fn allowance(&self, now: Instant) -> usize {
        let saved = now.checked_duration_since(self.next).map(|late| late.min(TOLERANCE));
        saved.map_or(0, |saved| 1 + (saved.as_nanos() / self.interval.as_nanos()) as usize)
    }

    pub(super) fn take(&mut self, messages: usize, now: Instant) {
        self.next = self.next.max(now.checked_sub(TOLERANCE).unwrap_or(now)) + self.interval * messages as u32;
    }

    /// A job has taken `taken`, and used `used`. That is more if a batch ran some of its messages again.
    pub(super) fn settle(&mut self, taken: usize, used: usize, now: Instant) {
        match taken.checked_sub(used) {
            Some(unused) => self.next = self.next.checked_sub(self.interval * unused as u32).unwrap_or(self.next),
            None => self.take(used - taken, now),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_has_its_rate_however_coarse_the_timer_and_however_long_the_quiet_before() {
        for (per_second, expected) in [(0.5, 1), (10.0, 11), (5000.0, 5101)] {
            let began = Instant::now();
            let (mut limit, busy_from) = (RateLimit::new(per_second, began), began + Duration::from_secs(60));
            let start = |tick| {
                let now = busy_from + Duration::from_millis(10) * tick;
                let allowed = limit.allowance(now);
                limit.take(allowed, now);
                allowed
            };
            assert_eq!((0..=100).map(start).sum::<usize>(), expected);
        }
    }

    #[test]
    fn what_a_job_has_not_used_goes_to_the_next_and_what_it_ran_again_counts() {
        let (now, second) = (Instant::now(), Duration::from_secs(1));
        let next = [0, 1, 3].map(|used| {
            let mut limit = RateLimit::new(1.0, now);
            limit.take(1, now);
            limit.settle(1, used, now);
            limit.next()
        });
        assert_eq!(next, [now, now + second, now + 3 * second]);
    }
}
