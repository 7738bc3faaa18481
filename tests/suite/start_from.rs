//! A new consumer begins at the end of a topic or at a time, and only at its first start.

use chrono::DateTime;
use oncebox::{Decoder, StartFrom, TopicSettings};
use rdkafka::Message;

use crate::support::world::{Running, World, by_key, steps};
use crate::support::{assert_mentions, kafka, kafka_tools};

#[tokio::test]
async fn the_end_is_that_of_the_first_start_and_stays_so_through_restarts_new_partitions_and_lost_offsets() {
    let world = World::with_topic(2, &[]).await;
    kafka::produce_steps(&world.topic, &steps(10, 1), true).await;
    let start = async || world.consume_json(world.settings().set("consumer.start-from", "latest")).await;
    let consumer = start().await;
    world.until_count(&format!("oncebox_position WHERE topic = '{}'", world.topic), 2).await;
    kafka::produce_steps(&world.topic, &["a/1"], true).await;
    world.until_effects(1).await;
    consumer.stop().await;

    kafka::add_partitions(&world.topic, 6).await;
    let later: Vec<_> = steps(12, 1).into_iter().map(|name| format!("later-{name}")).collect();
    kafka::produce_steps(&world.topic, &later, true).await;
    kafka_tools::tool("consumer.group.ConsumerGroupCommand", &format!("--group {} --delete", world.name)).await;
    let _consumer = start().await;
    world.until_committed(23).await;
    assert_eq!(by_key(world.effects().await)[1..], by_key(later));
    let verify = format!("verify --consumer {} --topic {}", world.name, world.topic);
    assert_mentions(world.says(&verify).await, &["`start-from`", "13 done"]);
}

#[tokio::test]
async fn a_time_counts_for_a_new_consumer_and_not_for_a_group_that_has_read_the_topic() {
    let world = World::with_topic(1, &[]).await;
    // A send lingers for 5 ms, so the third record has a later timestamp.
    kafka::produce_steps(&world.topic, &["a/1", "a/2"], true).await;
    kafka::produce_steps(&world.topic, &["a/3"], true).await;
    let millis = kafka::records(&world.topic).await[2].timestamp().to_millis().unwrap();
    let from_time = TopicSettings::new().start_from(StartFrom::Time(DateTime::from_timestamp_millis(millis).unwrap()));
    let older = format!("{}-older", world.name);
    kafka::commit(&older, &world.topic, 1).await;
    for (name, effects) in [(&world.name, &["a/3"][..]), (&older, &["a/3", "a/2", "a/3"])] {
        let consumer =
            world.probe.attach_with(world.bare_consumer(name, world.settings()).await, &world.topic, Decoder::json());
        let _consumer = Running::consumer(consumer.topic(&world.topic, from_time.clone())).await;
        assert_eq!(world.until_effects(effects.len()).await, effects);
    }
}
