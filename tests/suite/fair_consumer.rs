//! No key, topic or failure keeps the others out of a consumer, and a key's queue drains in order.

use oncebox::Decoder;

use crate::support::kafka;
use crate::support::script::LATER;
use crate::support::world::{Running, World, by_key, steps};
use crate::support::{assert_mentions, until, until_it_reaches};

/// A burst of the key `k0` that is longer than the read-ahead, whose message number `at` has this script.
fn burst_with(at: usize, script: &str) -> Vec<String> {
    let mut burst = steps(1, 1300);
    burst[at] += &format!(" {script}");
    burst
}

async fn until_queue_is_empty(world: &World) {
    until_it_reaches(vec!["0".to_owned()], async || world.rows("SELECT count(*) FROM oncebox_queue").await).await;
}

#[tokio::test]
async fn another_key_passes_a_burst_whose_first_handler_is_still_running() {
    let settings = [("consumer.batch-size", "1"), ("consumer.batch-size", "20"), ("consumer.hold-keys", "never")];
    for (name, value) in settings {
        let world = World::with_topic(1, &[]).await;
        kafka::produce_steps(&world.topic, &[burst_with(0, "gated"), vec!["other/1".to_owned()]].concat(), true).await;
        let _consumer = world.consume_json(world.settings().set(name, value)).await;
        assert_eq!(world.until_effects(1).await, ["other/1"]);
        world.until_committed(1301).await;
        world.probe.mend();
        until_queue_is_empty(&world).await;
        assert_eq!(by_key(world.effects().await), [steps(1, 1300), vec!["other/1".to_owned()]].concat());
        assert!(world.probe.attempts("k0/0").iter().all(|&attempt| attempt == 1));
        assert_eq!(world.rows("SELECT DISTINCT state FROM oncebox_inbox").await, ["DONE"]);
    }
}

#[tokio::test]
async fn failures_among_queued_messages_cost_their_own_attempts_and_keep_the_order() {
    for batch_size in [1, 10] {
        let (world, mut all) = (World::with_topic(1, &[]).await, steps(1, 60));
        let scripts = [
            (0, "fails-once"),
            (5, "fails-once"),
            (6, "fails-twice"),
            (20, "swallows"),
            (40, "permanent"),
            (59, "fails-once"),
        ];
        scripts.iter().for_each(|&(at, script)| all[at] += &format!(" {script}"));
        kafka::produce_steps(&world.topic, &all, true).await;
        let _consumer = world.consume_json(world.settings().set("consumer.batch-size", batch_size)).await;
        let effects = world.until_effects(60).await;
        assert_eq!(effects.iter().map(|effect| effect.split(' ').next().unwrap()).collect::<Vec<_>>(), steps(1, 60));
        assert_eq!(
            world.rows("SELECT message_id, attempts FROM oncebox_dead_letter ORDER BY id").await,
            ["k0/20|4", "k0/40|1"]
        );
        let highest = ["k0/5", "k0/6", "k0/7", "k0/59"].map(|name| world.probe.attempts(name).pop().unwrap());
        assert_eq!(highest, [2, 3, 1, 2]);
        if batch_size == 1 {
            assert_eq!(world.probe.attempts("k0/6"), [1, 2, 3]);
        }
    }
}

