//! Gives keys or a topic that crowd the window a reader of their own, and ends that reader once it has caught up.
//! Nothing here does I/O.
//!
//! Keys crowd a reader when they have many of its rows. A topic crowds the main reader when Kafka does not take its
//! rows, or takes them too slowly. No row may end up unread below a floor: a new reader starts at the floor of the
//! one that it splits from, and a reader that ends lowers the floors of the others to its own.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::{MAIN, Reader, Readers};
use crate::relay::read::skipped_ids::SkippedIds;
use crate::relay::send::{ReaderId, Usage, Window};
use crate::store::outbox::pending::KeyHash;

/// A key crowds its reader if it has this fraction of the reader's rows.
const CROWDING_DIVISOR: usize = 64;
/// Readers are few, since each one walks past the rows of all the others.
const MOST_READERS_OF_KEYS: usize = 8;
/// A topic crowds the main reader if that has had no room for this long.
const LONGEST_FULL: Duration = Duration::from_millis(200);
/// A read that fails after this long has probably timed out.
const TIMED_OUT_READ: Duration = Duration::from_secs(10);
const TIME_WITHOUT_SPLITS: Duration = Duration::from_secs(60);

impl Readers {
    /// Splits or ends a reader after its read, of which `sent` rows went into the window and `unsendable` did not.
    pub(crate) fn rebalance(
        &mut self,
        id: ReaderId,
        sent: usize,
        unsendable: &[(String, KeyHash)],
        window: &mut Window,
    ) {
        let finds_unsendable = unsendable.len() > sent;
        let reader = self.get_mut(id);
        reader.finds_unsendable = finds_unsendable;
        if sent > 0 {
            reader.last_activity = reader.last_read;
        }
        let (reader, known) = (self.get(id).clone(), (self.last_id, self.others.len()));
        let may_split = reader.keys.is_empty() && self.no_splits_until <= reader.last_read;
        if may_split && (reader.is_behind || !self.has_room(&reader, window)) {
            let has_split = self.split_off_keys(&reader, unsendable, window);
            if !has_split && id == MAIN && finds_unsendable {
                self.split_off_largest_topic(unsendable.iter().map(|(topic, _)| &**topic));
            }
        } else if id != MAIN && !reader.is_behind && self.fits_into_main(&reader, window) {
            self.others.retain(|other| other.id != id);
            self.lower_floors(reader.floor);
            self.skipped = SkippedIds::default();
        }
        if known != (self.last_id, self.others.len()) {
            self.reassign(window);
        }
    }

    /// When [`Self::split_off_stuck_topics`] may find that a topic has filled the main reader's share for too long.
    pub(crate) fn crowded_at(&mut self, window: &Window, now: Instant) -> Option<Instant> {
        let is_full = !self.has_main_room(window.usage_of(MAIN)) && self.no_splits_until <= now;
        self.main_full_since = is_full.then(|| self.main_full_since.unwrap_or(now));
        self.main_full_since.map(|since| since + LONGEST_FULL)
    }

    /// Gives each topic that does not move a reader of its own. Call it before each read.
    pub(crate) fn split_off_stuck_topics(&mut self, window: &mut Window, now: Instant) {
        let known = self.last_id;
        for topic in window.blocked_topics() {
            self.split_off_topic(topic);
        }
        if self.last_id == known && self.crowded_at(window, now).is_some_and(|at| at <= now) {
            self.split_off_largest_topic(
                window.entries().filter(|entry| entry.reader == MAIN).map(|entry| &*entry.row.topic),
            );
            self.main_full_since = None;
        }
        if self.last_id != known {
            self.reassign(window);
        }
    }

    /// The read may have timed out on its way past the rows of other readers. Then those readers end, and for a while
    /// the main reader reads all rows in id order.
    pub(crate) fn note_failed_read(&mut self, took: Duration, window: &mut Window, now: Instant) {
        if self.has_others() && took >= TIMED_OUT_READ {
            (self.others, self.no_splits_until) = (Vec::new(), now + TIME_WITHOUT_SPLITS);
            self.reassign(window);
            self.start_over();
        }
    }

    /// Crowding keys of one topic share one new reader, or each would walk past the rows of the others. Returns whether
    /// any reader was added.
    fn split_off_keys(&mut self, from: &Reader, unsendable: &[(String, KeyHash)], window: &Window) -> bool {
        let rows = window.usage_of(from.id).rows + unsendable.len();
        let crowding = (rows / CROWDING_DIVISOR).max(self.fewest_crowding_rows);
        let mut counts = HashMap::<(&str, KeyHash), usize>::default();
        unsendable.iter().for_each(|(topic, key)| *counts.entry((topic, *key)).or_default() += 1);
        let in_window = window.keys_with_at_least(crowding).filter(|(first, _)| first.reader == from.id);
        counts.extend(in_window.map(|(first, count)| ((&*first.row.topic, first.row.key_hash), count)));
        let mut by_topic = HashMap::<&str, Vec<KeyHash>>::default();
        for ((topic, key), _) in
            counts.into_iter().filter(|&((topic, _), count)| count >= crowding && is_valid_topic(topic))
        {
            by_topic.entry(topic).or_default().push(key);
        }
        let (known, readers) = (self.last_id, self.others.iter().filter(|other| !other.keys.is_empty()).count());
        for (topic, keys) in by_topic.into_iter().take(MOST_READERS_OF_KEYS.saturating_sub(readers)) {
            self.split(from, topic, keys);
        }
        self.last_id != known
    }

    fn split_off_largest_topic<'t>(&mut self, topics_of_rows: impl Iterator<Item = &'t str>) {
        let mut counts = HashMap::<&str, usize>::default();
        topics_of_rows.filter(|topic| is_valid_topic(topic)).for_each(|topic| *counts.entry(topic).or_default() += 1);
        if let Some((topic, _)) = counts.into_iter().max_by_key(|&(_, count)| count) {
            self.split_off_topic(topic);
        }
    }

    fn split_off_topic(&mut self, topic: &str) {
        if !self.others.iter().any(|other| other.keys.is_empty() && other.topic.as_deref() == Some(topic)) {
            self.split(&self.main.clone(), topic, Vec::new());
        }
    }

    fn split(&mut self, from: &Reader, topic: &str, keys: Vec<KeyHash>) {
        tracing::debug!(topic, keys = keys.len(), "rows that crowd the relay are read apart");
        self.last_id += 1;
        self.others.push(Reader {
            id: self.last_id,
            topic: Some(topic.to_owned()),
            keys,
            is_behind: true,
            ..from.clone()
        });
        self.skipped.note_split();
    }

    fn reassign(&self, window: &mut Window) {
        window.reassign(|row| self.reader_of(&row.topic, row.key_hash).id);
    }

    fn fits_into_main(&self, reader: &Reader, window: &Window) -> bool {
        let (own, main) = (window.usage_of(reader.id), window.usage_of(MAIN));
        let twice_both = Usage { rows: 2 * (own.rows + main.rows), bytes: 2 * (own.bytes + main.bytes) };
        self.is_within(twice_both, 1)
            && reader.topic.as_ref().is_none_or(|topic| window.blocking_error(topic).is_none())
    }
}

/// Any program may have inserted the row, and the filter of a read takes only valid names.
fn is_valid_topic(topic: &str) -> bool {
    crate::model::names::check_topic_name("topic", topic).is_ok()
}
