//! An operator moves a consumer, with `oncebox seek` or with Kafka's own tools.

use rdkafka::Message;

use crate::support::world::World;
use crate::support::{assert_mentions, kafka, kafka_tools, until};

fn seek(world: &World, rest: &str) -> String {
    format!("seek --consumer {} --topic {} {rest}", world.name, world.topic)
}

#[tokio::test]
async fn a_running_consumer_is_moved_past_a_stuck_message_and_back_to_it() {
    let world = World::with_topic(1, &[]).await;
    kafka::produce_steps(&world.topic, &["a/1", "a/2 unavailable", "a/3", "a/4"], true).await;
    let _consumer = world.consume_json(world.settings()).await;
    world.until_committed(1).await;

    assert_mentions(world.says(&seek(&world, "--to 3 --dry-run")).await, &["would move", "2 offsets forward"]);
    assert!(world.column("audit", "action").await.is_empty());
    assert_eq!(
        world.json(&seek(&world, "--partition 0 --to 3")).await,
        serde_json::json!([{ "partition": 0, "from": 1, "to": 3 }])
    );
    assert_eq!(world.until_effects(2).await, ["a/1", "a/4"]);

    world.until_committed(4).await;
    world.says(&seek(&world, "--to earliest")).await;
    until(async || kafka::committed(&world.name, &world.topic).await, |&offset| offset == 1).await;
    assert_eq!(world.rows("SELECT count(*) FROM oncebox_skip").await, ["0"]);
    world.probe.mend();
    assert_eq!(world.until_effects(4).await, ["a/1", "a/4", "a/2", "a/3"]);
    world.until_committed(4).await;
    assert_eq!(world.column("audit", "action").await, ["seek", "seek"]);
    assert_mentions(&world.column("audit", "selection").await[1], &["0:1->3"]);
    // Going back is no loss of commits.
    world.says("status --check").await;
    assert_eq!(world.effects().await.len(), 4);
}

#[tokio::test]
async fn a_stopped_consumer_is_moved_to_a_time_or_the_end_and_a_later_reset_by_kafkas_tool_wins() {
    let world = World::with_topic(1, &[]).await;
    let run_until = async |committed| {
        let consumer = world.consume_json(world.settings()).await;
        world.until_count("oncebox_position WHERE instance IS NOT NULL", 5).await;
        world.until_committed(committed).await;
        consumer.stop().await;
    };
    run_until(0).await;
    // A send lingers for 5 ms, so the third record has a later timestamp.
    kafka::produce_steps(&world.topic, &["a/1", "a/2"], true).await;
    kafka::produce_steps(&world.topic, &["a/3"], true).await;
    // As release 0.1.0 would have left it.
    kafka::commit(&world.name, &world.topic, 0).await;
    let millis = kafka::records(&world.topic).await[2].timestamp().to_millis().unwrap();
    let time = oncebox::chrono::DateTime::from_timestamp_millis(millis).unwrap().to_rfc3339();
    world.says(&seek(&world, &format!("--to {time}"))).await;
    run_until(3).await;
    assert_eq!(world.effects().await, ["a/3"]);

    kafka::produce_steps(&world.topic, &["a/4"], true).await;
    world.says(&seek(&world, "--to latest")).await;
    assert_eq!(kafka::committed(&world.name, &world.topic).await, 4);
    let reset = format!("--group {} --topic {} --reset-offsets --to-offset 1 --execute", world.name, world.topic);
    kafka_tools::tool("consumer.group.ConsumerGroupCommand", &reset).await;
    run_until(4).await;
    assert_eq!(world.effects().await, ["a/3", "a/2", "a/4"]);
    assert_eq!(world.rows("SELECT count(*) FROM oncebox_alert").await, ["0"]);
}

#[tokio::test]
async fn a_seek_to_a_place_that_does_not_exist_is_refused_by_its_name() {
    let world = World::with_topic(2, &[]).await;
    assert_mentions(world.ends_with(3, &seek(&world, "--to latest")).await, &["knows no consumer"]);
    let _consumer = world.consume_json(world.settings()).await;
    world.until_count("oncebox_position", 10).await;
    assert_mentions(world.ends_with(3, &seek(&world, "--partition 2 --to 0")).await, &["no partition 2"]);
    assert_mentions(world.ends_with(1, &seek(&world, "--to 7")).await, &["has no offset 7", "from 0 to 0"]);
    assert_mentions(world.ends_with(2, &seek(&world, "--to tomorrow")).await, &["earliest, latest or an offset"]);
    assert!(world.column("audit", "action").await.is_empty());
}
