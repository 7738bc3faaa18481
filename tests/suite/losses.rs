//! When Kafka's log changes under a consumer, it takes every record that is left, and says what may be gone.

use oncebox::AlertKind;

use crate::support::proxy::Line;
use crate::support::world::{World, by_key, steps};
use crate::support::{assert_mentions, kafka};

fn named(prefix: &str, count: usize) -> Vec<String> {
    steps(5, count / 5).into_iter().map(|step| format!("{prefix}{step}")).collect()
}

/// A running consumer sees neither the topic's absence nor a log that is still short.
async fn replace_topic(is_running: bool, has_ids: bool) {
    let world = World::with_topic(1, &[]).await;
    let (broker, old, new) = (world.kafka_proxy().await, named("old", 50), named("new", 100));
    let settings =
        || world.settings().set("kafka.brokers", &broker.address).set("kafka.consumer.session-timeout-ms", 30_000);
    kafka::produce_steps(&world.topic, &old, has_ids).await;
    let mut consumer = Some(world.consume_json(settings()).await);
    world.until_committed(50).await;
    if let Some(consumer) = consumer.take_if(|_| !is_running) {
        consumer.stop().await;
    }
    broker.set(Line::Stalled);
    kafka::replace_topic(&world.topic, 1).await;
    kafka::produce_steps(&world.topic, &new, has_ids).await;
    broker.set(Line::Open);
    let consumer = match consumer {
        Some(consumer) => consumer,
        None => world.consume_json(settings()).await,
    };

    let alert = world.probe.until_alert(AlertKind::TopicReplaced, "unread from offset 50").await;
    assert_eq!(by_key(world.until_effects(150).await.split_off(50)), by_key(new));
    assert_mentions(world.ends_with(4, "status --check").await, &["may have lost messages"]);
    world.follows(&alert, "losses acknowledge").await;
    world.says("status --check").await;

    // The new topic's ids are the same after a restart.
    consumer.stop().await;
    world.says(&format!("seek --consumer {} --topic {} --to earliest", world.name, world.topic)).await;
    let _consumer = world.consume_json(settings()).await;
    world.until_committed(100).await;
    assert_eq!(
        (world.effects().await.len(), world.rows("SELECT count(*) FROM oncebox_loss").await),
        (150, vec!["1".into()])
    );
}

#[tokio::test]
async fn a_topic_that_is_replaced_under_a_running_consumer_is_read_from_its_start() {
    tokio::join!(replace_topic(true, true), replace_topic(true, false));
}

#[tokio::test]
async fn a_topic_that_is_replaced_under_a_stopped_consumer_is_read_from_its_start() {
    tokio::join!(replace_topic(false, true), replace_topic(false, false));
}

#[tokio::test]
async fn the_ids_that_0_1_0_made_from_offsets_still_match_their_records() {
    let world = World::with_topic(1, &[]).await;
    let (name, topic) = (&world.name, &world.topic);
    kafka::produce_steps(topic, &["a/1", "a/2", "a/3"], false).await;
    let handled = [0, 1].map(|offset| format!("('{name}', '{topic}', '{topic}/0/{offset}', 'DONE')")).join(", ");
    world.rows(&format!("INSERT INTO oncebox_inbox (consumer, topic, message_id, state) VALUES {handled}")).await;
    kafka::commit(name, topic, 1).await;
    let _consumer = world.consume_json(world.settings()).await;
    world.until_committed(3).await;
    assert_eq!(world.effects().await, ["a/3"]);
}

#[tokio::test]
async fn records_that_are_deleted_under_a_stopped_consumer_are_named_and_can_be_replayed() {
    let (world, all) = (World::with_topic(1, &[]).await, steps(5, 8));
    world.enqueue(&all[..10]).await;
    let consumer = world.consume(world.settings()).await;
    world.until_committed(10).await;
    consumer.stop().await;
    world.enqueue(&all[10..]).await;
    let relay = world.relay(world.settings()).await;
    world.until_outbox_is_empty().await;
    relay.stop().await;
    kafka::delete_records(&world.topic, 30).await;

    let consumer = world.consume(world.settings()).await;
    let alert = world.probe.until_alert(AlertKind::Gap, "offsets 10 to 29 of partition 0").await;
    assert_eq!(by_key(world.until_effects(20).await.split_off(10)), by_key(all[30..].to_vec()));
    assert_mentions(world.follows(&alert, "outbox replay").await, &["replayed 20"]);
    assert_eq!(by_key(world.until_effects(40).await.split_off(20)), by_key(all[10..30].to_vec()));

    consumer.stop().await;
    let _consumer = world.consume(world.settings()).await;
    assert_mentions(world.ends_with(4, "doctor").await, &["oncebox losses acknowledge"]);
    world.ends_with(4, "status --check").await;
    assert_eq!(world.column("losses list", "kind").await, ["gap"]);
    world.follows(&alert, "losses acknowledge").await;
    world.says("status --check").await;
    world.says("doctor").await;
    assert_eq!(world.column("audit", "action").await, ["losses acknowledge", "outbox replay"]);
}

