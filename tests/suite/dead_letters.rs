//! A message that cannot succeed is marked FAIL once, stored, and alerted.

use oncebox::{AlertKind, Entry};
use rdkafka::Message;
use rdkafka::message::Headers;

use crate::support::kafka::{self, header, text};
use crate::support::script::Step;
use crate::support::world::World;
use crate::support::{assert_mentions, until};

const LETTERS: &str = "SELECT message_id, cause, attempts, error, CASE WHEN marked THEN 'marked' ELSE mark_error END
                       FROM oncebox_dead_letter ORDER BY id";

/// Waits until the consumer has finished every record of the DLT.
async fn until_dlt_is_read(world: &World, records: i64) {
    until(async || kafka::committed(&world.name, &world.dlt()).await, |&committed| committed == records).await;
}

#[tokio::test]
async fn after_its_last_attempt_a_message_is_marked_stored_and_alerted_and_its_key_goes_on() {
    let world = World::new().await;
    world.enqueue(["a/1 fails", "a/2"]).await;
    let _consumer = world.consume(world.settings()).await;
    assert_eq!(world.until_effects(2).await, ["a/1 FAIL: max retries exhausted", "a/2"]);
    assert_eq!(world.probe.attempts("a/1"), [1, 2, 3, 4]);
    assert_eq!(world.rows(LETTERS).await, ["a/1|retries-exhausted|4|a/1 failed|marked"]);
    assert_eq!(world.rows("SELECT state FROM oncebox_inbox ORDER BY message_id").await, ["DEAD", "DONE"]);

    let [alert] = &world.probe.until_alerts(1).await[..] else { panic!("expected one alert") };
    assert_eq!((alert.kind(), alert.detail()), (AlertKind::DeadLetter, "max retries exhausted: a/1 failed"));
    let [dead] = &kafka::records(&world.dlt()).await[..] else { panic!("expected one DLT record") };
    assert_eq!(text(header(dead, "kafka_dlt-original-consumer-group")), world.name);
}

#[tokio::test]
async fn a_permanent_error_skips_the_retries() {
    let world = World::new().await;
    world.enqueue(["a/1 permanent"]).await;
    let _consumer = world.consume(world.settings()).await;
    assert_eq!(world.until_effects(1).await, ["a/1 FAIL: a/1 is invalid"]);
    assert_eq!(world.rows(LETTERS).await, ["a/1|permanent|1|a/1 is invalid|marked"]);
    assert_eq!(kafka::records(&world.retry_topic(0)).await.len(), 0);
}

#[tokio::test]
async fn a_dlt_record_never_marks_a_success_and_never_marks_twice() {
    let world = World::new().await;
    world.enqueue(["a/1", "a/2 permanent"]).await;
    let _consumer = world.consume(world.settings()).await;
    world.until_effects(2).await;
    for record in kafka::records(&world.topic).await {
        let id = header(&record, "id").unwrap();
        kafka::produce(&world.dlt(), "a", record.payload().unwrap(), &[("id", id)]).await;
    }
    world.enqueue(["a/2"]).await;
    until_dlt_is_read(&world, 3).await;
    world.until_committed(3).await;
    assert_eq!(world.effects().await, ["a/1", "a/2 FAIL: a/2 is invalid"]);
    assert_eq!(world.rows("SELECT count(*) FROM oncebox_queue").await, ["0"]);
}

#[tokio::test]
async fn another_programs_dlt_record_is_marked_and_never_runs_the_handler() {
    let world = World::new().await;
    world.enqueue(["a/1"]).await;
    let _consumer = world.consume(world.settings()).await;
    world.until_effects(1).await;
    let record = &kafka::records(&world.topic).await[0];
    let headers = [("id", &b"old"[..]), ("kafka_dlt-exception-message", b"Listener failed")];
    kafka::produce(&world.dlt(), "a", record.payload().unwrap(), &headers).await;
    assert_eq!(world.until_effects(2).await, ["a/1", "a/1 FAIL: Listener failed"]);
    assert_eq!(world.probe.attempts("a/1"), [1]);
}

