//! Who reads which rows, so that no key or topic can fill the window for the others. No I/O.
//!
//! The main reader has every row that no other has. Keys or a topic that crowd it get a reader of their
//! own, with its own share of the window and its own floor, until that has caught up.
//!
//! Invariant: each row belongs to one reader, and up to that reader's floor every such row is in memory,
//! set aside or brought back. A new reader starts at the floor of the one that it splits from, and
//! one that ends lowers the floors of the others to its own.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::floor::Proof;
use super::pace;
use super::portion::Portion;
use super::skipped_ids::SkippedIds;
use super::window::{Dropped, Fill, ReaderId, Window};
use crate::settings::OutboxSettings;
use crate::store::pending::{KeyHash, PendingRow};
use crate::store::poll::{Filter, Found, Survey};

pub(super) const MAIN: ReaderId = 0;
/// A key crowds its reader if it has this fraction of the reader's rows.
const CROWDING_DIVISOR: usize = 64;
/// Each reader walks past the rows of all the others.
const MOST_READERS_OF_KEYS: usize = 8;
/// A topic crowds the main reader if that has had no room for this long.
const LONGEST_FULL: Duration = Duration::from_millis(200);
/// A read that takes this long, and is not cut short, has walked many rows of other readers.
const SLOW_READ: Duration = Duration::from_millis(20);
const HOPELESS_READ: Duration = Duration::from_secs(10);
const TIME_WITHOUT_SPLITS: Duration = Duration::from_secs(60);
/// Each read leaves out thousands of rows that are in memory, and with fewer than these that would be most of its work.
const FEWEST_ROWS_TO_SEND: u32 = 400;
/// A main reader that has had no rows for this long is not waited for.
const QUIET: Duration = Duration::from_secs(1);

#[derive(Debug, Clone)]
struct Reader {
    id: ReaderId,
    /// `None` for the main reader.
    topic: Option<String>,
    /// With none, it has the keys of its topic that no other reader has.
    keys: Vec<KeyHash>,
    floor: i64,
    /// More rows are known to be there.
    is_behind: bool,
    /// Most rows of its last read could not be sent.
    finds_unsendable: bool,
    last_read: Instant,
    last_activity: Instant,
    rests_until: Instant,
}

/// What a read has brought.
#[derive(Default)]
pub(super) struct Sorted {
    pub to_send: Vec<PendingRow>,
    pub to_set_aside: Vec<PendingRow>,
}

#[derive(Clone)]
pub(super) struct Readers {
    pub proof: Proof,
    pub skipped: SkippedIds,
    pub portion: Portion,
    /// Fewer rows of one key never crowd a reader.
    pub fewest_crowding_rows: usize,
    main: Reader,
    others: Vec<Reader>,
    last_id: ReaderId,
    origin: Option<i64>,
    main_full_since: Option<Instant>,
    no_splits_until: Instant,
    settings: OutboxSettings,
}

impl Readers {
    pub(super) fn new(settings: &OutboxSettings, now: Instant) -> Self {
        let main = Reader {
            id: MAIN,
            topic: None,
            keys: Vec::new(),
            floor: 0,
            is_behind: false,
            finds_unsendable: false,
            last_read: now,
            last_activity: now,
            rests_until: now,
        };
        Self {
            proof: Proof::default(),
            skipped: SkippedIds::default(),
            portion: Portion::new(settings.batch_size),
            fewest_crowding_rows: 4,
            main,
            others: Vec::new(),
            last_id: MAIN,
            origin: None,
            main_full_since: None,
            no_splits_until: now,
            settings: settings.clone(),
        }
    }

    #[cfg(test)]
    pub(super) fn ids(&self) -> impl Iterator<Item = ReaderId> {
        self.all().map(|reader| reader.id)
    }

    pub(super) fn has_others(&self) -> bool {
        !self.others.is_empty()
    }

    pub(super) fn floor(&self, id: ReaderId) -> i64 {
        self.get(id).floor
    }

    pub(super) fn lowest_floor(&self) -> i64 {
        self.all().map(|reader| reader.floor).min().unwrap_or(0)
    }

    pub(super) fn filter(&self, id: ReaderId) -> Filter {
        let Reader { topic, keys, .. } = self.get(id);
        let splits_from_it = |other: &&Reader| keys.is_empty() && (topic.is_none() || *topic == other.topic);
        let whole_topics = self.others.iter().filter(|other| id == MAIN && other.keys.is_empty());
        Filter {
            only_topic: topic.clone(),
            only_keys: keys.clone(),
            left_out_topics: whole_topics.filter_map(|other| other.topic.clone()).collect(),
            left_out_keys: self.others.iter().filter(splits_from_it).flat_map(|other| other.keys.clone()).collect(),
        }
    }

    pub(super) fn rows_per_read(&self, id: ReaderId, window: &Window) -> u32 {
        let share = if id == MAIN { self.settings.batch_size } else { self.share_of_others(window) };
        if self.get(id).finds_unsendable {
            share.min(self.portion.rows())
        } else if id != MAIN && self.main.last_read < self.main.last_activity + QUIET {
            share.min(self.portion.rows().max(FEWEST_ROWS_TO_SEND))
        } else {
            share
        }
    }

