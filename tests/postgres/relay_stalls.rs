//! A relay that Kafka keeps from publishing says why, for as long as events wait.

use oncebox::{Alert, AlertKind, SettingsBuilder};
use rdkafka::mocking::MockCluster;
use rdkafka::types::RDKafkaRespErr;

use crate::support::kafka::{self, ids};
use crate::support::kafka_tools::with_login;
use crate::support::proxy::Line;
use crate::support::world::{World, by_key, steps};
use crate::support::{assert_mentions, until};

/// Replaces a silent producer after two seconds, and alerts after three.
fn impatient(world: &World) -> SettingsBuilder {
    (world.settings().set("alerts.stall-age-ms", 3000).set("alerts.check-interval-ms", 100))
        .set("outbox.max-retries", 1)
        .set("outbox.lease-ms", 1000)
        .set("kafka.producer.request-timeout-ms", 2000)
        .set("kafka.producer.topic-metadata-propagation-max-ms", 0)
}

async fn until_stalled(world: &World) -> Alert {
    let alert = world.probe.until_alerts(1).await.remove(0);
    assert_eq!((alert.kind(), alert.topic()), (AlertKind::Stalled, &*world.topic), "{alert}");
    alert
}

async fn until_status_is_well(world: &World) {
    let check = async || crate::support::operator::run(&mut world.command("status --check")).await.code;
    until(check, |&code| code == 0).await;
}

#[tokio::test]
async fn a_broker_that_is_away_is_a_stall_only_while_an_event_waits() {
    let world = World::new().await;
    let broker = world.kafka_proxy().await;
    broker.set(Line::Cut);
    let settings = impatient(&world).set("kafka.brokers", &broker.address).set("alerts.stall-age-ms", 1000);
    let _relay = world.relay(settings.set("kafka.producer.topic-metadata-refresh-interval-ms", 500)).await;
    until(async || broker.turned_away(), |&tries| tries >= 8).await;
    assert_eq!(world.rows("SELECT kind FROM oncebox_alert").await, [""; 0]);
    world.enqueue(["deleted/1"]).await;
    assert_mentions(until_stalled(&world).await, &["cannot reach Kafka", "KAFKA_BROKERS"]);

    world.rows("DELETE FROM oncebox_outbox").await;
    world.until_rows("SELECT in_flight, stalled FROM oncebox_relay", &["0|t"]).await;
    broker.set(Line::Open);
    until_status_is_well(&world).await;
}

#[tokio::test]
async fn the_kafka_clients_errors_are_logged_as_errors() {
    let world = World::new().await;
    let broker = world.kafka_proxy().await;
    broker.set(Line::Cut);
    let relay = world.start(world.command("relay").env("KAFKA_BROKERS", &broker.address).env("RUST_LOG", "error"));
    relay.until_it_prints("cannot reach Kafka").await;
    assert_mentions(relay.output(), &["ERROR", "librdkafka"]);
}

#[tokio::test]
async fn a_wrong_password_is_named() {
    let world = World::new().await;
    world.enqueue(["a/1"]).await;
    let settings = with_login(impatient(&world), "kafka.properties").set("kafka.properties.sasl-password", "s3cret");
    let _relay = world.relay(settings.set("kafka.properties.broker-address-family", "v4")).await;
    let alert = until_stalled(&world).await;
    assert_mentions(&alert, &["Authentication failed", "SASL properties"]);
    assert!(!alert.to_string().contains("s3cret"));
}

#[tokio::test]
async fn a_silent_relay_stops_waiting_once_another_has_sent_its_events_and_takes_no_lanes_until_it_is_heard() {
    let world = World::new().await;
    let broker = world.kafka_proxy().await;
    broker.set(Line::Stalled);
    world.enqueue(["a/1"]).await;
    let _silent = world.relay(impatient(&world).set("kafka.brokers", &broker.address)).await;
    assert_mentions(until_stalled(&world).await, &["cannot reach Kafka"]);

    let _well = world.relay(impatient(&world)).await;
    world.until_outbox_is_empty().await;
    world.until_rows("SELECT in_flight, stalled FROM oncebox_relay ORDER BY id", &["0|t", "0|f"]).await;
    broker.set(Line::Open);
    world.until_rows("SELECT count(relay_id) FROM oncebox_lane GROUP BY relay_id", &["32", "32"]).await;
    until_status_is_well(&world).await;
}

