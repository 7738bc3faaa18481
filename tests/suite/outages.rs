//! While a server is away, work waits. It uses up no attempts and resumes without a restart.

use oncebox::SettingsBuilder;
use rdkafka::mocking::MockCluster;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use crate::support::kafka::{self, ids};
use crate::support::proxy::{Line, Proxy};
use crate::support::until;
use crate::support::world::{World, by_key, steps};

/// One attempt and no more, so that any counted attempt shows as a DEAD row or a dead letter.
fn unforgiving(world: &World) -> SettingsBuilder {
    world.settings().set("outbox.max-retries", 1).set("consumer.retry-delays-ms", "")
}

async fn until_clients_have_tried(proxy: &Proxy, times: usize) {
    until(async || proxy.turned_away(), |&tries| tries >= times).await;
}

#[tokio::test]
async fn a_broker_outage_costs_the_relay_no_attempts() {
    let world = World::new().await;
    let broker = world.kafka_proxy().await;
    let settings = unforgiving(&world).set("kafka.brokers", &broker.address);
    let relay = world.relay(settings.set("kafka.producer.message-timeout-ms", 300)).await;
    world.enqueue(["first/1"]).await;
    world.until_outbox_is_empty().await;

    broker.set(Line::Cut);
    world.enqueue(steps(10, 10)).await;
    until_clients_have_tried(&broker, 8).await;
    assert_eq!(world.rows("SELECT count(*), max(attempts) FROM oncebox_outbox").await, ["100|0"]);
    broker.set(Line::Open);
    world.until_outbox_is_empty().await;
    relay.stop().await;
    assert_eq!(world.rows("SELECT count(*), max(attempts) FROM oncebox_outbox_archive").await, ["101|0"]);
    let mut published = by_key(ids(&kafka::records(&world.topic).await));
    published.dedup();
    assert_eq!(published[1..], by_key(steps(10, 10)));
}

#[tokio::test]
async fn a_relay_that_starts_during_a_broker_outage_does_not_take_its_topic_for_missing() {
    let world = World::new().await;
    let broker = world.kafka_proxy().await;
    broker.set(Line::Cut);
    world.enqueue(["a/1"]).await;
    let _relay = world.relay(unforgiving(&world).set("kafka.brokers", &broker.address)).await;
    until_clients_have_tried(&broker, 10).await;
    broker.set(Line::Open);
    world.until_outbox_is_empty().await;
}

#[tokio::test]
async fn a_broker_outage_costs_the_consumer_no_attempts() {
    let world = World::new().await;
    let broker = world.kafka_proxy().await;
    world.enqueue(["a/1 gated", "a/2"]).await;
    let _consumer = world.consume(unforgiving(&world).set("kafka.brokers", &broker.address)).await;
    world.probe.until_runs("a/1", 1).await;

    broker.set(Line::Cut);
    world.enqueue(["a/3"]).await;
    world.probe.mend();
    until_clients_have_tried(&broker, 20).await;
    broker.set(Line::Open);
    world.until_committed(3).await;
    assert_eq!(world.effects().await, ["a/1", "a/2", "a/3"]);
}

#[tokio::test]
async fn a_database_outage_costs_no_attempts_even_in_the_middle_of_a_handler() {
    let world = World::new().await;
    let (database, _relay) = (world.database_proxy().await, world.relay(world.settings()).await);
    world.enqueue(["first/1 gated"]).await;
    let settings = unforgiving(&world).set("database.url", &database.address).set("consumer.embedded-relay", false);
    let consumer = world.consume(settings).await;
    world.probe.until_runs("first/1", 1).await;

    database.set(Line::Cut);
    world.probe.mend();
    world.enqueue(steps(10, 10)).await;
    world.until_outbox_is_empty().await;
    until_clients_have_tried(&database, 60).await;
    assert_eq!((world.effects().await.len(), kafka::committed(&world.name, &world.topic).await), (0, 0));

    database.set(Line::Open);
    assert_eq!(by_key(world.until_effects(101).await)[1..], by_key(steps(10, 10)));
    consumer.stop().await;
    assert_eq!(world.probe.attempts("first/1"), [1, 1]);
    assert_eq!(kafka::records(&world.dlt()).await.len(), 0);
}

