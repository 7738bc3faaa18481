//! The rows that a relay has in memory, and which of them may be sent. No I/O.
//!
//! Invariant: Kafka stores a row only after every earlier row of its key. Most rows therefore wait for
//! the acknowledgement of the one before. An idempotent producer is not enough, since later batches are
//! still written after one has failed for good. A key with many rows uses a [pipeline](Pipeline).
//!
//! Rows go by a tag of the window's own, since Kafka may answer for a row whose id another has by then.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::time::Instant;

use foldhash::quality::RandomState;
use foldhash::{HashMap, HashSet};

use super::pipeline::{Pipeline, PipelineLimits};
use crate::kafka::{Obstacle, Route, Tag};
use crate::store::lanes::Lane;
use crate::store::pending::{Identity, KeyHash, PendingRow};

/// A hash of topic and key, which unlike the database's nobody can make collide.
type KeyId = u64;

/// Names the [reader](super::readers) whose share of the window a row takes up.
pub(super) type ReaderId = u32;

#[derive(Debug, Clone)]
pub(super) struct Slot {
    pub row: PendingRow,
    pub reader: ReaderId,
    pub first_sent: Option<Instant>,
    /// Why its last try failed, through no fault of its own.
    pub obstacle: Option<Obstacle>,
    /// The fastest way that is left to it after its failures.
    route: Route,
    key: KeyId,
}

#[derive(Debug, Clone, Default)]
struct Key {
    /// Oldest first.
    rows: VecDeque<Tag>,
    /// How many of them, from the first, await Kafka's answer.
    in_flight: usize,
    /// Its first row waits for [`Window::resume`].
    is_deferred: bool,
    pipeline: Pipeline,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Fill {
    pub rows: usize,
    pub bytes: i64,
}

#[derive(Debug, Clone)]
pub(super) struct Refusal {
    pub row: Identity,
    pub attempts: u32,
    pub reason: Reason,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Reason {
    Row(String),
    /// After these seconds, the topic will have been missing for as long as all of a row's attempts take.
    NoTopic {
        seconds_left: u64,
    },
}

#[derive(Debug, Clone)]
pub(super) struct Dropped {
    pub id: i64,
    pub topic: String,
    pub key_hash: KeyHash,
}

/// What must be done before the next read.
pub(super) struct Round {
    /// These must be written.
    pub refusals: Vec<Refusal>,
    /// The first row of each key that has left the window unsent. It must be read again.
    pub dropped: Vec<Dropped>,
}

#[derive(Clone, Default)]
pub(super) struct Window {
    pub pipeline_limits: PipelineLimits,
    slots: HashMap<Tag, Box<Slot>>,
    keys: HashMap<KeyId, Key>,
    /// Keys that may have a row to send, in turn.
    ready: VecDeque<KeyId>,
    in_flight: usize,
    fills: HashMap<ReaderId, Fill>,
    refusals: Vec<Refusal>,
    /// Since the round began. The read under way would bring only the later rows of these keys.
    dropped: HashMap<KeyId, Dropped>,
    /// Topics that Kafka does not take now, each with the one row that keeps trying.
    sidelined: HashMap<String, Tag>,
    last_tag: Tag,
    hasher: RandomState,
}

impl Window {
    pub(super) fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.slots.values().map(Box::as_ref)
    }

    /// The first row of each key that has so many rows, and how many it has.
    pub(super) fn keys_with_at_least(&self, rows: usize) -> impl Iterator<Item = (&Slot, usize)> {
        let large = self.keys.values().filter(move |key| key.rows.len() >= rows);
        large.filter_map(|key| Some((&**self.slots.get(key.rows.front()?)?, key.rows.len())))
    }

    pub(super) fn topic_of(&self, tag: Tag) -> Option<&str> {
        self.slots.get(&tag).map(|slot| &*slot.row.topic)
    }

    pub(super) fn fill_of(&self, reader: ReaderId) -> Fill {
        self.fills.get(&reader).copied().unwrap_or_default()
    }

    /// Without the rows that try for sidelined topics: however many of those there are, others get in.
    pub(super) fn fill(&self) -> Fill {
        let trying: i64 = self.sidelined.values().filter_map(|tag| Some(self.slots.get(tag)?.row.size)).sum();
        let bytes: i64 = self.fills.values().map(|fill| fill.bytes).sum();
        Fill { rows: self.slots.len() - self.sidelined.len(), bytes: bytes - trying }
    }

    pub(super) fn in_flight(&self) -> usize {
        self.in_flight
    }

    pub(super) fn sidelined_topics(&self) -> impl Iterator<Item = &str> {
        self.sidelined.keys().map(String::as_str)
    }

    /// Why the topic is sidelined, if it is.
    pub(super) fn obstacle_of(&self, topic: &str) -> Option<&Obstacle> {
        self.slots.get(self.sidelined.get(topic)?)?.obstacle.as_ref()
    }

