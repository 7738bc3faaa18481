//! Tests each promise against what the tables and the topic hold. No I/O, and nothing of oncebox's.
//!
//! A failover loses the primary's last commits. The checker reads them from the old primary, and
//! allows only what no outbox could prevent:
//!
//! - A lost posting may be in the topic or not, since a relay may have sent it before the loss.
//! - It has no order with the postings that the new primary took, since a relay may still be sending
//!   it, and the new primary has no row that would hold them back.
//! - Events and alerts may be sent again, as after any other fault.
//!
//! Everything else must hold on the new primary as if nothing had been lost. A lost posting that is in
//! the topic counts as any other, so it takes effect once, with its attempts, in the topic's order.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use crate::alert_rules::{self, Timeline};
use crate::flow_rules::{self, HandlerRun};
use crate::ledger::{ATTEMPTS, FACTOR, Fate, GROUPS, MODULUS};
use crate::timer_rules::{self, Timers};

#[derive(Debug, Clone, Default)]
pub struct History {
    /// The postings that the database holds in the end, in each account's order.
    pub postings: Vec<Posting>,
    /// The topic, in each partition's order.
    pub records: Vec<Record>,
    /// One for each of [`GROUPS`].
    pub consumers: [Outcomes; 2],
    /// The events that a relay counted an attempt against.
    pub refused_by_kafka: Vec<i64>,
    /// Processes that ended by themselves, or would not end.
    pub process_errors: Vec<String>,
    pub lost: Lost,
    pub timeline: Timeline,
    pub burst_without_faults: Option<Burst>,
    pub timers: Timers,
}

/// Many postings to one account, and postings to others that committed right after them.
#[derive(Debug, Clone)]
pub struct Burst {
    /// The posting in its middle, which no neighbour may wait for.
    pub midpoint: i64,
    pub neighbours: Vec<i64>,
}

/// What the old primary holds after a failover. It is empty if there was none.
#[derive(Debug, Clone, Default)]
pub struct Lost {
    /// Those that were lost and those that were not, in each account's order.
    pub old_primarys_postings: Vec<Posting>,
    /// How many effects of each of [`GROUPS`] the standby lacked.
    pub effects: [usize; 2],
}

impl History {
    pub fn published(&self) -> HashSet<i64> {
        self.records.iter().map(|record| record.id).collect()
    }

    pub fn lost_postings(&self) -> Vec<&Posting> {
        let kept: HashSet<_> = self.postings.iter().map(|posting| posting.id).collect();
        self.lost.old_primarys_postings.iter().filter(|posting| !kept.contains(&posting.id)).collect()
    }
}

#[derive(Debug, Clone)]
pub struct Posting {
    pub id: i64,
    pub account: i64,
    pub amount: i64,
    pub fate: Fate,
}

#[derive(Debug, Clone)]
pub struct Record {
    pub id: i64,
    pub account: i64,
    pub partition: i32,
    pub offset: i64,
    pub payload: Vec<u8>,
}

#[derive(Debug, Clone, Default)]
pub struct Outcomes {
    /// Oldest first.
    pub effects: Vec<Effect>,
    pub balances: HashMap<i64, i64>,
    pub dead_letters: HashMap<i64, DeadLetter>,
    pub alerted: HashSet<i64>,
    pub runs: Vec<HandlerRun>,
}

#[derive(Debug, Clone, Copy)]
pub struct Effect {
    pub posting: i64,
    /// `None` for a FAIL mark.
    pub attempt: Option<u32>,
}

#[derive(Debug, Clone)]
pub struct DeadLetter {
    pub attempts: u32,
    pub payload: Vec<u8>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    Atomic,
    Once,
    InOrder,
    OutageIsFree,
    BadIsBounded,
    NothingIsSilent,
    PauseHolds,
}

#[derive(Debug)]
pub struct Violation {
    pub promise: Promise,
    pub account: Option<i64>,
    pub what: String,
}

struct Checker<'h> {
    history: &'h History,
    /// The postings that either primary committed, by id.
    committed: HashMap<i64, &'h Posting>,
    violations: Vec<Violation>,
}

