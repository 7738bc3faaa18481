//! Decides when a topic's circuit breaker opens and closes. Nothing here does I/O.
//!
//! While it is open, the topic runs one message at a time as a probe, and a failure uses no attempt. Only a message's first
//! failure speaks for opening it. So bad messages cannot open it again through their retries, and once it has closed
//! they use up their attempts and become dead letters.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use foldhash::HashMap;

/// Fewer failing keys than this never open it.
pub(crate) const FEWEST_KEYS: usize = 10;
/// The pause after a probe that has failed.
pub(crate) const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// "Most keys" are judged among at most this many, which have run within `WINDOW`.
const RECENT_KEYS: usize = 100;
const WINDOW: Duration = Duration::from_secs(300);
const SUCCESSES_TO_CLOSE: u32 = 3;
/// If no further message fails for this long for each that does, those messages are taken to be the cause.
const PATIENCE_PER_MESSAGE: Duration = Duration::from_secs(10);
/// A failure is of no more interest after this long, unless work still waits.
const SETTLED_AFTER: Duration = Duration::from_secs(10);
const MOST_FAILING: usize = 10_000;

/// A message, as hashes of its id and its key. One with no key has its id in both.
#[derive(Clone, Copy)]
pub(crate) struct Hashes {
    pub id: u64,
    pub key: u64,
}

pub(crate) struct Breaker {
    /// Oldest first, with one entry for each key.
    recent: VecDeque<Recent>,
    /// The messages whose last attempt has failed, and when.
    failing: HashMap<u64, Instant>,
    last_success: Instant,
    last_failure: Instant,
    /// When the last of the waits ends that handlers have chosen for their retries.
    waits_end: Instant,
    last_error: String,
    open: Option<Open>,
}

struct Recent {
    key: u64,
    at: Instant,
    has_failed: bool,
}

struct Open {
    /// Since the last first failure of a message.
    successes: u32,
    last_new_failure: Instant,
}

/// What the topic is doing.
#[derive(Clone, Copy)]
pub(crate) enum Activity {
    Idle,
    Working,
    Paused,
}

