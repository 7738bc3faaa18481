//! A row that Kafka will not take costs `max-retries` attempts, alerts, and stops only its own key.

use std::time::Duration;

use oncebox::{AlertKind, Entry, Outbox};

use crate::support::assert_mentions;
use crate::support::kafka::{self, ids};
use crate::support::proxy::Line;
use crate::support::world::{World, by_key};

const STUCK: &str = "SELECT message_id, state, attempts FROM oncebox_outbox ORDER BY id";
const SMALL_TOPIC: &[(&str, &str)] = &[("max.message.bytes", "2000")];

fn large(name: &str) -> String {
    format!("{name} {}", "x".repeat(5000))
}

#[tokio::test]
async fn only_the_large_row_of_a_refused_batch_is_parked_and_only_its_key_waits() {
    let world = World::with_topic(1, SMALL_TOPIC).await;
    world.enqueue(["b/1", "c/1", &large("a/1"), "a/2", "d/1", "e/1", "f/1"]).await;
    let _relay = world.relay(world.settings()).await;
    world.until_rows(STUCK, &["a/1|DEAD|3", "a/2|PENDING|0"]).await;
    world.enqueue(["a/3", "b/2"]).await;
    world.until_rows(STUCK, &["a/1|DEAD|3", "a/2|PENDING|0", "a/3|PENDING|0"]).await;

    assert_eq!(by_key(ids(&kafka::records(&world.topic).await)), ["b/1", "b/2", "c/1", "d/1", "e/1", "f/1"]);
    assert_eq!(world.rows("SELECT max(attempts) FROM oncebox_outbox_archive").await, ["0"]);
    let [alert] = &world.probe.until_alerts(1).await[..] else { panic!("expected one alert") };
    assert_eq!(
        (alert.kind(), alert.message_id(), alert.topic()),
        (AlertKind::DeadOutboxRow, Some("a/1"), &*world.topic)
    );
    assert_mentions(alert, &["refused 3 times", "too large"]);
}

#[tokio::test]
async fn a_key_goes_on_in_order_once_its_refused_row_is_taken() {
    let world = World::with_topic(1, SMALL_TOPIC).await;
    world.enqueue([&large("a/1"), "a/2"]).await;
    let _relay = world.relay(world.settings().set("outbox.max-retries", 100)).await;
    world.until_rows("SELECT message_id FROM oncebox_outbox WHERE attempts > 1", &["a/1"]).await;
    kafka::configure_topic(&world.topic, "max.message.bytes", "100000").await;
    world.until_outbox_is_empty().await;
    assert_eq!(ids(&kafka::records(&world.topic).await), ["a/1", "a/2"]);
}

#[tokio::test]
async fn a_setting_lets_a_key_go_on_past_its_dead_row() {
    let world = World::with_topic(1, SMALL_TOPIC).await;
    world.enqueue([&large("a/1"), "a/2"]).await;
    let _relay = world.relay(world.settings().set("outbox.hold-key-behind-dead", false)).await;
    world.until_rows(STUCK, &["a/1|DEAD|3"]).await;
    assert_eq!(ids(&kafka::records(&world.topic).await), ["a/2"]);
}

#[tokio::test]
async fn rows_that_can_never_be_sent_are_parked_with_their_reasons_and_the_rest_is_published() {
    let world = World::new().await;
    let topic = &world.topic;
    let rows = format!(
        "INSERT INTO oncebox_outbox (message_id, topic, message_key, payload, headers) VALUES
         ('corrupt', '{topic}', 'x', 'p', '[1, 2]'), ('lost', '{topic}-missing', 'y', 'p', NULL),
         ('misnamed', 'no spaces', NULL, 'p', NULL), ('huge', '{topic}', 'z', '{}', NULL)",
        "x".repeat(20_000)
    );
    world.rows(&rows).await;
    world.enqueue(["a/1", "b/1"]).await;
    let _relay = world.relay(world.settings().set("outbox.batch-bytes", 10_000)).await;
    world.until_rows(STUCK, &["corrupt|DEAD|3", "lost|DEAD|3", "misnamed|DEAD|3", "huge|DEAD|3"]).await;

    let errors = world.rows("SELECT last_error FROM oncebox_outbox ORDER BY id").await;
    for (error, cause) in errors.iter().zip(["headers are corrupt", "does not exist", "not a valid", "batch-bytes"]) {
        assert_mentions(error, &[cause]);
    }
    assert_eq!(by_key(ids(&kafka::records(topic).await)), ["a/1", "b/1"]);
    assert_eq!(world.probe.until_alerts(4).await.len(), 4);
}

#[tokio::test]
async fn thousands_of_refused_rows_are_parked_through_a_distant_database() {
    let world = World::new().await;
    let nowhere = Outbox::json(&format!("{}-missing", world.name)).unwrap();
    let entries = (0..5000).map(|key| Entry::new(&()).key(key.to_string()));
    nowhere.enqueue_all(&mut world.connect().await, entries).await.unwrap();
    world.enqueue(["a/1"]).await;
    let database = world.database_proxy().await;
    database.set(Line::Slow(Duration::from_millis(5)));
    let _relay = world.relay(world.settings().set("database.url", &database.address)).await;
    world.until_rows("SELECT state, count(*) FROM oncebox_outbox GROUP BY state", &["DEAD|5000"]).await;
    assert_eq!(ids(&kafka::records(&world.topic).await), ["a/1"]);
    assert_eq!(world.rows("SELECT count(*) FROM oncebox_alert").await, ["5000"]);
}
