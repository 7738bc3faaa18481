//! The fault run's checker can fail: each test breaks one promise in a history that keeps them all.

mod alert_rules;
#[allow(dead_code, reason = "the fault run uses the rest")]
mod checker;
mod flow_rules;
#[allow(dead_code, reason = "the fault run uses the rest")]
mod ledger;
mod timer_rules;

use std::time::Duration;

use alert_rules::{ALERT_WITHIN, Alert, Standstill, Timeline};
use checker::Promise::{self, *};
use checker::{Burst, DeadLetter, Effect, History, Lost, Outcomes, Posting, Record, check, story};
use flow_rules::{HandlerRun, Period};
use ledger::{ATTEMPTS, Fate};
use timer_rules::{Fired, State, Timer, Timers};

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
        runs: Vec::new(),
    };
    History {
        postings: (1..).zip(fates).map(|(id, fate)| Posting { id, account: ACCOUNT, amount: 10 * id, fate }).collect(),
        records: [1, 2, 1, 3, 4].map(record).into(),
        consumers: [outcomes.clone(), outcomes],
        ..History::default()
    }
}

fn alert(seconds: u64, process: &str, kind: &str, consumer: Option<&str>) -> Alert {
    let (process, kind, consumer) = (process.to_owned(), kind.to_owned(), consumer.map(str::to_owned));
    Alert { at: Duration::from_secs(seconds), process, kind, consumer, count: 1, detail: String::new() }
}

/// [`sound`], with faults from 10 s on: a relay is cut off, `audit` is away, and at 50 s comes a failover.
///
/// It loses effects of `ledger` and the postings 5 to 7, of which 7 is never published. The new primary
/// takes posting 8, which reaches the topic between 5 and 6.
fn troubled() -> History {
    let posting = |id| Posting { id, account: ACCOUNT, amount: 1, fate: Fate::Fails(0) };
    let mut history = sound();
    let old_primarys_postings = [history.postings.clone(), [5, 6, 7].map(posting).into()].concat();
    history.lost = Lost { old_primarys_postings, effects: [2, 0] };
    history.postings.push(posting(8));
    for id in [5, 8, 6] {
        history.records.push(record(id));
        for outcomes in &mut history.consumers {
            outcomes.effects.push(Effect { posting: id, attempt: Some(1) });
            outcomes.balances.entry(ACCOUNT).and_modify(|total| *total = *total * 31 + 1);
        }
    }
    let (from, until) = (Duration::from_secs(10), Duration::from_secs(40));
    history.timeline = Timeline {
        first_fault: Some(from),
        standstills: vec![
            Standstill { consumer: None, reporter: Some("relay-0".to_owned()), from, until },
            Standstill { consumer: Some("audit".to_owned()), reporter: None, from, until },
        ],
        failover: Some(Duration::from_secs(50)),
        alerts: vec![
            alert(15, "relay-0", "stalled", None),
            alert(16, "relay-1", "consumer-not-running", Some("audit")),
            alert(52, "consumer-0", "database-rewound", Some("ledger")),
            alert(2, "consumer-0", "dead-letter", Some("ledger")),
        ],
        ..Timeline::default()
    };
    history
}

#[track_caller]
fn assert_breaks(promise: Promise, finding: &str, damage: impl FnOnce(&mut History)) {
    assert_breaks_in(sound(), promise, finding, damage);
}

