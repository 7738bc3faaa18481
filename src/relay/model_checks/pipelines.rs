//! Checks that no row of a pipeline overtakes a refused one. Two relays send the rows of one key, as after a lost
//! lease, to a broker with Kafka's sequence rules.
//!
//! The broker refuses a gap from a producer that it knows, takes any number from one that it does not, and
//! forgets one that has been idle. It refuses one row until an operator mends that. An answer may be lost,
//! and the requests of a producer that is gone may still arrive.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Debug;
use std::hash::Hash;
use std::time::Instant;

use stateright::{Checker, Model, Property};

use super::{START, by_fingerprint, row};
use crate::kafka::{RetriableError, SendMode, Tag};
use crate::relay::send::{PIPELINE_IDLE_LIMIT, Window};
use crate::relay::settle::RefusalReason;

const IN_ORDER: &str = "rows first appear in order";

#[derive(Clone, Copy, PartialEq)]
enum Variant {
    Sound,
    SkipsFirstAcknowledgement,
    TrustsOldAcknowledgement,
}

struct Pipelines {
    rows: i64,
    too_large: i64,
    relays: usize,
    variant: Variant,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Request {
    tag: Tag,
    row: i64,
    mode: SendMode,
    /// For a pipeline, its producer and the sequence number.
    sequence: Option<(u8, u8)>,
}

#[derive(Clone, Default)]
struct Relay {
    window: Window,
    /// The pipelines' producer, and its next sequence number.
    producer: Option<(u8, u8)>,
    /// Each with whether the broker has stored it, once that has it.
    sent: VecDeque<(Request, Option<bool>)>,
}

#[derive(Clone, Default)]
struct State {
    relays: Vec<Relay>,
    /// The rows up to this are settled.
    settled: i64,
    is_dead: bool,
    is_mended: bool,
    /// From a producer that is gone.
    stray: VecDeque<Request>,
    next_sequences: BTreeMap<u8, u8>,
    highest_stored: i64,
    is_reordered: bool,
    producers: u8,
    has_lost_answer: bool,
    has_forgotten: bool,
}

by_fingerprint!(State);

#[derive(Debug, Clone, PartialEq)]
enum Action {
    Read(usize),
    Send(usize),
    Arrive(usize),
    Answer(usize),
    LoseAnswers(usize),
    StrayArrives,
    Forget,
    Mend,
}

impl State {
    fn fingerprint(&self) -> impl Hash + Debug + PartialEq {
        let untagged = |request: &Request| Request { tag: 0, ..*request };
        let relay = |Relay { window, producer, sent }: &Relay| {
            (
                window.fingerprint(),
                *producer,
                sent.iter().map(|(request, answer)| (untagged(request), *answer)).collect::<Vec<_>>(),
            )
        };
        let flags = [self.is_dead, self.is_mended, self.is_reordered, self.has_lost_answer, self.has_forgotten];
        let broker =
            (self.stray.iter().map(untagged).collect::<Vec<_>>(), self.next_sequences.clone(), self.highest_stored);
        (self.relays.iter().map(relay).collect::<Vec<_>>(), self.settled, flags, broker)
    }

    /// A relay that has stalled for long enough to be forgotten sees that on its clock.
    fn now(&self, variant: Variant) -> Instant {
        *START + PIPELINE_IDLE_LIMIT * u32::from(self.has_forgotten && variant != Variant::TrustsOldAcknowledgement)
    }

    fn give_up(&mut self, at: usize) {
        let Relay { window, producer, sent } = &mut self.relays[at];
        let Some(&(first, _)) = sent.front() else { return };
        if first.mode == SendMode::Pipelined {
            window.break_pipelines();
            *producer = None;
        } else {
            window.defer(first.tag, RetriableError::NoAnswer, false);
            window.resume();
        }
        self.stray.extend(sent.drain(..).filter(|(_, answer)| answer.is_none()).map(|(request, _)| request));
    }
}

impl Pipelines {
    fn store(&self, state: &mut State, Request { row, sequence, .. }: Request) -> bool {
        let has_gap = sequence
            .is_some_and(|(producer, number)| state.next_sequences.get(&producer).is_some_and(|&next| next != number));
        if has_gap || row == self.too_large && !state.is_mended {
            return false;
        }
        state.next_sequences.extend(sequence.map(|(producer, number)| (producer, number + 1)));
        state.is_reordered |= row > state.highest_stored + 1;
        state.highest_stored = state.highest_stored.max(row);
        true
    }

    fn read(&self, state: &mut State, at: usize) {
        let (now, window) = (state.now(self.variant), &mut state.relays[at].window);
        state.is_dead |= !window.start_round().refusals.is_empty() && !state.is_mended;
        let end = if state.is_dead { self.too_large } else { self.rows + 1 };
        let unread = (state.settled + 1..end).filter(|&id| window.entries().all(|entry| entry.row.identity.id != id));
        window.load(0, unread.map(|id| row(id, 1)).collect());
        if self.variant == Variant::SkipsFirstAcknowledgement {
            window.open_idle_pipelines(now);
        }
    }

