//! After a failover or a restore, an id that a relay has in memory may belong to another event.
//!
//! These tests replace rows in place. No connection breaks, as behind a pooler.

use diesel_async::SimpleAsyncConnection;

use crate::support::kafka::{self, ids};
use crate::support::proxy::Line;
use crate::support::until;
use crate::support::world::World;

/// Gives the id of the event `old` to an event `new` of the key `a`.
fn reuse(old: &str, new: &str) -> String {
    format!(
        "UPDATE oncebox_outbox SET message_id = '{new}', message_key = 'a', payload = 'p' WHERE message_id = '{old}'"
    )
}

async fn published_of_a(world: &World) -> Vec<String> {
    ids(&kafka::records(&world.topic).await).into_iter().filter(|id| id.starts_with("a/")).collect()
}

#[tokio::test]
async fn an_old_receipt_neither_archives_nor_deletes_the_event_that_now_has_its_id() {
    // An application may enqueue a lost event again under its message id.
    let again = "UPDATE oncebox_outbox SET enqueued_at = enqueued_at + INTERVAL '1' SECOND".to_owned();
    let cases = [(30, reuse("a/1", "a/2"), "a/2"), (0, reuse("a/1", "a/2"), "a/2"), (30, again, "a/1")];
    for (retention_days, failover, new) in cases {
        let world = World::with_topic(1, &[]).await;
        world.enqueue(["a/1"]).await;
        let mut obstacle = world.connect().await;
        obstacle.batch_execute("BEGIN; SELECT id FROM oncebox_outbox WHERE id = 1 FOR UPDATE").await.unwrap();
        let _relay = world.relay(world.settings().set("outbox.cleanup-retention-days", retention_days)).await;
        until(async || world.database.lock_waiters().await, |&waiters| waiters == 1).await;
        obstacle.batch_execute(&format!("{failover}; COMMIT")).await.unwrap();
        world.until_outbox_is_empty().await;
        assert_eq!(published_of_a(&world).await, ["a/1", new]);
    }
}

#[tokio::test]
async fn an_event_with_the_id_of_one_in_flight_is_not_overtaken() {
    // A large row is checked in another way than a small one.
    for size in [10, 100_000] {
        let world = World::with_topic(1, &[]).await;
        let broker = world.kafka_proxy().await;
        broker.set(Line::Stalled);
        world.enqueue([format!("lost/1 {}", "x".repeat(size))]).await;
        let settings = world.settings().set("kafka.brokers", &broker.address).set("outbox.lease-ms", 1000);
        let _relay = world.relay(settings).await;
        world.until_count("oncebox_relay WHERE in_flight = 1", 1).await;
        let later = format!("('{0}', 'a', 'a/2'), ('{0}', 'b', 'b/1')", world.topic);
        let later = format!("INSERT INTO oncebox_outbox (topic, message_key, message_id) VALUES {later}");
        let failover = format!("BEGIN; {}; {later}; COMMIT", reuse("lost/1", "a/1"));
        world.connect().await.batch_execute(&failover).await.unwrap();
        world.until_count("oncebox_relay WHERE in_flight > 1", 1).await;
        broker.set(Line::Open);
        world.until_outbox_is_empty().await;
        assert_eq!(published_of_a(&world).await, ["a/1", "a/2"]);
    }
}

#[tokio::test]
async fn an_old_refusal_is_not_counted_against_the_event_that_now_has_its_id() {
    let world = World::with_topic(1, &[("max.message.bytes", "2000")]).await;
    let broker = world.kafka_proxy().await;
    broker.set(Line::Stalled);
    world.enqueue([format!("large/1 {}", "x".repeat(5000)), "b/1".to_owned()]).await;
    // With two rows in flight the window is full, so no read tells the relay of the change.
    let settings = world.settings().set("outbox.batch-size", 1).set("outbox.max-retries", 1);
    let _relay = world.relay(settings.set("kafka.brokers", &broker.address)).await;
    world.until_count("oncebox_relay WHERE in_flight = 2", 1).await;
    world.rows(&reuse("large/1", "a/1")).await;
    broker.set(Line::Open);
    world.until_count("oncebox_outbox WHERE state = 'PENDING'", 0).await;
    assert_eq!(published_of_a(&world).await, ["a/1"]);
}
