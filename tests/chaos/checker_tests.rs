//! The fault run's checker can fail: each test breaks one promise in a history that keeps them all.

#[allow(dead_code, reason = "the fault run uses the rest")]
mod checker;
#[allow(dead_code, reason = "the fault run uses the rest")]
mod ledger;

use checker::Promise::{self, *};
use checker::{DeadLetter, Effect, History, Outcomes, Posting, Record, check, story};
use ledger::{ATTEMPTS, Fate};

const ACCOUNT: i64 = 7;

fn record(id: i64) -> Record {
    Record { id, account: ACCOUNT, partition: 0, offset: id, payload: vec![id as u8] }
}

/// Postings 1 and 2 succeed, 3 fails for ever, and 4 cannot be read. Posting 1 is published twice.
fn sound() -> History {
    let fates = [Fate::Fails(0), Fate::Fails(2), Fate::Fails(ATTEMPTS), Fate::Garbled];
    let letter = |id: i64, attempts| (id, DeadLetter { attempts, payload: record(id).payload });
    let outcomes = Outcomes {
        effects: [(1, Some(1)), (2, Some(3)), (3, None)].map(|(posting, attempt)| Effect { posting, attempt }).into(),
        balances: [(ACCOUNT, 10 * 31 + 20), (8, 0)].into(),
        dead_letters: [letter(3, ATTEMPTS), letter(4, 0)].into(),
        alerted: [3, 4].into(),
    };
    History {
        postings: (1..).zip(fates).map(|(id, fate)| Posting { id, account: ACCOUNT, amount: 10 * id, fate }).collect(),
        records: [1, 2, 1, 3, 4].map(record).into(),
        consumers: [outcomes.clone(), outcomes],
        ..History::default()
    }
}

#[track_caller]
fn assert_breaks(promise: Promise, finding: &str, damage: impl FnOnce(&mut History)) {
    let mut history = sound();
    damage(&mut history);
    let violations = check(&history);
    assert!(violations.iter().any(|found| found.promise == promise && found.what.contains(finding)), "{violations:#?}");
}

#[test]
fn a_sound_history_passes_and_can_be_told() {
    assert!(check(&sound()).is_empty(), "{:#?}", check(&sound()));
    let story = story(&sound(), ACCOUNT);
    assert!(
        story.lines().nth(1).unwrap().ends_with("Fails(2) | at 0/2 | ledger #1 attempt 3 | audit #1 attempt 3"),
        "{story}"
    );
}

#[test]
fn a_lost_or_uncommitted_event_is_not_atomic() {
    assert_breaks(Atomic, "2 committed, and is not published", |history| {
        history.records.retain(|record| record.id != 2)
    });
    assert_breaks(Atomic, "9 is published, and never committed", |history| history.records.push(record(9)));
    assert_breaks(Atomic, "with other bytes", |history| history.records[2].payload.push(0));
    assert_breaks(Atomic, "9 was consumed", |history| {
        history.consumers[0].dead_letters.insert(9, DeadLetter { attempts: 1, payload: Vec::new() });
    });
    let phantom = Effect { posting: 9, attempt: Some(1) };
    assert_breaks(Atomic, "9 was consumed", |history| history.consumers[1].effects.push(phantom));
}

#[test]
fn two_effects_none_or_an_effect_beside_a_fail_mark_is_not_once() {
    assert_breaks(Once, "the balance is 0", |history| history.consumers[1].balances.clear());
    for (posting, attempt) in [(1, Some(1)), (1, None), (3, None), (3, Some(1))] {
        let extra = Effect { posting, attempt };
        assert_breaks(Once, &format!("audit: posting {posting} has"), |history| {
            history.consumers[1].effects.push(extra)
        });
    }
    for (place, posting) in [(0, 1), (2, 3)] {
        assert_breaks(Once, &format!("posting {posting} has the effects []"), |history| {
            history.consumers[0].effects.remove(place);
        });
    }
    assert_breaks(Once, "the balance is 5", |history| history.consumers[0].balances.extend([(8, 5)]));
}

#[test]
fn an_overtaken_record_or_effect_is_out_of_order() {
    assert_breaks(InOrder, "the topic: posting 1 came after 2", |history| drop(history.records.remove(0)));
    assert_breaks(InOrder, "ledger: posting 2 came after 3", |history| history.consumers[0].effects.swap(1, 2));
}

#[test]
fn an_attempt_that_no_handler_caused_or_a_restart_is_a_cost_of_an_outage() {
    assert_breaks(OutageIsFree, "used 2 attempts, not 1", |history| history.consumers[0].effects[0].attempt = Some(2));
    assert_breaks(OutageIsFree, "would have succeeded", |history| history.postings[2].fate = Fate::Fails(0));
    assert_breaks(OutageIsFree, "a relay counted", |history| history.charged_by_relay.push(1));
    assert_breaks(OutageIsFree, "ended", |history| history.complaints.push("a relay ended".to_owned()));
}

#[test]
fn extra_attempts_changed_bytes_or_no_alert_leave_a_bad_message_unbounded() {
    fn letter(history: &mut History) -> &mut DeadLetter {
        history.consumers[0].dead_letters.get_mut(&3).unwrap()
    }
    assert_breaks(BadIsBounded, "used 5 attempts", |history| letter(history).attempts += 1);
    assert_breaks(BadIsBounded, "other bytes", |history| letter(history).payload.push(0));
    assert_breaks(BadIsBounded, "no alert", |history| history.consumers[1].alerted.clear());
}