#[tokio::test]
async fn a_connection_that_stays_silent_is_replaced() {
    let world = World::new().await;
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic(&world.topic, 1, 1).unwrap();
    // Only our watchdog can end the wait in time.
    let settings = impatient(&world).set("kafka.producer.socket-timeout-ms", 290_000);
    let _relay = world.relay(settings.set("kafka.brokers", cluster.bootstrap_servers())).await;
    world.enqueue(["a/1"]).await;
    world.until_outbox_is_empty().await;
    cluster.broker_round_trip_time(1, std::time::Duration::from_secs(600)).unwrap();
    world.enqueue(["a/2"]).await;
    until_stalled(&world).await;
    cluster.broker_round_trip_time(1, std::time::Duration::ZERO).unwrap();
    world.until_outbox_is_empty().await;
}

#[tokio::test]
async fn a_partition_with_no_leader_is_a_stall_while_the_others_flow_and_repeat_nothing() {
    let world = World::new().await;
    // A single real broker leads every partition.
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic(&world.topic, 3, 1).unwrap();
    cluster.partition_leader(&world.topic, 1, None).unwrap();
    let _relay = world.relay(impatient(&world).set("kafka.brokers", cluster.bootstrap_servers())).await;
    let mut all = Vec::new();
    let keep_enqueueing = async || {
        let more: Vec<_> = (0..6).map(|key| format!("k{key}/{}", all.len())).collect();
        world.enqueue(&more).await;
        all.extend(more);
        world.rows("SELECT id FROM oncebox_alert").await
    };
    until(keep_enqueueing, |alerts| !alerts.is_empty()).await;
    assert_mentions(until_stalled(&world).await, &["partition 1", "no leader"]);
    assert_eq!(world.rows("SELECT DISTINCT kafka_partition FROM oncebox_outbox_archive ORDER BY 1").await, ["0", "2"]);

    cluster.partition_leader(&world.topic, 1, Some(1)).unwrap();
    world.until_outbox_is_empty().await;
    let by_offset = world.rows("SELECT message_id FROM oncebox_outbox_archive ORDER BY kafka_offset").await;
    assert_eq!(by_key(by_offset), by_key(all));
    let repeats = "SELECT max(kafka_offset) + 1 - count(*) FROM oncebox_outbox_archive GROUP BY kafka_partition";
    assert_eq!(world.rows(repeats).await, ["0", "0", "0"]);
    until_status_is_well(&world).await;
}

#[tokio::test]
async fn a_topic_that_answers_only_with_errors_to_retry_does_not_fill_the_window_for_long() {
    let world = World::new().await;
    let (cluster, healthy) = (MockCluster::new(1).unwrap(), format!("{}-healthy", world.name));
    cluster.create_topic(&world.topic, 1, 1).unwrap();
    cluster.create_topic(&healthy, 1, 1).unwrap();
    cluster.topic_error(&world.topic, RDKafkaRespErr::RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE).unwrap();
    world.enqueue(steps(10, 10)).await;
    world.rows(&format!("INSERT INTO oncebox_outbox (topic) VALUES ('{healthy}')")).await;
    let settings = impatient(&world).set("outbox.batch-size", 20);
    let _relay = world.relay(settings.set("kafka.brokers", cluster.bootstrap_servers())).await;
    world.until_rows("SELECT topic FROM oncebox_outbox_archive", &[&healthy]).await;
    until_stalled(&world).await;
    cluster.topic_error(&world.topic, RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR).unwrap();
    world.until_outbox_is_empty().await;
}

#[tokio::test]
async fn a_slow_drain_and_a_refused_row_are_no_stalls() {
    let world = World::with_topic(1, &[("max.message.bytes", "2000")]).await;
    let broker = world.kafka_proxy().await;
    let settings = impatient(&world).set("kafka.brokers", &broker.address).set("outbox.max-retries", 100);
    let settings = settings.set("kafka.producer.batch-num-messages", 1).set("kafka.producer.max-in-flight", 1);
    world.enqueue([format!("large/1 {}", "x".repeat(5000))]).await;
    let _relay = world.relay(settings).await;
    world.until_count("oncebox_outbox WHERE attempts > 1", 1).await;
    // The last of these waits in the producer for longer than the watchdog and the alert allow a silence.
    broker.set(Line::Slow(std::time::Duration::from_millis(50)));
    world.enqueue(steps(45, 1)).await;
    world.until_count("oncebox_outbox_archive", 45).await;
    assert_eq!(ids(&kafka::records(&world.topic).await), steps(45, 1));
    assert_eq!(world.rows("SELECT detail FROM oncebox_alert").await, [""; 0]);
}
