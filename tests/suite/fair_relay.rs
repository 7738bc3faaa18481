//! No key or topic keeps the others out of a relay, and what waits comes back in order.

use std::time::Duration;

use diesel_async::SimpleAsyncConnection;
use oncebox::{AlertKind, Entry, Outbox};

use crate::database;
use crate::support::kafka::{self, ids};
use crate::support::probes::{free_address, get};
use crate::support::proxy::Line;
use crate::support::world::{World, by_key, steps};
use crate::support::{until, until_it_reaches};

const SET_ASIDE: &str = "oncebox_outbox WHERE set_aside > 0 AND state = 'PENDING'";

async fn count(world: &World, from: &str) -> usize {
    world.rows(&format!("SELECT count(*) FROM {from}")).await[0].parse().unwrap()
}

async fn until_published(world: &World, name: &str) {
    world.until_count(&format!("oncebox_outbox_archive WHERE message_id = '{name}'"), 1).await;
}

async fn until_drained(world: &World) {
    until_it_reaches(0, async || count(world, "oncebox_outbox").await).await;
}

async fn enqueue_to(world: &World, topic: &str, keys: std::ops::Range<usize>) {
    let entries = keys.map(|key| Entry::new(&()).key(key.to_string()));
    Outbox::json(topic).unwrap().enqueue_all(&mut world.connect().await, entries).await.unwrap();
}

#[tokio::test]
async fn another_key_passes_a_burst_that_is_many_windows_long() {
    let (world, burst) = (World::with_topic(1, &[]).await, steps(1, 2000));
    world.enqueue(burst.iter().map(String::as_str).chain(["other/1"])).await;
    let _relay = world.relay(world.settings().set("outbox.batch-size", 100)).await;
    until_drained(&world).await;
    let mut published = ids(&kafka::records(&world.topic).await);
    let place = published.iter().position(|id| id == "other/1").unwrap();
    assert!(place < 500, "it came after {place} rows of the burst");
    published.remove(place);
    assert_eq!(published, burst);
}

#[tokio::test]
async fn a_key_has_several_rows_in_flight_unless_a_setting_says_one() {
    let settings = [
        ("outbox.max-in-flight-per-key", "20"),
        ("outbox.max-in-flight-per-key", "1"),
        ("kafka.producer.enable-idempotence", "false"),
    ];
    for ((name, value), in_flight) in settings.into_iter().zip(["20", "1", "1"]) {
        let world = World::with_topic(1, &[]).await;
        world.enqueue(steps(1, 1500)).await;
        let broker = world.kafka_proxy().await;
        broker.set(Line::Distant(Duration::from_millis(100)));
        let settings = world.settings().set("kafka.brokers", &broker.address).set("outbox.lease-ms", 2000);
        let _relay = world.relay(settings.set(name, value)).await;
        until(
            async || world.rows("SELECT published FROM oncebox_relay WHERE published > 2").await,
            |rows| rows.len() == 1,
        )
        .await;
        assert_eq!(world.rows("SELECT in_flight FROM oncebox_relay").await, [in_flight]);
    }
}

#[tokio::test]
async fn rows_behind_a_dead_one_are_set_aside_and_come_back_before_newer_ones_however_their_key_is_freed() {
    let frees = [
        ("UPDATE oncebox_outbox SET state = 'PENDING', attempts = 0 WHERE id = 1", 0),
        ("DELETE FROM oncebox_outbox WHERE id = 1", 1),
    ];
    for (free, first) in frees {
        let (world, all) = (World::with_topic(1, &[]).await, steps(1, 1500));
        world.enqueue(&all[..1400]).await;
        world.rows("UPDATE oncebox_outbox SET state = 'DEAD', attempts = 3 WHERE id = 1").await;
        world.enqueue(["other/1"]).await;
        let _relay = world.relay(world.settings().set("outbox.batch-size", 200)).await;
        until_published(&world, "other/1").await;
        world.until_count(SET_ASIDE, 1399).await;
        assert_eq!(world.json("status").await["outbox"]["pending"], 1399);

        world.rows(free).await;
        world.enqueue(&all[1400..]).await;
        until_drained(&world).await;
        assert_eq!(ids(&kafka::records(&world.topic).await)[1..], all[first..]);
    }
}