pub fn check(history: &History) -> Vec<Violation> {
    let (lost, published) = (history.lost_postings(), history.published());
    let committed = history.postings.iter().chain(lost.iter().copied()).map(|posting| (posting.id, posting)).collect();
    let violations = [alert_rules::check(history), flow_rules::check(history), timer_rules::check(&history.timers)];
    let mut checker = Checker { history, committed, violations: violations.into_iter().flatten().collect() };
    let (payloads, in_the_topic) = checker.check_topic();
    checker.check_that_no_lost_posting_was_skipped(&lost, &published);
    let lost_and_published = lost.iter().copied().filter(|posting| published.contains(&posting.id));
    let due: Vec<_> = history.postings.iter().chain(lost_and_published).collect();
    let due_ids: HashSet<_> = due.iter().map(|posting| posting.id).collect();
    for (group, outcomes) in GROUPS.iter().zip(&history.consumers) {
        checker.check_order(group, outcomes.effects.iter().map(|effect| effect.posting), in_the_topic.iter().copied());
        checker.check_balances(group, outcomes);
        checker.check_that_neighbours_moved(group, outcomes);
        let mut effects = HashMap::<_, Vec<_>>::new();
        for effect in &outcomes.effects {
            effects.entry(effect.posting).or_default().push(effect.attempt);
        }
        for posting in &due {
            let effects = effects.remove(&posting.id).unwrap_or_default();
            for (promise, what) in judge(posting, &effects, outcomes, payloads.get(&posting.id).copied()) {
                checker.report(promise, Some(posting.account), format!("{group}: posting {} {what}", posting.id));
            }
        }
        let strays = outcomes.dead_letters.keys().filter(|id| !due_ids.contains(id));
        for id in effects.keys().chain(strays).collect::<Vec<_>>() {
            checker.report(Promise::Atomic, None, format!("{group}: posting {id} was consumed, and never published"));
        }
    }
    for id in &history.refused_by_kafka {
        let posting = checker.committed.get(id).copied();
        if posting.is_none_or(|posting| posting.fate != Fate::Oversized) {
            let what = format!("a relay counted an attempt against posting {id}");
            checker.report(Promise::OutageIsFree, posting.map(|posting| posting.account), what);
        }
    }
    history.process_errors.iter().for_each(|what| checker.report(Promise::OutageIsFree, None, what.clone()));
    checker.violations
}

impl<'h> Checker<'h> {
    fn report(&mut self, promise: Promise, account: Option<i64>, what: String) {
        self.violations.push(Violation { promise, account, what });
    }

    /// Returns each event's bytes, and the ids in the order in which they first appear.
    fn check_topic(&mut self) -> (HashMap<i64, &'h [u8]>, Vec<i64>) {
        let (history, mut payloads, mut firsts) = (self.history, HashMap::new(), Vec::new());
        for Record { id, account, payload, .. } in &history.records {
            if !self.committed.contains_key(id) {
                self.report(Promise::Atomic, Some(*account), format!("posting {id} is published, and never committed"));
            } else if let Some(earlier) = payloads.insert(*id, &payload[..]) {
                if earlier != payload {
                    self.report(
                        Promise::Atomic,
                        Some(*account),
                        format!("posting {id} is published again with other bytes"),
                    );
                }
            } else {
                firsts.push(*id);
            }
        }
        for Posting { id, account, .. } in history.postings.iter().filter(|posting| !payloads.contains_key(&posting.id))
        {
            self.report(Promise::Atomic, Some(*account), format!("posting {id} committed, and is not published"));
        }
        for postings in [&history.postings, &history.lost.old_primarys_postings] {
            self.check_order("the topic", firsts.iter().copied(), postings.iter().map(|posting| posting.id));
        }
        (payloads, firsts)
    }

    /// A relay sends an event only after those before it, so a loss can only cut an account's events short.
    fn check_that_no_lost_posting_was_skipped(&mut self, lost: &[&Posting], published: &HashSet<i64>) {
        let mut unpublished = HashMap::new();
        for Posting { id, account, .. } in lost {
            if !published.contains(id) {
                unpublished.insert(account, id);
            } else if let Some(earlier) = unpublished.get(account) {
                self.report(
                    Promise::InOrder,
                    Some(*account),
                    format!("the topic: posting {id} came without {earlier}"),
                );
            }
        }
    }

    /// Each account's `ids` must come as in `order`. A repeat, or an id that `order` lacks, is left to other checks.
    fn check_order(&mut self, whose: &str, ids: impl Iterator<Item = i64>, order: impl Iterator<Item = i64>) {
        let places: HashMap<i64, usize> = order.zip(0..).collect();
        let (mut latest, mut seen) = (HashMap::new(), HashSet::new());
        for id in ids.filter(|id| places.contains_key(id) && seen.insert(*id)) {
            let account = self.committed[&id].account;
            if let Some(later) = latest.insert(account, id).filter(|before| places[before] > places[&id]) {
                self.report(Promise::InOrder, Some(account), format!("{whose}: posting {id} came after {later}"));
            }
        }
    }

