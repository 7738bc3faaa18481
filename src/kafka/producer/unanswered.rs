//! Tracks the records that a client has not reported on, and decides when to stop waiting for them. Nothing here does
//! I/O.
//!
//! A record that is given up may still be stored, and is then published twice. So time in which the broker throttles
//! the client does not count, and a client that still answers is given more time.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::Tag;

/// With the last chance that follows it, a silent client is given up after 15 s.
const DEFAULT_OVERDUE: Duration = Duration::from_secs(13);
const LONGEST_LAST_CHANCE: Duration = Duration::from_secs(2);
/// librdkafka looks for missing topics, and reports throttling, once a second.
const TIME_TO_NOTICE: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy)]
pub(super) struct Timeouts {
    /// When a record has waited this long, later ones go to a new client.
    overdue: Duration,
    /// How long the old client then has for the records that were sent a moment before.
    last_chance: Duration,
}

impl Timeouts {
    /// A client must outlive the wait for a missing topic, or that topic's rows would never be refused.
    pub(super) fn new(request_timeout: Option<Duration>, topic_propagation: Duration) -> Self {
        let wanted = request_timeout.map_or(DEFAULT_OVERDUE, |timeout| timeout.min(DEFAULT_OVERDUE));
        let overdue = wanted.max(topic_propagation.saturating_add(TIME_TO_NOTICE));
        Self { overdue, last_chance: (overdue / 2).min(LONGEST_LAST_CHANCE) }
    }
}

/// The records that one client has not reported on.
#[derive(Default)]
pub(super) struct Unanswered {
    sent_at: HashMap<Tag, Instant>,
    /// When the last acknowledgement came, and how long it had taken.
    last_acknowledgement: Option<(Instant, Duration)>,
    retired_at: Option<Instant>,
}

impl Unanswered {
    pub(super) fn sent(&mut self, tag: Tag, now: Instant) {
        self.sent_at.insert(tag, now);
    }

    /// Returns how long the record has waited.
    pub(super) fn reported(&mut self, tag: Tag, is_acknowledged: bool, now: Instant) -> Duration {
        let waited = self.sent_at.remove(&tag).map_or(Duration::ZERO, |sent_at| now - sent_at);
        if is_acknowledged {
            self.last_acknowledgement = Some((now, waited));
        }
        waited
    }

    pub(super) fn is_empty(&self) -> bool {
        self.sent_at.is_empty()
    }

    pub(super) fn is_overdue(&self, timeouts: Timeouts, throttled_until: Option<Instant>, now: Instant) -> bool {
        let oldest = self.sent_at.values().min();
        oldest.is_some_and(|&oldest| now - throttled_until.unwrap_or(oldest).max(oldest) >= timeouts.overdue)
    }

    /// The client gets no more records.
    pub(super) fn retire(&mut self, now: Instant) {
        self.retired_at = Some(now);
    }

    /// Whether a retired client has nothing left, or has stopped answering.
    pub(super) fn is_finished(&self, timeouts: Timeouts, throttled_until: Option<Instant>, now: Instant) -> bool {
        let deadlines = [
            self.retired_at.map(|at| at + timeouts.last_chance),
            // On a slow network, the next answer may take as long as the last.
            self.last_acknowledgement.map(|(at, waited)| at + waited.min(timeouts.overdue)),
            throttled_until.map(|until| until + timeouts.overdue),
        ];
        self.sent_at.is_empty() || deadlines.into_iter().flatten().all(|deadline| deadline <= now)
    }

    /// The records' tags, lowest first.
    pub(super) fn into_tags(self) -> Vec<Tag> {
        let mut tags: Vec<_> = self.sent_at.into_keys().collect();
        tags.sort_unstable();
        tags
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second at which a record from second 0 is given up, while another is acknowledged as given.
    fn given_up_at(throttled_until: Option<u64>, other: Option<(u64, u64)>) -> u64 {
        let (start, mut unanswered) = (Instant::now(), Unanswered::default());
        let (at, timeouts) = (|second| start + Duration::from_secs(second), Timeouts::new(None, Duration::ZERO));
        unanswered.sent(0, start);
        let is_given_up = |second: &u64| {
            let (now, throttled_until) = (at(*second), throttled_until.map(at));
            match other {
                Some((sent, _)) if sent == *second => unanswered.sent(1, now),
                Some((_, acknowledged)) if acknowledged == *second => drop(unanswered.reported(1, true, now)),
                _ => {}
            }
            if unanswered.retired_at.is_none() && unanswered.is_overdue(timeouts, throttled_until, now) {
                unanswered.retire(now);
            }
            unanswered.retired_at.is_some() && unanswered.is_finished(timeouts, throttled_until, now)
        };
        (0..100).find(is_given_up).unwrap()
    }

    #[test]
    fn a_record_is_given_up_after_15_seconds_without_a_throttle_or_a_slow_answer() {
        assert_eq!(given_up_at(None, None), 15);
        assert_eq!(given_up_at(None, Some((12, 13))), 15);
        assert_eq!(given_up_at(Some(40), None), 55);
        assert_eq!(given_up_at(None, Some((0, 10))), 20);
    }

    #[test]
    fn a_client_outlives_the_wait_for_a_missing_topic() {
        let propagation = Duration::from_secs(30);
        assert!(Timeouts::new(Some(Duration::from_secs(1)), propagation).overdue > propagation);
    }
}
