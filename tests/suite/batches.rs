//! Several messages in one transaction keep every promise.

use diesel_async::SimpleAsyncConnection;
use oncebox::SettingsBuilder;

use crate::support::assert_mentions;
use crate::support::world::{Running, World, by_key, steps};

/// With one worker, all that arrives while the first message waits at its gate is one batch.
async fn consume_in_one_batch(world: &World, settings: SettingsBuilder, steps: &[&str]) -> Running {
    world.enqueue(["gate/0 gated"].iter().chain(steps)).await;
    let relay = world.relay(world.settings()).await;
    world.until_outbox_is_empty().await;
    relay.stop().await;
    let consumer = world.consume(settings.set("consumer.batch-size", 100).set("consumer.concurrency", 1)).await;
    world.probe.until_runs("gate/0", 1).await;
    world.probe.mend();
    consumer
}

#[tokio::test]
async fn messages_share_transactions_and_each_has_one_effect_in_order() {
    let world = World::with_topic(1, &[]).await;
    let all = steps(7, 100);
    let script = |(number, name): (usize, &String)| name.clone() + if number % 70 == 69 { " fails-once" } else { "" };
    let scripted: Vec<_> = all.iter().enumerate().map(script).collect();
    // Each comes twice, within one batch or a few batches later.
    let twice: Vec<_> = scripted.chunks(70).flat_map(|some| some.iter().chain(some)).map(String::as_str).collect();
    let _consumer = consume_in_one_batch(&world, world.settings(), &twice).await;
    world.until_committed(1401).await;
    assert_eq!(by_key(world.until_effects(701).await)[1..], by_key(all));
    let was_rolled_back = |step: &String| world.probe.attempts(step).len() > 1;
    assert!(scripted.iter().any(was_rolled_back), "no message shared its transaction with one that failed");
}

#[tokio::test]
async fn a_failure_in_a_batch_counts_only_against_its_own_message_and_its_key_keeps_its_order() {
    let world = World::with_topic(1, &[]).await;
    let bad = ["fails-twice", "permanent", "panics", "swallows", "disconnects", "hangs"];
    let step =
        |(key, script)| [format!("k{key}/0"), format!("k{key}/1 {script}"), format!("k{key}/2"), format!("ok/{key}")];
    let all: Vec<_> = bad.iter().enumerate().flat_map(step).collect();
    let settings = world.settings().set("consumer.handler-timeout-ms", 1500).set("consumer.retry-delays-ms", "20,20");
    let _consumer = consume_in_one_batch(&world, settings, &all.iter().map(String::as_str).collect::<Vec<_>>()).await;

    let effects = by_key(world.until_effects(1 + all.len()).await);
    let names: Vec<_> = effects.iter().map(|effect| effect.split(' ').next().unwrap()).collect();
    assert_eq!(names[1..], by_key(all.iter().map(|step| step.split(' ').next().unwrap().to_owned()).collect()));
    let letters = world.rows("SELECT message_id, attempts FROM oncebox_dead_letter ORDER BY message_id").await;
    assert_eq!(letters, ["k1/1|1", "k2/1|3", "k3/1|3", "k4/1|3", "k5/1|3"]);
    assert_mentions(&effects[5], &["k1/1 FAIL"]);
    for innocent in all.iter().filter(|step| !step.contains(' ')) {
        assert!(world.probe.attempts(innocent).iter().all(|&attempt| attempt == 1), "{innocent} used an attempt");
    }
}

#[tokio::test]
async fn a_message_that_waits_for_its_dependency_keeps_no_neighbour_of_its_batch_waiting() {
    let world = World::with_topic(1, &[]).await;
    let all = steps(200, 1);
    world.enqueue(&all[..100]).await;
    world.enqueue(["slow/1 unavailable", "slow/2", "hung/1 gated"]).await;
    world.enqueue(&all[100..]).await;
    // In an outage the topic gets a quarter of the workers. The hung handler keeps one of those to the end.
    let settings = world.settings().set("consumer.concurrency", 8).set("consumer.handler-timeout-ms", 600_000);
    let _consumer = world.consume(settings.set("consumer.batch-size", 100)).await;
    assert_eq!(by_key(world.until_effects(200).await), by_key(all));
    world.probe.mend();
    let waited = by_key(world.until_effects(203).await).into_iter().filter(|name| !name.starts_with('k'));
    assert_eq!(waited.collect::<Vec<_>>(), ["hung/1", "slow/1", "slow/2"]);
    assert_eq!(world.rows("SELECT count(*) FROM oncebox_dead_letter").await, ["0"]);
}

#[tokio::test]
async fn a_batch_does_not_pass_a_key_that_is_held() {
    let world = World::with_topic(1, &[]).await;
    let settings = || world.settings().set("consumer.retry-delays-ms", 600_000);
    let first = world.consume(settings()).await;
    world.enqueue(["held/0 fails"]).await;
    world.until_committed(1).await;
    first.stop().await;

    let _second = consume_in_one_batch(&world, settings(), &["a/1", "held/1", "b/1", "held/2", "a/2"]).await;
    world.until_committed(7).await;
    assert_eq!(by_key(world.effects().await), ["a/1", "a/2", "b/1", "gate/0"]);
    assert_eq!(world.rows("SELECT message_id FROM oncebox_queue ORDER BY seq").await, ["held/0", "held/1", "held/2"]);
}

#[tokio::test]
async fn a_long_batch_commits_what_it_has_and_leaves_the_rest_to_the_next() {
    let world = World::with_topic(1, &[]).await;
    let all = steps(3, 5);
    let slow: Vec<_> = all.iter().map(|name| format!("{name} dawdles")).collect();
    let _consumer =
        consume_in_one_batch(&world, world.settings(), &slow.iter().map(String::as_str).collect::<Vec<_>>()).await;
    assert!(world.until_effects(3).await.len() < 16, "it held its locks to the end");
    assert_eq!(by_key(world.until_effects(16).await)[1..], by_key(all));
}

#[tokio::test]
async fn a_rival_that_holds_one_inbox_row_keeps_no_other_message_of_a_batch_waiting() {
    let world = World::with_topic(1, &[]).await;
    let mut rival = world.connect().await;
    let claim =
        format!("(consumer, topic, message_id, state) VALUES ('{}', '{}', 'z/1', 'DONE')", world.name, world.topic);
    rival.batch_execute(&format!("BEGIN; INSERT INTO oncebox_inbox {claim}")).await.unwrap();
    let settings = world.settings().set("consumer.handler-timeout-ms", 600_000);
    let _consumer = consume_in_one_batch(&world, settings, &["a/1", "b/1", "z/1"]).await;
    assert_eq!(by_key(world.until_effects(3).await), ["a/1", "b/1", "gate/0"]);
    rival.batch_execute("ROLLBACK").await.unwrap();
    assert_eq!(world.until_effects(4).await[3], "z/1");
}
