//! Spaces a topic's messages evenly in time. It saves up no burst while the topic is quiet.
//!
//! A job takes its messages' time when it starts. At its end it gives back what it has not used, as for a duplicate.
//!
//! Before its first handler runs, a job is preparing: it fetches a schema, a connection and its rows. If that stalls,
//! all such jobs reach their handlers together, so only a few messages may be in preparation.

use std::time::{Duration, Instant};

/// A start that is late by this much at most, as timers are, is made up for.
const TOLERANCE: Duration = Duration::from_millis(20);
/// So many messages may be in preparation as the rate has in this time. If preparing takes longer, the rate falls.
const PREPARATION: Duration = Duration::from_millis(100);

pub(super) struct RateLimit {
    interval: Duration,
    /// When the next message may start.
    next: Instant,
    /// The messages of the jobs that are preparing.
    preparing: usize,
}

impl RateLimit {
    pub(super) fn new(per_second: f64, now: Instant) -> Self {
        Self { interval: Duration::from_secs_f64(per_second.recip()), next: now, preparing: 0 }
    }

    pub(super) fn next(&self) -> Instant {
        self.next
    }

    /// How many messages may start now.
    pub(super) fn allowance(&self, now: Instant) -> usize {
        let saved = now.checked_duration_since(self.next).map(|late| late.min(TOLERANCE));
        let due = saved.map_or(0, |saved| 1 + (saved.as_nanos() / self.interval.as_nanos()) as usize);
        let most_preparing = PREPARATION.as_nanos().div_ceil(self.interval.as_nanos()) as usize;
        due.min(most_preparing.saturating_sub(self.preparing))
    }

    pub(super) fn take(&mut self, messages: usize, now: Instant) {
        self.preparing += messages;
        self.spend(messages, now);
    }

    /// A job that has taken `taken` runs its first handler. If it is late, their time counts from now.
    pub(super) fn note_first_run(&mut self, taken: usize, now: Instant) {
        self.preparing -= taken;
        self.next = self.next.max(now.checked_sub(PREPARATION).unwrap_or(now) + self.interval * taken as u32);
    }

    /// A job has taken `taken`, and used `used`. That is more if a batch ran some of its messages again.
    pub(super) fn settle(&mut self, taken: usize, used: usize, now: Instant) {
        if used == 0 {
            self.preparing -= taken;
        }
        match taken.checked_sub(used) {
            Some(unused) => self.next = self.next.checked_sub(self.interval * unused as u32).unwrap_or(self.next),
            None => self.spend(used - taken, now),
        }
    }

    fn spend(&mut self, messages: usize, now: Instant) {
        self.next = self.next.max(now.checked_sub(TOLERANCE).unwrap_or(now)) + self.interval * messages as u32;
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
                limit.note_first_run(allowed, now);
                allowed
            };
            assert_eq!((0..=100).map(start).sum::<usize>(), expected);
        }
    }

    #[test]
    fn a_stall_gathers_few_messages_and_one_that_comes_late_keeps_its_distance_from_the_next() {
        for (per_second, gathered) in [(0.1, 1), (20.0, 2), (1000.0, 100)] {
            let began = Instant::now();
            let mut limit = RateLimit::new(per_second, began);
            let start = |tick| {
                let now = began + Duration::from_millis(10) * tick;
                let allowed = limit.allowance(now);
                limit.take(allowed, now);
                allowed
            };
            assert_eq!((0..6000).map(start).sum::<usize>(), gathered);

            let over = began + Duration::from_secs(60);
            limit.note_first_run(gathered, over);
            assert_eq!(limit.next() + PREPARATION - over, Duration::from_secs_f64(gathered as f64 / per_second));
            assert_eq!(limit.allowance(limit.next()), 1);
        }
    }

    #[test]
    fn a_job_that_ends_without_a_handler_is_no_longer_preparing() {
        let now = Instant::now();
        let mut limit = RateLimit::new(1.0, now);
        limit.take(1, now);
        limit.settle(1, 0, now);
        assert_eq!(limit.allowance(now), 1);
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