    fn send(&self, state: &mut State, at: usize) {
        let (now, Relay { window, producer, sent }) = (state.now(self.variant), &mut state.relays[at]);
        while let Some((tag, entry, mode)) = window.next_to_send(now) {
            let sequence = (mode == SendMode::Pipelined).then(|| {
                // A name that depends on nothing else keeps the states few.
                let unused = (0..).map(|n| 2 * n + at as u8).find(|name| state.producers & 1 << name == 0).unwrap();
                let (name, next) = producer.get_or_insert((unused, 0));
                (state.producers, *next) = (state.producers | 1 << *name, *next + 1);
                (*name, *next - 1)
            });
            sent.push_back((Request { tag, row: entry.row.identity.id, mode, sequence }, None));
        }
    }

    fn answer(&self, state: &mut State, at: usize) -> Option<()> {
        let (now, Relay { window, sent, .. }) = (state.now(self.variant), &mut state.relays[at]);
        let &(Request { tag, row, mode, .. }, is_stored) = sent.front()?;
        match (is_stored?, mode) {
            (true, _) => state.settled = state.settled.max(window.acknowledged(tag, now).map(|_| row)?),
            (false, SendMode::Pipelined) => {
                state.give_up(at);
                return Some(());
            }
            (false, SendMode::Batched) => window.resend_alone(tag),
            (false, SendMode::Alone) => window.refused(tag, RefusalReason::Row(String::new())),
        }
        sent.pop_front().map(drop)
    }
}

impl Model for Pipelines {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        let mut relay = Relay::default();
        (relay.window.pipeline_limits.most_in_flight, relay.window.pipeline_limits.fewest_rows) = (3, 2);
        vec![State { relays: vec![relay; self.relays], ..State::default() }]
    }

    fn actions(&self, _: &State, actions: &mut Vec<Action>) {
        let of_a_relay = [Action::Read, Action::Send, Action::Arrive, Action::Answer, Action::LoseAnswers];
        actions.extend((0..self.relays).flat_map(|at| of_a_relay.map(|action| action(at))));
        actions.extend([Action::StrayArrives, Action::Forget, Action::Mend]);
    }

    fn next_state(&self, before: &State, action: Action) -> Option<State> {
        let is_possible = match action {
            Action::Read(at) => before.relays[at].window.entries().count() == 0,
            Action::Send(at) => before.relays[at].window.entries().count() > before.relays[at].sent.len(),
            Action::Arrive(at) => before.relays[at].sent.iter().any(|(_, answer)| answer.is_none()),
            Action::Answer(at) => before.relays[at].sent.front().is_some_and(|(_, answer)| answer.is_some()),
            Action::LoseAnswers(at) => !before.has_lost_answer && !before.relays[at].sent.is_empty(),
            Action::StrayArrives => !before.stray.is_empty(),
            // No request or answer is under way for as long as a broker remembers.
            Action::Forget => {
                !before.has_forgotten && before.stray.is_empty() && before.relays.iter().all(|it| it.sent.is_empty())
            }
            Action::Mend => before.is_dead,
        };
        let mut state = is_possible.then(|| before.clone())?;
        match action {
            Action::Read(at) => self.read(&mut state, at),
            Action::Send(at) => self.send(&mut state, at),
            Action::Arrive(at) => {
                let next = state.relays[at].sent.iter().position(|(_, answer)| answer.is_none())?;
                let request = state.relays[at].sent[next].0;
                state.relays[at].sent[next].1 = Some(self.store(&mut state, request));
            }
            Action::Answer(at) => self.answer(&mut state, at)?,
            Action::LoseAnswers(at) => {
                state.has_lost_answer = true;
                state.give_up(at);
            }
            Action::StrayArrives => drop(state.stray.pop_front().map(|request| self.store(&mut state, request))),
            Action::Forget => (state.has_forgotten, state.next_sequences) = (true, BTreeMap::new()),
            Action::Mend => (state.is_dead, state.is_mended) = (false, true),
        }
        Some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(IN_ORDER, |_, state: &State| !state.is_reordered),
            Property::always("only stored rows are settled", |_, state: &State| state.settled <= state.highest_stored),
            Property::sometimes("all rows are settled", |model: &Self, state: &State| state.settled == model.rows),
            Property::sometimes("several rows are in flight", |_, state: &State| state.relays[0].sent.len() > 1),
        ]
    }
}

#[test]
fn no_row_passes_a_refused_one_wherever_that_stands() {
    let cases = [(1, 5), (2, 3)]
        .into_iter()
        .flat_map(|(relays, rows)| (1..=rows).map(move |too_large| (relays, rows, too_large)));
    for (relays, rows, too_large) in cases {
        Pipelines { rows, too_large, relays, variant: Variant::Sound }.checker().spawn_bfs().join().assert_properties();
    }
}

#[test]
fn a_pipeline_that_skips_its_first_acknowledgement_or_trusts_an_old_one_reorders() {
    for (variant, too_large) in [(Variant::SkipsFirstAcknowledgement, 1), (Variant::TrustsOldAcknowledgement, 2)] {
        Pipelines { rows: 3, too_large, relays: 1, variant }
            .checker()
            .spawn_bfs()
            .join()
            .assert_any_discovery(IN_ORDER);
    }
}