#[tokio::test]
async fn a_dlt_handler_that_keeps_failing_leaves_an_unmarked_dead_letter_and_no_second_dlt_record() {
    let world = World::new().await;
    world.enqueue(["a/1 unmarkable", "a/2"]).await;
    let _consumer = world.consume(world.settings()).await;
    assert_eq!(world.until_effects(1).await, ["a/2"]);
    assert_eq!(world.rows(LETTERS).await, ["a/1|permanent|1|a/1 is invalid|the record is locked"]);
    let alert = &world.probe.until_alerts(1).await[0];
    assert_eq!(alert.kind(), AlertKind::UnmarkedDeadLetter);
    assert_mentions(alert, &["a/1 is invalid", "the record is locked"]);
    assert_eq!(kafka::records(&world.dlt()).await.len(), 1);
}

#[tokio::test]
async fn a_setting_keeps_a_key_held_after_its_dead_letter() {
    let world = World::with_topic(1, &[]).await;
    world.enqueue(["a/1 permanent", "a/2"]).await;
    let _consumer = world.consume(world.settings().set("consumer.hold-keys", "after-dead-letter")).await;
    world.until_effects(1).await;
    world.enqueue(["a/3", "b/1"]).await;
    world.until_committed(4).await;
    assert_eq!(world.effects().await, ["a/1 FAIL: a/1 is invalid", "b/1"]);
    let queue = world.rows("SELECT message_id, phase FROM oncebox_queue ORDER BY seq").await;
    assert_eq!(queue, ["a/1|DEAD", "a/2|RUN", "a/3|RUN"]);
}

#[tokio::test]
async fn a_tombstone_stays_null_all_the_way_to_the_dlt() {
    let world = World::new().await;
    world.outbox().await.enqueue_entry(&mut world.connect().await, Entry::tombstone("a")).await.unwrap();
    let _consumer = world.consume(world.settings()).await;
    assert_eq!(world.until_effects(1).await, ["? FAIL: max retries exhausted"]);
    assert_eq!(world.probe.attempts("tombstone"), [1, 2, 3, 4]);
    for topic in [world.topic.clone(), world.retry_topic(0), world.retry_topic(2), world.dlt()] {
        assert_eq!(kafka::records(&topic).await[0].payload(), None, "{topic}");
    }
    assert_eq!(world.rows("SELECT payload FROM oncebox_dead_letter WHERE marked").await, ["NULL"]);
}

#[tokio::test]
async fn the_largest_event_with_a_long_error_passes_every_tier_unchanged() {
    let world = World::new().await;
    let step = Step::new(&format!("a/1 fails-at-length {}", "x".repeat(999_970)));
    let entry = Entry::new(&step).key([1; 4096]).header("h", [1; 16377]);
    world.outbox().await.enqueue_entry(&mut world.connect().await, entry).await.unwrap();
    let _consumer = world.consume(world.settings()).await;
    world.until_effects(1).await;

    let only_record = async |topic| kafka::records(topic).await.pop().expect("a hop was skipped");
    let (first_tier, last_tier, dlt) = (world.retry_topic(0), world.retry_topic(2), world.dlt());
    let (original, dead) = (only_record(&world.topic).await, only_record(&dlt).await);
    assert!(dead.payload() == original.payload());
    assert!(header(&dead, "kafka_dlt-exception-message").unwrap().len() <= 2048);
    let header_count = async |topic| only_record(topic).await.headers().unwrap().count();
    assert_eq!(header_count(&first_tier).await, header_count(&last_tier).await);
}

#[tokio::test]
async fn a_record_that_the_dlt_refuses_is_still_marked_and_stored_with_an_alert() {
    let world = World::new().await;
    kafka::create_topic(&world.dlt(), 1, &[("max.message.bytes", "100")]).await;
    world.enqueue(["a/1 permanent", "a/2"]).await;
    let _consumer = world.consume(world.settings().set("consumer.sweep-interval-ms", 200)).await;
    assert_eq!(world.until_effects(2).await, ["a/1 FAIL: a/1 is invalid", "a/2"]);
    let stored = world.database.bytes("SELECT payload FROM oncebox_dead_letter").await;
    assert_eq!(stored, [kafka::records(&world.topic).await[0].payload().unwrap()]);
    assert!(world.probe.until_alerts(2).await.iter().any(|alert| alert.topic() == world.dlt()));
}
