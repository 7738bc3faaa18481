//! How soon an event reaches a consumer, and what a relay costs while there is none.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use diesel::connection::{InstrumentationEvent, set_default_instrumentation};
use diesel_async::{AsyncConnection, SimpleAsyncConnection};
use oncebox::{Outbox, Settings};

use crate::common::feed::{ARCHIVING, Feed, OURS};
use crate::common::peers;
use crate::common::registrations::Registrations;
use crate::common::table::Target::AtMost;
use crate::common::table::{Samples, Table, Target};
use crate::common::tap::Tap;
use crate::cost::Cost;
use crate::dialect;

const LONG_BACKLOG: u64 = 1_000_000;
const IDLE_TIME: Duration = Duration::from_secs(60);

static STATEMENTS: AtomicUsize = AtomicUsize::new(0);

/// One runs after the other, since the database would decode oncebox's log for Debezium too.
pub async fn steady(table: &mut Table, rounds: usize) {
    let measure = async |mut feed: Feed| {
        feed.world.rows(dialect::CHECKPOINT).await;
        // Debezium's JIT has yet to see small transactions.
        feed.latencies(2).await;
        let figures = paced(&mut feed, rounds, 0).await;
        feed.finish().await;
        figures
    };
    let [p50, p99, cpu] = measure(Feed::ours(ARCHIVING).await).await;
    let (debezium, _files) = peers::debezium(peers::FOR_THROUGHPUT).await;
    let [their_p50, their_p99, their_cpu] = measure(debezium).await;
    let (work, name) = ("The database's CPU at a steady 500/s, with the INSERTs", "Debezium at 5 ms");
    table.compare(work, "% of a core", &cpu, (name, &their_cpu), AtMost(1.3));
    table.compare("INSERT to receipt at a steady 500/s, p50", " ms", &p50, (name, &their_p50), AtMost(0.75));
    table.compare("INSERT to receipt at a steady 500/s, p99", " ms", &p99, (name, &their_p99), Target::None);
    for interval in ["1", "50"] {
        let variables = [ARCHIVING, ("ONCEBOX_OUTBOX__BUSY_POLL_INTERVAL_MS", interval)];
        let [p50, _, cpu] = measure(Feed::new(OURS).await.relayed(1, &variables).await).await;
        let work = format!("Polling every {interval} ms: the database's CPU");
        table.compare(&work, "% of a core", &cpu, (name, &their_cpu), Target::None);
        let work = format!("Polling every {interval} ms: INSERT to receipt, p50");
        table.compare(&work, " ms", &p50, (name, &their_p50), Target::None);
    }
}

pub async fn measure(table: &mut Table, rounds: usize) {
    let mut ours = Feed::ours(ARCHIVING).await;
    let [p50, p99, _] = paced(&mut ours, rounds, LONG_BACKLOG).await;
    ours.finish().await;
    let [effect_p50, effect_p99] = {
        let mut work = Registrations::new(256).await;
        work.end_to_end(work.default_settings()).await
    };

    let (mut debezium, _files) = peers::debezium(peers::FOR_LATENCY).await;
    // Its JIT has yet to see small transactions.
    debezium.latencies(2).await;
    let [their_p50, their_p99, _] = paced(&mut debezium, rounds, LONG_BACKLOG).await;
    let (work, name) = ("INSERT to receipt at 500/s just after a drain", "Debezium at 1 ms");
    table.compare(&format!("{work}, p50"), " ms", &p50, (name, &their_p50), Target::None);
    table.compare(&format!("{work}, p99"), " ms", &p99, (name, &their_p99), AtMost(1.0));
    table.state("`enqueue` to effect at 500/s, p50", " ms", &effect_p50, Target::None);
    table.state("`enqueue` to effect at 500/s, p99", " ms", &effect_p99, Target::None);
    after_idling(table, rounds, &mut debezium).await;
    debezium.finish().await;
}

/// The p50, the p99 and the database's share of a core, each round just after it has drained `backlog` rows.
async fn paced(feed: &mut Feed, rounds: usize, backlog: u64) -> [Samples; 3] {
    let mut all = [(); 3].map(|()| Samples::default());
    for _ in 0..rounds {
        feed.drain(backlog).await;
        // The connection stays open, since its time is counted nowhere while its process ends.
        let (tap, mut conn) = (Tap::open(feed).await, feed.world.connect().await);
        let (before, started) = (Cost::so_far(&feed.world).await.cpu_micros, Instant::now());
        let latencies = feed.write_paced(&mut conn, &tap).await;
        let cpu = (Cost::so_far(&feed.world).await.cpu_micros - before) / 1e4 / started.elapsed().as_secs_f64();
        let figures = [latencies.median(), latencies.quantile(0.99), cpu];
        all.iter_mut().zip(figures).for_each(|(samples, figure)| samples.0.push(figure));
    }
    all
}

/// Both rest through the same minutes, and take turns in going first.
async fn after_idling(table: &mut Table, rounds: usize, debezium: &mut Feed) {
    let (mut ours, idler) = (Feed::new(OURS).await, Feed::ours(ARCHIVING).await);
    let (mut our_conn, mut their_conn) = (ours.world.connect().await, debezium.world.connect().await);
    set_default_instrumentation(|| Some(Box::new(count_statements))).unwrap();
    let relay = ours.world.relay(Settings::builder().env().set("database.url", &ours.world.database.url)).await;
    let (outbox, our_tap, their_tap) =
        (Outbox::raw(&ours.world.topic).unwrap(), Tap::open(&ours).await, Tap::open(debezium).await);
    let mut our_turn = async || {
        let (key, payload) = ours.next_payload();
        our_conn.transaction(async |conn| outbox.enqueue(conn, key, &payload.into_bytes()).await).await.unwrap();
        our_tap.until(ours.count).await.median()
    };
    let mut their_turn = async || {
        let insert = debezium.next_insert();
        their_conn.transaction(async |conn| conn.batch_execute(&insert).await).await.unwrap();
        their_tap.until(debezium.count).await.median()
    };
    our_turn().await;

    let [mut our_times, mut their_times, mut cpu, mut statements] = [(); 4].map(|()| Samples::default());
    let used = || (crate::common::cpu_micros(&idler.relays[0].id().to_string()), STATEMENTS.load(Ordering::Relaxed));
    for round in 0..rounds {
        // A relay takes 8 s to slow down.
        tokio::time::sleep(IDLE_TIME / 6).await;
        let (before, started) = (used(), Instant::now());
        tokio::time::sleep(IDLE_TIME - IDLE_TIME / 6).await;
        let (after, seconds) = (used(), started.elapsed().as_secs_f64());
        cpu.0.push((after.0 - before.0) / 1e4 / seconds);
        statements.0.push((after.1 - before.1) as f64 / seconds);
        if round % 2 == 1 {
            their_times.0.push(their_turn().await);
        }
        our_times.0.push(our_turn().await);
        if round % 2 == 0 {
            their_times.0.push(their_turn().await);
        }
    }
    relay.stop().await;
    set_default_instrumentation(|| None).unwrap();
    table.compare("The first event after an idle minute", " ms", &our_times, ("Debezium", &their_times), AtMost(1.0));
    table.state("An idle relay's CPU", "% of a core", &cpu, AtMost(1.0));
    table.state("An idle relay's statements", "/s", &statements, AtMost(10.0));
}

fn count_statements(event: InstrumentationEvent<'_>) {
    if let InstrumentationEvent::StartQuery { query, .. } = event {
        STATEMENTS.fetch_add(query.to_string().split(';').count(), Ordering::Relaxed);
    }
}
