//! A bad message costs a fixed number of attempts, is kept byte for byte, and stalls nobody.

use oncebox::{AlertKind, Decoder, Entry, Message, Outbox};
use rdkafka::Message as _;

use crate::database::Conn;
use crate::support::script::{SCHEMA, write_effect};
use crate::support::world::{Running, World, by_key};
use crate::support::{assert_mentions, kafka};

const WITH_NULLS: &str = r#"{"type": "record", "name": "Step", "namespace": "test", "fields": [
    {"name": "nulls", "type": {"type": "array", "items": "null"}, "default": []},
    {"name": "name", "type": "string"}, {"name": "script", "type": "string"}]}"#;

async fn framed(world: &World, schema: &str, body: &[u8]) -> Vec<u8> {
    Outbox::<()>::avro(&world.topic, schema, &world.registry(), &mut world.connect().await).await.unwrap();
    let id: u32 = world.rows("SELECT max(schema_id) FROM oncebox_schema").await[0].parse().unwrap();
    [&[0][..], &id.to_be_bytes(), body].concat()
}

#[tokio::test]
async fn unreadable_bytes_end_as_dead_letters_with_their_reasons_and_the_next_message_is_handled() {
    let world = World::with_topic(1, &[]).await;
    let bad = [
        (br#"{"name": "json"}"#.to_vec(), "magic byte"),
        (Vec::new(), "0 bytes"),
        (b"\0\x7f\xff\xff\xf0\x06a/1\0".to_vec(), "does not know the schema id 2147483632"),
        (framed(&world, SCHEMA, b"\x06a/1").await, "cannot decode"),
        (framed(&world, SCHEMA, b"\x06a\xff1\0").await, "cannot decode"),
        (framed(&world, WITH_NULLS, b"\xfe\xff\xff\xff\xff\x01").await, "cannot decode"),
    ];
    let entries = bad.iter().map(|(bytes, _)| Entry::new(bytes).key("a"));
    Outbox::raw(&world.topic).unwrap().enqueue_all(&mut world.connect().await, entries).await.unwrap();
    world.enqueue(["a/1"]).await;
    let _consumer = world.consume(world.settings()).await;
    assert_eq!(world.until_effects(bad.len() + 1).await[bad.len()], "a/1");

    let (errors, dlt) =
        (world.rows("SELECT error FROM oncebox_dead_letter ORDER BY id").await, kafka::records(&world.dlt()).await);
    let stored = world.database.bytes("SELECT payload FROM oncebox_dead_letter ORDER BY id").await;
    for (index, (bytes, reason)) in bad.iter().enumerate() {
        assert_mentions(&errors[index], &[reason]);
        assert_eq!((&stored[index], dlt[index].payload()), (bytes, Some(&bytes[..])));
    }
    assert_eq!(world.rows("SELECT DISTINCT cause, attempts FROM oncebox_dead_letter").await, ["undecodable|0"]);
    assert_eq!(kafka::records(&world.retry_topic(0)).await.len(), 0);
    let alerts = world.probe.until_alerts(bad.len()).await;
    assert!(alerts.iter().all(|alert| alert.kind() == AlertKind::UnmarkedDeadLetter));
}

/// Runs `a/1` with this script between innocent neighbours, and returns its dead letter's error.
async fn error_of(script: &str, handler_timeout_ms: u32) -> String {
    let world = World::with_topic(1, &[]).await;
    world.enqueue(["b/1", &format!("a/1 {script}"), "c/1", "a/2", "b/2"]).await;
    let settings = world.settings().set("consumer.handler-timeout-ms", handler_timeout_ms);
    let consumer = world.consume(settings).await;
    assert_eq!(by_key(world.until_effects(5).await), ["a/1 FAIL: max retries exhausted", "a/2", "b/1", "b/2", "c/1"]);
    consumer.stop().await;
    assert_eq!(world.rows("SELECT attempts FROM oncebox_dead_letter").await, ["4"]);
    assert!(world.probe.attempts("a/1").len() <= 12, "{:?}", world.probe.attempts("a/1"));
    world.rows("SELECT error FROM oncebox_dead_letter").await.remove(0)
}

#[tokio::test]
async fn a_panic_rolls_back_and_counts_as_a_failed_attempt() {
    assert_eq!(error_of("panics", 30_000).await, "the handler panicked: a/1 is too much");
}

#[tokio::test]
async fn a_handler_that_hangs_is_timed_out() {
    assert_mentions(error_of("hangs", 1000).await, &["timed out after 1s", "consumer.handler-timeout-ms"]);
}

#[tokio::test]
async fn a_handler_that_kills_its_connection_is_not_taken_for_an_outage() {
    assert_mentions(error_of("disconnects", 30_000).await, &["lost its connection while the database was well"]);
}

#[tokio::test]
async fn a_handler_that_hides_the_loss_of_its_transaction_has_failed() {
    assert_mentions(error_of("swallows", 30_000).await, &["the handler returned Ok, but"]);
}

#[tokio::test]
async fn a_header_whose_name_is_not_utf8_does_not_stop_the_consumer() {
    let world = World::with_topic(1, &[]).await;
    kafka::produce_with_header_name(&world.topic, b"odd", b"\xff\xfe").await;
    let handler = async |conn: &mut Conn, message: Message<Vec<u8>>| {
        write_effect(conn, &kafka::text(message.record().payload())).await
    };
    let consumer = world.bare_consumer(&world.name, world.settings()).await.on(&world.topic, Decoder::raw(), handler);
    let _consumer = Running::consumer(consumer).await;
    assert_eq!(world.until_effects(1).await, ["odd"]);
}