#[tokio::test]
async fn with_holds_off_a_message_that_fails_in_a_queued_burst_is_overtaken() {
    let world = World::with_topic(1, &[]).await;
    let mut burst = burst_with(0, "gated");
    burst[3] += " fails";
    kafka::produce_steps(&world.topic, &burst, true).await;
    let _consumer = world
        .consume_json(world.settings().set("consumer.hold-keys", "never").set("consumer.retry-delays-ms", 600_000))
        .await;
    world.until_committed(1300).await;
    world.probe.mend();
    assert_eq!(
        world.until_effects(1299).await,
        steps(1, 1300).into_iter().filter(|name| name != "k0/3").collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn a_topic_whose_handler_is_unavailable_takes_no_worker_and_no_connection_from_another() {
    let world = World::with_topic(1, &[]).await;
    let other = format!("{}-other", world.name);
    // More keys than the read-ahead has room for.
    let waiting: Vec<_> = steps(1100, 1).into_iter().map(|name| name + " unavailable").collect();
    kafka::produce_steps(&world.topic, &waiting, true).await;
    let consumer = world
        .bare_consumer(&world.name, world.settings().set("consumer.concurrency", 2).set("database.pool-size", 2))
        .await;
    let consumer = world.probe.attach_with(consumer, &world.topic, Decoder::json());
    let _consumer = Running::consumer(world.probe.attach_with(consumer, &other, Decoder::json())).await;
    world.probe.until_runs("k1000/0", 1).await;
    kafka::produce_steps(&other, &["a/1", "b/1"], true).await;
    assert_eq!(by_key(world.until_effects(2).await), ["a/1", "b/1"]);

    world.probe.mend();
    assert_eq!(by_key(world.until_effects(1102).await)[2..], by_key(steps(1100, 1)));
    assert_eq!(world.rows("SELECT count(*) FROM oncebox_queue").await, ["0"]);
}

#[tokio::test]
async fn another_key_passes_a_burst_that_is_unavailable() {
    let world = World::with_topic(1, &[]).await;
    kafka::produce_steps(&world.topic, &[burst_with(0, "unavailable"), vec!["other/1".to_owned()]].concat(), true)
        .await;
    let _consumer = world.consume_json(world.settings().set("consumer.concurrency", 1)).await;
    assert_eq!(world.until_effects(1).await, ["other/1"]);
    world.until_committed(1301).await;
    assert_eq!(world.rows("SELECT max(attempts), max(crashes) FROM oncebox_queue").await, ["0|0"]);
}

#[tokio::test]
async fn a_retry_that_outlasts_its_lease_is_no_crash_to_another_instance() {
    let world = World::with_topic(1, &[]).await;
    let consumer = world.consume(world.settings().set("consumer.retry-delays-ms", 600_000)).await;
    world.enqueue(["a/1 fails-once"]).await;
    world.until_count("oncebox_queue", 1).await;
    consumer.stop().await;
    // As another instance leaves it while its handler runs.
    world.rows("UPDATE oncebox_queue SET token = 'rival', due_at = TIMESTAMP '2020-01-01 00:00:00'").await;
    let mut rival = world.connect().await;
    diesel_async::SimpleAsyncConnection::batch_execute(
        &mut rival,
        "BEGIN; SELECT 1 FROM oncebox_queue WHERE seq = 1 FOR UPDATE",
    )
    .await
    .unwrap();

    // A message that is taken for a crash would wait for the running handler of `b`, and keep each later one out for three seconds.
    world.enqueue(["b/1 gated"]).await;
    let settings = world.settings().set("consumer.sweep-interval-ms", 10).set("consumer.handler-timeout-ms", 20_000);
    let _consumer = world.consume(settings).await;
    world.probe.until_runs("b/1", 1).await;
    world.enqueue(steps(1, 20)).await;
    world.until_effects(20).await;
    assert_eq!((world.probe.attempts("a/1"), world.probe.attempts("b/1")), (vec![1], vec![1]));
}

#[tokio::test]
async fn a_handlers_own_wait_needs_neither_its_retry_record_nor_a_sweep() {
    let world = World::new().await;
    let settings = world.settings().set("consumer.sweep-interval-ms", 3_600_000).set("consumer.embedded-relay", false);
    let _consumer = world.consume_json(settings).await;
    kafka::produce_steps(&world.topic, &["a/1 later"], true).await;
    world.until_effects(1).await;
    assert!(world.probe.first_wait("a/1") >= LATER);
}

#[tokio::test]
async fn a_wait_that_ends_between_two_sweeps_is_kept_by_an_instance_that_starts_in_it() {
    let world = World::new().await;
    let settings = || world.settings().set("consumer.embedded-relay", false).set("consumer.retry-delays-ms", 5000);
    let first = world.consume_json(settings()).await;
    kafka::produce_steps(&world.topic, &["a/1 fails-once"], true).await;
    until(async || kafka::committed(&world.name, &world.topic).await, |&committed| committed == 1).await;
    first.stop().await;
    let _second = world.consume_json(settings().set("consumer.sweep-interval-ms", 3_600_000)).await;
    assert_eq!(world.until_effects(1).await, ["a/1"]);
}

#[tokio::test]
async fn a_slow_handler_in_batches_runs_each_queued_message_only_a_few_times() {
    let world = World::with_topic(1, &[]).await;
    let all: Vec<_> = steps(1, 12).into_iter().map(|name| name + " dawdles").collect();
    let consumer = world.consume_json(world.settings().set("consumer.retry-delays-ms", 600_000)).await;
    kafka::produce_steps(&world.topic, &[vec!["k0/first fails-once".to_owned()], all].concat(), true).await;
    world.until_count("oncebox_queue", 13).await;
    consumer.stop().await;
    world.says("held retry --all --yes").await;
    let _consumer = world.consume_json(world.settings().set("consumer.batch-size", 100)).await;
    assert_eq!(world.until_effects(13).await[1..], steps(1, 12));
    assert!(steps(1, 12).iter().all(|name| world.probe.attempts(name).len() <= 3));
}

#[tokio::test]
async fn a_burst_is_queued_byte_for_byte() {
    let world = World::with_topic(1, &[]).await;
    let _consumer = world.consume_json(world.settings().set("consumer.retry-delays-ms", 600_000)).await;
    let insert = "INSERT INTO oncebox_outbox (topic, message_key, message_id, payload, headers) VALUES";
    let rows = [
        r#"'first', '{"name": "a", "script": "fails"}', NULL"#,
        "'second', 'p', NULL",
        "'tombstone', NULL, NULL",
        "'empty', '', NULL",
        r#"'last', 'payload', '{"name": "value"}'"#,
    ];
    let rows = rows.map(|row| format!("('{}', 'a', {row})", world.topic)).join(", ");
    world.rows(&format!("{insert} {rows}")).await;
    world.until_count("oncebox_queue", 5).await;
    let queued = "SELECT message_id, kafka_offset, length(payload), payload = 'payload' FROM oncebox_queue
                  WHERE message_key = 'a' AND kafka_timestamp > 0 AND attempts = 0 ORDER BY seq";
    let queued: Vec<_> =
        world.rows(queued).await.iter().map(|row| row.replace("|t", "|1").replace("|f", "|0")).collect();
    assert_eq!(queued, ["second|1|1|0", "tombstone|2|NULL|NULL", "empty|3|0|0", "last|4|7|1"]);
    assert_mentions(
        &world.rows("SELECT headers FROM oncebox_queue WHERE message_id = 'last'").await[0],
        &[r#"["name", "value"]"#],
    );
}
