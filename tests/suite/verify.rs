//! `oncebox verify` finds each record that a consumer has passed without an effect, and only those.

use oncebox::operator::{Operator, Verification};
use oncebox::{Decoder, Record};
use serde_json::{Value, json};

use crate::support::operator::run;
use crate::support::world::{Running, World, steps};
use crate::support::{assert_mentions, kafka};

fn verify(world: &World, rest: &str) -> String {
    format!("verify --consumer {} --topic {}{rest}", world.name, world.topic)
}

async fn report(world: &World, rest: &str, code: i32) -> Value {
    serde_json::from_str(&run(world.command(&verify(world, rest)).arg("--json")).await.ended_with(code)).unwrap()
}

fn missing_ids(report: &Value) -> Vec<&str> {
    report["records"].as_array().unwrap().iter().map(|record| record["message_id"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn every_state_is_accounted_for_and_a_record_with_no_effect_is_listed() {
    let world = World::new().await;
    world.enqueue(["a/1", "a/1", "b/1 permanent", "c/1 permanent", "d/1 broken", "d/2", "e/1", "f/1"]).await;
    let consumer = world.consume(world.settings().set("consumer.retry-delays-ms", 600_000)).await;
    world.until_committed(8).await;
    world.until_count("oncebox_dead_letter", 2).await;
    world.says("dead-letters discard c/1").await;
    let counts = "checked 8: 4 done, 2 queued, 1 dead, 1 discarded, 0 missing";
    assert_eq!(world.says(&verify(&world, "")).await.trim(), counts);

    consumer.stop().await;
    kafka::produce_steps(&world.topic, &["unread/1"], true).await;
    world.rows("DELETE FROM oncebox_inbox WHERE message_id IN ('e/1', 'f/1')").await;
    let found = report(&world, "", 4).await;
    let mut ids = missing_ids(&found);
    ids.sort_unstable();
    assert_eq!((ids, &found["summary"]["checked"]), (vec!["e/1", "f/1"], &json!(8)));
    assert_mentions(world.ends_with(4, &verify(&world, "")).await, &["id e/1: the consumer has passed", "2 missing"]);
    assert_eq!(report(&world, " --since 2999-01-01", 0).await["summary"]["checked"], 0);
    world.ends_with(3, "verify --consumer nobody --topic nothing").await;
}

#[tokio::test]
async fn what_a_seek_has_passed_or_cleanup_has_removed_is_named_and_is_no_failure() {
    let world = World::with_topic(1, &[]).await;
    kafka::produce_steps(&world.topic, &["a/1", "a/2"], false).await;
    let consumer = world.consume_json(world.settings()).await;
    world.until_committed(2).await;
    consumer.stop().await;
    // More than one batch.
    kafka::produce_steps(&world.topic, &steps(50, 50), false).await;
    world.says(&format!("seek --consumer {} --topic {} --to latest", world.name, world.topic)).await;
    let passed = "cannot judge 2500 of partition 0, offsets 2 to 2501: `oncebox seek` passed them";
    assert_mentions(world.says(&verify(&world, "")).await, &[passed, "2 done"]);

    world.rows("DELETE FROM oncebox_inbox").await;
    world.ends_with(4, &verify(&world, "")).await;
    world
        .rows(&format!("INSERT INTO oncebox_horizon VALUES ('{}', '{}', 9000000000000)", world.name, world.topic))
        .await;
    kafka::delete_records(&world.topic, 1).await;
    let parts =
        [passed, "offsets 1 to 1: they are past the inbox's retention", "offsets 0 to 0: Kafka has deleted them"];
    assert_mentions(world.says(&verify(&world, "")).await, &parts);
}

#[tokio::test]
async fn the_producers_archive_shows_what_kafka_has_lost() {
    let (world, producer) = (World::with_topic(1, &[]).await, World::new().await);
    let _relay = producer.relay(producer.settings()).await;
    let publish = async |names: &[&str]| {
        for name in names {
            let payload = format!(r#"{{"name": "{name}", "script": ""}}"#);
            let row = format!("('{}', 'a', '{payload}', '{name}')", world.topic);
            producer
                .rows(&format!("INSERT INTO oncebox_outbox (topic, message_key, payload, message_id) VALUES {row}"))
                .await;
        }
        producer.until_outbox_is_empty().await;
    };
    let with_producer = format!(" --producer-url {}", producer.database.url);
    let consumer = world.consume_json(world.settings()).await;
    world.until_count("oncebox_position", 5).await;
    assert_mentions(world.says(&verify(&world, &with_producer)).await, &["archive has no event of this topic"]);
    publish(&["a/1"]).await;
    world.until_committed(1).await;
    consumer.stop().await;

    publish(&["a/2", "a/3"]).await;
    assert_mentions(world.says(&verify(&world, &with_producer)).await, &["1 done", "2 not yet read, 0 missing"]);
    kafka::delete_records(&world.topic, 2).await;
    world.says(&verify(&world, "")).await;
    let found = report(&world, &with_producer, 4).await;
    assert_eq!((missing_ids(&found), &found["records"][0]["reason"]), (vec!["a/2"], &json!("Kafka has deleted it")));
    kafka::replace_topic(&world.topic, 1).await;
    assert_eq!(missing_ids(&report(&world, &with_producer, 4).await), ["a/2", "a/3"]);
}

#[tokio::test]
async fn a_service_with_its_own_ids_verifies_through_the_library() {
    let world = World::with_topic(1, &[]).await;
    let name = |record: &Record| record.header("name").map(|name| kafka::text(Some(name)));
    kafka::produce_steps(&world.topic, &["a/1", "a/2"], false).await;
    let consumer = world.bare_consumer(&world.name, world.settings()).await.message_id(name);
    let _consumer = Running::consumer(world.probe.attach_with(consumer, &world.topic, Decoder::json())).await;
    world.until_committed(2).await;
    world.rows("DELETE FROM oncebox_inbox WHERE message_id = 'a/2'").await;
    assert_mentions(world.says(&verify(&world, "")).await, &["cannot judge 2", "its own `message_id` function"]);

    let (operator, mut missing) = (Operator::new(&world.settings().build().unwrap()), Vec::new());
    let verification = Verification::new(&world.name, &world.topic).message_id(name);
    let verified =
        operator.verify(&verification, |record| missing.push((record.offset, record.message_id))).await.unwrap();
    assert_eq!((verified.done, verified.missing, missing), (1, 1, vec![(1, "a/2".to_owned())]));
}