#[tokio::test]
async fn a_database_that_falls_silent_is_not_a_handlers_timeout() {
    let world = World::new().await;
    let database = world.database_proxy().await;
    world.enqueue(["a/1 gated"]).await;
    let settings = unforgiving(&world).set("database.url", &database.address);
    let _consumer = world.consume(settings.set("consumer.handler-timeout-ms", 3000)).await;
    world.probe.until_runs("a/1", 1).await;

    database.set(Line::Stalled);
    world.probe.until_gated_runs_are_cancelled().await;
    world.probe.mend();
    database.set(Line::Open);
    assert_eq!(world.until_effects(1).await, ["a/1"]);
}

#[tokio::test]
async fn a_database_outage_costs_the_relay_no_attempts() {
    let world = World::new().await;
    let database = world.database_proxy().await;
    let relay = world.relay(unforgiving(&world).set("database.url", &database.address)).await;
    world.enqueue(["a/1"]).await;
    world.until_outbox_is_empty().await;
    database.set(Line::Cut);
    world.enqueue(["a/2"]).await;
    until_clients_have_tried(&database, 6).await;
    database.set(Line::Open);
    world.until_outbox_is_empty().await;
    relay.stop().await;
    assert_eq!(ids(&kafka::records(&world.topic).await), ["a/1", "a/2"]);
}

#[tokio::test]
async fn a_commit_whose_answer_is_lost_takes_effect_once_and_costs_no_attempt() {
    let world = World::new().await;
    let database = world.database_proxy().await;
    world.enqueue(["a/1 gated", "a/2"]).await;
    let _consumer = world.consume(unforgiving(&world).set("database.url", &database.address)).await;
    world.probe.until_runs("a/1", 1).await;
    database.set(Line::LosesAnswerTo(b"; COMMIT"));
    world.probe.mend();
    world.until_committed(2).await;
    assert!(database.answers_lost() >= 2);
    assert_eq!(world.effects().await, ["a/1", "a/2"]);
    assert_eq!(world.rows("SELECT DISTINCT state FROM oncebox_inbox").await, ["DONE"]);
}

#[tokio::test]
async fn a_produce_whose_answer_is_lost_keeps_its_place_and_costs_no_attempt() {
    let world = World::with_topic(1, &[]).await;
    let broker = world.kafka_proxy().await;
    broker.set(Line::LosesAnswerTo(b"oncebox-enqueued-at"));
    world.enqueue(["a/1", "a/2"]).await;
    let settings = unforgiving(&world).set("kafka.brokers", &broker.address);
    let _relay = world.relay(settings.set("kafka.producer.message-timeout-ms", 500)).await;
    until(async || broker.answers_lost(), |&lost| lost >= 4).await;
    broker.set(Line::Open);
    world.until_outbox_is_empty().await;
    let mut published = ids(&kafka::records(&world.topic).await);
    published.dedup();
    assert_eq!(published, ["a/1", "a/2"]);
}

#[tokio::test]
async fn a_registry_outage_is_neither_cached_nor_taken_for_a_bad_message() {
    let world = World::new().await;
    let registry = world.registry_proxy().await;
    world.enqueue(["a/1", "a/2"]).await;
    registry.set(Line::Cut);
    let _consumer = world.consume(unforgiving(&world).set("registry.url", &registry.address)).await;
    // A bare 404 comes from a gateway or a wrong path, and says nothing about the schema id.
    for (round, line) in (1..).zip([Line::Cut, Line::Answers(503), Line::Answers(404), Line::Answers(401)]) {
        registry.set(line);
        until_clients_have_tried(&registry, round * 2).await;
    }
    registry.set(Line::Open);
    assert_eq!(world.until_effects(2).await, ["a/1", "a/2"]);
}

