//! Drives the queue's real decisions through competing workers, crashes, outages and expired leases.
//!
//! Only the storage is simulated: a table in memory, whose writes need the fencing token as those in SQL do. It has no
//! row locks, so a worker can lose its claim at any moment.

use std::time::Duration;

use proptest::prelude::*;

use super::claim::{self, Candidate, Head, RunChoice};
use super::outcome::{self, Change, NextStep, Outcome, Rules};
use super::task::{self, Task};
use super::{Phase, Progress, RowState};
use crate::Cause;
use crate::model::retry::policy::{AfterFailure, StoredFailure};
use crate::model::retry::topics::RetryTopics;

const DELAYS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];
const LEASE: Duration = Duration::from_secs(15);
const MAX_CRASHES: u32 = 3;
/// In each of the two phases, one for each attempt and one for each crash.
const MOST_CLAIMS: usize = 2 * (DELAYS.len() + 1 + MAX_CRASHES as usize);

/// A message's row, and what has happened to it.
#[derive(Default)]
struct Message {
    progress: Progress,
    token: Option<String>,
    due_at: Duration,
    /// None of the user's functions ever succeeds for it.
    is_bad: bool,
    claims: usize,
    releases: usize,
    failures: Vec<AfterFailure>,
    forwarded_to: Vec<String>,
    endings: Vec<Ending>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Ending {
    Effect,
    Marked,
    Unmarked,
}

/// What a worker is in the middle of. A number is an index into [`Queue::messages`].
#[derive(Default)]
enum Worker {
    #[default]
    Idle,
    SawDueHead(usize),
    Claimed {
        at: usize,
        token: String,
        progress: Progress,
        success: Outcome<'static>,
    },
    InRun {
        rows: std::ops::Range<usize>,
        token: String,
    },
}

/// How a function of the user's ends.
#[derive(Debug, Clone, Copy)]
enum Answer {
    Success,
    Error,
    PermanentError,
    Outage,
}

#[derive(Debug, Clone, Copy)]
enum Action {
    /// The worker does the next thing. If that is an attempt, it ends like this.
    Advance(Answer),
    Crash,
    Wait(Duration),
}

/// The queue of one key.
struct Queue<'a> {
    rules: Rules<'a>,
    messages: Vec<Message>,
    now: Duration,
    tokens: usize,
}