#[track_caller]
fn assert_breaks_in(mut history: History, promise: Promise, finding: &str, damage: impl FnOnce(&mut History)) {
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
    assert_breaks(OutageIsFree, "a relay counted", |history| history.refused_by_kafka.push(1));
    assert_breaks(OutageIsFree, "ended", |history| history.process_errors.push("a relay ended".to_owned()));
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

#[test]
fn a_history_with_a_failover_and_its_alerts_passes() {
    assert!(check(&troubled()).is_empty(), "{:#?}", check(&troubled()));
    assert!(story(&troubled(), ACCOUNT).ends_with("7     1 Fails(0) (lost)"));
}

#[test]
fn a_failover_excuses_no_effect_that_is_missing_doubled_or_invented() {
    let effect = |posting| Effect { posting, attempt: Some(1) };
    for posting in [1, 5] {
        assert_breaks_in(troubled(), Once, &format!("posting {posting} has the effects []"), |history| {
            history.consumers[0].effects.retain(|effect| effect.posting != posting);
        });
    }
    assert_breaks_in(troubled(), Once, "posting 5 has", |history| history.consumers[0].effects.push(effect(5)));
    assert_breaks_in(troubled(), Atomic, "7 was consumed", |history| history.consumers[0].effects.push(effect(7)));
    assert_breaks_in(troubled(), Atomic, "9 is published, and never", |history| history.records.push(record(9)));
    assert_breaks_in(troubled(), Atomic, "8 committed, and is not published", |history| {
        history.records.retain(|record| record.id != 8)
    });
}

#[test]
fn lost_postings_keep_their_order_and_take_effect_in_that_of_the_topic() {
    assert_breaks_in(troubled(), InOrder, "the topic: posting 5 came after 6", |history| history.records.swap(5, 7));
    assert_breaks_in(troubled(), InOrder, "the topic: posting 4 came after 5", |history| history.records.swap(4, 5));
    assert_breaks_in(troubled(), InOrder, "6 came without 5", |history| drop(history.records.remove(5)));
    assert_breaks_in(troubled(), InOrder, "audit: posting 8 came after 6", |history| {
        history.consumers[1].effects.swap(4, 5)
    });
}

#[test]
fn a_loss_or_a_standstill_without_its_own_alert_in_time_is_silent() {
    let mistakes: [fn(&mut Alert); 3] = [
        |alert| alert.kind = "dead-letter".to_owned(),
        |alert| alert.consumer = Some("another".to_owned()),
        |alert| alert.at = Duration::from_secs(9),
    ];
    for (place, finding) in ["the relays stood still", "audit stood still", "ledger lost 2"].into_iter().enumerate() {
        for mistake in mistakes {
            assert_breaks_in(troubled(), NothingIsSilent, finding, |it| mistake(&mut it.timeline.alerts[place]));
        }
    }
    assert_breaks_in(troubled(), NothingIsSilent, "the relays stood still", |it| {
        it.timeline.alerts[0].at += ALERT_WITHIN
    });
    assert_breaks_in(troubled(), NothingIsSilent, "the relays stood still", |history| {
        history.timeline.alerts[0].process = "relay-2".to_owned();
    });
    assert_breaks_in(troubled(), NothingIsSilent, "audit lost 1", |history| history.lost.effects[1] = 1);
}

#[test]
fn an_alert_without_its_cause_is_a_false_alarm() {
    for kind in ["stalled", "consumer-not-running", "database-rewound", "backlog"] {
        let add_at = |seconds| move |it: &mut History| it.timeline.alerts.push(alert(seconds, "relay-0", kind, None));
        assert_breaks(NothingIsSilent, "has no cause", add_at(60));
        assert_breaks_in(troubled(), NothingIsSilent, "has no cause", add_at(9));
    }
    for (seconds, kind) in [(49, "database-rewound"), (60, "partitions-changed"), (20, "other")] {
        assert_breaks_in(troubled(), NothingIsSilent, "has no cause", |history| {
            history.timeline.alerts.push(alert(seconds, "consumer-0", kind, Some("ledger")));
        });
    }
    assert_breaks_in(troubled(), NothingIsSilent, "the other alert", |history| {
        history.timeline.upgraded = Some(Duration::from_secs(19));
        history.timeline.alerts.push(alert(20, "relay-0", "other", None));
    });
    assert_breaks(NothingIsSilent, "1 has an alert, and is no dead letter", |it| it.consumers[0].alerted.extend([1]));
}

#[test]
fn a_neighbour_may_not_wait_for_half_of_a_burst() {
    let with_burst = |midpoint, neighbour| Some(Burst { midpoint, neighbours: vec![neighbour] });
    assert!(check(&History { burst_without_faults: with_burst(2, 1), ..sound() }).is_empty());
    assert_breaks(InOrder, "waited for half", |history| history.burst_without_faults = with_burst(1, 2));
}

#[test]
fn only_an_oversized_posting_may_be_refused_and_alert_for_that() {
    let refuse = |history: &mut History| {
        history.refused_by_kafka.push(1);
        history.timeline.alerts.push(alert(1, "relay-0", "dead-outbox-row", None));
    };
    assert_breaks(NothingIsSilent, "dead-outbox-row", refuse);
    let mut history = sound();
    history.postings[0].fate = Fate::Oversized;
    refuse(&mut history);
    assert!(check(&history).is_empty());
}

/// Timers 1 to 4 share a key and are due in that order, but 2 was cancelled, and 3 was moved behind 4.
fn with_timers() -> History {
    let timers = [(1, 10, State::TooLate), (2, 20, State::Cancelled), (3, 50, State::Moved), (4, 40, State::Scheduled)];
    let timer =
        |(id, due_ms, state)| Timer { id, key: 9, due_ms, state, outbox_rows: (state != State::Cancelled).into() };
    let records = [fired(1, 10), fired(4, 40), fired(1, 10), fired(3, 50)].into();
    History { timers: Timers { stored: timers.map(timer).into(), records, ..Timers::default() }, ..sound() }
}

fn fired(id: i64, due_ms: i64) -> Fired {
    Fired { id, due_ms, enqueued_ms: due_ms }
}

#[test]
fn a_scheduled_event_may_not_be_lost_early_doubled_out_of_order_or_published_once_cancelled() {
    assert!(check(&with_timers()).is_empty(), "{:#?}", check(&with_timers()));
    let breaks = |promise, finding, damage: fn(&mut Timers)| {
        assert_breaks_in(with_timers(), promise, finding, |history| damage(&mut history.timers));
    };
    breaks(Atomic, "timer 3 is due, and is not published", |timers| _ = timers.records.pop());
    breaks(Atomic, "timer 1 is 1 ms early", |timers| timers.records[0].enqueued_ms -= 1);
    breaks(Atomic, "timer 2 is published", |timers| timers.records.push(fired(2, 20)));
    breaks(Atomic, "timer 3 is published", |timers| timers.records.push(fired(3, 30)));
    breaks(Atomic, "timer 8 is published", |timers| timers.records.push(fired(8, 80)));
    breaks(Once, "entered the outbox 2 times", |timers| timers.stored[0].outbox_rows = 2);
    breaks(InOrder, "timer 1 came after 4", |timers| timers.records.swap(0, 1));
}

#[test]
fn a_failover_excuses_a_cancelled_event_only_if_the_old_primary_had_moved_it() {
    for outbox_rows in [0, 1] {
        let mut history = with_timers();
        history.timers.records.push(fired(2, 20));
        history.timers.on_old_primary.push(Timer { id: 2, key: 9, due_ms: 20, state: State::Scheduled, outbox_rows });
        assert_eq!(check(&history).len(), 1 - outbox_rows);
    }
}

#[test]
fn no_handler_of_a_paused_group_may_start_unless_a_fault_has_hidden_the_pause() {
    let period = |group, from, until| Period { group, time: Duration::from_secs(from)..Duration::from_secs(until) };
    let breaks = |group: usize, second, blind: Option<Period>| {
        let mut history = sound();
        (history.timeline.pauses, history.timeline.blind) = (vec![period(Some(0), 20, 30)], Vec::from_iter(blind));
        let run = HandlerRun { posting: 1, started: Duration::from_secs(second), attempt: 1, together: 1 };
        history.consumers[group].runs.push(run);
        check(&history).iter().any(|violation| violation.promise == PauseHolds)
    };
    assert_eq!(
        [breaks(0, 21, None), breaks(0, 25, None), breaks(1, 25, None), breaks(0, 31, None)],
        [false, true, false, false]
    );
    let faults = [period(None, 10, 19), period(Some(1), 10, 25), period(Some(0), 1, 5), period(Some(0), 26, 28)];
    assert_eq!(faults.map(|fault| breaks(0, 25, Some(fault))), [false, true, true, true]);
}

#[test]
fn a_bulk_handler_may_get_neither_too_many_messages_nor_one_that_has_failed() {
    for (attempt, together) in [(1, ledger::BATCH_SIZE + 1), (2, 2)] {
        let run = HandlerRun { posting: 1, started: Duration::ZERO, attempt, together };
        assert_breaks(BadIsBounded, "ran among", |history| history.consumers[1].runs.push(run));
    }
}
