//! Decides which reader reads which rows, and where each one starts. Nothing here does I/O.
//!
//! A reader is a filter on topics and keys, with a share of the window and a floor: the id above which its reads
//! start. The main reader has every row that no other has. [`split`] adds and ends the other readers, and
//! [`schedule`] decides when each one reads, and how much.
//!
//! Invariant: each row belongs to exactly one reader, and every pending row of a reader up to its floor is in memory,
//! set aside or brought back. So a floor never rises past the point where a read was cut short, and it falls to a row
//! that leaves the window unsent.

mod schedule;
mod split;

use std::time::Instant;

use super::floor::FloorProof;
use super::row_budget::RowBudget;
use super::skipped_ids::SkippedIds;
use crate::relay::send::{DroppedRow, ReaderId};
use crate::settings::OutboxSettings;
use crate::store::outbox::pending::KeyHash;
use crate::store::outbox::poll::{Filter, TableState};

/// The reader of every row that no other reader has. It always exists.
pub(crate) const MAIN: ReaderId = 0;

#[derive(Debug, Clone)]
struct Reader {
    id: ReaderId,
    /// `None` for the main reader.
    topic: Option<String>,
    /// If this is empty, the reader has all keys of its topic that no other reader has.
    keys: Vec<KeyHash>,
    /// Its reads start above this id. On MySQL it stays 0.
    floor: i64,
    /// More rows are known to wait for it, so it reads again without a pause.
    is_behind: bool,
    /// Most rows of its last read could not be sent.
    finds_unsendable: bool,
    last_read: Instant,
    /// When it last found rows to send, or this process enqueued one.
    last_activity: Instant,
    rests_until: Instant,
    /// When its last poll would be over if each took `busy-poll-interval-ms`.
    paced_until: Instant,
}

#[derive(Clone)]
pub(crate) struct Readers {
    pub proof: FloorProof,
    pub skipped: SkippedIds,
    pub budget: RowBudget,
    /// Fewer rows of one key never crowd a reader.
    pub fewest_crowding_rows: usize,
    main: Reader,
    others: Vec<Reader>,
    last_id: ReaderId,
    /// What the last read said of the server and the table. When it changes, ids may be given out again.
    id_generation: Option<i64>,
    main_full_since: Option<Instant>,
    no_splits_until: Instant,
    settings: OutboxSettings,
}

impl Readers {
    pub(crate) fn new(settings: &OutboxSettings, now: Instant) -> Self {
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
            paced_until: now,
        };
        Self {
            proof: FloorProof::default(),
            skipped: SkippedIds::default(),
            budget: RowBudget::new(settings.batch_size),
            fewest_crowding_rows: 4,
            main,
            others: Vec::new(),
            last_id: MAIN,
            id_generation: None,
            main_full_since: None,
            no_splits_until: now,
            settings: settings.clone(),
        }
    }

    #[cfg(test)]
    pub(crate) fn ids(&self) -> impl Iterator<Item = ReaderId> {
        self.all().map(|reader| reader.id)
    }

    pub(crate) fn has_others(&self) -> bool {
        !self.others.is_empty()
    }

    pub(crate) fn floor(&self, id: ReaderId) -> i64 {
        self.get(id).floor
    }

    pub(crate) fn lowest_floor(&self) -> i64 {
        self.all().map(|reader| reader.floor).min().unwrap_or(0)
    }

    /// Selects the rows that belong to this reader.
    pub(crate) fn filter(&self, id: ReaderId) -> Filter {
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

    pub(crate) fn lower_floors(&mut self, id: i64) {
        self.all_mut().for_each(|reader| reader.floor = reader.floor.min(id));
    }

    /// Lets rows that have left the window unsent be read again. Only the floor of each row's own reader falls, or
    /// the others would walk past the same backlog each time.
    pub(crate) fn lower_floors_to_dropped(&mut self, dropped: &[DroppedRow]) {
        for DroppedRow { id, topic, key_hash } in dropped {
            let reader = self.get_mut(self.reader_of(topic, *key_hash).id);
            reader.floor = reader.floor.min(id - 1);
        }
    }

    /// Forgets all that was proven, so that reads start at the head of the table. Call it when the database may have
    /// lost commits, or may give out its ids again.
    pub(crate) fn start_over(&mut self) {
        (self.proof, self.skipped) = Default::default();
        self.lower_floors(0);
        if self.has_others() {
            self.skipped.note_split();
        }
    }

    /// Moves the floors after a read. `cut_at` is the read's last id, if a limit cut it short.
    ///
    /// Returns `false` if the read's rows must not be used: earlier rows of their keys may lie where it did not look.
    pub(crate) fn note_read(&mut self, id: ReaderId, table: &TableState, cut_at: Option<i64>, now: Instant) -> bool {
        let (began_at, has_skipped) = (self.floor(id), !self.skipped.ranges().is_empty());
        let may_reuse_ids = self.id_generation.replace(table.id_generation) != Some(table.id_generation);
        if may_reuse_ids {
            self.start_over();
        }
        self.proof.note_read(table).into_iter().for_each(|below| self.lower_floors(below));
        let (proven_id, reader) = (self.proof.proven_id(), self.get_mut(id));
        let is_usable = reader.floor == began_at && !(may_reuse_ids && has_skipped);
        if is_usable {
            let before_dead = table.first_dead_not_set_aside.map(|id| id - 1);
            reader.floor = reader.floor.max(cut_at.into_iter().chain(before_dead).fold(proven_id, i64::min));
        }
        (reader.is_behind, reader.last_read) = (cut_at.is_some() || !is_usable, now);
        is_usable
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
