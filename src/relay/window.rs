//! The rows that a relay has in memory, and which of them may be sent. No I/O.
//!
//! Invariant: a row is sent only when every earlier row of its key is acknowledged. An idempotent
//! producer is not enough for that: after a batch fails for good, later ones are still written.
//!
//! Rows go by a tag of the window's own, since Kafka may answer for a row whose id another has by then.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::hash::BuildHasher;
use std::time::Instant;

use foldhash::quality::RandomState;
use foldhash::{HashMap, HashSet};

use crate::kafka::{Obstacle, Tag};
use crate::store::lanes::Lane;
use crate::store::pending::{Identity, PendingRow};

/// A hash of topic and key. Two keys that collide merely wait for each other.
type Line = u64;

pub(super) struct Slot {
    pub row: PendingRow,
    /// Its batch was refused, or it was refused before, so it travels alone.
    pub suspect: bool,
    pub first_sent: Option<Instant>,
    /// Why its last try failed, through no fault of its own.
    pub obstacle: Option<Obstacle>,
    line: Line,
}

pub(super) struct Refusal {
    pub row: Identity,
    pub attempts: u32,
    pub error: String,
}

/// What a read must know of the window.
pub(super) struct Round {
    /// These must be written first.
    pub refusals: Vec<Refusal>,
    /// The rows to leave out, with their sizes.
    pub loaded: Vec<(Identity, i64)>,
    pub left_out_topics: Vec<String>,
    /// Rows that earlier reads brought or left out are wanted again.
    pub must_look_back: bool,
}

#[derive(Default)]
pub(super) struct Window {
    slots: HashMap<Tag, Box<Slot>>,
    /// The rows that wait behind each line's head. A head is ready, in flight or deferred.
    followers: HashMap<Line, VecDeque<Tag>>,
    ready: VecDeque<Tag>,
    in_flight: HashSet<Tag>,
    deferred: Vec<Tag>,
    bytes: i64,
    refusals: Vec<Refusal>,
    must_look_back: bool,
    /// Lines that were dropped during the read under way, which would bring only their later rows.
    blocked: HashSet<Line>,
    /// Topics that Kafka does not take now, each with the one row that keeps trying.
    sidelined: HashMap<String, Tag>,
    last_tag: Tag,
    hasher: RandomState,
}

