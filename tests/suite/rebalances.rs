//! Offsets never pass unfinished work, and nothing of an assignment outlives it.

use std::time::Duration;

use oncebox::Settings;

use crate::support::world::{World, by_key, steps};
use crate::support::{kafka, until};

#[tokio::test]
async fn the_committed_offset_stays_before_unfinished_work_through_a_rebalance() {
    let world = World::with_topic(1, &[]).await;
    let _first = world.consume(world.settings()).await;
    world.enqueue(steps(5, 1)).await;
    world.until_committed(5).await;
    world.enqueue(["slow/1 gated"]).await;
    world.probe.until_runs("slow/1", 1).await;
    world.enqueue(["quick/1"]).await;
    world.until_effects(6).await;

    let _second = world.consume(world.settings()).await;
    kafka::until_members(&world.name, 2).await;
    assert_eq!(kafka::committed(&world.name, &world.topic).await, 5);
    world.probe.mend();
    world.until_committed(7).await;
    assert_eq!(world.effects().await[5..], ["slow/1", "quick/1"]);
}

#[tokio::test]
async fn consumers_that_join_and_leave_keep_one_effect_and_key_order() {
    let world = World::with_topic(6, &[]).await;
    let all = steps(30, 60);
    let mut consumer = world.consume(world.settings()).await;
    for (round, some) in all.chunks(450).enumerate() {
        let scripted =
            some.iter().enumerate().map(|(n, name)| name.clone() + if n % 23 == 0 { " fails-once" } else { "" });
        world.enqueue(scripted).await;
        let joining = world.consume(world.settings()).await;
        world.until_effects(round * 450 + 150).await;
        std::mem::replace(&mut consumer, joining).stop().await;
    }
    world.until_effects(all.len()).await;
    assert_eq!(by_key(world.effects().await), by_key(all));
}

#[tokio::test]
async fn a_paused_retry_partition_is_read_when_due_after_it_has_changed_hands() {
    let world = World::with_topic(1, &[]).await;
    world.enqueue(["a/1 fails-once"]).await;
    let settings =
        || world.settings().set("consumer.retry-delays-ms", 6000).set("consumer.sweep-interval-ms", 3_600_000);
    let _first = world.consume(settings()).await;
    world.until_rows("SELECT count(*) FROM oncebox_outbox_archive", &["2"]).await;

    let second = world.consume(settings()).await;
    kafka::until_members(&world.name, 2).await;
    second.stop().await;
    assert_eq!(world.until_effects(1).await, ["a/1"]);
    assert!(world.probe.first_wait("a/1") >= Duration::from_secs(6));
}

#[tokio::test]
async fn neither_a_long_delay_nor_a_full_buffer_makes_the_group_drop_a_consumer() {
    const ASSIGNMENTS: &str = "SELECT assignment FROM oncebox_partition_owner";
    let world = World::with_topic(1, &[]).await;
    let settings = world.settings().set("consumer.retry-delays-ms", "50,8000").set("consumer.handler-timeout-ms", 6000);
    let settings = settings.set("kafka.consumer.session-timeout-ms", 4000);
    let _consumer = world.consume(settings.set("kafka.consumer.max-poll-interval-ms", 4000)).await;
    world.enqueue(["a/1 fails-twice"]).await;
    world.probe.until_runs("a/1", 2).await;
    let assignments = world.rows(ASSIGNMENTS).await;
    world.enqueue(["b/1 fails-once"]).await;
    assert_eq!(world.until_effects(1).await, ["b/1"]);

    // Handlers take every worker until they time out, and no key has enough records to be moved aside.
    let all = steps(1100, 1);
    world.enqueue(all.iter().map(|name| format!("{name} gated"))).await;
    world.probe.until_runs("k16/0", 1).await;
    world.probe.mend();
    let effects = world.until_effects(1102).await;
    assert_eq!(world.rows(ASSIGNMENTS).await, assignments);
    assert_eq!(by_key(effects)[2..], by_key(all));
}

#[tokio::test]
async fn a_shutdown_in_the_last_attempt_rolls_back_and_costs_no_attempt() {
    let world = World::with_topic(1, &[]).await;
    world.enqueue(["a/1 slow-at-last"]).await;
    let consumer = world.consume(world.settings().set("consumer.shutdown-timeout-ms", 8000)).await;
    world.probe.until_runs("a/1", 4).await;
    world.enqueue(["b/1 gated", "b/2"]).await;
    world.probe.until_runs("b/1", 1).await;
    consumer.stop().await;
    assert_eq!((world.effects().await.len(), kafka::committed(&world.name, &world.topic).await), (0, 1));
    assert_eq!(world.rows("SELECT attempts, crashes, token FROM oncebox_queue").await, ["3|0|NULL"]);

    world.probe.mend();
    let _consumer = world.consume(world.settings()).await;
    assert_eq!(by_key(world.until_effects(3).await), ["a/1", "b/1", "b/2"]);
    assert_eq!(world.probe.attempts("a/1"), [1, 2, 3, 4, 4]);
}

#[tokio::test]
async fn a_static_member_whose_id_is_in_use_says_so_and_joins_once_it_is_free() {
    let world = World::with_topic(1, &[]).await;
    // This protocol refuses the usual test settings.
    let static_member = || {
        Settings::builder()
            .env()
            .set("database.url", &world.database.url)
            .set("alerts.stall-age-ms", 3000)
            .set("kafka.consumer.group-protocol", "consumer")
            .set("kafka.consumer.group-instance-id", "one")
    };
    let first = world.consume(static_member()).await;
    world.enqueue(["a/1"]).await;
    world.until_effects(1).await;
    let second = world.consume(static_member()).await;
    let status = async || world.json("status").await.to_string();
    until(status, |status| status.contains("still has this `group.instance.id`")).await;

    first.stop().await;
    world.enqueue(["a/2"]).await;
    assert_eq!(world.until_effects(2).await, ["a/1", "a/2"]);
    second.stop().await;
}
