//! How soon an event reaches a consumer, and what a relay costs while there is none.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use diesel::connection::{InstrumentationEvent, set_default_instrumentation};
use diesel_async::{AsyncConnection, SimpleAsyncConnection};
use oncebox::{Outbox, Settings};

use crate::common::feed::{ARCHIVING, Feed, OURS};
use crate::common::registrations::Registrations;
use crate::common::table::Target::AtMost;
use crate::common::table::{Samples, Table, Target};
use crate::common::tap::Tap;
use crate::cost::Cost;
use crate::peers;

const IDLE_TIME: Duration = Duration::from_secs(60);

static STATEMENTS: AtomicUsize = AtomicUsize::new(0);

pub async fn measure(table: &mut Table, rounds: usize) {
    let mut ours = Feed::ours(ARCHIVING).await;
    let [p50, p99, cpu] = after_backlogs(&mut ours, rounds).await;
    ours.finish().await;
    let [effect_p50, effect_p99] = {
        let mut work = Registrations::new(256).await;
        work.end_to_end(work.default_settings()).await
    };

    let (mut debezium, _files) = peers::debezium(peers::FOR_LATENCY).await;
    // Its JIT has yet to see small transactions.
    debezium.latencies(2).await;
    let [their_p50, their_p99, their_cpu] = after_backlogs(&mut debezium, rounds).await;
    table.compare("INSERT to receipt at 500/s, p50", " ms", &p50, ("Debezium", &their_p50), AtMost(0.75));
    table.compare("INSERT to receipt at 500/s, p99", " ms", &p99, ("Debezium", &their_p99), AtMost(1.0));
    table.compare(
        "The database's CPU in that, with the INSERTs",
        "% of a core",
        &cpu,
        ("Debezium", &their_cpu),
        Target::None,
    );
    table.state("`enqueue` to effect at 500/s, p50", " ms", &effect_p50, Target::None);
    table.state("`enqueue` to effect at 500/s, p99", " ms", &effect_p99, Target::None);
    after_idling(table, rounds, &mut debezium).await;
    debezium.finish().await;
}

/// The p50, the p99 and the database's share of a core, each round just after a million rows.
async fn after_backlogs(feed: &mut Feed, rounds: usize) -> [Samples; 3] {
    let mut all = [(); 3].map(|()| Samples::default());
    for _ in 0..rounds {
        feed.drain(1_000_000).await;
        let (before, started) = (Cost::so_far(&feed.world).await.cpu_micros, Instant::now());
        let [p50, p99] = feed.latencies(1).await;
        let cpu = (Cost::so_far(&feed.world).await.cpu_micros - before) / 1e4 / started.elapsed().as_secs_f64();
        all.iter_mut().zip([p50.median(), p99.median(), cpu]).for_each(|(samples, figure)| samples.0.push(figure));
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
