//! What Kafka refuses for a whole topic is not a row's fault: the rows wait, and no attempt is counted.

use oncebox::{AlertKind, SettingsBuilder};
use rdkafka::mocking::MockCluster;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use crate::support::assert_mentions;
use crate::support::kafka::{self, ids};
use crate::support::kafka_tools::{allow, with_login};
use crate::support::world::{World, by_key, steps};

/// One attempt and no more, so that any counted attempt shows as a DEAD row.
fn unforgiving(world: &World) -> SettingsBuilder {
    let settings = world.settings().set("outbox.max-retries", 1);
    settings.set("alerts.stall-age-ms", 3000).set("alerts.check-interval-ms", 100)
}

#[tokio::test]
async fn a_policy_violation_costs_no_attempts_and_alerts_while_it_lasts() {
    let world = World::new().await;
    // Event Hubs throttles with this answer. Apache Kafka never gives it to a producer.
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic(&world.topic, 3, 1).unwrap();
    cluster.request_errors(RDKafkaApiKey::Produce, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_POLICY_VIOLATION; 1000]);
    world.enqueue(steps(10, 10)).await;
    let _relay = world.relay(unforgiving(&world).set("kafka.brokers", cluster.bootstrap_servers())).await;
    let alert = &world.probe.until_alerts(1).await[0];
    assert_eq!(world.rows("SELECT count(*), sum(attempts) FROM oncebox_outbox").await, ["100|0"]);
    assert_eq!((alert.kind(), alert.topic()), (AlertKind::Stalled, &*world.topic));
    assert_mentions(alert, &["cannot publish row ", "Policy violation", "throughput"]);

    cluster.clear_request_errors(RDKafkaApiKey::Produce);
    world.until_outbox_is_empty().await;
    let by_offset = world.rows("SELECT message_id FROM oncebox_outbox_archive ORDER BY kafka_offset").await;
    assert_eq!(by_key(by_offset), by_key(steps(10, 10)));
}

#[tokio::test]
async fn a_topic_without_its_acl_waits_and_names_the_acl_while_others_flow_on_every_relay() {
    let world = World::new().await;
    let (resource, healthy) = (format!("--topic {}", world.topic), format!("{}-healthy", world.name));
    tokio::join!(allow("Describe", &resource), kafka::create_topic(&healthy, 1, &[]));
    let settings = unforgiving(&world).set("outbox.batch-size", 20).set("outbox.lease-ms", 1000);
    let settings = with_login(settings.set("alerts.stall-age-ms", 18_000), "kafka.properties");
    // The first row is in a lane that the first relay must hand to the second.
    let key = "SELECT n FROM generate_series(1, 99) n WHERE oncebox_lane_of(n::text::bytea, 0) >= 32 LIMIT 1";
    let all = [vec![format!("{}/0", world.rows(key).await[0])], steps(30, 3)].concat();
    world.enqueue(&all[..1]).await;
    let _first = world.relay(settings.clone()).await;
    let alert = &world.probe.until_alerts(1).await[0];
    world.enqueue(&all[1..]).await;
    assert_eq!(world.rows("SELECT count(*), sum(attempts) FROM oncebox_outbox").await, ["91|0"]);
    assert_eq!((alert.kind(), alert.topic()), (AlertKind::Stalled, &*world.topic));
    assert_mentions(alert, &["ACL", "Write"]);

    let _second = world.relay(settings).await;
    world.until_rows("SELECT count(relay_id) FROM oncebox_lane GROUP BY relay_id", &["32", "32"]).await;
    world.rows(&format!("INSERT INTO oncebox_outbox (topic) SELECT '{healthy}' FROM generate_series(1, 64)")).await;
    world.until_count("oncebox_outbox_archive", 64).await;

    allow("Write", &resource).await;
    world.until_outbox_is_empty().await;
    assert_eq!(world.rows("SELECT max(attempts) FROM oncebox_outbox_archive").await, ["0"]);
    let mut published = by_key(ids(&kafka::records(&world.topic).await));
    published.dedup();
    assert_eq!(published, by_key(all));
}

#[tokio::test]
async fn a_principal_that_may_not_produce_at_all_is_told_its_acl() {
    let world = World::new().await;
    // The test broker cannot deny this to one test alone.
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic(&world.topic, 3, 1).unwrap();
    let denied = [RDKafkaRespErr::RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED; 1000];
    cluster.request_errors(RDKafkaApiKey::InitProducerId, &denied);
    world.enqueue(["a/1", "a/2"]).await;
    let settings = unforgiving(&world).set("alerts.stall-age-ms", 12_000);
    let _relay = world.relay(settings.set("kafka.brokers", cluster.bootstrap_servers())).await;
    assert_mentions(&world.probe.until_alerts(1).await[0], &["ACL", "IdempotentWrite"]);
    cluster.clear_request_errors(RDKafkaApiKey::InitProducerId);
    world.until_outbox_is_empty().await;
}
