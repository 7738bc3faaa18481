//! A relay that a broker's quota slows down sends nothing twice.

use oncebox::AlertKind;

use crate::support::assert_mentions;
use crate::support::kafka::{self, ids};
use crate::support::kafka_tools::tool;
use crate::support::world::{World, by_key, steps};

/// Limits the client id that is the world's name.
async fn set_quota(world: &World, bytes_per_second: u32) {
    let client = format!("--entity-type clients --entity-name {}", world.name);
    tool("ConfigCommand", &format!("--alter --add-config producer_byte_rate={bytes_per_second} {client}")).await;
}

#[tokio::test]
async fn a_throttled_relay_keeps_its_lanes_repeats_nothing_and_names_the_quota() {
    let world = World::with_topic(1, &[]).await;
    set_quota(&world, 10_000).await;
    // The broker allows ten seconds of the quota at once, so these make it pause for six.
    let (all, filler) = (steps(20, 2), "x".repeat(8000));
    world.enqueue(all[..20].iter().map(|name| format!("{name} {filler}"))).await;
    world.enqueue(&all[20..]).await;
    let settings = world.settings().set("outbox.lease-ms", 2500).set("alerts.check-interval-ms", 100);
    let impatient = (settings.clone().set("alerts.stall-age-ms", 3000))
        .set("kafka.producer.client-id", &world.name)
        .set("kafka.producer.linger-ms", 100)
        .set("kafka.producer.request-timeout-ms", 2000)
        .set("kafka.producer.topic-metadata-propagation-max-ms", 0);
    let _throttled = world.relay(impatient).await;
    world.until_count("oncebox_outbox_archive", 20).await;
    let _unlimited = world.relay(settings).await;
    // Rows that the other relay took over would reach the topic twice, when the pause ends.
    world.until_count("oncebox_relay WHERE published = 40", 1).await;

    assert_eq!(by_key(ids(&kafka::records(&world.topic).await)), by_key(all));
    let alert = &world.probe.until_alerts(1).await[0];
    assert_eq!((alert.kind(), alert.topic()), (AlertKind::Stalled, &*world.topic));
    assert_mentions(alert, &["throttles", "producer_byte_rate"]);
}

#[tokio::test]
#[ignore = "takes two minutes, to outlast the default timeouts: ./dev test --test postgres -- --ignored throttled"]
async fn a_backlog_that_is_throttled_for_minutes_is_published_once() {
    let world = World::new().await;
    set_quota(&world, 20_000).await;
    let (all, filler) = (steps(2000, 1), "x".repeat(1000));
    world.enqueue(all.iter().map(|name| format!("{name} {filler}"))).await;
    let settings = world.settings().set("kafka.producer.client-id", &world.name);
    let _relay = world.relay(settings.set("kafka.producer.batch-size", 100_000)).await;
    crate::support::until_it_reaches(0, async || world.rows("SELECT id FROM oncebox_outbox").await.len()).await;
    assert_eq!(kafka::records(&world.topic).await.len(), all.len());
}
