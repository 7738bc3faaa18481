//! All publishers of an outbox must put a key in the same partition, or it loses its order.

use oncebox::{AlertKind, SettingsBuilder};

use crate::support::assert_mentions;
use crate::support::world::{World, steps};

const PARTITIONS_PER_KEY: &str =
    "SELECT max(n) FROM (SELECT count(DISTINCT kafka_partition) n FROM oncebox_outbox_archive GROUP BY message_key) k";

fn with_partitioner(world: &World, name: &str) -> SettingsBuilder {
    let settings = world.settings().set("alerts.stall-age-ms", 6000).set("alerts.check-interval-ms", 100);
    settings.set("outbox.lease-ms", 2000).set("kafka.producer.partitioner", name)
}

#[tokio::test]
async fn a_relay_with_another_partitioner_waits_for_the_others_to_stop_and_then_tells_that_keys_have_moved() {
    let (world, all) = (World::with_topic(12, &[]).await, steps(40, 3));
    let first = world.relay(with_partitioner(&world, "fnv1a")).await;
    world.enqueue(&all[..40]).await;
    world.until_outbox_is_empty().await;
    let alike = world.relay(with_partitioner(&world, "fnv1a_random")).await;
    world.until_rows("SELECT count(relay_id) FROM oncebox_lane GROUP BY relay_id", &["32", "32"]).await;

    let _other = world.relay(with_partitioner(&world, "murmur2_random")).await;
    let has_joined_or_alerted = "SELECT 1 FROM oncebox_alert
                                 UNION SELECT 1 FROM oncebox_lane HAVING count(DISTINCT relay_id) = 3";
    world.until_rows(has_joined_or_alerted, &["1"]).await;
    world.enqueue(&all[40..80]).await;
    world.until_outbox_is_empty().await;
    assert_eq!(world.rows(PARTITIONS_PER_KEY).await, ["1"]);
    let alert = &world.probe.until_alerts(1).await[0];
    assert_eq!(alert.kind(), AlertKind::Stalled);
    assert_mentions(alert, &["murmur2", "fnv1a", "`partitioner`"]);

    tokio::join!(first.stop(), alike.stop());
    world.enqueue(&all[80..]).await;
    world.until_outbox_is_empty().await;
    let alerts = world.probe.until_alerts(2).await;
    let moved = alerts.iter().find(|alert| alert.kind() == AlertKind::PartitionsChanged).unwrap();
    assert_mentions(moved, &["keys have moved", "from fnv1a to murmur2"]);
}

#[tokio::test]
async fn a_relay_works_beside_one_that_does_not_name_its_partitioner() {
    let world = World::new().await;
    // Release 0.1.0 lists itself like this, and writes nothing else.
    world.rows("INSERT INTO oncebox_relay VALUES ('released', '2100-01-01', 0, 0, false)").await;
    let _relay = world.relay(with_partitioner(&world, "consistent")).await;
    world.until_count("oncebox_lane WHERE relay_id IS NOT NULL", 32).await;
}
