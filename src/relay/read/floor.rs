//! Proves how high a floor may rise on PostgreSQL. A floor is the id above which a read starts, so that it does not
//! walk sent and waiting rows again. Nothing here does I/O.
//!
//! Ids commit out of order, so a floor may pass an id only with a proof that no row can still appear there. An INSERT
//! locks the outbox before it draws an id, and keeps the lock until its row is visible. So the proof notes the
//! highest id that a read has seen, then lists the transactions that hold this lock, and waits until they have all
//! ended.
//!
//! A transaction that stays open would keep the floors down, so after a few proofs they pass it. Each read then
//! reports whether it has ended. If it has, the floors fall back to below its ids, and a read that began above them
//! is thrown away.

use crate::store::outbox::poll::{TableState, TransactionId, Writer};

/// No proof is made for fewer ids than these, since walking them costs less.
const UNPROVEN_IDS: i64 = 256;
/// Passing a transaction costs a second read when it ends, so short ones are waited for.
const PROOFS_BEFORE_PASSING: u32 = 4;

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct FloorProof {
    /// The highest id that a read has seen. Every lower one was drawn before that read.
    top: i64,
    /// Each id up to this is visible to all later reads, or never will be, or belongs to a `passed` transaction.
    proven_id: i64,
    awaited: Option<Awaited>,
    /// The open transactions that the floors may pass, each with an id that is below all ids of its rows.
    passed: Vec<(TransactionId, i64)>,
}

/// An id that is proven once these transactions have ended.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Awaited {
    id: i64,
    names: Vec<Option<String>>,
    proofs: u32,
}

impl FloorProof {
    /// A floor may rise to this after a read that began when it was known.
    pub(super) fn proven_id(&self) -> i64 {
        self.proven_id
    }

    /// Above this id, a transaction that has been passed may still add rows.
    pub(super) fn proven_id_for_all_writers(&self) -> i64 {
        self.passed.iter().map(|&(_, below)| below).fold(self.proven_id, i64::min)
    }

    pub(super) fn open_writers(&self) -> Vec<TransactionId> {
        self.passed.iter().map(|&(writer, _)| writer).collect()
    }

    /// Returns the id that all floors must fall to, if transactions that they have passed have ended.
    pub(super) fn note_read(&mut self, table: &TableState) -> Option<i64> {
        self.top = self.top.max(table.top.unwrap_or(0));
        self.passed.extract_if(.., |(writer, _)| table.ended_writers.contains(writer)).map(|(_, below)| below).min()
    }

    pub(super) fn is_wanted(&self) -> bool {
        self.top - self.proven_id >= UNPROVEN_IDS
    }

    /// Notes the transactions that were writing to the outbox at a moment after the last read.
    pub(crate) fn note_writers(&mut self, mut writers: Vec<Writer>) {
        writers.retain(|writer| !self.passed.iter().any(|&(passed, _)| writer.transaction_id == Some(passed)));
        if writers.iter().any(|writer| writer.name.is_none()) {
            return;
        }
        if let Some(Awaited { id, names, proofs }) = &mut self.awaited {
            *proofs += 1;
            let is_awaited = |writer: &Writer| names.contains(&writer.name);
            let may_pass = |writer: &Writer| *proofs >= PROOFS_BEFORE_PASSING && writer.transaction_id.is_some();
            if !writers.iter().filter(|writer| is_awaited(writer)).all(may_pass) {
                return;
            }
            let passed = writers.extract_if(.., |writer| is_awaited(writer)).filter_map(|writer| writer.transaction_id);
            self.passed.extend(passed.map(|writer| (writer, self.proven_id)));
            (self.proven_id, self.awaited) = (*id, None);
        }
        if writers.is_empty() {
            self.proven_id = self.top;
        } else {
            let names = writers.into_iter().map(|writer| writer.name).collect();
            self.awaited = Some(Awaited { id: self.top, names, proofs: 0 });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use proptest::prelude::*;

    use super::*;

    #[derive(Default)]
    struct Transaction {
        ids: Vec<i64>,
        has_written: bool,
        is_prepared: bool,
    }

    /// An outbox whose rows commit in any order, and a relay that reads it above a floor.
    #[derive(Default)]
    struct World {
        proof: FloorProof,
        floor: i64,
        drawn: i64,
        open: BTreeMap<TransactionId, Transaction>,
        table: BTreeSet<i64>,
    }

    impl World {
        fn step(&mut self, action: u8, pick: usize) {
            let name = self.open.keys().copied().nth(pick % self.open.len().max(1));
            match (action, name.and_then(|name| self.open.get_mut(&name))) {
                (0..2, _) => {
                    self.drawn += 1;
                    self.open.entry(self.drawn).or_default().ids.push(self.drawn);
                }
                (2, Some(open)) if !open.is_prepared => {
                    self.drawn += 1;
                    open.ids.push(self.drawn);
                }
                (3..5, Some(open)) => open.has_written = true,
                (5, Some(_)) => self.table.extend(self.open.remove(&name.unwrap()).unwrap().ids),
                (6, Some(open)) if pick.is_multiple_of(4) => (open.has_written, open.is_prepared) = (true, true),
                (6, Some(_)) => drop(self.open.remove(&name.unwrap())),
                (7..13, _) => {
                    let writer = |(&id, open): (&i64, &Transaction)| Writer {
                        name: (!open.is_prepared).then(|| id.to_string()),
                        transaction_id: open.has_written.then_some(id),
                    };
                    self.proof.note_writers(self.open.iter().map(writer).collect());
                }
                _ => self.read(1 + pick % 3),
            }
        }

        fn read(&mut self, limit: usize) {
            let oldest = |floor| self.table.range(floor + 1..).take(limit).copied().collect::<Vec<_>>();
            let [rows, from_head] = [self.floor, 0].map(oldest);
            let ended_writers =
                self.proof.open_writers().into_iter().filter(|id| !self.open.contains_key(id)).collect();
            let table = TableState {
                top: self.table.range(self.floor + 1..).last().copied(),
                ended_writers,
                ..TableState::default()
            };
            match self.proof.note_read(&table) {
                Some(below) if below < self.floor => self.floor = below,
                _ => {
                    assert_eq!(rows, from_head);
                    self.table.retain(|id| !rows.contains(id));
                    self.floor =
                        self.floor.max(self.proof.proven_id().min(rows.get(limit - 1).copied().unwrap_or(i64::MAX)));
                }
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(2048))]

        #[test]
        fn a_read_from_the_floor_finds_what_one_from_the_head_would_and_the_floor_passes_open_transactions(
            actions in prop::collection::vec((0..16_u8, 0..60_usize), 0..200),
        ) {
            let mut world = World::default();
            actions.into_iter().for_each(|(action, pick)| world.step(action, pick));
            world.open.values_mut().for_each(|open| (open.has_written, open.is_prepared) = (true, false));
            world.table.insert(world.drawn + 1);
            for action in [15, 7].repeat(100) {
                world.step(action, 0);
            }
            prop_assert!(world.table.is_empty());
            prop_assert_eq!(world.floor, world.drawn + 1);
        }
    }
}
