//! Reads what a run has left in the tables, the topic and the sinks.

use std::time::Duration;

use rdkafka::Message;
use tokio::time::{Instant, sleep};

use crate::checker::{DeadLetter, Effect, History, Posting, Record};
use crate::consumer::ALERT_MARK;
use crate::database::Database;
use crate::ledger::{GROUPS, TOPIC};
use crate::stage::Stage;
use crate::support::{kafka, variable};

/// After this long without progress, whatever is unfinished is left to the checker.
const STUCK_AFTER: Duration = Duration::from_secs(90);

pub async fn rows<D: Database>(sql: &str) -> Vec<Vec<String>> {
    D::rows(&variable(D::VARIABLE), sql).await.unwrap_or_else(|error| panic!("{sql}: {error:?}"))
}

pub async fn count<D: Database>(from: &str) -> i64 {
    number(&rows::<D>(&format!("SELECT count(*) FROM {from}")).await[0][0])
}

fn number(text: &str) -> i64 {
    text.parse().unwrap_or_else(|_| panic!("`{text}` is not a number"))
}

/// Waits until no event, record, queued message or alert is left. Returns `false` if work is stuck.
pub async fn until_quiet<D: Database>() -> bool {
    let (mut last, mut changed) = (Vec::new(), Instant::now());
    while changed.elapsed() < STUCK_AFTER {
        let mut left = vec![count::<D>("oncebox_outbox").await];
        for group in GROUPS {
            left.push(kafka::lag(group, TOPIC).await);
        }
        left.push(count::<D>("oncebox_queue").await);
        left.push(count::<D>("oncebox_alert WHERE delivered_at IS NULL").await);
        if left.iter().all(|&count| count == 0) {
            return true;
        }
        if left != last {
            (last, changed) = (left, Instant::now());
        }
        sleep(Duration::from_secs(1)).await;
    }
    println!("stuck with these outbox rows, lags, queue rows and alerts: {last:?}");
    false
}

pub async fn read<D: Database>(stage: &Stage) -> History {
    let posting = |row: Vec<String>| {
        let [id, account, amount, fate] = std::array::from_fn(|column| number(&row[column]));
        Posting { id, account, amount, fate: fate.into() }
    };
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
    let charged = "SELECT message_id FROM oncebox_outbox WHERE attempts > 0
                   UNION ALL SELECT message_id FROM oncebox_outbox_archive WHERE attempts > 0";
    let postings = rows::<D>("SELECT id, account, amount, fate FROM posting ORDER BY account, seq").await;
    let mut history = History {
        postings: postings.into_iter().map(posting).collect(),
        records: records.await,
        charged_by_relay: rows::<D>(charged).await.iter().map(|row| number(&row[0])).collect(),
        complaints: stage.complaints.lock().unwrap().clone(),
        ..History::default()
    };
    let logs: String = stage.players.values().filter_map(|player| std::fs::read_to_string(&player.log).ok()).collect();
    for (group, outcomes) in GROUPS.iter().zip(&mut history.consumers) {
        let select = async |what: &str, order: &str| {
            rows::<D>(&format!("SELECT {what} WHERE consumer = '{group}' {order}")).await
        };
        for row in select("posting, attempt, failed FROM effect", "ORDER BY seq").await {
            let attempt = (row[2] == "0").then(|| number(&row[1]) as u32);
            outcomes.effects.push(Effect { posting: number(&row[0]), attempt });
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
