//! Which job may start: one at a time for each key, keys in turn. No I/O.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::iter::once;

use crate::settings::ConsumerSettings;
use crate::store::queue::KeyId;

const USUAL_JOBS: usize = 1024;
const MOST_JOBS: usize = 32_768;
/// Few enough for one short transaction, even with a distant database.
const MAX_QUEUED_TOGETHER: usize = 100;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// With this many waiting or running, no more records are read.
    pub jobs: usize,
    bytes: usize,
    batch: usize,
}

impl Limits {
    pub(super) fn new(settings: &ConsumerSettings) -> Self {
        let batch = settings.batch_size as usize;
        // A batch can gather for each one that runs.
        let jobs = (2 * settings.concurrency as usize * batch).clamp(USUAL_JOBS, MOST_JOBS);
        Self { jobs, bytes: settings.buffer_bytes as usize, batch }
    }
}

pub(super) enum Job<A> {
    Admit(KeyId, A),
    /// The next admissions of some lines, for one transaction.
    Batch(Vec<Vec<A>>),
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
    limits: Limits,
    ready: VecDeque<Job<A>>,
    /// The admissions behind each line's first, which is ready or running.
    lines: HashMap<KeyId, VecDeque<A>>,
    steps: HashMap<KeyId, StepState>,
    admissions: usize,
    bytes: usize,
}

impl<A> Schedule<A> {
    pub(super) fn new(limits: Limits) -> Self {
        Self { limits, ready: VecDeque::new(), lines: HashMap::new(), steps: HashMap::new(), admissions: 0, bytes: 0 }
    }

    pub(super) fn is_full(&self) -> bool {
        self.admissions + self.steps.len() >= self.limits.jobs || self.bytes >= self.limits.bytes
    }

    pub(super) fn has_room_again(&self) -> bool {
        self.admissions + self.steps.len() < self.limits.jobs * 3 / 4 && self.bytes < self.limits.bytes / 2
    }

    /// Overdue keys take only half of the room, so that new records keep flowing beside them.
    pub(super) fn has_room_for_overdue(&self) -> bool {
        self.steps.len() < self.limits.jobs / 2
    }

