//! Where a read may start, so that it does not walk sent and waiting rows again. No I/O.
//!
//! Invariant: every row up to the floor is in the relay's memory or is not sendable, and no open
//! transaction can add one. Ids commit out of order, so that last part needs a proof.

use crate::store::pending::Survey;

/// Walking this many ids costs less than a proof.
const UNPROVEN_IDS: i64 = 256;

#[derive(Default)]
pub(super) struct Floor {
    id: i64,
    /// The highest that `id` has been.
    passed: i64,
    landmark: i64,
    /// The highest id that a read has seen. Every lower one was drawn before that read.
    top: i64,
    /// Each id up to this is visible to all later reads, or never will be.
    complete: i64,
    /// An id that is complete once these transactions have ended.
    awaited: Option<(i64, Vec<Option<String>>)>,
}

impl Floor {
    pub(super) fn id(&self) -> i64 {
        self.id
    }

    /// For when the relay wants rows that it has passed.
    pub(super) fn rewind(&mut self) {
        self.id = 0;
    }

    /// Takes in a read that began at the floor, with its first id and, if a limit cut it short, its last.
    ///
    /// After `false` its rows must not be sent: earlier rows of their keys may lie below the floor.
    pub(super) fn note_read(&mut self, survey: Survey, first: Option<i64>, cut_at: Option<i64>) -> bool {
        let has_changed = survey.landmark != self.landmark;
        let is_whole = !has_changed || self.id == 0;
        // A row where none was expected may come from a restore, which voids the proofs too.
        if has_changed || first.is_some_and(|first| first <= self.passed) {
            *self = Self { landmark: survey.landmark, ..Self::default() };
        }
        self.top = self.top.max(survey.top.unwrap_or(0));
        self.id = self.id.max(self.complete.min(cut_at.unwrap_or(i64::MAX)));
        self.passed = self.passed.max(self.id);
        is_whole
    }

    pub(super) fn wants_proof(&self) -> bool {
        self.top - self.complete >= UNPROVEN_IDS
    }

    /// Takes in the transactions that were writing to the outbox at a moment after the last read.
    pub(super) fn note_writers(&mut self, writers: Vec<Option<String>>) {
        if writers.contains(&None) {
            return;
        }
        let have_ended = |(_, awaited): &mut (i64, Vec<_>)| !awaited.iter().any(|writer| writers.contains(writer));
        if let Some((id, _)) = self.awaited.take_if(have_ended) {
            self.complete = id;
        }
        if writers.is_empty() {
            self.complete = self.top;
        } else {
            self.awaited.get_or_insert((self.top, writers));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use proptest::prelude::*;

    use super::*;

    /// An outbox whose rows commit in any order and may be held up, and a relay that reads it.
    #[derive(Default)]
    struct World {
        floor: Floor,
        drawn: i64,
        /// Each open transaction's id, and whether it is prepared.
        open: BTreeMap<i64, bool>,
        table: BTreeSet<i64>,
        held_up: BTreeSet<i64>,
    }

    impl World {
        fn step(&mut self, action: u8, pick: usize) {
            let open = self.open.keys().copied().nth(pick % self.open.len().max(1));
            match (action, open) {
                (0..3, _) => {
                    self.drawn += 1;
                    self.open.insert(self.drawn, false);
                }
                (3..6, Some(id)) => {
                    self.open.remove(&id);
                    self.table.insert(id);
                    self.held_up.extend((action == 3).then_some(id));
                }
                (6, Some(id)) if pick.is_multiple_of(2) => drop(self.open.remove(&id)),
                (6, Some(id)) => drop(self.open.insert(id, true)),
                (7, _) => drop(self.held_up.pop_first()),
                (8, _) => self.floor.rewind(),
                (9..12, _) => {
                    let name = |(id, &is_prepared): (&i64, &bool)| (!is_prepared).then(|| id.to_string());
                    self.floor.note_writers(self.open.iter().map(name).collect());
                }
                _ => self.read(1 + pick % 3),
            }
        }

        fn read(&mut self, limit: usize) {
            let sendable = |floor| self.table.range(floor + 1..).filter(|id| !self.held_up.contains(id)).take(limit);
            let [rows, from_head] = [self.floor.id(), 0].map(|floor| sendable(floor).copied().collect::<Vec<_>>());
            let landmark = self.held_up.iter().fold(0_i64, |hash, id| hash.wrapping_mul(1009).wrapping_add(*id));
            let survey = Survey { top: self.table.range(self.floor.id() + 1..).last().copied(), landmark };
            if self.floor.note_read(survey, rows.first().copied(), rows.get(limit - 1).copied()) {
                assert_eq!(rows, from_head);
                self.table.retain(|id| !rows.contains(id));
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(1024))]

        #[test]
        fn a_read_from_the_floor_finds_what_one_from_the_head_would_and_the_floor_catches_up(
            actions in prop::collection::vec((0..16_u8, 0..60_usize), 0..150),
        ) {
            let mut world = World::default();
            actions.into_iter().for_each(|(action, pick)| world.step(action, pick));
            world.step(0, 0);
            world.table.extend(std::mem::take(&mut world.open).into_keys());
            for action in [15, 9].repeat(150) {
                world.step(action, 0);
            }
            prop_assert_eq!(&world.table, &world.held_up);
            prop_assert_eq!(world.floor.id(), world.drawn);
        }
    }

    #[test]
    fn a_row_that_turns_up_below_the_floor_voids_the_proof() {
        let (mut floor, survey) = (Floor::default(), |top| Survey { top: Some(top), landmark: 0 });
        floor.note_read(survey(900), None, None);
        floor.note_writers(Vec::new());
        floor.note_read(survey(900), None, None);
        assert_eq!(floor.id(), 900);
        floor.rewind();
        assert!(floor.note_read(survey(7), Some(7), None));
        assert_eq!(floor.id(), 0);
    }
}