    /// Each reader that has room for more rows, with when it wants to read. The longest unserved comes first.
    pub(super) fn turns(&self, window: &Window) -> Vec<(ReaderId, Instant)> {
        let mut readers: Vec<_> = self.all().filter(|reader| self.has_room(reader, window)).collect();
        readers.sort_by_key(|reader| reader.last_read);
        let wait = |reader: &Reader| match reader.is_behind {
            true => Duration::ZERO,
            false => pace::poll_wait(reader.last_read.saturating_duration_since(reader.last_activity), &self.settings),
        };
        readers.into_iter().map(|reader| (reader.id, reader.rests_until.max(reader.last_read + wait(reader)))).collect()
    }

    /// Whether rows of this key would be sent soon if they were brought back.
    pub(super) fn wants_more_of(&self, topic: &str, key: KeyHash, window: &Window) -> bool {
        let reader = self.reader_of(topic, key);
        window.obstacle_of(topic).is_none() && self.has_room(reader, window) && (reader.id == MAIN || !reader.is_behind)
    }

    /// Once for each read is enough, however fast the service enqueues.
    pub(super) fn awaits_enqueue(&self) -> bool {
        self.main.last_activity <= self.main.last_read
    }

    pub(super) fn note_enqueue(&mut self, now: Instant) {
        self.main.last_activity = now;
    }

    pub(super) fn read_at_once(&mut self) {
        self.all_mut().for_each(|reader| reader.is_behind = true);
    }

    pub(super) fn lower_floors(&mut self, id: i64) {
        self.all_mut().for_each(|reader| reader.floor = reader.floor.min(id));
    }

    /// Lets the rows be read again. The other readers' floors stay, or they would walk past the same backlog each time.
    pub(super) fn look_back(&mut self, dropped: &[Dropped]) {
        for Dropped { id, topic, key_hash } in dropped {
            let reader = self.get_mut(self.reader_of(topic, *key_hash).id);
            reader.floor = reader.floor.min(id - 1);
        }
    }

