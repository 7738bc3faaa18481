//! A writer, a relay and a reader at half of what they can do, with cleanup and the example beside them.

use std::time::{Duration, Instant};

use diesel_async::SimpleAsyncConnection;
use tokio::time::interval;

use crate::common::feed::{Feed, OURS};
use crate::common::registrations::Registrations;
use crate::common::table::{Figure, Samples};
use crate::common::tap::Tap;
use crate::consumer::start_example;
use crate::database::Conn;
use crate::support::kafka;

const TICKS_PER_SECOND: u32 = 50;
const TICK: Duration = Duration::from_millis(1000 / TICKS_PER_SECOND as u64);
const PEAK_BACKLOG: u64 = 20_000;
const REGISTRATIONS_PER_TICK: u64 = 10;
/// Retention is a day at least, so rows are dated back to a minute before its end.
const ALMOST_EXPIRED: &str = "now() - interval '23:59'";
const CLEANING: [(&str, &str); 4] = [
    ("ONCEBOX_OUTBOX__CLEANUP_CRON", "*/10 * * * * *"),
    ("ONCEBOX_OUTBOX__CLEANUP_RETENTION_DAYS", "1"),
    ("ONCEBOX_INBOX__CLEANUP_RETENTION_DAYS", "1"),
    ("ONCEBOX_ALERTS__BACKLOG_AGE_MS", "172800000"),
];

pub async fn run(minutes: usize) {
    let mut feed = Feed::new(OURS).await.relayed(1, &CLEANING).await;
    let mut work = start_example(256, &CLEANING).await;
    let date_back = format!(
        "ALTER TABLE oncebox_outbox_archive ALTER sent_at SET DEFAULT {ALMOST_EXPIRED};
         ALTER TABLE oncebox_inbox ALTER updated_at SET DEFAULT {ALMOST_EXPIRED}; TRUNCATE oncebox_outbox_archive"
    );
    feed.world.rows(&date_back).await;
    work.world.rows(&date_back).await;
    kafka::configure_topic(&feed.world.topic, "retention.ms", "300000").await;
    let (tap, mut conn, mut other) = (Tap::open(&feed).await, feed.world.connect().await, work.world.connect().await);
    // The peak is that of the same work, so it is taken once cleanup has rows to remove.
    tokio::join!(peak_rate(&mut feed, &mut conn, &tap, 60), register(&mut work, &mut other, 60));
    let (peak, ()) = tokio::join!(peak_rate(&mut feed, &mut conn, &tap, 30), register(&mut work, &mut other, 30));
    let per_tick = (peak / 2.0) as u64 / u64::from(TICKS_PER_SECOND);
    println!("The peak is {} events/s.\n", Figure(peak));
    println!("| Minute | Events/s | p50 | p99 | Relay | Consumer | Pending rows | Outbox | Archive | Inbox rows |");
    println!("|---|---|---|---|---|---|---|---|---|---|");

    for minute in 1..=minutes {
        let (started, ticks, mut pending) = (Instant::now(), 60 * TICKS_PER_SECOND, Samples::default());
        let processes = [&feed.relays[0], work.consumer.as_ref().unwrap()];
        // Resets the peak of memory, which would hide growth below an earlier one.
        processes.iter().for_each(|process| std::fs::write(format!("/proc/{}/clear_refs", process.id()), "5").unwrap());
        let write_paced = async {
            let mut pace = interval(TICK);
            for tick in 0..ticks {
                pace.tick().await;
                if tick % (10 * TICKS_PER_SECOND) == 0 {
                    let count = "SELECT count(*) FROM oncebox_outbox";
                    pending.0.push(feed.world.rows(count).await[0].parse().unwrap());
                }
                write(&mut feed, &mut conn, per_tick).await;
            }
        };
        tokio::join!(write_paced, register(&mut work, &mut other, 60));
        let rate = Figure((per_tick * u64::from(ticks)) as f64 / started.elapsed().as_secs_f64());
        let latencies = tap.take();
        let [p50, p99] = [0.5, 0.99].map(|part| Figure(latencies.quantile(part)));
        let [relay, consumer] = [&feed.relays[0], work.consumer.as_ref().unwrap()].map(|process| process.peak_mib());
        let sizes = "SELECT (pg_total_relation_size('oncebox_outbox') >> 20) || ' MiB ',
                            ' ' || (pg_total_relation_size('oncebox_outbox_archive') >> 20) || ' MiB'";
        let sizes = &feed.world.rows(sizes).await[0];
        let (most, inbox) = (pending.quantile(1.0), &work.world.rows("SELECT count(*) FROM oncebox_inbox").await[0]);
        println!(
            "| {minute} | {rate} | {p50} ms | {p99} ms | {relay} MiB | {consumer} MiB | {most} | {sizes} | {inbox} |"
        );
    }
    tap.until(feed.count).await;
    work.until_done(1).await;
    println!("\nAll {} events arrived once and in order.", feed.count);
}

async fn register(work: &mut Registrations, conn: &mut Conn, seconds: u32) {
    let ticks = seconds * TICKS_PER_SECOND;
    let (mut requests, mut pace) = (work.request(REGISTRATIONS_PER_TICK * u64::from(ticks)).await, interval(TICK));
    for _ in 0..ticks {
        pace.tick().await;
        work.enqueue(conn, requests.by_ref().take(REGISTRATIONS_PER_TICK as usize)).await;
    }
}

/// Writes as fast as events come out.
async fn peak_rate(feed: &mut Feed, conn: &mut Conn, tap: &Tap, seconds: u64) -> f64 {
    let (first, started) = (feed.count, Instant::now());
    while started.elapsed() < Duration::from_secs(seconds) {
        if feed.count - tap.count() < PEAK_BACKLOG {
            write(feed, conn, 1000).await;
        } else {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
    tap.until(feed.count).await;
    (feed.count - first) as f64 / started.elapsed().as_secs_f64()
}

async fn write(feed: &mut Feed, conn: &mut Conn, count: u64) {
    let events = format!("SELECT *, {ALMOST_EXPIRED} FROM ({}) events", feed.next_events(count));
    let insert = format!("INSERT INTO oncebox_outbox (topic, message_key, payload, enqueued_at) {events}");
    conn.batch_execute(&insert).await.unwrap();
}
