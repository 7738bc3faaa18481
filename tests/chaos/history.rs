//! Reads what a run has left in the tables, the topic and the sinks.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use rdkafka::Message;
use tokio::time::{Instant, sleep};
use url::Url;

use crate::books::ALERT_MARK;
use crate::checker::{DeadLetter, Effect, History, Lost, Posting, Record};
use crate::database::Database;
use crate::flow_rules::HandlerRun;
use crate::ledger::{GROUPS, TIMERS_TOPIC, TOPIC};
use crate::stage::Stage;
use crate::support::kafka;
use crate::support::plain_sql::{rows, value};
use crate::timer_rules::{Fired, State, Timer, Timers};

/// After this long without progress, whatever is unfinished is left to the checker.
const STUCK_AFTER: Duration = Duration::from_secs(90);

pub async fn count(url: &Url, from: &str) -> i64 {
    number(&value(url, &format!("SELECT count(*) FROM {from}")).await)
}

fn number(text: &str) -> i64 {
    text.parse().unwrap_or_else(|_| panic!("`{text}` is not a number"))
}

/// Waits until no event, record, queued message or alert is left. Returns `false` if work is stuck.
pub async fn until_quiet(url: &Url) -> bool {
    let (mut last, mut changed) = (Vec::new(), Instant::now());
    while changed.elapsed() < STUCK_AFTER {
        let mut left = vec![count(url, "oncebox_scheduled").await, count(url, "oncebox_outbox").await];
        for group in GROUPS {
            left.push(kafka::lag(group, TOPIC).await);
        }
        left.push(count(url, "oncebox_queue").await);
        left.push(count(url, "oncebox_alert WHERE delivered_at IS NULL").await);
        if left.iter().all(|&count| count == 0) {
            return true;
        }
        if left != last {
            (last, changed) = (left, Instant::now());
        }
        sleep(Duration::from_secs(1)).await;
    }
    println!("stuck with these scheduled events, outbox rows, lags, queue rows and alerts: {last:?}");
    false
}

pub async fn read<D: Database>(stage: &Stage) -> History {
    let url = stage.database.url();
    let records = kafka::fold(TOPIC, Vec::new(), |records, record| {
        let record = record.detach();
        records.push(Record {
            id: number(&kafka::text(kafka::header(&record, "id"))),
            account: number(&kafka::text(record.key())),
            partition: record.partition(),
            offset: record.offset(),
            payload: record.payload().unwrap_or_default().to_vec(),
        });
    });
    let fired = kafka::fold(TIMERS_TOPIC, Vec::new(), |fired, record| {
        let record = record.detach();
        let [id, enqueued_ms] =
            ["id", "oncebox-enqueued-at"].map(|name| number(&kafka::text(kafka::header(&record, name))));
        fired.push(Fired { id, due_ms: number(&kafka::text(record.payload())), enqueued_ms });
    });
    let mut history = History {
        timers: Timers { stored: timers(url).await, records: fired.await, ..Timers::default() },
        postings: postings(url).await,
        records: records.await,
        refused_by_kafka: refused_by_kafka(url).await,
        process_errors: stage.process_errors.lock().unwrap().clone(),
        timeline: stage.timeline(),
        ..History::default()
    };
    if let Some(old_primary) = stage.database.restart_the_old_primary().await {
        history.lost = lost(old_primary, url).await;
        history.timers.on_old_primary = timers(old_primary).await;
        history.refused_by_kafka.extend(refused_by_kafka(old_primary).await);
    }
    let logs: String = stage.players.values().filter_map(|player| std::fs::read_to_string(&player.log).ok()).collect();
    for (group, outcomes) in GROUPS.iter().zip(&mut history.consumers) {
        let select = async |what: &str, order: &str| {
            rows(url, &format!("SELECT {what} WHERE consumer = '{group}' {order}")).await
        };
        for row in select("posting, attempt, failed, started_ms, together FROM effect", "ORDER BY seq").await {
            let attempt = (row[2] == "0").then(|| number(&row[1]) as u32);
            outcomes.effects.push(Effect { posting: number(&row[0]), attempt });
            outcomes.runs.push(HandlerRun {
                posting: number(&row[0]),
                started: stage.since_opening(number(&row[3])),
                attempt: attempt.unwrap_or(1),
                together: number(&row[4]) as usize,
            });
        }
        for row in select("account, total FROM balance", "").await {
            outcomes.balances.insert(number(&row[0]), number(&row[1]));
        }
        for row in select(&format!("message_id, attempts, {} FROM oncebox_dead_letter", D::PAYLOAD_IN_HEX), "").await {
            let letter = DeadLetter { attempts: number(&row[1]) as u32, payload: hex::decode(&row[2]).unwrap() };
            outcomes.dead_letters.insert(number(&row[0]), letter);
        }
        let mark = format!("{ALERT_MARK}{group} ");
        outcomes.alerted = logs.lines().filter_map(|line| line.split_once(&mark)?.1.parse().ok()).collect();
    }
    history
}

async fn postings(url: &Url) -> Vec<Posting> {
    let posting = |row: Vec<String>| {
        let [id, account, amount, fate] = std::array::from_fn(|column| number(&row[column]));
        Posting { id, account, amount, fate: fate.into() }
    };
    rows(url, "SELECT id, account, amount, fate FROM posting ORDER BY account, seq")
        .await
        .into_iter()
        .map(posting)
        .collect()
}

async fn timers(url: &Url) -> Vec<Timer> {
    let mut outbox_rows = HashMap::<_, usize>::new();
    for table in ["oncebox_outbox", "oncebox_outbox_archive"] {
        for row in rows(url, &format!("SELECT message_id FROM {table} WHERE topic = '{TIMERS_TOPIC}'")).await {
            *outbox_rows.entry(number(&row[0])).or_default() += 1;
        }
    }
    let timer = |row: Vec<String>| {
        let [id, key, due_ms] = std::array::from_fn(|column| number(&row[column]));
        let state = match &*row[3] {
            "scheduled" => State::Scheduled,
            "cancelled" => State::Cancelled,
            "moved" => State::Moved,
            _ => State::TooLate,
        };
        Timer { id, key, due_ms, state, outbox_rows: outbox_rows.get(&id).copied().unwrap_or(0) }
    };
    rows(url, "SELECT id, timer_key, due_ms, state FROM timer").await.into_iter().map(timer).collect()
}

async fn refused_by_kafka(url: &Url) -> Vec<i64> {
    let refused = "SELECT message_id FROM oncebox_outbox WHERE attempts > 0
                   UNION ALL SELECT message_id FROM oncebox_outbox_archive WHERE attempts > 0";
    rows(url, refused).await.iter().map(|row| number(&row[0])).collect()
}

async fn lost(old_primary: &Url, new_primary: &Url) -> Lost {
    let mut lost = Lost { old_primarys_postings: postings(old_primary).await, ..Lost::default() };
    for (group, effects) in GROUPS.iter().zip(&mut lost.effects) {
        // An effect that was made again has another `seq`.
        let select = format!("SELECT seq, posting FROM effect WHERE consumer = '{group}'");
        let kept: HashSet<_> = rows(new_primary, &select).await.into_iter().collect();
        *effects = rows(old_primary, &select).await.iter().filter(|effect| !kept.contains(*effect)).count();
    }
    lost
}