impl Queue<'_> {
    fn has_row(&self, at: usize) -> bool {
        let stays = |ending: &Ending| *ending != Ending::Effect && self.rules.dead_letter_holds_key;
        self.messages[at].endings.iter().all(stays)
    }

    fn rows(&self) -> impl Iterator<Item = (usize, RowState)> {
        self.messages.iter().enumerate().filter(|(at, _)| self.has_row(*at)).map(|(at, message)| {
            let Progress { phase, attempts, crashes, .. } = message.progress;
            let due_in = message.due_at.checked_sub(self.now).filter(|wait| !wait.is_zero());
            let (is_dead, token) = (!message.endings.is_empty(), message.token.clone());
            (at, RowState { is_dead, phase, attempts, crashes, due_in, token })
        })
    }

    fn new_token(&mut self) -> String {
        self.tokens += 1;
        self.tokens.to_string()
    }

    fn advance(&mut self, worker: Worker, answer: Answer) -> Worker {
        match worker {
            Worker::Idle => self.look(),
            Worker::SawDueHead(at) => self.start(at),
            Worker::Claimed { at, token, progress, success } => {
                let failure = self.failure(at, answer);
                let outcome = match (answer, &failure) {
                    (Answer::Outage, _) => Outcome::Outage,
                    (_, Some(failure)) => Outcome::Failed { failure, own_key: None },
                    (_, None) => success,
                };
                self.store(at, &token, &progress, outcome);
                Worker::Idle
            }
            Worker::InRun { rows, token } => self.advance_run(rows, token, answer),
        }
    }

    fn failure(&self, at: usize, answer: Answer) -> Option<StoredFailure> {
        match answer {
            Answer::PermanentError => Some(StoredFailure::Final { cause: Cause::Permanent, error: String::new() }),
            Answer::Success if !self.messages[at].is_bad => None,
            Answer::Outage => None,
            Answer::Success | Answer::Error => Some(StoredFailure::Retryable { error: "no".into(), wait: None }),
        }
    }

    fn look(&mut self) -> Worker {
        let head = self.rows().next().map(|(at, state)| (at, Head::of(&state)));
        let Some((at, head)) = head.filter(|(_, head)| head.is_due()) else { return Worker::Idle };
        let candidates: Vec<_> = self.rows().map(|(at, state)| Candidate { seq: at as i64, state, bytes: 1 }).collect();
        match (head == Head::Untried).then(|| claim::choose_run(&candidates, 3)) {
            Some(RunChoice::Run(run)) => {
                let (rows, token) = (at..at + run.len(), claim::run_token(self.new_token()));
                let last = &mut self.messages[rows.end - 1];
                assert_eq!(last.token, None, "a run must not overwrite a token");
                (last.token, last.due_at) = (Some(token.clone()), self.now + LEASE);
                Worker::InRun { rows, token }
            }
            Some(RunChoice::Leased(_)) => Worker::Idle,
            Some(RunChoice::HeadAlone) | None => Worker::SawDueHead(at),
        }
    }

    fn claim(&mut self, at: usize, token: &str) -> Option<Progress> {
        let (_, state) = self.rows().find(|(row, _)| *row == at)?;
        let granted = claim::grant(&state, token)?;
        let message = &mut self.messages[at];
        assert!(message.due_at <= self.now || message.token.as_deref() == Some(token), "a lease or backoff was cut");
        message.claims += 1;
        (message.progress.crashes, message.token) = (granted.crashes, Some(token.to_owned()));
        message.due_at = self.now + LEASE;
        Some(message.progress.clone())
    }

    fn start(&mut self, at: usize) -> Worker {
        let token = self.new_token();
        let Some(progress) = self.claim(at, &token) else { return Worker::Idle };
        let success = match task::choose(&progress, false, Some(()), MAX_CRASHES) {
            Task::Handler { .. } => Outcome::Handled,
            Task::DltHandler(()) => Outcome::Marked { is_readable: true },
            Task::CountFailure(failure) => {
                self.store(at, &token, &progress, Outcome::Failed { failure: &failure, own_key: None });
                return Worker::Idle;
            }
        };
        Worker::Claimed { at, token, progress, success }
    }

    fn advance_run(&mut self, rows: std::ops::Range<usize>, token: String, answer: Answer) -> Worker {
        let (at, last) = (rows.start, rows.end - 1);
        let Message { progress, token: current, endings, .. } = &self.messages[at];
        let is_unchanged =
            endings.is_empty() && *progress == Progress::default() && current.as_ref().is_none_or(|it| *it == token);
        match (answer, self.failure(at, answer)) {
            // Another worker may have changed the row between the failure and this claim.
            (_, Some(failure)) => match self.claim(at, &token) {
                Some(progress) if claim::is_run_failure_counted(&progress) => {
                    self.store(at, &token, &progress, Outcome::Outage);
                }
                Some(progress) => {
                    self.store(at, &token, &progress, Outcome::Failed { failure: &failure, own_key: None })
                }
                None => {}
            },
            (Answer::Success, None) if is_unchanged => {
                self.end(at, Ending::Effect);
                return if at == last { Worker::Idle } else { Worker::InRun { rows: at + 1..rows.end, token } };
            }
            (_, None) => {}
        }
        if self.messages[last].token.take_if(|current| *current == token).is_some() {
            self.messages[last].due_at = self.now;
        }
        Worker::Idle
    }

    fn store(&mut self, at: usize, token: &str, progress: &Progress, outcome: Outcome<'_>) {
        let decision = outcome::decide(outcome, progress, self.rules);
        let message = &mut self.messages[at];
        if message.token.take_if(|current| current == token).is_none() {
            return;
        }
        let mut is_woken = decision.next_step != NextStep::Idle;
        match decision.change {
            Change::Finish => self.end(at, Ending::Effect),
            Change::DeadLetter { mark_error, holds_key } => {
                assert_eq!(holds_key, self.rules.dead_letter_holds_key);
                message.failures.extend(mark_error.map(|_| AfterFailure::GiveUp));
                self.end(at, if mark_error.is_none() { Ending::Marked } else { Ending::Unmarked });
            }
            Change::Reschedule { retry, .. } => {
                is_woken |= retry.forward_to.is_some();
                message.failures.push(retry.after);
                message.forwarded_to.extend(retry.forward_to.map(str::to_owned));
                (message.progress, message.due_at) = (retry.progress, self.now + retry.after.wait());
            }
            Change::Release => (message.releases, message.due_at) = (message.releases + 1, self.now),
        }
        assert!(is_woken, "neither a step nor a record follows, so the key would wait for the sweeper");
    }

    fn end(&mut self, at: usize, ending: Ending) {
        assert_eq!(self.rows().next().map(|(head, _)| head), Some(at), "a message has overtaken an older one");
        self.messages[at].token = None;
        self.messages[at].endings.push(ending);
    }
}

