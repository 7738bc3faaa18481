//! Retrying and discarding outbox rows, replaying the archive, and forgetting a key.

use rdkafka::Message;

use crate::support::assert_mentions;
use crate::support::kafka::{self, header, ids};
use crate::support::world::{World, by_key};

#[tokio::test]
async fn a_dead_row_is_published_before_its_followers_after_a_retry_or_frees_them_by_a_discard() {
    let world = World::with_topic(1, &[("max.message.bytes", "1000")]).await;
    let large: String = (0..5000).map(|_| fastrand::alphanumeric()).collect();
    world.enqueue([&format!("a/1 {large}"), "a/2", &format!("b/1 {large}"), "b/2"]).await;
    assert_mentions(world.says("trace a/2").await, &["none is running"]);
    let _relay = world.relay(world.settings()).await;
    world.until_count("oncebox_outbox WHERE state = 'DEAD'", 2).await;
    assert_eq!(world.column("outbox list", "message_id").await, ["a/1", "b/1"]);
    assert_eq!(world.column("outbox list --state unsent", "state").await, ["DEAD", "PENDING", "DEAD", "PENDING"]);
    assert_eq!(world.json("outbox show a/1").await["payload"]["value"]["name"], "a/1");
    assert_mentions(world.says("trace a").await, &["behind outbox row 1", "oncebox outbox retry 1"]);
    assert_mentions(world.ends_with(1, "outbox list --consumer billing").await, &["cannot be selected by consumer"]);

    world.ends_with(3, "outbox discard b/2").await;
    world.says("outbox discard b/1").await;
    kafka::configure_topic(&world.topic, "max.message.bytes", "100000").await;
    // The broker may take a moment to use the new limit.
    let retry = async || {
        world.says("outbox retry --all --yes").await;
        world.rows("SELECT count(*) FROM oncebox_outbox").await
    };
    crate::support::until(retry, |left| left == &["0"]).await;
    assert_eq!(by_key(ids(&kafka::records(&world.topic).await)), ["a/1", "a/2", "b/2"]);
}

#[tokio::test]
async fn a_replay_keeps_ids_bytes_and_enqueue_times_and_leaves_out_copies() {
    let world = World::with_topic(1, &[]).await;
    let _consumer = world.consume(world.settings()).await;
    world.enqueue(["a/1 fails-once", "a/2"]).await;
    world.until_effects(2).await;
    for _ in 0..2 {
        assert_eq!(world.json("outbox replay --since 1h --yes").await["changed"], 2);
        world.until_outbox_is_empty().await;
    }
    world.until_committed(6).await;
    let records = kafka::records(&world.topic).await;
    assert_eq!(ids(&records), ["a/1", "a/2", "a/1", "a/2", "a/1", "a/2"]);
    let content = |at: usize| (records[at].key(), records[at].payload(), header(&records[at], "oncebox-enqueued-at"));
    assert_eq!(content(0), content(4));
    assert_eq!(world.effects().await, ["a/1", "a/2"]);
    assert_eq!(kafka::records(&world.retry_topic(0)).await.len(), 1);
}

#[tokio::test]
async fn a_forgotten_key_leaves_its_ids_and_nothing_to_replay_or_redrive() {
    let world = World::new().await;
    world.enqueue(["ada/1", "ada/2 fails", "bob/1"]).await;
    assert_mentions(world.ends_with(1, "forget --key ada --yes").await, &["unsent rows"]);
    let _consumer = world.consume(world.settings().set("consumer.retry-delays-ms", 600_000)).await;
    world.until_count("oncebox_queue", 1).await;
    world.until_outbox_is_empty().await;
    assert_mentions(world.ends_with(1, "forget --key ada --yes").await, &["queued messages"]);
    world.says("held give-up ada/2").await;
    world.probe.until_alerts(1).await;

    world.ends_with(2, "forget --key ada").await;
    // Three archived rows, a dead letter, its alert, and four entries of its history.
    assert_eq!(world.json("forget --key ada --dry-run").await["matched"], 9);
    assert_eq!(world.json("forget --key ada --yes").await["changed"], 9);
    let kept = "SELECT message_id FROM oncebox_outbox_archive WHERE coalesce(message_key, payload) IS NOT NULL OR headers IS NOT NULL";
    assert_eq!(world.rows(kept).await, ["bob/1"]);
    assert_eq!(
        world.rows("SELECT message_id, message_key, payload, error FROM oncebox_dead_letter").await,
        ["ada/2|NULL|NULL|erased"]
    );
    assert_eq!(world.rows("SELECT message_key, detail FROM oncebox_alert").await, ["NULL|erased"]);
    assert!(!world.column("audit", "selection").await[0].contains("=ada"));
    assert_eq!(world.json("dead-letters show ada/2").await["payload"]["format"], "erased");

    assert_eq!(world.json("dead-letters redrive --all --yes").await["matched"], 0);
    assert_eq!(world.json("outbox replay --all --yes").await["changed"], 1);
    world.until_committed(4).await;
    assert!(kafka::records(&world.topic).await.iter().all(|record| record.payload().is_some()));
    assert_eq!(world.rows("SELECT count(*) FROM oncebox_inbox").await, ["3"]);
}

#[tokio::test]
async fn a_row_that_a_relay_may_be_sending_is_not_discarded() {
    let world = World::new().await;
    world.enqueue(["due/1", "waiting/1"]).await;
    let retry_at = "CASE WHEN id = 1 THEN TIMESTAMP '2020-01-01 00:00:00' ELSE TIMESTAMP '2100-01-01 00:00:00' END";
    world.rows(&format!("UPDATE oncebox_outbox SET attempts = 1, retry_at = {retry_at}")).await;
    assert_mentions(world.says("outbox discard --all --yes").await, &["discarded 1 stuck", "1 were running"]);
    assert_eq!(world.column("outbox list", "message_id").await, ["due/1"]);
}