#[tokio::test]
async fn a_handlers_unavailable_dependency_or_a_full_disk_is_waited_for_like_an_outage() {
    for script in ["a/1 unavailable", "a/1 disk-full"] {
        let world = World::with_topic(1, &[]).await;
        world.enqueue([script, "a/2", "b/1"]).await;
        let _consumer = world.consume(unforgiving(&world)).await;
        world.probe.until_runs("a/1", 5).await;
        assert_eq!(world.until_effects(1).await, ["b/1"]);
        world.probe.mend();
        assert_eq!(world.until_effects(3).await, ["b/1", "a/1", "a/2"]);
        assert!(world.probe.attempts("a/1").iter().all(|&attempt| attempt == 1));
    }
}

#[tokio::test]
async fn a_topic_that_takes_nothing_for_a_while_does_not_hold_up_the_others() {
    // The broker refuses a record that is not from this very millisecond, and not for its own fault.
    let world = World::with_topic(3, &[("message.timestamp.before.max.ms", "0")]).await;
    let healthy = format!("{}-healthy", world.name);
    kafka::create_topic(&healthy, 1, &[]).await;
    world.enqueue(steps(50, 20)).await;
    world.rows(&format!("INSERT INTO oncebox_outbox (topic) VALUES ('{healthy}')")).await;
    let _relay =
        world.relay(unforgiving(&world).set("outbox.batch-size", 20).set("kafka.producer.linger-ms", 20)).await;
    world.until_count(&format!("oncebox_outbox_archive WHERE topic = '{healthy}'"), 1).await;
    // A few records do reach the broker within their millisecond.
    assert!(world.rows("SELECT id FROM oncebox_outbox").await.len() > 500);

    kafka::configure_topic(&world.topic, "message.timestamp.before.max.ms", "3600000").await;
    world.until_outbox_is_empty().await;
    assert_eq!(by_key(ids(&kafka::records(&world.topic).await)), by_key(steps(50, 20)));
}

#[tokio::test]
async fn a_fatal_producer_error_gets_a_new_producer_and_costs_no_attempts() {
    let world = World::new().await;
    // No real broker can be made to answer like this.
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic(&world.topic, 3, 1).unwrap();
    let errors =
        [RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR, RDKafkaRespErr::RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED];
    cluster.request_errors(RDKafkaApiKey::Produce, &errors);
    world.enqueue(steps(10, 10)).await;
    let _relay = world.relay(unforgiving(&world).set("kafka.brokers", cluster.bootstrap_servers())).await;
    world.until_outbox_is_empty().await;
    let by_offset = world.rows("SELECT message_id FROM oncebox_outbox_archive ORDER BY kafka_offset").await;
    assert_eq!(by_key(by_offset), by_key(steps(10, 10)));
}

#[tokio::test]
async fn shutdown_does_not_wait_for_a_broker_that_is_away() {
    let world = World::new().await;
    let broker = world.kafka_proxy().await;
    world.enqueue(["a/1"]).await;
    // Closing the client would wait for these, which are far longer than any test does.
    let settings = world.settings().set("kafka.brokers", &broker.address).set("consumer.shutdown-timeout-ms", 500);
    let settings = settings.set("kafka.consumer.session-timeout-ms", 290_000);
    let consumer = world.consume(settings.set("kafka.consumer.socket-timeout-ms", 290_000)).await;
    world.until_effects(1).await;
    broker.set(Line::Stalled);
    world.enqueue(["a/2"]).await;
    // A close that blocked this runtime's only thread would also block tokio's timers.
    let stopping = std::time::Instant::now();
    consumer.stop().await;
    let relay = world
        .relay(world.settings().set("kafka.brokers", &broker.address).set("outbox.shutdown-timeout-ms", 500))
        .await;
    world.until_rows("SELECT max(in_flight) FROM oncebox_relay", &["1"]).await;
    relay.stop().await;
    assert!(stopping.elapsed() < std::time::Duration::from_secs(145), "it waited for half of a client's timeout");
    assert_eq!(world.rows("SELECT message_id, attempts FROM oncebox_outbox").await, ["a/2|0"]);
}