fn check_history(message: &Message) -> Result<(), TestCaseError> {
    let Message { progress, failures, endings, .. } = message;
    prop_assert_eq!(endings.len(), 1, "one effect or one dead letter");
    prop_assert!(!message.is_bad || endings[0] == Ending::Unmarked);
    prop_assert!(message.claims - message.releases <= MOST_CLAIMS);

    let tiers = failures.iter().take_while(|after| matches!(after, AfterFailure::Retry { .. })).count();
    prop_assert_eq!(&failures[..tiers], &[0, 1].map(|tier| AfterFailure::Retry { tier, wait: DELAYS[tier] })[..tiers]);
    let mut topics = ["t-g-retry-0", "t-g-retry-1"][..tiers].to_vec();
    if endings[0] == Ending::Effect {
        prop_assert_eq!((failures.len(), progress.attempts as usize), (tiers, tiers));
    } else {
        topics.push("t-g-dlt");
        prop_assert_eq!(failures[tiers], AfterFailure::DeadLetter);
        let marks = &failures[tiers + 1..];
        let repeats = marks.iter().take_while(|after| matches!(after, AfterFailure::MarkAgain { .. })).count();
        let last = if endings[0] == Ending::Unmarked { &[AfterFailure::GiveUp][..] } else { &[] };
        prop_assert_eq!(&marks[repeats..], last);
        prop_assert_eq!(progress.attempts as usize, tiers + usize::from(progress.cause != Some(Cause::Crashed)));
    }
    prop_assert_eq!(&message.forwarded_to, &topics);
    Ok(())
}

fn action() -> impl Strategy<Value = Action> {
    prop_oneof![
        4 => Just(Action::Advance(Answer::Success)),
        5 => Just(Action::Advance(Answer::Error)),
        1 => Just(Action::Advance(Answer::PermanentError)),
        2 => Just(Action::Advance(Answer::Outage)),
        1 => Just(Action::Crash),
        1 => Just(Action::Wait(DELAYS[0])),
        2 => Just(Action::Wait(LEASE)),
    ]
}

