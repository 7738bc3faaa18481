//! A key's order holds through the retry topics, while other keys flow.

use rdkafka::Message;

use crate::support::kafka::{self, header, ids, text};
use crate::support::script::LATER;
use crate::support::world::{Running, World, by_key, steps};

/// Many short delays, for a message that must keep failing until the test mends it.
fn many_delays() -> String {
    ["200"; 400].join(",")
}

async fn consume_patiently(world: &World, hold_keys: &str) -> Running {
    let settings = world.settings().set("consumer.retry-delays-ms", many_delays()).set("consumer.hold-keys", hold_keys);
    let consumer = world.scripted_consumer(settings).await;
    Running::consumer(consumer.retry_topics(&world.topic, [world.retry_topic(0)], &world.dlt())).await
}

#[tokio::test]
async fn a_create_that_fails_twice_still_takes_effect_before_its_update() {
    let world = World::with_topic(1, &[]).await;
    world.enqueue(["order/create fails-twice", "order/update"]).await;
    // With the sweeper idle, only the retry records can wake the key.
    let _consumer = world.consume(world.settings().set("consumer.sweep-interval-ms", 3_600_000)).await;
    assert_eq!(world.until_effects(2).await, ["order/create", "order/update"]);
    assert_eq!((world.probe.attempts("order/create"), world.probe.attempts("order/update")), (vec![1, 2, 3], vec![1]));
    assert_eq!(world.rows("SELECT count(*) FROM oncebox_queue").await, ["0"]);

    let original = &kafka::records(&world.topic).await[0];
    for (tier, attempt) in [(0, 2_u32), (1, 3)] {
        let [retry] = &kafka::records(&world.retry_topic(tier)).await[..] else { panic!("expected one record") };
        assert_eq!((retry.key(), retry.payload()), (original.key(), original.payload()));
        assert_eq!(header(retry, "retry_topic-attempts").unwrap(), attempt.to_be_bytes());
        assert_eq!(header(retry, "oncebox-enqueued-at"), header(original, "oncebox-enqueued-at"));
        let texts = ["id", "kafka_original-topic", "kafka_exception-message"].map(|name| text(header(retry, name)));
        assert_eq!(texts, ["order/create", &world.topic, "order/create failed"]);
    }
    assert_eq!(kafka::records(&world.retry_topic(2)).await.len(), 0);
}

#[tokio::test]
async fn other_keys_flow_and_offsets_move_while_a_key_is_held() {
    let world = World::with_topic(1, &[]).await;
    world.enqueue(["a/1 broken", "a/2", "b/1", "a/3", "b/2"]).await;
    let _consumer = consume_patiently(&world, "while-retrying").await;
    world.until_committed(5).await;
    assert_eq!(world.effects().await, ["b/1", "b/2"]);
    world.probe.mend();
    assert_eq!(world.until_effects(5).await[2..], ["a/1", "a/2", "a/3"]);
}

#[tokio::test]
async fn with_holds_off_a_later_message_overtakes_the_one_that_failed() {
    let world = World::new().await;
    world.enqueue(["a/1 broken", "a/2"]).await;
    let _consumer = consume_patiently(&world, "never").await;
    world.until_effects(1).await;
    world.probe.mend();
    assert_eq!(world.until_effects(2).await, ["a/2", "a/1"]);
}

#[tokio::test]
async fn order_holds_across_two_consumers_when_many_messages_fail() {
    let world = World::new().await;
    let mut random = fastrand::Rng::with_seed(7);
    let scripts = ["", "", "", "", "", "", "fails-once", "fails-twice"];
    world.enqueue(steps(40, 15).iter().map(|name| format!("{name} {}", random.choice(scripts).unwrap()))).await;
    let _consumers = (world.consume(world.settings()).await, world.consume(world.settings()).await);
    assert_eq!(by_key(world.until_effects(600).await), by_key(steps(40, 15)));
}

#[tokio::test]
async fn a_handler_can_ask_for_a_longer_wait_than_its_tiers() {
    let world = World::new().await;
    world.enqueue(["a/1 later"]).await;
    let _consumer = world.consume(world.settings()).await;
    assert_eq!(world.until_effects(1).await, ["a/1"]);
    assert_eq!(world.probe.attempts("a/1"), [1, 2]);
    assert!(world.probe.first_wait("a/1") >= LATER);
}

#[tokio::test]
async fn a_message_is_retried_and_an_alert_raised_when_its_retry_topic_refuses_it() {
    let world = World::new().await;
    kafka::create_topic(&world.retry_topic(0), 1, &[("max.message.bytes", "100")]).await;
    world.enqueue(["a/1 fails-once", "a/2"]).await;
    let settings = || world.settings().set("consumer.retry-delays-ms", 3000).set("consumer.sweep-interval-ms", 200);
    let consumer = world.consume(settings()).await;
    world.until_committed(2).await;
    consumer.stop().await;

    let _consumer = world.consume(settings()).await;
    assert_eq!(world.until_effects(2).await, ["a/1", "a/2"]);
    assert_eq!(world.probe.until_alerts(1).await[0].topic(), world.retry_topic(0));
    assert_eq!(ids(&kafka::records(&world.retry_topic(0)).await), [""; 0]);
}

#[tokio::test]
async fn a_retry_record_from_before_the_first_start_is_handled_like_a_new_message() {
    let world = World::new().await;
    world.enqueue(["a/1"]).await;
    let relay = world.relay(world.settings()).await;
    world.until_outbox_is_empty().await;
    relay.stop().await;
    let payload = kafka::records(&world.topic).await[0].payload().unwrap().to_vec();
    kafka::create_topic(&world.retry_topic(1), 1, &[]).await;
    kafka::produce(&world.retry_topic(1), "a", &payload, &[("id", b"from spring")]).await;

    let _consumer = world.consume(world.settings()).await;
    world.until_effects(2).await;
    let inbox = world.rows("SELECT topic, message_id, state FROM oncebox_inbox ORDER BY 2").await;
    assert_eq!(inbox, [format!("{}|a/1|DONE", world.topic), format!("{}|from spring|DONE", world.topic)]);
}
