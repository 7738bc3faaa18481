//! Which job may start: one at a time for each key, keys in turn. No I/O.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};

use crate::store::queue::KeyId;

/// With this many jobs waiting or running, no more records are read.
pub(super) const MAX_JOBS: usize = 1024;
const MAX_BYTES: usize = 16 << 20;
/// Few enough for one short transaction, even with a distant database.
const MAX_QUEUED_TOGETHER: usize = 100;

pub(super) enum Job<A> {
    Admit(A),
    /// The next admissions of a line whose key was just found held.
    Queue(Vec<A>),
    /// Needs no order with the key's admissions: the database's queue gives that.
    Step(KeyId),
}

#[derive(PartialEq, Eq)]
enum StepState {
    Ready,
    Running,
    /// Asked for while it ran, so it may have missed the reason.
    RunningAndWanted,
}

pub(super) struct Schedule<A> {
    ready: VecDeque<Job<A>>,
    /// The admissions behind each line's first, which is ready or running.
    lines: HashMap<KeyId, VecDeque<A>>,
    steps: HashMap<KeyId, StepState>,
    admissions: usize,
    bytes: usize,
}

impl<A> Default for Schedule<A> {
    fn default() -> Self {
        Self { ready: VecDeque::new(), lines: HashMap::new(), steps: HashMap::new(), admissions: 0, bytes: 0 }
    }
}

impl<A> Schedule<A> {
    pub(super) fn is_full(&self) -> bool {
        self.admissions + self.steps.len() >= MAX_JOBS || self.bytes >= MAX_BYTES
    }

    pub(super) fn has_room_again(&self) -> bool {
        self.admissions + self.steps.len() < MAX_JOBS * 3 / 4 && self.bytes < MAX_BYTES / 2
    }

    /// Overdue keys take only half of the room, so that new records keep flowing beside them.
    pub(super) fn has_room_for_overdue(&self) -> bool {
        self.steps.len() < MAX_JOBS / 2
    }

    pub(super) fn add_admission(&mut self, line: KeyId, admission: A, bytes: usize) {
        self.admissions += 1;
        self.bytes += bytes;
        match self.lines.entry(line) {
            Entry::Occupied(mut waiting) => waiting.get_mut().push_back(admission),
            Entry::Vacant(vacant) => {
                vacant.insert(VecDeque::new());
                self.ready.push_back(Job::Admit(admission));
            }
        }
    }

    pub(super) fn add_step(&mut self, key: KeyId) {
        match self.steps.entry(key) {
            Entry::Occupied(state) if *state.get() == StepState::Ready => {}
            Entry::Occupied(mut state) => *state.get_mut() = StepState::RunningAndWanted,
            Entry::Vacant(vacant) => {
                vacant.insert(StepState::Ready);
                self.ready.push_back(Job::Step(key));
            }
        }
    }

    pub(super) fn start_next(&mut self) -> Option<Job<A>> {
        let job = self.ready.pop_front()?;
        if let Job::Step(key) = &job {
            self.steps.insert(*key, StepState::Running);
        }
        Some(job)
    }

    /// Ends a line's job. The admissions at the front that `may_queue` accepts are its next.
    pub(super) fn admissions_ended(&mut self, line: KeyId, count: usize, bytes: usize, may_queue: impl Fn(&A) -> bool) {
        self.admissions -= count;
        self.bytes -= bytes;
        let Some(waiting) = self.lines.get_mut(&line) else { return };
        let job = match waiting.iter().take(MAX_QUEUED_TOGETHER).take_while(|next| may_queue(next)).count() {
            0 => waiting.pop_front().map(Job::Admit),
            together => Some(Job::Queue(waiting.drain(..together).collect())),
        };
        match job {
            Some(job) => self.ready.push_back(job),
            None => drop(self.lines.remove(&line)),
        }
    }

    pub(super) fn step_ended(&mut self, key: KeyId) {
        if self.steps.remove(&key) == Some(StepState::RunningAndWanted) {
            self.add_step(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_step_that_is_asked_for_while_it_runs_follows_once() {
        let mut schedule = Schedule::<()>::default();
        for asked_again in [true, false] {
            schedule.add_step([1; 32]);
            assert!(schedule.start_next().is_some());
            (0..3).filter(|_| asked_again).for_each(|_| schedule.add_step([1; 32]));
            assert!(schedule.start_next().is_none());
            schedule.step_ended([1; 32]);
            assert_eq!(schedule.ready.len(), usize::from(asked_again));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn admissions_of_a_line_run_one_at_a_time_and_in_order(
            lines in prop::collection::vec(0..4_u8, 0..40),
            picks in prop::collection::vec(any::<usize>(), 40),
        ) {
            let mut schedule = Schedule::default();
            lines.iter().enumerate().for_each(|(index, &line)| schedule.add_admission([line; 32], index, 1));
            let (mut running, mut ended) = (Vec::new(), Vec::new());
            for pick in picks {
                while let Some(job) = schedule.start_next() {
                    let batch = match job {
                        Job::Admit(admission) => vec![admission],
                        Job::Queue(batch) => batch,
                        Job::Step(_) => unreachable!(),
                    };
                    let of_line = (0..lines.len()).filter(|index| lines[*index] == lines[batch[0]] && !ended.contains(index));
                    prop_assert_eq!(&of_line.take(batch.len()).collect::<Vec<_>>(), &batch);
                    running.push(batch);
                }
                if !running.is_empty() {
                    let batch = running.swap_remove(pick % running.len());
                    schedule.admissions_ended([lines[batch[0]]; 32], batch.len(), batch.len(), |next| next < &(pick % 40));
                    ended.extend(batch);
                }
            }
            prop_assert_eq!((schedule.admissions, schedule.bytes, schedule.lines.len()), (0, 0, 0));
        }
    }
}