    /// A topic that Kafka refuses has had its answer, and would get the same one from another relay.
    pub(super) fn awaits_answer(&self) -> bool {
        self.slots().any(|slot| !slot.obstacle.as_ref().is_some_and(Obstacle::refuses_topic))
    }

    pub(super) fn has_refusals(&self) -> bool {
        !self.refusals.is_empty()
    }

    /// A row that has failed may wait for ever, and must not keep its lane from the relay that should read it.
    pub(super) fn busy_lanes(&self) -> impl Iterator<Item = Lane> {
        self.slots().filter(|slot| slot.obstacle.is_none()).map(|slot| slot.row.lane)
    }

    /// The rows of the one read that follows go to [`Self::load`].
    pub(super) fn start_round(&mut self) -> Round {
        Round {
            refusals: std::mem::take(&mut self.refusals),
            dropped: self.dropped.drain().map(|(_, row)| row).collect(),
        }
    }

    pub(super) fn load(&mut self, reader: ReaderId, rows: Vec<PendingRow>) {
        for row in rows {
            self.last_tag += 1;
            let tag = self.last_tag;
            let id = match &row.key {
                Some(key) => self.hasher.hash_one((&row.topic, key)),
                None => self.hasher.hash_one(tag),
            };
            if self.dropped.contains_key(&id) {
                self.note_dropped(id, row);
                continue;
            }
            let key = self.keys.entry(id).or_default();
            if key.rows.len() == key.in_flight {
                self.ready.push_back(id);
            }
            key.rows.push_back(tag);
            self.fills.entry(reader).or_default().add(row.size);
            let route = if row.attempts > 0 { Route::Alone } else { Route::Pipelined };
            self.slots.insert(tag, Box::new(Slot { row, reader, first_sent: None, obstacle: None, route, key: id }));
        }
    }

    /// Moves rows between the readers' shares.
    pub(super) fn reassign(&mut self, reader_of: impl Fn(&PendingRow) -> ReaderId) {
        self.fills.clear();
        for slot in self.slots.values_mut() {
            slot.reader = reader_of(&slot.row);
            self.fills.entry(slot.reader).or_default().add(slot.row.size);
        }
    }

    /// Takes a row to send. One of the outcomes below must follow, or [`Self::break_pipelines`].
    pub(super) fn next_to_send(&mut self, now: Instant) -> Option<(Tag, &Slot, Route)> {
        let (tag, route) = loop {
            let id = self.ready.pop_front()?;
            let Some(key) = self.keys.get_mut(&id).filter(|key| !key.is_deferred) else { continue };
            let Some((&tag, slot)) = key.rows.get(key.in_flight).and_then(|tag| self.slots.get_key_value(tag)) else {
                continue;
            };
            let counts = (key.in_flight, key.rows.len());
            let Some(route) = key.pipeline.admit(slot.route, counts, self.pipeline_limits, now) else { continue };
            key.in_flight += 1;
            if route == Route::Pipelined {
                self.ready.push_back(id);
            }
            break (tag, route);
        };
        self.in_flight += 1;
        let slot = self.slots.get_mut(&tag)?;
        slot.first_sent.get_or_insert(now);
        Some((tag, slot, route))
    }

    /// Whether Kafka answers for this row before an earlier one of its key, which a pipeline should not allow.
    pub(super) fn is_out_of_turn(&self, tag: Tag) -> bool {
        let key = self.slots.get(&tag).and_then(|slot| self.keys.get(&slot.key));
        key.is_some_and(|key| key.in_flight > 1 && key.rows.front() != Some(&tag))
    }

    pub(super) fn acknowledged(&mut self, tag: Tag, now: Instant) -> Option<Slot> {
        let (id, key) = self.land(tag)?;
        key.rows.pop_front();
        key.pipeline.note_acknowledgement(now);
        if key.rows.is_empty() {
            self.keys.remove(&id);
        } else {
            self.ready.push_back(id);
        }
        self.remove(tag)
    }

    /// The rest of the key is forgotten; a later read finds it held by this row.
    pub(super) fn refused(&mut self, tag: Tag, reason: Reason) {
        if self.is_out_of_turn(tag) {
            return self.take_back(tag);
        }
        let Some((id, _)) = self.land(tag) else { return };
        let row = self.slots.get(&tag).map(|slot| (slot.row.identity.clone(), slot.row.attempts));
        self.refusals.extend(row.map(|(row, attempts)| Refusal { row, attempts, reason }));
        self.drop_rows(id, 0);
    }

    pub(super) fn resend_alone(&mut self, tag: Tag) {
        let Some((id, _)) = self.land(tag) else { return };
        self.slots.entry(tag).and_modify(|slot| slot.route = Route::Alone);
        self.ready.push_back(id);
    }