impl Window {
    pub(super) fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.slots.values().map(Box::as_ref)
    }

    /// The rows and the bytes that count against its limits. However many topics are sidelined, others get in.
    pub(super) fn fill(&self) -> (usize, i64) {
        let scouts = self.sidelined.values().filter_map(|scout| self.slots.get(scout));
        (self.slots.len() - self.sidelined.len(), self.bytes - scouts.map(|slot| slot.row.size).sum::<i64>())
    }

    pub(super) fn in_flight(&self) -> usize {
        self.in_flight.len()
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

    /// The rows of the read that follows go to [`Self::load`].
    pub(super) fn start_round(&mut self) -> Round {
        self.blocked.clear();
        Round {
            refusals: std::mem::take(&mut self.refusals),
            loaded: self.slots().map(|slot| (slot.row.identity.clone(), slot.row.size)).collect(),
            left_out_topics: self.sidelined.keys().cloned().collect(),
            must_look_back: std::mem::take(&mut self.must_look_back),
        }
    }

    pub(super) fn load(&mut self, rows: Vec<PendingRow>) {
        for row in rows {
            self.last_tag += 1;
            let tag = self.last_tag;
            let line = match &row.key {
                Some(key) => self.hasher.hash_one((&row.topic, key)),
                None => self.hasher.hash_one(tag),
            };
            if self.blocked.contains(&line) {
                continue;
            }
            match self.followers.entry(line) {
                Entry::Occupied(mut followers) => followers.get_mut().push_back(tag),
                Entry::Vacant(vacant) => {
                    vacant.insert(VecDeque::new());
                    self.ready.push_back(tag);
                }
            }
            self.bytes += row.size;
            let slot = Slot { suspect: row.attempts > 0, first_sent: None, obstacle: None, line, row };
            self.slots.insert(tag, Box::new(slot));
        }
    }

    /// Takes a row to send. Exactly one of the four outcomes below must follow.
    pub(super) fn next_to_send(&mut self, now: Instant) -> Option<(Tag, &Slot)> {
        let tag = std::iter::from_fn(|| self.ready.pop_front()).find(|tag| self.slots.contains_key(tag))?;
        self.in_flight.insert(tag);
        let slot = self.slots.get_mut(&tag)?;
        slot.first_sent.get_or_insert(now);
        Some((tag, slot))
    }

    pub(super) fn acknowledged(&mut self, tag: Tag) -> Option<Slot> {
        let slot = self.remove(tag)?;
        match self.followers.get_mut(&slot.line).and_then(VecDeque::pop_front) {
            Some(next) => self.ready.push_back(next),
            None => drop(self.followers.remove(&slot.line)),
        }
        Some(slot)
    }

    /// The rest of the key is forgotten; a later read brings it back when the key may go on.
    pub(super) fn refused(&mut self, tag: Tag, error: String) {
        let Some(Slot { row, line, .. }) = self.remove(tag) else { return };
        self.drop_line(line);
        self.refusals.push(Refusal { row: row.identity, attempts: row.attempts, error });
    }

    pub(super) fn resend_alone(&mut self, tag: Tag) {
        if let Some(slot) = self.slots.get_mut(&tag) {
            slot.suspect = true;
            self.in_flight.remove(&tag);
            self.ready.push_back(tag);
        }
    }

    /// The row keeps its place, and is sent again after [`Self::resume`].
    ///
    /// Such rows must not keep other topics out of a full window, and many are no use against a topic
    /// that refuses all. So their topic is then sidelined: one row, its scout, stays to find out when
    /// it is well again, and the rest are left to a later read.
    pub(super) fn defer(&mut self, tag: Tag, obstacle: Obstacle, is_full: bool) {
        let Some(slot) = self.slots.get_mut(&tag).filter(|_| self.in_flight.remove(&tag)) else { return };
        let line = slot.line;
        if is_full || obstacle.refuses_topic() {
            self.sidelined.entry(slot.row.topic.clone()).or_insert(tag);
        }
        slot.obstacle = Some(obstacle);
        match self.sidelined.get(&slot.row.topic) {
            None => self.deferred.push(tag),
            Some(&scout) if scout == tag => {
                self.drop_followers(line);
                self.deferred.push(tag);
            }
            Some(_) => {
                self.remove(tag);
                self.drop_line(line);
            }
        }
    }

    /// Keeps trying even in lanes that are gone, so that a row's wait lasts until some relay has sent it.
    pub(super) fn resume(&mut self) {
        self.ready.extend(self.deferred.drain(..));
    }

    /// Forgets the waiting rows of other lanes. Call it between rounds only.
    pub(super) fn keep_lanes(&mut self, lanes: &[Lane]) {
        let elsewhere = |tag: &Tag| self.slots.get(tag).is_some_and(|slot| !lanes.contains(&slot.row.lane));
        let lines = self.followers.values_mut().filter(|followers| followers.iter().any(elsewhere));
        let forgotten: Vec<Tag> = lines.flat_map(std::mem::take).collect();
        self.must_look_back = true;
        for tag in forgotten {
            self.remove(tag);
        }
    }

    /// For rows that the outbox no longer has. A later read brings back what is left of their keys.
    pub(super) fn forget(&mut self, rows: &HashSet<Identity>) {
        let gone = self.slots.iter().filter(|(_, slot)| rows.contains(&slot.row.identity));
        for (tag, line) in gone.map(|(&tag, slot)| (tag, slot.line)).collect::<Vec<_>>() {
            self.drop_followers(line);
            // With the followers gone, a row that is still here is the head.
            if self.remove(tag).is_some() {
                self.drop_line(line);
            }
        }
    }

    fn drop_line(&mut self, line: Line) {
        self.drop_followers(line);
        self.followers.remove(&line);
    }

    fn drop_followers(&mut self, line: Line) {
        self.must_look_back = true;
        self.blocked.insert(line);
        for tag in self.followers.get_mut(&line).map(std::mem::take).unwrap_or_default() {
            self.remove(tag);
        }
    }

    fn remove(&mut self, tag: Tag) -> Option<Slot> {
        self.in_flight.remove(&tag);
        let slot = *self.slots.remove(&tag)?;
        if self.sidelined.get(&slot.row.topic) == Some(&tag) {
            self.must_look_back = true;
            self.sidelined.remove(&slot.row.topic);
        }
        self.bytes -= slot.row.size;
        Some(slot)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    /// The outbox table and the topic, around one window whose reads start as late as they may.
    #[derive(Default)]
    struct World {
        window: Window,
        table: BTreeMap<i64, u8>,
        backed_off: HashSet<u8>,
        next_id: i64,
        reading: Option<Vec<PendingRow>>,
        sent: Vec<(Tag, i64)>,
        deleted: HashSet<i64>,
        topic: Vec<i64>,
    }

    impl World {
        fn step(&mut self, action: u8, pick: usize) {
            match action {
                0 | 1 => match self.reading.take() {
                    Some(rows) => self.window.load(rows),
                    None => self.reading = Some(self.settle_and_read(1 + pick % 5)),
                },
                2 if self.backed_off.is_empty() => {}
                2 => (self.backed_off, self.next_id) = (HashSet::default(), 0),
                3 => self.window.resume(),
                4 if self.reading.is_none() => self.window.keep_lanes(&[pick as u8 % 3]),
                10 => self.delete(pick as i64),
                _ if self.sent.is_empty() => {}
                _ => {
                    let (tag, id) = self.sent.swap_remove(pick % self.sent.len());
                    match action {
                        5 => self.window.refused(tag, String::new()),
                        6 => self.window.defer(tag, Obstacle::NoAnswer, pick.is_multiple_of(2)),
                        7 => self.window.resend_alone(tag),
                        _ => {
                            self.topic.push(id);
                            self.window.acknowledged(tag);
                        }
                    }
                }
            }
            while let Some((tag, slot)) = self.window.next_to_send(Instant::now()) {
                self.sent.push((tag, slot.row.identity.id));
            }
        }

        fn delete(&mut self, id: i64) {
            self.table.remove(&id);
            self.deleted.insert(id);
            self.window.forget(&[Identity { id, ..Identity::default() }].into_iter().collect());
        }

        fn settle_and_read(&mut self, limit: usize) -> Vec<PendingRow> {
            let Round { refusals, loaded, left_out_topics, must_look_back } = self.window.start_round();
            self.table.retain(|id, _| !self.topic.contains(id));
            self.backed_off.extend(refusals.iter().filter_map(|refusal| self.table.get(&refusal.row.id)));
            let loaded: Vec<_> = loaded.iter().map(|(row, _)| row.id).collect();
            let unread = self.table.range(if must_look_back { 0 } else { self.next_id }..);
            let sendable = unread.filter(|(id, key)| {
                left_out_topics.is_empty() && !loaded.contains(id) && !self.backed_off.contains(key)
            });
            let row = |(&id, &key)| PendingRow {
                identity: Identity { id, ..Identity::default() },
                lane: key,
                key: Some(vec![key]),
                size: 1,
                ..PendingRow::default()
            };
            let rows: Vec<_> = sendable.take(limit).map(row).collect();
            self.next_id = rows.get(limit - 1).map_or(i64::MAX, |last| last.identity.id + 1);
            rows
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn every_row_is_published_once_and_in_key_order_whatever_interleaves(
            keys in prop::collection::vec(0..3_u8, 1..30),
            actions in prop::collection::vec((0..11_u8, 0..60_usize), 0..200),
        ) {
            let mut world = World { table: (0..).zip(keys.iter().copied()).collect(), ..World::default() };
            let healing = [2, 3, 0, 9].into_iter().cycle().take(600).map(|action| (action, 0));
            for (action, pick) in actions.into_iter().chain(healing) {
                world.step(action, pick);
            }
            prop_assert!(world.table.is_empty());
            prop_assert_eq!((world.window.slots.len(), world.window.bytes), (0, 0));
            for key in 0..3 {
                let of_key = |id: &i64| keys[*id as usize] == key && !world.deleted.contains(id);
                let published: Vec<_> = world.topic.iter().copied().filter(of_key).collect();
                prop_assert_eq!(published, (0..keys.len() as i64).filter(of_key).collect::<Vec<_>>());
            }
        }
    }
}