#[tokio::test]
async fn the_checks_fail_when_all_that_waited_for_a_stopped_consumer_is_deleted() {
    let world = World::with_topic(1, &[]).await;
    kafka::produce_steps(&world.topic, &["a/1"], true).await;
    let consumer = world.consume_json(world.settings()).await;
    world.until_committed(1).await;
    consumer.stop().await;
    world.rows("UPDATE oncebox_instance SET expires_at = '2020-01-01'").await;
    kafka::delete_records(&world.topic, 1).await;
    world.says("status --check").await;
    kafka::produce_steps(&world.topic, &["a/2", "a/3"], true).await;
    kafka::delete_records(&world.topic, 3).await;
    assert_mentions(world.ends_with(4, "status --check").await, &["offsets 1 to 2 of partition 0 were deleted"]);
}

#[tokio::test]
async fn a_running_consumer_that_retention_passes_finishes_what_it_has_and_names_the_rest() {
    let world = World::with_topic(1, &[]).await;
    let broker = world.kafka_proxy().await;
    kafka::produce_steps(&world.topic, &["a/1 gated", "a/2", "b/1"], true).await;
    let settings =
        world.settings().set("kafka.brokers", &broker.address).set("kafka.consumer.session-timeout-ms", 30_000);
    let _consumer = world.consume_json(settings).await;
    world.until_effects(1).await;

    // The fetch that is under way may still bring the first of these.
    broker.set(Line::Stalled);
    for batch in [&["c/1"][..], &["d/1", "d/2"], &["a/3"]] {
        kafka::produce_steps(&world.topic, batch, true).await;
    }
    kafka::delete_records(&world.topic, 6).await;
    broker.set(Line::Open);
    world.probe.mend();
    world.probe.until_alert(AlertKind::Gap, "to 5 of partition 0").await;
    world.until_committed(7).await;
    assert_eq!(by_key(world.effects().await)[..4], ["a/1", "a/2", "a/3", "b/1"]);
}

#[tokio::test]
async fn an_offset_past_the_end_of_the_log_is_reported_and_the_log_is_read_again() {
    let world = World::with_topic(1, &[]).await;
    kafka::produce_steps(&world.topic, &["a/1", "a/2"], true).await;
    kafka::commit(&world.name, &world.topic, 9).await;
    let _consumer = world.consume_json(world.settings()).await;
    world.probe.until_alert(AlertKind::TopicTruncated, "--offsets=2-").await;
    assert_eq!(world.until_effects(2).await, ["a/1", "a/2"]);
}

#[tokio::test]
async fn a_retry_record_whose_failure_the_database_has_lost_does_not_overtake_its_key() {
    let world = World::with_topic(1, &[]).await;
    kafka::produce_steps(&world.topic, &["a/1 gated", "a/2"], true).await;
    let _consumer = world.consume_json(world.settings()).await;
    world.probe.until_runs("a/1", 1).await;
    let (class, partition, offset) = (&b"oncebox.permanent"[..], 0_i32.to_be_bytes(), 1_i64.to_be_bytes());
    let headers = [
        ("id", &b"a/2"[..]),
        ("kafka_exception-fqcn", class),
        ("kafka_original-partition", &partition),
        ("kafka_original-offset", &offset),
    ];
    // Under another key, so that it is not simply behind the gated message in memory.
    for topic in [world.retry_topic(0), world.dlt()] {
        kafka::produce(&topic, "other", br#"{"name": "a/2", "script": ""}"#, &headers).await;
        crate::support::until_it_reaches(1, async || kafka::committed(&world.name, &topic).await).await;
    }
    world.probe.mend();
    assert_eq!(world.until_effects(2).await, ["a/1", "a/2"]);
}
