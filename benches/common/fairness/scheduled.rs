//! How late scheduled events are, and what many of them cost the others: when they wait, and when they fall due at once.

use std::time::{Duration, SystemTime};

use oncebox::{Entry, Outbox};
use tokio::time::sleep;

use super::scene::Scene;
use super::{QUIET_TIME, epoch_micros};
use crate::common::cpu_micros;
use crate::common::feed::{ARCHIVING, DELETING, Feed, OURS};
use crate::common::table::Target::{AtLeast, AtMost};
use crate::common::table::{Samples, Table, Target};
use crate::database::NOW;
use crate::dialect;
use crate::support::process::cli;
use crate::support::world::World;

const BURST: u64 = 100_000;
const WAITING: u64 = 10_000_000;
const IDLE_TIME: Duration = Duration::from_secs(30);

pub async fn measure(table: &mut Table, rounds: usize) {
    let scene = Scene::new().await;
    report_lateness(table, "200 scheduled events a second", &lateness(&scene, 2000, 5).await);
    let others = [(); 2].map(|()| scene.world.start(cli().arg("relay")));
    scene.world.until_rows("SELECT count(DISTINCT relay_id) FROM oncebox_lane", &["3"]).await;
    // So far apart that each relay polls its outbox slowly in between.
    report_lateness(table, "One in 2 s, with three relays", &lateness(&scene, 20, 2000).await);
    drop((others, scene));
    bursts(table, rounds).await;
    waiting(table, rounds).await;
}

/// Schedules `count` events `pace_ms` apart, from outside the relay's process. Each has a delay of up to a second.
async fn lateness(scene: &Scene, count: usize, pace_ms: u64) -> Samples {
    let (outbox, conn) = (Outbox::json(&scene.topics[0]).unwrap(), &mut scene.world.connect().await);
    let (began, mut pace) = (epoch_micros(), tokio::time::interval(Duration::from_millis(pace_ms)));
    for key in 0..count {
        pace.tick().await;
        let due = epoch_micros() + fastrand::i64(0..1_000_000);
        let due_at = SystemTime::UNIX_EPOCH + Duration::from_micros(due.unsigned_abs());
        outbox.enqueue_entry(conn, Entry::new(&due).key(key.to_string()).due_at(due_at)).await.unwrap();
    }
    // Reading the topic again and again would take the relay's core.
    sleep(Duration::from_millis(1500)).await;
    let lateness = scene.delays(began, count).await;
    assert!(lateness.quantile(0.0) > -1.0, "an event was early");
    lateness
}

fn report_lateness(table: &mut Table, work: &str, lateness: &Samples) {
    table.state(&format!("{work}: late by, p50"), " ms", &lateness.median().into(), Target::None);
    table.state(
        &format!("The latest of those {}", lateness.0.len()),
        " ms",
        &lateness.quantile(1.0).into(),
        AtMost(500.0),
    );
}

async fn bursts(table: &mut Table, rounds: usize) {
    for (how, retention) in [("deleting", DELETING), ("archiving", ARCHIVING)] {
        let (mut feed, mut ours, mut plain) = (Feed::ours(retention).await, Samples::default(), Samples::default());
        feed.drain(BURST).await;
        for _ in 0..rounds {
            ours.0.push(feed.drain_scheduled(BURST).await);
            plain.0.push(feed.drain(BURST).await);
        }
        feed.finish().await;
        table.compare(&format!("100,000 due at one instant, {how}"), "/s", &ours, ("plain", &plain), AtLeast(0.5));
    }
    let (scene, mut delays) = (Scene::new().await, Samples::default());
    for round in 0..rounds as u64 {
        schedule(&scene.world, &scene.topics[0], (round * BURST, BURST), NOW, 248).await;
        let drain = async {
            scene.world.until_rows("SELECT id FROM oncebox_scheduled ORDER BY id DESC LIMIT 1", &[]).await;
            sleep(Duration::from_millis(300)).await;
        };
        delays.0.extend(scene.delays_during(drain).await.0);
    }
    table.state("Ordinary events beside such a burst, p50", " ms", &delays.median().into(), Target::None);
    table.state(&format!("The worst of those {}", delays.0.len()), " ms", &delays.quantile(1.0).into(), AtMost(1000.0));
}

async fn waiting(table: &mut Table, rounds: usize) {
    let scene = Scene::new().await;
    let idle_percent = async || {
        sleep(QUIET_TIME).await;
        let (relay, before) = (scene.relay.id().to_string(), cpu_micros(&scene.relay.id().to_string()));
        sleep(IDLE_TIME).await;
        Samples::from((cpu_micros(&relay) - before) / IDLE_TIME.as_micros() as f64 * 100.0)
    };
    let (idle_before, quiet) = (idle_percent().await, scene.delays_during(sleep(QUIET_TIME)).await);
    for first in (0..WAITING).step_by(BURST as usize) {
        schedule(&scene.world, &scene.topics[0], (first, BURST), "'2999-01-01'", 0).await;
    }
    scene.world.rows(dialect::SETTLE_SCHEDULED).await;
    scene.world.rows(dialect::CHECKPOINT).await;
    table.compare(
        "Ten million waiting: an idle relay's CPU",
        "%",
        &idle_percent().await,
        ("none", &idle_before),
        Target::None,
    );
    let (p50, quiet) = (scene.delays_during(sleep(QUIET_TIME)).await.median().into(), quiet.median().into());
    table.compare("Ordinary events beside them, p50", " ms", &p50, ("none", &quiet), Target::None);
    report_lateness(table, "200 scheduled events a second beside them", &lateness(&scene, 2000, 5).await);

    let Scene { relay, mut world, .. } = scene;
    relay.terminate().await;
    // A new topic, and the tables that have those events.
    let mut beside = Feed::new(OURS).await;
    std::mem::swap(&mut beside.world.database, &mut world.database);
    let (mut beside, mut plain) = (beside.relayed(1, &[ARCHIVING]).await, Feed::ours(ARCHIVING).await);
    let mut rates = [Samples::default(), Samples::default()];
    for _ in 0..rounds {
        rates[0].0.push(beside.drain(dialect::BACKLOG).await);
        rates[1].0.push(plain.drain(dialect::BACKLOG).await);
    }
    table.compare("A drain beside them", "/s", &rates[0], ("none", &rates[1]), AtLeast(0.9));
}

/// Each event's payload is its number, a colon and the padding.
async fn schedule(world: &World, topic: &str, (first, count): (u64, u64), due_at: &str, padding: usize) {
    let padding: String = (0..padding).map(|_| fastrand::alphanumeric()).collect();
    let (key, payload) = (dialect::bytes("concat(n)"), dialect::bytes(&format!("concat(n, ':{padding}')")));
    let rows = format!(
        "SELECT '{topic}', {key}, {payload}, lpad(concat(n), 36, '0'), {due_at} FROM {}",
        dialect::numbers(first, count)
    );
    world
        .rows(&format!("INSERT INTO oncebox_scheduled (topic, message_key, payload, message_id, due_at) {rows}"))
        .await;
}
