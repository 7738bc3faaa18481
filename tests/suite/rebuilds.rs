//! `oncebox rebuild` runs a topic again under the same name, with each effect once more and in order.

use diesel_async::SimpleAsyncConnection;

use crate::support::world::{Running, World, by_key, steps};
use crate::support::{assert_mentions, kafka, until};

fn scope(world: &World) -> String {
    format!("--consumer {} --topic {}", world.name, world.topic)
}

#[tokio::test]
async fn running_instances_repeat_every_message_of_one_topic_in_order_but_for_a_discarded_one() {
    let world = World::new().await;
    let start = async || {
        let settings =
            world.settings().set("consumer.retry-delays-ms", 600_000).set("consumer.hold-keys", "after-dead-letter");
        let (consumer, other) = world.consumer_of_two_topics(settings).await;
        (Running::consumer(consumer).await, other)
    };
    let ((_first, other), _second) = (start().await, start().await);
    let unfinished = [
        "dead/1",
        "dead/2 hostile",
        "dead/3",
        "held/1",
        "held/2 broken",
        "held/3",
        "wait/1",
        "wait/2 unavailable",
        "wait/3",
    ];
    let all: Vec<_> = steps(20, 3).into_iter().chain(unfinished.map(str::to_owned)).collect();
    kafka::produce_steps(&world.topic, &["gone/1 permanent"], true).await;
    kafka::produce_steps(&world.topic, &all, true).await;
    kafka::produce_steps(&other, &["x/1"], true).await;
    world.until_effects(66).await;
    world.says("dead-letters discard gone/1").await;
    world.rows(&format!("INSERT INTO oncebox_horizon VALUES ('{}', '{}', 1)", world.name, world.topic)).await;

    let scope = scope(&world);
    assert_mentions(world.ends_with(2, &format!("rebuild {scope}")).await, &["Every effect will be repeated"]);
    assert_mentions(world.says(&format!("rebuild {scope} --dry-run")).await, &["would make"]);
    world.says(&format!("pause {scope}")).await;
    assert_mentions(
        world.says(&format!("rebuild {scope} --yes")).await,
        &["has forgotten", "again after `oncebox resume`", "will be repeated"],
    );
    // The operator's own pause has outlasted the rebuild, so the projection can be emptied now.
    assert_eq!(world.effects().await.len(), 66);
    world.rows("DELETE FROM effect").await;
    world.probe.mend();
    world.says(&format!("resume {scope}")).await;

    let names = all.iter().map(|step| step.split(' ').next().unwrap().to_owned()).collect();
    assert_eq!(by_key(world.until_effects(69).await), by_key(names));
    world.until_committed(70).await;
    let left = "SELECT (SELECT count(*) FROM oncebox_queue), (SELECT count(*) FROM oncebox_dead_letter),
                       (SELECT count(*) FROM oncebox_horizon), (SELECT count(*) FROM effect)";
    assert_eq!(world.rows(left).await, ["0|0|0|69"]);
    assert_eq!(world.column("audit", "action").await, ["resume", "seek", "rebuild", "pause", "dead-letters discard"]);
    world.says(&format!("verify {scope}")).await;
    world.says("status --check").await;
}

#[tokio::test]
async fn it_waits_for_a_running_handler_and_one_that_is_interrupted_keeps_the_topic_paused_until_it_is_run_again() {
    let world = World::with_topic(1, &[]).await;
    kafka::produce_steps(&world.topic, &["a/1", "a/2", "a/3 gated", "a/4"], true).await;
    let _consumer = world.consume_json(world.settings()).await;
    world.probe.until_runs("a/3", 1).await;
    let mut locker = world.connect().await;
    let second = format!("consumer = '{}' AND topic = '{}' AND message_id = 'a/2'", world.name, world.topic);
    locker.batch_execute(&format!("BEGIN; SELECT 1 FROM oncebox_inbox WHERE {second} FOR UPDATE")).await.unwrap();

    let (scope, rebuild) = (scope(&world), format!("rebuild {} --yes", scope(&world)));
    let interrupted = world.start(&mut world.command(&rebuild));
    world.until_count("oncebox_pause", 1).await;
    assert_eq!(world.database.lock_waiters().await, 0);
    world.probe.mend();
    until(async || world.database.lock_waiters().await, |&waiters| waiters > 0).await;
    drop((interrupted, locker));
    assert_mentions(world.ends_with(1, &format!("resume {scope}")).await, &["stays paused", "oncebox rebuild"]);
    assert_mentions(world.says("status").await, &["its rebuild ends"]);

    let before = world.effects().await.len();
    assert_mentions(world.says(&rebuild).await, &["again now"]);
    assert_eq!(world.until_effects(before + 4).await[before..], ["a/1", "a/2", "a/3", "a/4"]);
}

#[tokio::test]
async fn a_stopped_consumer_keeps_the_queued_messages_that_kafka_no_longer_has() {
    let world = World::with_topic(1, &[]).await;
    kafka::produce_steps(&world.topic, &["a/1", "old/1 broken", "a/2"], true).await;
    let start = async || world.consume_json(world.settings().set("consumer.retry-delays-ms", 600_000)).await;
    let consumer = start().await;
    world.until_committed(3).await;
    consumer.stop().await;
    kafka::delete_records(&world.topic, 2).await;
    assert_mentions(world.says(&format!("rebuild {} --yes", scope(&world))).await, &["no longer has the first 2"]);
    let _consumer = start().await;
    assert_eq!(world.until_effects(3).await, ["a/1", "a/2", "a/2"]);
    assert_eq!(world.rows("SELECT message_id FROM oncebox_queue").await, ["old/1"]);
}
