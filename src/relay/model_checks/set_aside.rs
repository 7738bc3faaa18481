//! Checks that no row is overtaken, or left where no reader finds it. A relay reads a table in which rows commit, are
//! refused, are set aside and come back, while its readers split and end.
//!
//! Each read works on a snapshot, and its writes follow later or fail. A rival may set aside or bring back
//! any row, as one that has lost its lease could, or publish a key's oldest row, as release 0.1.0 would.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::hash::Hash;

use stateright::{Checker, Model, Property};

use super::{START, by_fingerprint, row};
use crate::kafka::Tag;
use crate::relay::read::{Readers, SortedRows};
use crate::relay::send::{ReaderId, Window};
use crate::relay::settle::RefusalReason;
use crate::settings::OutboxSettings;
use crate::store::outbox::pending::PendingRow;
use crate::store::outbox::poll::{ReadResult, TableState};

const IN_ORDER: &str = "each key's rows first appear in order";
/// The key of each row, whose id is its position from 1.
const KEYS: [u8; 5] = [1, 1, 1, 2, 1];

#[derive(Clone, Copy, PartialEq)]
enum Variant {
    Sound,
    PassesSetAsideRows,
    NeverLooksBack,
}

struct SetAside {
    has_floor: bool,
    variant: Variant,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Stored {
    InPlace,
    Dead,
    SetAside,
    BroughtBack,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
enum Statement {
    #[default]
    None,
    Read {
        reader: ReaderId,
        rows: Vec<PendingRow>,
        held_from: Vec<(i64, i64)>,
        top: Option<i64>,
        cut_at: Option<i64>,
    },
    SetAside(Vec<i64>),
}

#[derive(Clone)]
struct State {
    table: BTreeMap<i64, Stored>,
    committed: i64,
    published: Vec<i64>,
    is_reordered: bool,
    window: Window,
    readers: Readers,
    in_flight: BTreeMap<i64, Tag>,
    statement: Statement,
    has_refused: bool,
    was_disturbed: bool,
}

by_fingerprint!(State);

#[derive(Debug, Clone, PartialEq)]
enum Action {
    Commit,
    BeginRead(ReaderId),
    EndStatement,
    FailStatement,
    Acknowledge(i64),
    Refuse(i64),
    Retry(i64),
    BringBack(i64),
    RivalSetsAside(i64),
    RivalBringsBack(i64),
    RivalPublishes(i64),
}

fn key_of(id: i64) -> u8 {
    KEYS[id as usize - 1]
}

impl State {
    fn fingerprint(&self) -> impl Hash + Debug + PartialEq {
        let reader = |id| (self.readers.filter(id).only_keys, self.readers.floor(id));
        let readers: Vec<_> = self.readers.ids().map(reader).collect();
        let mut statement = self.statement.clone();
        if let Statement::Read { reader, .. } = &mut statement {
            *reader = self.readers.ids().position(|id| id == *reader).unwrap() as ReaderId;
        }
        let relay = (self.window.fingerprint(), readers, self.readers.proof.clone(), statement);
        (
            self.table.clone(),
            self.committed,
            self.published.clone(),
            relay,
            [self.is_reordered, self.has_refused, self.was_disturbed],
        )
    }

    fn earlier_of_key(&self, id: i64) -> impl Iterator<Item = (i64, Stored)> {
        self.table
            .range(..id)
            .map(|(&id, &stored)| (id, stored))
            .filter(move |&(earlier, _)| key_of(earlier) == key_of(id))
    }

    fn is_in_memory(&self, id: i64) -> bool {
        self.window.entries().any(|entry| entry.row.identity.id == id)
    }

    fn publish(&mut self, id: i64) {
        self.is_reordered |= (1..id).any(|earlier| key_of(earlier) == key_of(id) && !self.published.contains(&earlier));
        if let Err(at) = self.published.binary_search(&id) {
            self.published.insert(at, id);
        }
        self.table.remove(&id);
    }

    fn send(&mut self) {
        while let Some((tag, entry, _)) = self.window.next_to_send(*START) {
            self.in_flight.insert(entry.row.identity.id, tag);
        }
    }

    /// Whether some reader would find the row, once the floors have fallen to the dropped rows.
    fn is_within_reach(&self, id: i64) -> bool {
        let looks_back =
            self.window.clone().start_round().dropped.iter().any(|row| key_of(row.id) == key_of(id) && row.id <= id);
        let mut readers = self.readers.ids().filter(|&reader| self.readers.filter(reader).may_have(key_of(id).into()));
        readers.next().is_some_and(|reader| looks_back || self.readers.floor(reader) < id) && readers.next().is_none()
    }
}

impl SetAside {
    fn begin_read(&self, state: &mut State, reader: ReaderId) {
        let round = state.window.start_round();
        if self.variant != Variant::NeverLooksBack {
            state.readers.lower_floors_to_dropped(&round.dropped);
        }
        for refusal in round.refusals {
            state.table.entry(refusal.row.id).and_modify(|stored| *stored = Stored::Dead);
        }
        let (filter, floor) = (state.readers.filter(reader), state.readers.floor(reader));
        let is_found = |&(&id, &stored): &(&i64, &Stored)| {
            let is_walked = stored == Stored::BroughtBack || stored == Stored::InPlace && id > floor;
            is_walked && filter.may_have(key_of(id).into()) && !state.is_in_memory(id)
        };
        let limit = state.readers.rows_per_read(reader, &state.window) as usize;
        let rows: Vec<_> =
            state.table.iter().filter(is_found).take(limit).map(|(&id, _)| row(id, key_of(id))).collect();
        let holds = |stored| {
            stored == Stored::Dead || stored == Stored::SetAside && self.variant != Variant::PassesSetAsideRows
        };
        // The lowest of a key comes last, and so counts.
        let held_from = state
            .table
            .iter()
            .rev()
            .filter(|&(_, &stored)| holds(stored))
            .map(|(&id, _)| (key_of(id).into(), id))
            .collect();
        let top = state.table.keys().last().copied().filter(|&top| self.has_floor && top > floor);
        let cut_at = rows.get(limit - 1).map(|last| last.identity.id);
        state.statement = Statement::Read { reader, rows, held_from, top, cut_at };
    }

    fn end_statement(&self, state: &mut State) {
        match std::mem::take(&mut state.statement) {
            Statement::Read { reader, rows, held_from, top, cut_at } => {
                let found = ReadResult {
                    table: TableState { top, ..TableState::default() },
                    rows,
                    held_from: held_from.into_iter().collect(),
                };
                assert!(state.readers.note_read(reader, &found.table, cut_at, *START));
                let SortedRows { to_send, to_set_aside } = SortedRows::new(found, &state.window);
                let unsendable: Vec<_> = to_set_aside.iter().map(|row| (row.topic.clone(), row.key_hash)).collect();
                let sent = to_send.len();
                state.window.load(reader, to_send);
                state.readers.rebalance(reader, sent, &unsendable, &mut state.window);
                state.readers.proof.note_writers(Vec::new());
                if !to_set_aside.is_empty() {
                    state.statement = Statement::SetAside(to_set_aside.iter().map(|row| row.identity.id).collect());
                }
            }
            Statement::SetAside(ids) => {
                state.table.iter_mut().filter(|(id, _)| ids.contains(id)).for_each(|(_, it)| *it = Stored::SetAside)
            }
            Statement::None => {}
        }
    }

    /// MySQL's rows come back in place, and one that is retried needs no bringing back.
    fn or_in_place(&self, stored: Stored) -> Stored {
        if self.has_floor { stored } else { Stored::InPlace }
    }
}

impl Model for SetAside {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        let mut readers = Readers::new(&OutboxSettings { batch_size: 2, ..OutboxSettings::default() }, *START);
        readers.fewest_crowding_rows = 2;
        vec![State {
            table: (1..=3).map(|id| (id, Stored::InPlace)).collect(),
            committed: 3,
            published: Vec::new(),
            is_reordered: false,
            window: Window::default(),
            readers,
            in_flight: BTreeMap::new(),
            statement: Statement::None,
            has_refused: false,
            was_disturbed: false,
        }]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        actions.extend((state.committed < KEYS.len() as i64).then_some(Action::Commit));
        if state.statement == Statement::None {
            actions.extend(
                state.readers.next_reads(&state.window).into_iter().map(|(reader, _)| Action::BeginRead(reader)),
            );
        } else {
            actions.push(Action::EndStatement);
            actions.extend((!state.was_disturbed).then_some(Action::FailStatement));
        }
        for &id in state.in_flight.keys() {
            actions.push(Action::Acknowledge(id));
            actions.extend((!state.has_refused).then_some(Action::Refuse(id)));
        }
        for (&id, &stored) in &state.table {
            let is_first_that_waits =
                state.earlier_of_key(id).all(|(_, it)| matches!(it, Stored::InPlace | Stored::BroughtBack));
            match stored {
                Stored::Dead => actions.push(Action::Retry(id)),
                Stored::SetAside if is_first_that_waits => actions.push(Action::BringBack(id)),
                _ if state.was_disturbed => {}
                Stored::SetAside => actions.push(Action::RivalBringsBack(id)),
                Stored::InPlace | Stored::BroughtBack => actions.push(Action::RivalSetsAside(id)),
            }
            let may_publish = !state.was_disturbed && stored != Stored::Dead && state.earlier_of_key(id).count() == 0;
            actions.extend(may_publish.then_some(Action::RivalPublishes(id)));
        }
    }

    fn next_state(&self, before: &State, action: Action) -> Option<State> {
        use Action::*;
        let mut state = before.clone();
        state.was_disturbed |=
            matches!(action, FailStatement | RivalSetsAside(_) | RivalBringsBack(_) | RivalPublishes(_));
        match action {
            Commit => {
                state.committed += 1;
                state.table.insert(state.committed, Stored::InPlace);
            }
            BeginRead(reader) => self.begin_read(&mut state, reader),
            EndStatement => self.end_statement(&mut state),
            FailStatement => {
                state.statement = Statement::None;
                state.readers.start_over();
            }
            Acknowledge(id) => {
                state.window.acknowledged(state.in_flight.remove(&id)?, *START);
                state.publish(id);
            }
            Refuse(id) => {
                state.has_refused = true;
                state.window.refused(state.in_flight.remove(&id)?, RefusalReason::Row(String::new()));
            }
            Retry(id) => drop(state.table.insert(id, self.or_in_place(Stored::SetAside))),
            BringBack(id) | RivalBringsBack(id) => drop(state.table.insert(id, self.or_in_place(Stored::BroughtBack))),
            RivalSetsAside(id) => drop(state.table.insert(id, Stored::SetAside)),
            RivalPublishes(id) => state.publish(id),
        }
        state.send();
        Some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(IN_ORDER, |_, state: &State| !state.is_reordered),
            Property::always("no row is out of every reader's reach", |_, state: &State| {
                let mut in_place = state.table.iter().filter(|&(_, &stored)| stored == Stored::InPlace);
                matches!(state.statement, Statement::SetAside(_))
                    || in_place.all(|(&id, _)| state.is_in_memory(id) || state.is_within_reach(id))
            }),
            Property::sometimes("all is published after a refusal", |_, state: &State| {
                state.has_refused && state.published.len() == KEYS.len()
            }),
            Property::sometimes("a key has a reader of its own", |_, state: &State| state.readers.has_others()),
        ]
    }
}

#[test]
fn no_row_is_overtaken_or_out_of_reach_with_a_floor_and_without() {
    for has_floor in [true, false] {
        SetAside { has_floor, variant: Variant::Sound }.checker().spawn_bfs().join().assert_properties();
    }
}

#[test]
fn a_read_that_passes_set_aside_rows_or_never_looks_back_reorders() {
    for variant in [Variant::PassesSetAsideRows, Variant::NeverLooksBack] {
        let until_found = stateright::HasDiscoveries::AnyOf([IN_ORDER].into());
        SetAside { has_floor: true, variant }
            .checker()
            .finish_when(until_found)
            .spawn_bfs()
            .join()
            .assert_any_discovery(IN_ORDER);
    }
}
