//! The circuit breaker stops a topic while most of its keys fail, so that none of them is marked FAIL.

use diesel_async::SimpleAsyncConnection;
use oncebox::{AlertKind, Decoder, SettingsBuilder};

use crate::database::LOCK_EFFECTS;
use crate::support::script::Step;
use crate::support::world::{Running, World, by_key, steps};
use crate::support::{assert_mentions, kafka, until};

/// Without the breaker, a message that keeps failing is a dead letter after 1.5 s.
fn settings(world: &World) -> SettingsBuilder {
    world.impatient().set("consumer.breaker", true).set("consumer.retry-delays-ms", "500,500,500")
}

fn broken(names: &[String]) -> Vec<String> {
    names.iter().map(|name| format!("{name} broken")).collect()
}

/// Waits until it has been open for longer than all retries together.
async fn until_probed(world: &World) {
    world.probe.until_alert(AlertKind::BreakerOpen, "most of its keys fail").await;
    let runs = world.probe.run_times("k").len();
    until(async || world.probe.run_times("k").len(), |&now| now >= runs + 3).await;
}

#[tokio::test]
async fn a_bad_deploy_marks_nothing_and_the_topic_goes_on_in_order_by_itself_while_another_never_stops() {
    let world = World::new().await;
    let (consumer, other) = world.consumer_of_two_topics(settings(&world)).await;
    let (_consumer, all) = (Running::consumer(consumer).await, steps(60, 3));
    kafka::produce_steps(&world.topic, &broken(&all), true).await;
    until_probed(&world).await;
    assert!(world.probe.run_times("k").len() < 60, "the topic was not stopped");
    assert_mentions(world.ends_with(4, "status --check").await, &["circuit breaker", &world.topic, "is broken"]);
    kafka::produce_steps(&other, &["x/1"], true).await;
    assert_eq!(world.until_effects(1).await, ["x/1"]);

    world.probe.mend();
    assert_eq!(by_key(world.until_effects(181).await)[..180], by_key(all));
    world.until_it_ends_with(0, "status --check").await;
    assert_eq!(world.probe.alerts_of(AlertKind::BreakerOpen).len(), 1);
}

#[tokio::test]
async fn a_table_lock_that_outlasts_all_attempts_marks_nothing() {
    let world = World::new().await;
    let (mut locker, all) = (world.connect().await, steps(40, 1));
    locker.batch_execute(LOCK_EFFECTS).await.unwrap();
    let _consumer = world.consume(settings(&world).set("consumer.handler-timeout-ms", 300)).await;
    world.enqueue(&all).await;
    world.probe.until_alert(AlertKind::BreakerOpen, "timed out").await;
    // Each of these is a probe, and they come more than a second apart.
    let tried = async || world.rows("SELECT 1 FROM oncebox_queue").await.len();
    let before = tried().await;
    until(tried, |&now| now >= 40.min(before + 3)).await;
    drop(locker);
    assert_eq!(by_key(world.until_effects(40).await), by_key(all));
}

#[tokio::test]
async fn a_few_bad_messages_on_a_quiet_topic_become_dead_letters_and_open_nothing() {
    let world = World::new().await;
    let _consumer = world.consume(settings(&world)).await;
    world.enqueue(broken(&steps(9, 1))).await;
    world.probe.until_alerts(9).await;
    assert_eq!(world.rows("SELECT count(*), min(attempts) FROM oncebox_dead_letter").await, ["9|4"]);
    assert!(world.probe.alerts_of(AlertKind::BreakerOpen).is_empty());
}

#[tokio::test]
async fn good_messages_close_it_behind_many_bad_ones_which_then_become_dead_letters() {
    let world = World::new().await;
    let _consumer = world.consume(settings(&world)).await;
    world.enqueue(broken(&steps(12, 1))).await;
    world.probe.until_alert(AlertKind::BreakerOpen, "is broken").await;
    world.enqueue(["x/1", "y/1", "z/1"]).await;
    world.until_effects(15).await;
    assert_eq!(world.rows("SELECT count(*), min(attempts) FROM oncebox_dead_letter").await, ["12|4"]);
}

#[tokio::test]
async fn instances_that_each_see_too_few_failing_keys_count_them_together() {
    let world = World::with_topic(2, &[]).await;
    let patient = || settings(&world).set("consumer.retry-delays-ms", "600000");
    let _consumers = (world.consume_json(patient()).await, world.consume_json(patient()).await);
    let owners = format!("SELECT count(DISTINCT instance) FROM oncebox_position WHERE topic = '{}'", world.topic);
    world.until_rows(&owners, &["2"]).await;
    kafka::produce_steps(&world.topic, &broken(&steps(10, 1)), true).await;
    world.probe.until_alert(AlertKind::BreakerOpen, "is broken").await;
    assert_eq!(world.rows("SELECT count(DISTINCT kafka_partition) FROM oncebox_queue").await, ["2"]);
}

#[tokio::test]
async fn records_that_are_skipped_do_not_hide_that_every_handled_one_fails() {
    let world = World::with_topic(1, &[]).await;
    for (number, name) in broken(&steps(60, 1)).iter().enumerate() {
        let (step, kind) = (Step::new(name), if number % 3 == 0 { "Ours" } else { "Theirs" });
        let headers = [("id", step.name.as_bytes()), ("event-type", kind.as_bytes())];
        kafka::produce(&world.topic, step.key(), &serde_json::to_vec(&step).unwrap(), &headers).await;
    }
    let settings = settings(&world).set("consumer.unknown-events", "skip").set("consumer.concurrency", 1);
    let consumer = world.bare_consumer(&world.name, settings).await;
    let _consumer =
        Running::consumer(world.probe.attach_with(consumer, &world.topic, Decoder::json().event_type("Ours"))).await;
    until_probed(&world).await;
    world.probe.mend();
    assert!(world.until_effects(20).await.iter().all(|effect| !effect.contains("FAIL")));
}
