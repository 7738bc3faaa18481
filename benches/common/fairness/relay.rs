//! Trouble in the outbox. A neighbour's delay runs from before its INSERT until the broker has stored it.

use std::time::{Duration, Instant};

use diesel_async::SimpleAsyncConnection;
use rdkafka::Message;
use tokio::time::sleep;

use super::scene::Scene;
use super::{QUIET_TIME, report};
use crate::common::feed::{ARCHIVING, Feed};
use crate::common::table::Target::{AtLeast, AtMost};
use crate::common::table::{Samples, Table, Target};
use crate::dialect;
use crate::support::kafka;
use crate::support::world::World;

pub const BURST: u64 = 200_000;

pub async fn measure(table: &mut Table, rounds: usize) {
    let quiet = Scene::new().await.delays_during(sleep(QUIET_TIME)).await;
    let peaks = [
        one_key(table, rounds, &quiet).await,
        missing_topic(table, &quiet).await,
        behind_a_dead_row(table, &quiet).await,
        dead_rows(table, &quiet).await,
    ];
    open_transaction(table, rounds, &quiet).await;
    table.state(
        "A relay's peak memory in this table",
        " MiB",
        &(peaks.into_iter().max().unwrap() as f64).into(),
        AtMost(64.0),
    );
}

async fn one_key(table: &mut Table, rounds: usize, quiet: &Samples) -> u64 {
    let (scene, mut rates, mut delays) = (Scene::new().await, Samples::default(), Samples::default());
    // The first round warms the relay and the broker.
    for round in 0..=rounds as u64 {
        scene.insert(&scene.topics[0], "'busy'", (round * BURST, BURST), "PENDING").await;
        let last_id = scene.world.rows("SELECT max(id) FROM oncebox_outbox").await.remove(0);
        let (began, mut took) = (Instant::now(), Duration::ZERO);
        let drain = async {
            scene.until_drained(&last_id).await;
            took = began.elapsed();
        };
        let during = scene.delays_during(drain).await;
        if round > 0 {
            delays.0.extend(during.0);
            rates.0.push(BURST as f64 / took.as_secs_f64());
        }
        scene.world.rows(dialect::CHECKPOINT).await;
    }
    let check = |next: &mut u64, record: &rdkafka::message::BorrowedMessage<'_>| {
        if let Some((number, _)) = kafka::text(record.payload()).split_once(':') {
            assert_eq!(number, next.to_string(), "an event is lost, repeated or out of order");
            *next += 1;
        }
    };
    assert_eq!(kafka::fold(&scene.topics[0], 0, check).await, (rounds as u64 + 1) * BURST);
    report(table, "200,000 rows of one key", &delays, quiet);
    table.state("The drain rate of that one key", "/s", &rates, Target::None);
    scene.relay.peak_mib()
}

async fn missing_topic(table: &mut Table, quiet: &Samples) -> u64 {
    let scene = Scene::new().await;
    let missing = format!("{}-missing", scene.world.name);
    let steadily = async {
        let mut pace = tokio::time::interval(Duration::from_millis(100));
        for tick in 0..400 {
            pace.tick().await;
            scene.insert(&missing, "concat(n)", (tick * 150, 150), "PENDING").await;
        }
    };
    report(table, "1,500 rows a second to a missing topic", &scene.delays_during(steadily).await, quiet);

    let peak = scene.relay.peak_mib();
    drop(scene);
    let scene = Scene::new().await;
    let missing = format!("{}-missing", scene.world.name);
    scene.insert(&missing, "concat(n)", (0, 50_000), "PENDING").await;
    let (began, mut took) = (Instant::now(), Duration::ZERO);
    let until_dead = async {
        scene.until_none(&format!("state = 'PENDING' AND topic = '{missing}'")).await;
        took = began.elapsed();
    };
    report(table, "50,000 rows at once to a missing topic", &scene.delays_during(until_dead).await, quiet);
    table.state("Until those 50,000 are DEAD", " s", &took.as_secs_f64().into(), Target::None);
    peak.max(scene.relay.peak_mib())
}

async fn behind_a_dead_row(table: &mut Table, quiet: &Samples) -> u64 {
    let scene = Scene::new().await;
    scene.insert(&scene.topics[0], "'stuck'", (0, 1), "DEAD").await;
    let arrive = async {
        for first in (0..1_000_000).step_by(50_000) {
            scene.insert(&scene.topics[0], "'stuck'", (first, 50_000), "PENDING").await;
        }
        let last = "SELECT count(*) FROM (SELECT set_aside FROM oncebox_outbox WHERE message_key = 'stuck' ORDER BY id DESC LIMIT 1) newest
                    WHERE set_aside <> 0";
        while scene.world.rows(last).await != ["1"] {
            sleep(Duration::from_millis(200)).await;
        }
    };
    report(table, "While a million rows arrive behind a DEAD one", &scene.delays_during(arrive).await, quiet);
    scene.world.rows(dialect::CHECKPOINT).await;
    report(table, "With a million rows behind a DEAD one", &scene.delays_during(sleep(2 * QUIET_TIME)).await, quiet);
    scene.relay.peak_mib()
}

async fn dead_rows(table: &mut Table, quiet: &Samples) -> u64 {
    let scene = Scene::new().await;
    scene.insert(&scene.topics[0], "concat(n)", (0, 200_000), "DEAD").await;
    report(table, "200,000 DEAD rows", &scene.delays_during(sleep(3 * QUIET_TIME)).await, quiet);
    scene.relay.peak_mib()
}

async fn open_transaction(table: &mut Table, rounds: usize, quiet: &Samples) {
    let open = async |world: &World| {
        let mut conn = world.connect().await;
        conn.batch_execute(&format!("BEGIN; INSERT INTO oncebox_outbox (topic) VALUES ('{}')", world.topic))
            .await
            .unwrap();
        conn
    };
    let mut feed = Feed::ours(ARCHIVING).await;
    let conn = open(&feed.world).await;
    let ours = feed.drains(rounds, dialect::BACKLOG).await;
    drop(conn);
    feed.finish().await;
    let mut feed = Feed::ours(ARCHIVING).await;
    let plain = feed.drains(rounds, dialect::BACKLOG).await;
    feed.finish().await;
    table.compare("Drain beside an open transaction that has enqueued", "/s", &ours, ("plain", &plain), AtLeast(0.7));

    let scene = Scene::new().await;
    let _conn = open(&scene.world).await;
    scene.insert(&scene.topics[0], "concat(n)", (0, dialect::BACKLOG), "PENDING").await;
    scene.until_drained(&scene.world.rows("SELECT max(id) FROM oncebox_outbox").await[0]).await;
    report(
        table,
        "After a drain, with that transaction still open",
        &scene.delays_during(sleep(QUIET_TIME)).await,
        quiet,
    );
}
