//! The rows that a relay has in memory, and which of them may be sent. No I/O.
//!
//! Invariant: a row is sent only when every earlier row of its key is acknowledged. An idempotent
//! producer is not enough for that: after a batch fails for good, later ones are still written.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use foldhash::{HashMap, HashSet};

use crate::store::lanes::Lane;
use crate::store::pending::PendingRow;

/// A hash of topic and key. Two keys that collide merely wait for each other.
type Line = u64;

pub(super) struct Slot {
    pub row: PendingRow,
    /// Its batch was refused, or it was refused before, so it travels alone.
    pub suspect: bool,
    line: Line,
}

pub(super) struct Refusal {
    pub id: i64,
    pub attempts: u32,
    pub error: String,
}

/// What a read must know of the window.
pub(super) struct Round {
    /// These must be written first.
    pub refusals: Vec<Refusal>,
    /// The ids to leave out.
    pub loaded: Vec<i64>,
    pub left_out_topics: Vec<String>,
    /// Rows that earlier reads brought or left out are wanted again.
    pub must_look_back: bool,
}

#[derive(Default)]
pub(super) struct Window {
    slots: HashMap<i64, Box<Slot>>,
    /// The rows that wait behind each line's head. A head is ready, in flight or deferred.
    followers: HashMap<Line, VecDeque<i64>>,
    ready: VecDeque<i64>,
    in_flight: HashSet<i64>,
    deferred: Vec<i64>,
    bytes: i64,
    refusals: Vec<Refusal>,
    must_look_back: bool,
    /// Lines that were dropped during the read under way, which would bring only their later rows.
    blocked: HashSet<Line>,
    /// Topics that Kafka does not take now, each with the one row that keeps trying.
    sidelined: HashMap<String, i64>,
    hasher: RandomState,
}

impl Window {
    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn bytes(&self) -> i64 {
        self.bytes
    }

    pub(super) fn in_flight(&self) -> usize {
        self.in_flight.len()
    }

    pub(super) fn has_deferred(&self) -> bool {
        !self.deferred.is_empty()
    }

    pub(super) fn has_refusals(&self) -> bool {
        !self.refusals.is_empty()
    }

    pub(super) fn busy_lanes(&self) -> impl Iterator<Item = Lane> {
        self.slots.values().map(|slot| slot.row.lane)
    }

    /// The rows of the read that follows go to [`Self::load`].
    pub(super) fn start_round(&mut self) -> Round {
        self.blocked.clear();
        Round {
            refusals: std::mem::take(&mut self.refusals),
            loaded: self.slots.keys().copied().collect(),
            left_out_topics: self.sidelined.keys().cloned().collect(),
            must_look_back: std::mem::take(&mut self.must_look_back),
        }
    }

    pub(super) fn load(&mut self, rows: Vec<PendingRow>) {
        for row in rows {
            let line = match &row.key {
                Some(key) => self.hasher.hash_one((&row.topic, key)),
                None => self.hasher.hash_one(row.id),
            };
            if self.blocked.contains(&line) {
                continue;
            }
            match self.followers.entry(line) {
                Entry::Occupied(mut followers) => followers.get_mut().push_back(row.id),
                Entry::Vacant(vacant) => {
                    vacant.insert(VecDeque::new());
                    self.ready.push_back(row.id);
                }
            }
            self.bytes += row.size;
            self.slots.insert(row.id, Box::new(Slot { suspect: row.attempts > 0, line, row }));
        }
    }

    /// Takes a row to send. Exactly one of the four outcomes below must follow.
    pub(super) fn next_to_send(&mut self) -> Option<&Slot> {
        let id = self.ready.pop_front()?;
        self.in_flight.insert(id);
        self.slots.get(&id).map(Box::as_ref)
    }

    pub(super) fn acknowledged(&mut self, id: i64) -> Option<PendingRow> {
        let slot = self.remove(id)?;
        match self.followers.get_mut(&slot.line).and_then(VecDeque::pop_front) {
            Some(next) => self.ready.push_back(next),
            None => drop(self.followers.remove(&slot.line)),
        }
        Some(slot.row)
    }

    /// The rest of the key is forgotten; a later read brings it back when the key may go on.
    pub(super) fn refused(&mut self, id: i64, error: String) {
        let Some(Slot { row, line, .. }) = self.remove(id) else { return };
        self.drop_line(line);
        self.refusals.push(Refusal { id, attempts: row.attempts, error });
    }

    pub(super) fn resend_alone(&mut self, id: i64) {
        if let Some(slot) = self.slots.get_mut(&id) {
            slot.suspect = true;
            self.in_flight.remove(&id);
            self.ready.push_back(id);
        }
    }