proptest! {
    #![proptest_config(crate::seeded(512))]

    #[test]
    fn each_message_ends_once_in_order_and_in_bounded_attempts_through_competing_workers_crashes_and_outages(
        are_bad in prop::collection::vec(any::<bool>(), 1..6),
        dead_letter_holds_key in prop::bool::weighted(0.2),
        actions in prop::collection::vec((action(), 0..3_usize), 0..300),
    ) {
        let retry_topics = RetryTopics::by_convention("t", "g", DELAYS.len());
        let rules = Rules { retry_delays: &DELAYS, retry_topics: &retry_topics, dead_letter_holds_key };
        let messages = are_bad.into_iter().map(|is_bad| Message { is_bad, ..Message::default() }).collect();
        let mut queue = Queue { rules, messages, now: Duration::ZERO, tokens: 0 };
        let mut workers = <[Worker; 3]>::default();
        for (action, worker) in actions {
            match action {
                Action::Advance(answer) => workers[worker] = queue.advance(std::mem::take(&mut workers[worker]), answer),
                Action::Crash => workers[worker] = Worker::Idle,
                Action::Wait(time) => queue.now += time,
            }
        }
        // From here on every attempt kills its process, which must empty the queue too.
        for _ in 0..queue.messages.len() * MOST_CLAIMS {
            queue.now += LEASE;
            if let Worker::SawDueHead(at) = queue.look() {
                queue.start(at);
            }
        }
        let is_dead = |message: &Message| message.endings.iter().any(|ending| *ending != Ending::Effect);
        let held_from = queue.messages.iter().position(is_dead).filter(|_| dead_letter_holds_key).map(|at| at + 1);
        let (ended, held) = queue.messages.split_at(held_from.unwrap_or(queue.messages.len()));
        ended.iter().try_for_each(check_history)?;
        prop_assert!(held.iter().all(|message| message.claims == 0 && message.endings.is_empty()));
    }
}

#[test]
fn the_dlt_handler_is_skipped_if_there_is_none_or_the_message_may_be_a_duplicate() {
    let runs = |cause, redrive, dlt_handler| {
        let progress = Progress::failed(cause, String::new());
        matches!(task::choose(&progress, redrive, dlt_handler, MAX_CRASHES), Task::DltHandler(()))
    };
    assert!(runs(Cause::Permanent, false, Some(())) && !runs(Cause::Permanent, false, None));
    assert!(runs(Cause::TooOld, true, Some(())) && !runs(Cause::TooOld, false, Some(())));
}

#[test]
fn a_key_waits_for_its_retry_record_unless_the_handler_chose_the_wait_or_the_message_leaves_the_key() {
    let retry_topics = RetryTopics::by_convention("t", "g", DELAYS.len());
    let rules = Rules { retry_delays: &DELAYS, retry_topics: &retry_topics, dead_letter_holds_key: false };
    let next_step = |wait, own_key| {
        let failure = &StoredFailure::Retryable { error: String::new(), wait };
        outcome::decide(Outcome::Failed { failure, own_key }, &Progress::default(), rules).next_step
    };
    assert_eq!(
        [next_step(None, None), next_step(Some(LEASE), None), next_step(None, Some([1; 32]))],
        [NextStep::Idle, NextStep::After(LEASE), NextStep::Now]
    );
}

#[test]
fn a_run_ends_before_a_row_that_has_failed_or_is_too_large_and_yields_to_any_token() {
    let choose = |third: RowState, bytes| {
        let mut candidates = [0, 1, 2, 3].map(|seq| Candidate { seq, state: RowState::default(), bytes: 1 });
        candidates[2] = Candidate { seq: 2, state: third, bytes };
        match claim::choose_run(&candidates, 4) {
            RunChoice::Run(run) => Ok(run.len()),
            RunChoice::HeadAlone => Ok(1),
            RunChoice::Leased(lease) => Err(lease),
        }
    };
    let last_of_run = |due_in| RowState { token: Some(claim::run_token(1)), due_in, ..RowState::default() };
    assert_eq!([choose(RowState::default(), 1), choose(RowState::default(), 1 << 20)], [Ok(4), Ok(2)]);
    assert_eq!(choose(RowState { attempts: 1, ..RowState::default() }, 1), Ok(2));
    assert_eq!(choose(RowState { phase: Phase::DltHandler, ..RowState::default() }, 1), Ok(2));
    assert_eq!([choose(last_of_run(Some(LEASE)), 1), choose(last_of_run(None), 1)], [Err(LEASE), Ok(1)]);
    assert_eq!(claim::grant(&last_of_run(None), "2").map(|granted| granted.crashes), Some(0));
}
