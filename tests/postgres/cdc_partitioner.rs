//! The CDC connector partitions keys with murmur2, so a switch must not involve another partitioner.

use oncebox::{AlertKind, SettingsBuilder};

use crate::support::assert_mentions;
use crate::support::world::World;

fn with_fnv1a(world: &World) -> SettingsBuilder {
    let settings = world.settings().set("alerts.stall-age-ms", 600).set("alerts.check-interval-ms", 100);
    settings.set("outbox.lease-ms", 1000).set("kafka.properties.topic-partitioner", "fnv1a")
}

#[tokio::test]
async fn cdc_on_is_refused_after_a_relay_with_another_partitioner() {
    let world = World::new().await;
    let relay = world.relay(with_fnv1a(&world)).await;
    world.until_count("oncebox_relay", 1).await;
    relay.stop().await;
    assert_mentions(world.ends_with(1, "cdc on").await, &["fnv1a", "murmur2", "`partitioner`"]);

    let _relay = world.relay(world.settings()).await;
    world.until_count("oncebox_relay", 1).await;
    assert_mentions(world.ends_with(1, "cdc on").await, &["no connector reads"]);
}

#[tokio::test]
async fn after_cdc_off_a_relay_with_another_partitioner_waits() {
    let world = World::new().await;
    // This is how `cdc on` of any release marks the mode.
    world.rows("INSERT INTO oncebox_cdc_mode DEFAULT VALUES").await;
    let _other = world.relay(with_fnv1a(&world)).await;
    world.until_count("oncebox_publisher", 1).await;
    world.says("cdc off --abandon").await;
    world.enqueue(["a/1"]).await;
    let alert = &world.probe.until_alerts(1).await[0];
    assert_eq!(alert.kind(), AlertKind::Stalled);
    assert_mentions(alert, &["CDC connector", "fnv1a", "`partitioner`"]);
    assert_eq!(world.rows("SELECT message_id FROM oncebox_outbox").await, ["a/1"]);

    let _usual = world.relay(world.settings()).await;
    world.until_outbox_is_empty().await;
}