    /// The row keeps its place, and is sent again after [`Self::resume`].
    ///
    /// Such rows must not keep other topics out of a full window. So their topic is then sidelined:
    /// one row stays to find out when it is well again, and the rest are left to a later read.
    pub(super) fn defer(&mut self, id: i64, is_full: bool) {
        let Some(slot) = self.slots.get(&id).filter(|_| self.in_flight.remove(&id)) else { return };
        let line = slot.line;
        if is_full {
            self.sidelined.entry(slot.row.topic.clone()).or_insert(id);
        }
        match self.sidelined.get(&slot.row.topic) {
            None => self.deferred.push(id),
            Some(&scout) if scout == id => {
                self.drop_line(line);
                self.followers.insert(line, VecDeque::new());
                self.deferred.push(id);
            }
            Some(_) => {
                self.remove(id);
                self.drop_line(line);
            }
        }
    }

    /// For when the producer that had them will report no more.
    pub(super) fn defer_all_in_flight(&mut self) {
        self.deferred.extend(self.in_flight.drain());
    }

    /// Keeps trying even in lanes that are gone: that is how a stalled relay learns that Kafka is back.
    pub(super) fn resume(&mut self) {
        self.ready.extend(self.deferred.drain(..));
    }

    /// Forgets the waiting rows of other lanes. Call it between rounds only.
    pub(super) fn keep_lanes(&mut self, lanes: &[Lane]) {
        let elsewhere = |id: &i64| self.slots.get(id).is_some_and(|slot| !lanes.contains(&slot.row.lane));
        let lines = self.followers.values_mut().filter(|followers| followers.iter().any(elsewhere));
        let forgotten: Vec<i64> = lines.flat_map(std::mem::take).collect();
        self.must_look_back = true;
        for id in forgotten {
            self.remove(id);
        }
    }

    fn drop_line(&mut self, line: Line) {
        self.must_look_back = true;
        self.blocked.insert(line);
        for id in self.followers.remove(&line).unwrap_or_default() {
            self.remove(id);
        }
    }

    fn remove(&mut self, id: i64) -> Option<Slot> {
        self.in_flight.remove(&id);
        if self.sidelined.values().any(|scout| *scout == id) {
            self.must_look_back = true;
            self.sidelined.retain(|_, scout| *scout != id);
        }
        self.slots.remove(&id).map(|slot| *slot).inspect(|slot| self.bytes -= slot.row.size)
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
        sent: Vec<i64>,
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
                _ if self.sent.is_empty() => {}
                _ => {
                    let id = self.sent.swap_remove(pick % self.sent.len());
                    match action {
                        5 => self.window.refused(id, String::new()),
                        6 => self.window.defer(id, pick.is_multiple_of(2)),
                        7 => self.window.resend_alone(id),
                        _ => {
                            self.topic.push(id);
                            self.window.acknowledged(id);
                        }
                    }
                }
            }
            while let Some(slot) = self.window.next_to_send() {
                self.sent.push(slot.row.id);
            }
        }

        fn settle_and_read(&mut self, limit: usize) -> Vec<PendingRow> {
            let Round { refusals, loaded, left_out_topics, must_look_back } = self.window.start_round();
            self.table.retain(|id, _| !self.topic.contains(id));
            self.backed_off.extend(refusals.iter().map(|refusal| self.table[&refusal.id]));
            let unread = self.table.range(if must_look_back { 0 } else { self.next_id }..);
            let sendable = unread.filter(|(id, key)| {
                left_out_topics.is_empty() && !loaded.contains(id) && !self.backed_off.contains(key)
            });
            let row =
                |(&id, &key)| PendingRow { id, lane: key, key: Some(vec![key]), size: 1, ..PendingRow::default() };
            let rows: Vec<_> = sendable.take(limit).map(row).collect();
            self.next_id = rows.get(limit - 1).map_or(i64::MAX, |last| last.id + 1);
            rows
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn every_row_is_published_once_and_in_key_order_whatever_interleaves(
            keys in prop::collection::vec(0..3_u8, 1..30),
            actions in prop::collection::vec((0..10_u8, 0..60_usize), 0..200),
        ) {
            let mut world = World { table: (0..).zip(keys.iter().copied()).collect(), ..World::default() };
            let healing = [2, 3, 0, 9].into_iter().cycle().take(600).map(|action| (action, 0));
            for (action, pick) in actions.into_iter().chain(healing) {
                world.step(action, pick);
            }
            prop_assert!(world.table.is_empty());
            prop_assert_eq!((world.window.len(), world.window.bytes()), (0, 0));
            for key in 0..3 {
                let of_key = |id: &i64| keys[*id as usize] == key;
                let published: Vec<_> = world.topic.iter().copied().filter(of_key).collect();
                prop_assert_eq!(published, (0..keys.len() as i64).filter(of_key).collect::<Vec<_>>());
            }
        }
    }
}