    /// A read that walks past the rows of others leaves them as much time as it took, unless it can soon skip them.
    pub(super) fn note_uncut_read(&mut self, id: ReaderId, took: Duration, now: Instant) {
        self.portion.note_poll(took);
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

    /// The read may have timed out on its way past the rows of others. So for a while all go in id order.
    pub(super) fn note_failed_read(&mut self, took: Duration, window: &mut Window, now: Instant) {
        if self.has_others() && took >= HOPELESS_READ {
            (self.others, self.no_splits_until) = (Vec::new(), now + TIME_WITHOUT_SPLITS);
            self.reassign(window);
            self.start_over();
        }
    }

    /// For when the database may have lost commits, or give out its ids again.
    pub(super) fn start_over(&mut self) {
        (self.proof, self.skipped) = Default::default();
        self.lower_floors(0);
        if self.has_others() {
            self.skipped.note_split();
        }
    }

    /// Takes in a read, with its last id if a limit cut it short.
    ///
    /// After `false` its rows must not be used: earlier rows of their keys may lie where it did not look.
    pub(super) fn note_read(&mut self, id: ReaderId, survey: &Survey, cut_at: Option<i64>, now: Instant) -> bool {
        let (began_at, has_skipped) = (self.floor(id), !self.skipped.ranges().is_empty());
        let is_other_origin = self.origin.replace(survey.origin) != Some(survey.origin);
        if is_other_origin {
            self.start_over();
        }
        self.proof.note_read(survey).into_iter().for_each(|below| self.lower_floors(below));
        let (complete, reader) = (self.proof.complete(), self.get_mut(id));
        let is_whole = reader.floor == began_at && !(is_other_origin && has_skipped);
        if is_whole {
            let before_dead = survey.first_dead_in_place.map(|id| id - 1);
            reader.floor = reader.floor.max(cut_at.into_iter().chain(before_dead).fold(complete, i64::min));
        }
        (reader.is_behind, reader.last_read) = (cut_at.is_some() || !is_whole, now);
        is_whole
    }

    /// A row waits if an earlier one holds its key, or if Kafka refuses its topic.
    pub(super) fn sort_out(Found { rows, held_from, .. }: Found, window: &Window) -> Sorted {
        let may_go = |row: &PendingRow| {
            held_from.get(&row.key_hash).is_none_or(|&holder| row.identity.id < holder)
                && !window.obstacle_of(&row.topic).is_some_and(|obstacle| obstacle.refuses_topic())
        };
        let mut to_send = rows;
        let to_set_aside = to_send.extract_if(.., |row| !may_go(row)).collect();
        Sorted { to_send, to_set_aside }
    }

    /// Splits or ends a reader after its read, of which `sent` rows went into the window and `unsendable` did not.
    pub(super) fn rebalance(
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

    /// When [`Self::follow`] may find that a topic has filled the main reader's share for too long.
    pub(super) fn crowded_at(&mut self, window: &Window, now: Instant) -> Option<Instant> {
        let is_full = !self.is_within(window.fill_of(MAIN), 1) && self.no_splits_until <= now;
        self.main_full_since = is_full.then(|| self.main_full_since.unwrap_or(now));
        self.main_full_since.map(|since| since + LONGEST_FULL)
    }

    /// Gives each topic that does not move a reader of its own. Call it before each read.
    pub(super) fn follow(&mut self, window: &mut Window, now: Instant) {
        let known = self.last_id;
        for topic in window.sidelined_topics() {
            self.split_off_topic(topic);
        }
        if self.last_id == known && self.crowded_at(window, now).is_some_and(|at| at <= now) {
            self.split_off_largest_topic(
                window.slots().filter(|slot| slot.reader == MAIN).map(|slot| &*slot.row.topic),
            );
            self.main_full_since = None;
        }
        if self.last_id != known {
            self.reassign(window);
        }
    }

    /// Keys that crowd together stay together, or each would walk past the rows of the others.
    fn split_off_keys(&mut self, from: &Reader, unsendable: &[(String, KeyHash)], window: &Window) -> bool {
        let rows = window.fill_of(from.id).rows + unsendable.len();
        let crowding = (rows / CROWDING_DIVISOR).max(self.fewest_crowding_rows);
        let mut counts = HashMap::<(&str, KeyHash), usize>::default();
        unsendable.iter().for_each(|(topic, key)| *counts.entry((topic, *key)).or_default() += 1);
        let in_window = window.keys_with_at_least(crowding).filter(|(first, _)| first.reader == from.id);
        counts.extend(in_window.map(|(first, count)| ((&*first.row.topic, first.row.key_hash), count)));
        let mut by_topic = HashMap::<&str, Vec<KeyHash>>::default();
        for ((topic, key), _) in counts.into_iter().filter(|&((topic, _), count)| count >= crowding && is_name(topic)) {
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
        topics_of_rows.filter(|topic| is_name(topic)).for_each(|topic| *counts.entry(topic).or_default() += 1);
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
        let (own, main) = (window.fill_of(reader.id), window.fill_of(MAIN));
        let twice_both = Fill { rows: 2 * (own.rows + main.rows), bytes: 2 * (own.bytes + main.bytes) };
        self.is_within(twice_both, 1) && reader.topic.as_ref().is_none_or(|topic| window.obstacle_of(topic).is_none())
    }

    /// The others stop before the window is full, so that the rest is the main reader's.
    fn has_room(&self, reader: &Reader, window: &Window) -> bool {
        let (own, all) = (window.fill_of(reader.id), window.fill());
        let Some(topic) = &reader.topic else { return self.is_within(own, 1) && self.is_within(all, 4) };
        match window.obstacle_of(topic) {
            // Nothing is set aside for an outage, which would only slow the recovery.
            Some(obstacle) => obstacle.refuses_topic(),
            None => {
                let is_within_bytes = own.bytes <= i64::from(self.settings.batch_bytes) / 2;
                own.rows <= self.share_of_others(window) as usize && is_within_bytes && self.is_within(all, 3)
            }
        }
    }

    fn is_within(&self, fill: Fill, batches: u32) -> bool {
        let OutboxSettings { batch_size, batch_bytes, .. } = self.settings;
        fill.rows <= (batches * batch_size) as usize && fill.bytes <= i64::from(batches) * i64::from(batch_bytes)
    }

    fn share_of_others(&self, window: &Window) -> u32 {
        let is_sending = |other: &&Reader| other.topic.as_ref().is_none_or(|topic| window.obstacle_of(topic).is_none());
        self.settings.batch_size.div_ceil(self.others.iter().filter(is_sending).count().max(1) as u32)
    }

    fn reader_of(&self, topic: &str, key: KeyHash) -> &Reader {
        let mut of_topic = self.others.iter().filter(|other| other.topic.as_deref() == Some(topic));
        let of_key = of_topic.clone().find(|other| other.keys.contains(&key));
        of_key.or_else(|| of_topic.find(|other| other.keys.is_empty())).unwrap_or(&self.main)
    }

    fn get(&self, id: ReaderId) -> &Reader {
        self.others.iter().find(|other| other.id == id).unwrap_or(&self.main)
    }

    fn get_mut(&mut self, id: ReaderId) -> &mut Reader {
        self.others.iter_mut().find(|other| other.id == id).unwrap_or(&mut self.main)
    }

    fn all(&self) -> impl Iterator<Item = &Reader> {
        std::iter::once(&self.main).chain(&self.others)
    }

    fn all_mut(&mut self) -> impl Iterator<Item = &mut Reader> {
        std::iter::once(&mut self.main).chain(&mut self.others)
    }
}

/// Any program may have inserted the row, and a [`Filter`] takes only valid names.
fn is_name(topic: &str) -> bool {
    crate::names::check_topic_name("topic", topic).is_ok()
}