    fn check_that_neighbours_moved(&mut self, group: &str, outcomes: &Outcomes) {
        let Some(Burst { midpoint, neighbours }) = &self.history.burst_without_faults else { return };
        let after_midpoint = outcomes.effects.iter().map(|effect| effect.posting).skip_while(|id| id != midpoint);
        for id in after_midpoint.filter(|id| neighbours.contains(id)) {
            let what = format!("{group}: posting {id} waited for half of another account's burst");
            self.report(Promise::InOrder, self.committed.get(&id).map(|posting| posting.account), what);
        }
    }

    /// The effects are checked against the postings, and the balances against the effects.
    fn check_balances(&mut self, group: &str, outcomes: &Outcomes) {
        let mut expected = HashMap::new();
        let applied = outcomes.effects.iter().filter(|effect| effect.attempt.is_some());
        for &&Posting { account, amount, .. } in applied.filter_map(|effect| self.committed.get(&effect.posting)) {
            let total = expected.entry(account).or_insert(0);
            *total = (*total * FACTOR + amount) % MODULUS;
        }
        for account in expected.keys().chain(outcomes.balances.keys()).collect::<HashSet<_>>() {
            let total = outcomes.balances.get(account).unwrap_or(&0);
            let expected = expected.get(account).unwrap_or(&0);
            if total != expected {
                let what = format!("{group}: the balance is {total}, and its effects make {expected}");
                self.report(Promise::Once, Some(*account), what);
            }
        }
    }
}

/// What is wrong with the way that one consumer ended one posting.
fn judge(
    posting: &Posting,
    effects: &[Option<u32>],
    outcomes: &Outcomes,
    published: Option<&[u8]>,
) -> Vec<(Promise, String)> {
    let letter = outcomes.dead_letters.get(&posting.id);
    let due_attempts = match posting.fate {
        Fate::Fails(times) => ATTEMPTS.min(times + 1),
        Fate::Invalid | Fate::Oversized | Fate::Slow => 1,
        Fate::Garbled => 0,
    };
    let is_good = matches!(posting.fate, Fate::Fails(..ATTEMPTS) | Fate::Oversized | Fate::Slow);
    let attempts = match (effects, letter) {
        (&[Some(attempt)], None) if is_good => attempt,
        ([None], Some(letter)) => letter.attempts,
        ([], Some(letter)) if posting.fate == Fate::Garbled => letter.attempts,
        _ => return vec![(Promise::Once, format!("has the effects {effects:?} and the dead letter {letter:?}"))],
    };
    let mut wrongs = Vec::new();
    if is_good && letter.is_some() {
        wrongs.push((Promise::OutageIsFree, "is a dead letter, and its handler would have succeeded".to_owned()));
    } else if attempts != due_attempts {
        let promise = if is_good { Promise::OutageIsFree } else { Promise::BadIsBounded };
        wrongs.push((promise, format!("used {attempts} attempts, not {due_attempts}")));
    }
    if letter.is_some_and(|letter| Some(&letter.payload[..]) != published) {
        wrongs.push((Promise::BadIsBounded, "is a dead letter with other bytes than were published".to_owned()));
    }
    if letter.is_some() && !outcomes.alerted.contains(&posting.id) {
        wrongs.push((Promise::BadIsBounded, "is a dead letter with no alert".to_owned()));
    }
    wrongs
}

/// One line for each posting of the account: where it was published, and what came of it.
pub fn story(history: &History, account: i64) -> String {
    let mut lines = Vec::new();
    let mut line_of = HashMap::new();
    let kept = history.postings.iter().map(|posting| (posting, ""));
    let all = kept.chain(history.lost_postings().into_iter().map(|posting| (posting, " (lost)")));
    for (Posting { id, amount, fate, .. }, remark) in all.filter(|(posting, _)| posting.account == account) {
        line_of.insert(*id, lines.len());
        lines.push(format!("{id:>20} {amount:>5} {fate:?}{remark}"));
    }
    let mut note = |id, text: String| line_of.get(&id).map(|&line| write!(lines[line], " | {text}"));
    for record in &history.records {
        note(record.id, format!("at {}/{}", record.partition, record.offset));
    }
    for (group, outcomes) in GROUPS.iter().zip(&history.consumers) {
        for (turn, effect) in outcomes.effects.iter().filter(|effect| line_of.contains_key(&effect.posting)).enumerate()
        {
            let what = effect.attempt.map_or("FAIL".to_owned(), |attempt| format!("attempt {attempt}"));
            note(effect.posting, format!("{group} #{turn} {what}"));
        }
        for (id, letter) in &outcomes.dead_letters {
            note(*id, format!("{group} dead letter after {}", letter.attempts));
        }
    }
    lines.join("\n")
}