impl Breaker {
    pub(crate) fn new(now: Instant) -> Self {
        let (recent, failing) = Default::default();
        Self {
            recent,
            failing,
            last_success: now,
            last_failure: now,
            waits_end: now,
            last_error: String::new(),
            open: None,
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.open.is_some()
    }

    pub(crate) fn last_error(&self) -> &str {
        &self.last_error
    }

    pub(crate) fn note_success(&mut self, Hashes { id, key }: Hashes, now: Instant) {
        self.failing.remove(&id);
        self.last_success = now;
        match &mut self.open {
            Some(open) => open.successes += 1,
            None => self.remember(Recent { key, at: now, has_failed: false }),
        }
        self.open.take_if(|open| open.successes >= SUCCESSES_TO_CLOSE);
    }

    /// For a failure that a later attempt might escape. It uses no attempt if the breaker [is open](Self::is_open) then.
    /// `wait` is the time until that attempt, if the handler has chosen it.
    pub(crate) fn note_failure(&mut self, Hashes { id, key }: Hashes, error: &str, wait: Duration, now: Instant) {
        self.waits_end = self.waits_end.max(now + wait.min(WINDOW));
        if self.failing.len() >= MOST_FAILING && !self.failing.contains_key(&id) {
            self.failing.clear();
        }
        let before = self.failing.insert(id, now);
        (self.last_failure, self.last_error) = (now, error.to_owned());
        match &mut self.open {
            Some(open) if before.is_none() => *open = Open { successes: 0, last_new_failure: now },
            None if before.is_none_or(|at| now - at > WINDOW) => {
                self.remember(Recent { key, at: now, has_failed: true });
                let failed = self.recent.iter().filter(|recent| recent.has_failed).count();
                if self.failed_in_a_row() >= FEWEST_KEYS || failed >= FEWEST_KEYS && 2 * failed > self.recent.len() {
                    self.open(now);
                }
            }
            Some(_) | None => {}
        }
    }

    /// For how long nothing but failures was seen here, if they are too few to judge by. Other processes may have the
    /// rest of the failing keys.
    pub(crate) fn in_doubt_for(&self, now: Instant) -> Option<Duration> {
        let is_in_doubt = !self.is_open() && self.failed_in_a_row() >= 2 && now - self.last_failure < SETTLED_AFTER;
        is_in_doubt.then(|| (now - self.last_success).min(WINDOW))
    }

    /// `keys` have begun to fail in all processes together, in the time that [`Self::in_doubt_for`] gave.
    pub(crate) fn note_failing_everywhere(&mut self, keys: usize, now: Instant) {
        if keys >= FEWEST_KEYS && self.in_doubt_for(now).is_some() {
            self.open(now);
        }
    }

    /// Closes it if time has shown that it serves nothing. Call it several times a second.
    pub(crate) fn review(&mut self, activity: Activity, now: Instant) {
        let Some(open) = &mut self.open else { return };
        let patience = PATIENCE_PER_MESSAGE * self.failing.len().max(FEWEST_KEYS) as u32;
        match activity {
            Activity::Paused => open.last_new_failure = now,
            // The messages that failed are done with, or in the hands of another process.
            Activity::Idle if now >= self.waits_end + SETTLED_AFTER => {
                self.open = None;
                self.failing.clear();
            }
            // They are remembered, so that their retries cannot open it again.
            Activity::Idle | Activity::Working if now - open.last_new_failure >= patience => {
                self.open = None;
                self.failing.values_mut().for_each(|at| *at = now);
            }
            Activity::Idle | Activity::Working => {}
        }
    }

    fn open(&mut self, now: Instant) {
        self.open = Some(Open { successes: 0, last_new_failure: now });
        self.recent.clear();
        self.failing.retain(|_, at| now - *at <= WINDOW);
    }

    fn remember(&mut self, new: Recent) {
        self.recent.retain(|old| old.key != new.key && new.at - old.at <= WINDOW);
        if self.recent.len() == RECENT_KEYS {
            self.recent.pop_front();
        }
        self.recent.push_back(new);
    }

    fn failed_in_a_row(&self) -> usize {
        self.recent.iter().rev().take_while(|recent| recent.has_failed).count()
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Fails one message of each key, and returns whether it is open afterwards.
    fn fail(breaker: &mut Breaker, keys: Range<u64>, now: Instant) -> bool {
        keys.for_each(|key| breaker.note_failure(Hashes { id: key, key }, "no", Duration::ZERO, now));
        breaker.is_open()
    }

    fn succeed(breaker: &mut Breaker, keys: Range<u64>, now: Instant) -> bool {
        keys.for_each(|key| breaker.note_success(Hashes { id: key, key }, now));
        breaker.is_open()
    }

    #[test]
    fn ten_keys_in_a_row_open_it_however_well_things_went_before_and_three_successes_close_it() {
        let (now, breaker) = (Instant::now(), &mut Breaker::new(Instant::now()));
        succeed(breaker, 100..1000, now);
        assert_eq!(
            [fail(breaker, 0..9, now), fail(breaker, 0..9, now), fail(breaker, 9..10, now)],
            [false, false, true]
        );
        // A new failing message starts the count again, and a known one does not.
        assert!(succeed(breaker, 0..2, now) && fail(breaker, 10..11, now) && succeed(breaker, 2..4, now));
        assert_eq!([fail(breaker, 9..10, now), succeed(breaker, 4..5, now)], [true, false]);
    }

    #[test]
    fn it_opens_if_most_keys_fail_and_one_busy_key_that_succeeds_does_not_hide_that() {
        let opens = |fails_in_ten, good_keys| {
            let (now, mut breaker) = (Instant::now(), Breaker::new(Instant::now()));
            (1000..2000).any(|key| match key * 7 % 10 < fails_in_ten {
                true => fail(&mut breaker, key..key + 1, now),
                false => succeed(&mut breaker, key % good_keys..key % good_keys + 1, now),
            })
        };
        assert_eq!([opens(4, 999), opens(6, 999), opens(1, 1)], [false, true, true]);
    }

    #[test]
    fn bad_messages_on_a_quiet_topic_neither_hold_it_open_nor_open_it_again() {
        let (now, breaker) = (Instant::now(), &mut Breaker::new(Instant::now()));
        assert!(fail(breaker, 0..12, now));
        let closes_after = (1..1000).find(|&seconds| {
            fail(breaker, 0..12, now + SECOND * seconds);
            breaker.review(Activity::Working, now + SECOND * seconds);
            !breaker.is_open()
        });
        assert_eq!(closes_after, Some(120));
        assert!(!fail(breaker, 0..12, now + SECOND * 121));
        // If the next messages of those keys fail too, the cause was elsewhere.
        (0..10).for_each(|key| {
            breaker.note_failure(Hashes { id: key + 100, key }, "no", Duration::ZERO, now + SECOND * 130)
        });
        assert!(breaker.is_open());
    }

    #[test]
    fn it_stays_open_while_further_keys_fail_or_the_topic_is_paused_and_not_with_nothing_to_probe() {
        let (now, breaker) = (Instant::now(), &mut Breaker::new(Instant::now()));
        fail(breaker, 0..10, now);
        for minute in 1..100 {
            breaker.review(Activity::Working, now + SECOND * 60 * minute);
            assert!(fail(breaker, u64::from(minute) + 10..u64::from(minute) + 11, now + SECOND * 60 * minute));
        }
        let next_day = now + SECOND * 86_400;
        [Activity::Paused, Activity::Working].into_iter().for_each(|activity| breaker.review(activity, next_day));
        assert!(breaker.is_open());
        breaker.review(Activity::Idle, next_day);
        assert_eq!([breaker.is_open(), fail(breaker, 0..10, next_day)], [false, true]);
    }

    #[test]
    fn it_stays_open_while_its_messages_wait_as_long_as_their_handler_has_asked() {
        let (now, mut breaker) = (Instant::now(), Breaker::new(Instant::now()));
        (0..40).for_each(|key| breaker.note_failure(Hashes { id: key, key }, "busy", SECOND * 20, now));
        let is_open = [19, 29, 30].map(|seconds| {
            breaker.review(Activity::Idle, now + SECOND * seconds);
            breaker.is_open()
        });
        assert_eq!(is_open, [true, true, false]);
    }

    #[test]
    fn failures_elsewhere_count_only_while_nothing_succeeds_here_and_old_ones_do_not_add_up() {
        let (now, breaker) = (Instant::now(), &mut Breaker::new(Instant::now()));
        assert!((0..50).all(|key| !fail(breaker, key..key + 1, now + SECOND * 60 * key as u32)));
        let later = now + SECOND * 6000;
        succeed(breaker, 100..101, later);
        let opens = |breaker: &mut Breaker, key| {
            fail(breaker, key..key + 1, later);
            breaker.note_failing_everywhere(FEWEST_KEYS, later);
            breaker.is_open()
        };
        assert_eq!([opens(breaker, 200), opens(breaker, 201)], [false, true]);
    }
}