#[tokio::test]
async fn more_held_keys_than_one_look_takes_all_go_on_after_a_retry() {
    let (world, all) = (World::new().await, steps(1200, 2));
    world.enqueue(&all).await;
    world.rows("UPDATE oncebox_outbox SET state = 'DEAD', attempts = 3 WHERE message_id LIKE '%/0'").await;
    let _relay = world.relay(world.settings()).await;
    world.until_count(SET_ASIDE, 1200).await;
    world.says("outbox retry --all --yes").await;
    until_drained(&world).await;
    assert_eq!(by_key(ids(&kafka::records(&world.topic).await)), by_key(all));
}

#[tokio::test]
async fn another_topic_passes_the_rows_of_a_missing_one_which_flow_once_it_exists() {
    let world = World::new().await;
    let missing = format!("{}-missing", world.name);
    enqueue_to(&world, &missing, 0..1000).await;
    world.enqueue(["a/1"]).await;
    let settings = world.settings().set("kafka.producer.topic-metadata-propagation-max-ms", 600_000);
    let settings = settings.set("kafka.producer.topic-metadata-refresh-interval-ms", 500);
    let _relay = world.relay(settings.set("outbox.batch-size", 100)).await;
    until_published(&world, "a/1").await;
    kafka::create_topic(&missing, 1, &[]).await;
    until_drained(&world).await;
    assert_eq!(kafka::records(&missing).await.len(), 1000);
}

#[tokio::test]
async fn a_topic_that_has_stayed_missing_costs_each_later_row_one_refusal_until_it_exists() {
    let (world, address) = (World::new().await, free_address());
    let missing = format!("{}-missing", world.name);
    let mut relay = world.command(&format!("relay --listen {address}"));
    relay
        .env("ONCEBOX_OUTBOX__RETRY_BACKOFF_MS", "20")
        .env("ONCEBOX_KAFKA__PRODUCER__TOPIC_METADATA_PROPAGATION_MAX_MS", "500");
    let _relay = world.start(&mut relay);
    let refusals = async || {
        let metrics = get(format!("http://{address}/metrics")).await.1;
        metrics.lines().find_map(|line| line.strip_prefix("outbox_events_failed ")?.parse::<u32>().ok()).unwrap()
    };
    let dead = "oncebox_outbox WHERE state = 'DEAD' AND attempts = 3";
    enqueue_to(&world, &missing, 0..1).await;
    world.until_count(dead, 1).await;
    let before = refusals().await;
    enqueue_to(&world, &missing, 1..501).await;
    world.until_count(dead, 501).await;
    assert_eq!(refusals().await - before, 500);

    kafka::create_topic(&missing, 1, &[]).await;
    let retry = async || {
        world.says("outbox retry --all --yes").await;
        count(&world, "oncebox_outbox").await
    };
    until(retry, |&left| left == 0).await;
    assert_eq!(kafka::records(&missing).await.len(), 501);
}

#[tokio::test]
async fn a_read_that_takes_longer_than_the_lease_does_not_cost_it() {
    let world = World::new().await;
    let _relay =
        world.relay(world.settings().set("outbox.lease-ms", 1000).set("alerts.check-interval-ms", 3_600_000)).await;
    world.enqueue(["a/1"]).await;
    until_published(&world, "a/1").await;
    let mut conn = world.connect().await;
    conn.batch_execute(database::LOCK_OUTBOX).await.unwrap();
    // The next poll waits for that lock. These are more renewals than one lease has room for.
    let mut expiries = std::collections::HashSet::new();
    let renewals = async || {
        expiries.extend(world.rows("SELECT min(expires_at) FROM oncebox_lane").await);
        expiries.len()
    };
    until(renewals, |&seen| seen > 7).await;
    drop(conn);
    world.enqueue(["a/2"]).await;
    until_published(&world, "a/2").await;
    assert!(world.probe.alerts_of(AlertKind::Stalled).is_empty());
}