    /// The row keeps its place, and is sent again after [`Self::resume`].
    ///
    /// Such rows must not keep other topics out of a full window, and many are no use against a topic
    /// that refuses all. So their topic is then sidelined: one row stays to find out when it is well
    /// again, and the rest are left to a later read.
    pub(super) fn defer(&mut self, tag: Tag, obstacle: Obstacle, is_full: bool) {
        let Some((id, key)) = self.land(tag) else { return };
        key.is_deferred = true;
        let Some(slot) = self.slots.get_mut(&tag) else { return };
        if is_full || obstacle.refuses_topic() {
            self.sidelined.entry(slot.row.topic.clone()).or_insert(tag);
        }
        slot.obstacle = Some(obstacle);
        slot.leave_pipeline();
        if let Some(&trying) = self.sidelined.get(&slot.row.topic) {
            self.drop_rows(id, usize::from(trying == tag));
        }
    }

    /// Keeps trying even in lanes that are gone, so that a row's wait lasts until some relay has sent it.
    pub(super) fn resume(&mut self) {
        let deferred = self.keys.iter_mut().filter_map(|(&id, key)| std::mem::take(&mut key.is_deferred).then_some(id));
        self.ready.extend(deferred);
    }

    /// For when the pipelines' producer is gone. What it had in flight goes again, one row at a time.
    pub(super) fn break_pipelines(&mut self) {
        for (&id, key) in self.keys.iter_mut().filter(|(_, key)| key.pipeline != Pipeline::Closed) {
            for tag in key.rows.iter().take(key.in_flight) {
                self.slots.entry(*tag).and_modify(|slot| slot.leave_pipeline());
            }
            self.in_flight -= std::mem::take(&mut key.in_flight);
            key.pipeline = Pipeline::Closed;
            self.ready.push_back(id);
        }
    }

    /// Forgets the waiting rows of other lanes. Call it between rounds only.
    pub(super) fn keep_lanes(&mut self, lanes: &[Lane]) {
        let elsewhere = self
            .keys_with_at_least(1)
            .filter(|(first, _)| !lanes.contains(&first.row.lane))
            .map(|(first, _)| first.key);
        for id in elsewhere.collect::<Vec<_>>() {
            self.drop_rows(id, self.keys.get(&id).map_or(1, |key| key.in_flight.max(1)));
        }
    }

    /// For rows that the outbox no longer has. A later read brings back what is left of their keys.
    pub(super) fn forget(&mut self, rows: &HashSet<Identity>) {
        let is_gone = |tag: &Tag| self.slots.get(tag).is_some_and(|slot| rows.contains(&slot.row.identity));
        let gone =
            self.keys.iter().filter_map(|(&id, key)| Some((id, key.rows.iter().position(is_gone)?, key.in_flight)));
        for (id, at, in_flight) in gone.collect::<Vec<_>>() {
            self.drop_rows(id, if at < in_flight { 0 } else { at });
        }
    }

    /// Takes a key's first row out of flight. `None` for any other row.
    fn land(&mut self, tag: Tag) -> Option<(KeyId, &mut Key)> {
        let id = self.slots.get(&tag)?.key;
        let key = self.keys.get_mut(&id).filter(|key| key.in_flight > 0 && key.rows.front() == Some(&tag))?;
        (key.in_flight, self.in_flight) = (key.in_flight - 1, self.in_flight - 1);
        Some((id, key))
    }

    /// For a pipeline's last row, which the relay would not send. Its turn comes after those before it.
    fn take_back(&mut self, tag: Tag) {
        let Some(slot) = self.slots.get_mut(&tag) else { return };
        slot.leave_pipeline();
        self.keys.entry(slot.key).and_modify(|key| key.in_flight -= 1);
        self.in_flight -= 1;
    }

    /// Leaves all but the key's first `kept` rows to a later read. `kept` is 0, or covers all that are in flight.
    fn drop_rows(&mut self, id: KeyId, kept: usize) {
        let Some(key) = self.keys.get_mut(&id) else { return };
        let dropped = key.rows.split_off(kept.min(key.rows.len()));
        if kept == 0 {
            self.in_flight -= key.in_flight;
            self.keys.remove(&id);
        }
        for tag in dropped {
            self.remove(tag).into_iter().for_each(|slot| self.note_dropped(id, slot.row));
        }
    }

    fn note_dropped(&mut self, key: KeyId, PendingRow { identity, topic, key_hash, .. }: PendingRow) {
        let first = self.dropped.entry(key).or_insert(Dropped { id: identity.id, topic, key_hash });
        first.id = first.id.min(identity.id);
    }

    fn remove(&mut self, tag: Tag) -> Option<Slot> {
        let slot = *self.slots.remove(&tag)?;
        if self.sidelined.get(&slot.row.topic) == Some(&tag) {
            self.sidelined.remove(&slot.row.topic);
        }
        self.fills
            .entry(slot.reader)
            .and_modify(|fill| *fill = Fill { rows: fill.rows - 1, bytes: fill.bytes - slot.row.size });
        Some(slot)
    }
}

impl Slot {
    fn leave_pipeline(&mut self) {
        if self.route == Route::Pipelined {
            self.route = Route::Batched;
        }
    }
}

impl Fill {
    fn add(&mut self, bytes: i64) {
        *self = Self { rows: self.rows + 1, bytes: self.bytes + bytes };
    }
}

#[cfg(test)]
mod tests;
