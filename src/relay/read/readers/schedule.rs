//! Decides when each reader reads next, and how many rows it may take. Nothing here does I/O.
//!
//! A reader reads only while its share of the window has room. It reads again at once while it is behind, and polls
//! more and more slowly while it finds nothing. Under steady traffic its polls are paced, since each costs the database
//! as much as an event's INSERT. The other readers never take all of the window, so the main reader's rows keep flowing.

use std::time::{Duration, Instant};

use super::{MAIN, Reader, Readers};
use crate::relay::send::{ReaderId, Usage, Window};
use crate::settings::OutboxSettings;
use crate::store::outbox::pending::KeyHash;

/// tokio rounds this wait up to its next millisecond.
const SHORTEST_POLL_WAIT: Duration = Duration::from_micros(100);
/// Polling adds at most this fraction of the quiet time to an event's latency.
const QUIET_TIME_DIVISOR: u32 = 16;
/// So many polls may come sooner than their pace, so that an event after a quiet time is read at once.
const UNPACED_POLLS: u32 = 16;
/// A read that takes this long, and is not cut short, has walked many rows of other readers.
const SLOW_READ: Duration = Duration::from_millis(20);
/// Once the main reader has had no rows for this long, the other readers no longer keep their reads short for it.
const QUIET: Duration = Duration::from_secs(1);

impl Readers {
    /// Each reader that has room for more rows, with when it wants to read. The longest unserved comes first.
    pub(crate) fn next_reads(&self, window: &Window) -> Vec<(ReaderId, Instant)> {
        let mut readers: Vec<_> = self.all().filter(|reader| self.has_room(reader, window)).collect();
        readers.sort_by_key(|reader| reader.last_read);
        readers.into_iter().map(|reader| (reader.id, reader.rests_until.max(self.next_read(reader)))).collect()
    }

    fn next_read(&self, reader: &Reader) -> Instant {
        if reader.is_behind {
            return reader.last_read;
        }
        let wait = poll_wait(reader.last_read.saturating_duration_since(reader.last_activity), &self.settings);
        let ahead = reader.paced_until.saturating_duration_since(reader.last_read);
        reader.last_read + wait.max(ahead.saturating_sub(self.pace() * UNPACED_POLLS))
    }

    fn pace(&self) -> Duration {
        self.settings.busy_poll_interval.min(self.settings.poll_interval)
    }

    /// The reader's share of the window, cut to the row budget if its rows are mostly set aside, or if it is not the
    /// main reader and that one has rows to read.
    pub(crate) fn rows_per_read(&self, id: ReaderId, window: &Window) -> u32 {
        let share = if id == MAIN { self.settings.batch_size } else { self.share_of_others(window) };
        if self.get(id).finds_unsendable {
            share.min(self.budget.rows())
        } else if id != MAIN && self.main.last_read < self.main.last_activity + QUIET {
            share.min(self.budget.rows_to_send())
        } else {
            share
        }
    }

    /// Whether rows of this key would be sent soon if they were brought back.
    pub(crate) fn wants_more_of(&self, topic: &str, key: KeyHash, window: &Window) -> bool {
        let reader = self.reader_of(topic, key);
        window.blocking_error(topic).is_none()
            && self.has_room(reader, window)
            && (reader.id == MAIN || !reader.is_behind)
    }

    /// Whether an `enqueue` in this process should wake the relay. Once for each read is enough, however fast the
    /// service enqueues.
    pub(crate) fn awaits_enqueue(&self) -> bool {
        self.main.last_activity <= self.main.last_read
    }

    pub(crate) fn note_enqueue(&mut self, now: Instant) {
        self.main.last_activity = now;
    }

    pub(crate) fn read_at_once(&mut self) {
        self.all_mut().for_each(|reader| reader.is_behind = true);
    }

    /// Notes a read that no limit cut short. If it was slow, it has walked past the rows of other readers, and its
    /// reader pauses for as long as it took, unless it can soon skip those rows.
    pub(crate) fn note_uncut_read(&mut self, id: ReaderId, took: Duration, now: Instant) {
        self.budget.note_poll(took);
        let (pace, reader) = (self.pace(), self.get_mut(id));
        // A read that could not wait leaves no debt.
        reader.paced_until = reader.paced_until.clamp(now, now + pace * UNPACED_POLLS) + pace;
        if !self.has_others() || took < SLOW_READ {
            return;
        }
        if id == MAIN {
            self.skipped.note_slow_read(now);
            if self.skipped.is_growing() {
                return;
            }
        }
        self.get_mut(id).rests_until = now + took;
    }

    /// Whether the reader may read more. The other readers stop when the window holds three batches, and the main
    /// reader at four, so that it always has room of its own.
    pub(super) fn has_room(&self, reader: &Reader, window: &Window) -> bool {
        let (own, all) = (window.usage_of(reader.id), window.usage());
        let Some(topic) = &reader.topic else { return self.has_main_room(own) && self.is_within(all, 4) };
        match window.blocking_error(topic) {
            // Nothing is set aside for an outage, which would only slow the recovery.
            Some(error) => error.refuses_topic(),
            None => {
                let is_within_bytes = own.bytes <= i64::from(self.settings.batch_bytes) / 2;
                own.rows <= self.share_of_others(window) as usize && is_within_bytes && self.is_within(all, 3)
            }
        }
    }

    /// Whether the main reader may add to `own`. It need not wait for the last answers to the read before its latest,
    /// which would leave the database idle.
    pub(super) fn has_main_room(&self, own: Usage) -> bool {
        self.is_within(Usage { rows: own.rows.saturating_sub(self.settings.batch_size as usize / 2), ..own }, 1)
    }

    pub(super) fn is_within(&self, usage: Usage, batches: u32) -> bool {
        let OutboxSettings { batch_size, batch_bytes, .. } = self.settings;
        usage.rows <= (batches * batch_size) as usize && usage.bytes <= i64::from(batches) * i64::from(batch_bytes)
    }

    /// How many rows each reader but the main one may have in the window: together they get one batch.
    fn share_of_others(&self, window: &Window) -> u32 {
        let is_sending =
            |other: &&Reader| other.topic.as_ref().is_none_or(|topic| window.blocking_error(topic).is_none());
        self.settings.batch_size.div_ceil(self.others.iter().filter(is_sending).count().max(1) as u32)
    }
}

/// The pause between two reads: short just after an event or an `enqueue`, and growing to `poll-interval-ms`.
fn poll_wait(quiet_for: Duration, settings: &OutboxSettings) -> Duration {
    (quiet_for / QUIET_TIME_DIVISOR).max(SHORTEST_POLL_WAIT).min(settings.poll_interval)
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
    fn steady_traffic_is_polled_at_the_busy_interval_and_the_first_events_after_a_rest_at_once() {
        let (mut now, window) = (Instant::now(), Window::default());
        let mut readers = Readers::new(&OutboxSettings::default(), now);
        let mut poll_after = |rest| {
            now += rest;
            readers.note_uncut_read(MAIN, Duration::ZERO, now);
            (readers.main.last_read, readers.main.last_activity) = (now, now);
            readers.next_reads(&window)[0].1 - now
        };
        for _ in 0..2 {
            let first = poll_after(Duration::from_secs(1));
            let waits: Vec<_> = std::iter::successors(Some(first), |&wait| Some(poll_after(wait))).take(40).collect();
            assert_eq!(waits[..16], [SHORTEST_POLL_WAIT; 16]);
            assert_eq!(waits[20..], [Duration::from_millis(6); 20]);
        }
    }
}