    pub(super) fn add_admission(&mut self, line: KeyId, admission: A, bytes: usize) {
        self.admissions += 1;
        self.bytes += bytes;
        match self.lines.entry(line) {
            Entry::Occupied(mut waiting) => waiting.get_mut().push_back(admission),
            Entry::Vacant(vacant) => {
                vacant.insert(VecDeque::new());
                self.ready.push_back(Job::Admit(line, admission));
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

    /// `free_places` is how many jobs could start now. A batch waits for no record.
    pub(super) fn start_next(&mut self, free_places: usize, may_batch: impl Fn(&A) -> bool) -> Option<Job<A>> {
        match self.ready.pop_front()? {
            Job::Step(key) => {
                self.steps.insert(key, StepState::Running);
                Some(Job::Step(key))
            }
            Job::Admit(line, first) if self.limits.batch > 1 && may_batch(&first) => {
                Some(self.batch_with((line, first), free_places, may_batch))
            }
            job => Some(job),
        }
    }

    /// Takes this place's part of the ready lines, and then as many of their followers as fit.
    fn batch_with(&mut self, first: (KeyId, A), free_places: usize, may_batch: impl Fn(&A) -> bool) -> Job<A> {
        let wanted = (self.ready.len() + 1).div_ceil(free_places).min(self.limits.batch);
        let (mut heads, mut passed) = (vec![first], Vec::new());
        while heads.len() < wanted && passed.len() < wanted {
            match self.ready.pop_front() {
                Some(Job::Admit(line, head)) if may_batch(&head) => heads.push((line, head)),
                Some(other) => passed.push(other),
                None => break,
            }
        }
        passed.into_iter().rev().for_each(|job| self.ready.push_front(job));
        let room = self.limits.batch / heads.len() - 1;
        let mut followers = |line| {
            let Some(waiting) = self.lines.get_mut(&line) else { return Vec::new() };
            waiting.drain(..waiting.iter().take(room).take_while(|next| may_batch(next)).count()).collect()
        };
        let mut shares: Vec<_> = heads.into_iter().map(|(line, head)| (line, head, followers(line))).collect();
        // One record alone takes the ordinary way, which has fewer round trips.
        let is_alone = shares.len() == 1;
        match shares.pop_if(|(.., followers)| is_alone && followers.is_empty()) {
            Some((line, only, _)) => Job::Admit(line, only),
            None => Job::Batch(shares.into_iter().map(|(_, head, rest)| once(head).chain(rest).collect()).collect()),
        }
    }

    /// Returns admissions that a batch did not finish to the front of their line, before the batch ends.
    pub(super) fn put_back(&mut self, line: KeyId, admissions: Vec<A>) {
        let waiting = self.lines.entry(line).or_default();
        admissions.into_iter().rev().for_each(|admission| waiting.push_front(admission));
    }

    /// Ends a line's job. The admissions at the front that `may_queue` accepts are its next.
    pub(super) fn admissions_ended(&mut self, line: KeyId, count: usize, bytes: usize, may_queue: impl Fn(&A) -> bool) {
        self.admissions -= count;
        self.bytes -= bytes;
        let Some(waiting) = self.lines.get_mut(&line) else { return };
        let job = match waiting.iter().take(MAX_QUEUED_TOGETHER).take_while(|next| may_queue(next)).count() {
            0 => waiting.pop_front().map(|next| Job::Admit(line, next)),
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

    fn schedule<A>(batch_size: u32) -> Schedule<A> {
        Schedule::new(Limits::new(&ConsumerSettings { batch_size, ..ConsumerSettings::default() }))
    }

    #[test]
    fn ready_lines_are_spread_over_the_free_places_and_a_lone_record_is_no_batch() {
        let sizes = |lines: u8, places: usize| {
            let mut schedule = schedule(10);
            (0..lines).for_each(|line| schedule.add_admission([line; 32], (), 1));
            let size = |job| if let Job::Batch(shares) = job { shares.len() } else { 0 };
            (1..=places).rev().filter_map(|free| schedule.start_next(free, |_| true)).map(size).collect::<Vec<_>>()
        };
        assert_eq!([sizes(2, 3), sizes(8, 3), sizes(50, 2)], [vec![0, 0], vec![3, 3, 2], vec![10, 10]]);
    }

    #[test]
    fn a_few_large_records_fill_the_read_ahead_until_half_of_its_bytes_are_free() {
        let mut schedule = Schedule::new(Limits::new(&ConsumerSettings { buffer_bytes: 3000, ..Default::default() }));
        let fullness = [1, 2, 3].map(|line| {
            schedule.add_admission([line; 32], (), 1000);
            schedule.is_full()
        });
        let room = [1, 2].map(|line| {
            schedule.admissions_ended([line; 32], 1, 1000, |_| false);
            schedule.has_room_again()
        });
        assert_eq!((fullness, room), ([false, false, true], [false, true]));
    }

    #[test]
    fn a_step_that_is_asked_for_while_it_runs_follows_once() {
        let mut schedule = schedule::<()>(1);
        for asked_again in [true, false] {
            schedule.add_step([1; 32]);
            assert!(schedule.start_next(1, |_| true).is_some());
            (0..3).filter(|_| asked_again).for_each(|_| schedule.add_step([1; 32]));
            assert!(schedule.start_next(1, |_| true).is_none());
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
            batch_size in 1..8_u32,
        ) {
            let mut schedule = schedule(batch_size);
            lines.iter().enumerate().for_each(|(index, &line)| schedule.add_admission([line; 32], index, 1));
            let (mut running, mut ended) = (Vec::new(), Vec::new());
            for pick in picks {
                while let Some(job) = schedule.start_next(1 + pick % 2, |index| index % 7 != 0) {
                    let shares = match job {
                        Job::Admit(_, admission) => vec![vec![admission]],
                        Job::Queue(share) => vec![share],
                        Job::Batch(shares) => {
                            prop_assert!(shares.concat().len() <= batch_size as usize && !shares.concat().contains(&7));
                            shares
                        }
                        Job::Step(_) => unreachable!(),
                    };
                    for share in shares {
                        let of_line = (0..lines.len()).filter(|index| lines[*index] == lines[share[0]] && !ended.contains(index));
                        prop_assert_eq!(&of_line.take(share.len()).collect::<Vec<_>>(), &share);
                        running.push(share);
                    }
                }
                if !running.is_empty() {
                    let mut share = running.swap_remove(pick % running.len());
                    let line = [lines[share[0]]; 32];
                    schedule.put_back(line, share.split_off(1 + pick % share.len()));
                    schedule.admissions_ended(line, share.len(), share.len(), |next| next < &(pick % 40));
                    ended.extend(share);
                }
            }
            prop_assert_eq!((schedule.admissions, schedule.bytes, schedule.lines.len()), (0, 0, 0));
        }
    }
}
