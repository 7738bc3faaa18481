//! Each topic of a consumer has its own limits, delays and policy, and a handler can ask for a wait.

use std::time::Duration;

use oncebox::{Decoder, Failure, HoldKeys, Message, TopicSettings};

use crate::database::Conn;
use crate::support::proxy::Line;
use crate::support::script::{Step, THROTTLED_FOR};
use crate::support::world::{Running, World, by_key, steps};
use crate::support::{assert_mentions, kafka, until};

#[tokio::test]
async fn delays_timeout_and_hold_policy_come_from_the_code_then_the_topics_keys_and_leave_another_topic_alone() {
    let world = World::new().await;
    let key = |name| format!("consumer.topics.{}.{name}", world.topic);
    let settings = world.settings().set(&key("retry-delays-ms"), "10").set(&key("handler-timeout-ms"), 600_000);
    let (consumer, other) = world.consumer_of_two_topics(settings.set(&key("hold-keys"), "after-dead-letter")).await;
    let consumer = consumer
        .topic(&world.topic, TopicSettings::new().handler_timeout(Duration::from_millis(100)))
        .topic(&other, TopicSettings::new().hold_keys(HoldKeys::Never).retry_delays([Duration::from_secs(600); 2]));
    let created = consumer.create_topics(3).await.unwrap();
    let retry_topics =
        |of: &str| created.iter().filter(|name| name.starts_with(of) && name.contains("-retry-")).count();
    assert_eq!([retry_topics(&world.topic), retry_topics(&other)], [1, 2]);
    let _consumer = Running::consumer(consumer).await;

    kafka::produce_steps(&world.topic, &["a/1 dawdles", "a/2"], true).await;
    kafka::produce_steps(&other, &["x/1 fails", "x/2 dawdles"], true).await;
    assert_eq!(by_key(world.until_effects(2).await), ["a/1 FAIL: max retries exhausted", "x/2"]);
    assert_mentions(&world.rows("SELECT attempts, error FROM oncebox_dead_letter").await[0], &["2|", "after 100ms"]);
    world.until_rows("SELECT message_id FROM oncebox_queue ORDER BY message_id", &["a/1", "a/2", "x/1"]).await;
}

#[tokio::test]
async fn a_topic_at_its_concurrency_leaves_the_other_workers_to_another() {
    let world = World::new().await;
    let settings =
        world.settings().set("consumer.concurrency", 4).set(&format!("consumer.topics.{}.concurrency", world.topic), 2);
    let (consumer, other) = world.consumer_of_two_topics(settings).await;
    let _consumer = Running::consumer(consumer).await;
    let gated: Vec<_> = steps(8, 1).into_iter().map(|name| name + " gated").collect();
    kafka::produce_steps(&world.topic, &gated, true).await;
    until(async || world.probe.run_times("k").len(), |&runs| runs >= 2).await;
    kafka::produce_steps(&other, &["x/1", "y/1"], true).await;
    world.until_effects(2).await;
    assert_eq!(world.probe.run_times("k").len(), 2);
    world.probe.mend();
    world.until_effects(10).await;
}

#[tokio::test]
async fn a_rate_limit_spaces_new_messages_retries_batches_and_calls_and_its_wait_is_no_timeout() {
    const PER_SECOND: u32 = 25;
    let world = World::new().await;
    let (calls, probe) = (format!("{}-calls", world.name), world.probe.clone());
    let limited = || TopicSettings::new().rate_limit(PER_SECOND.into());
    let settings = world.settings().set("consumer.batch-size", 50).set("consumer.handler-timeout-ms", 1500);
    let (consumer, other) = world.consumer_of_two_topics(settings).await;
    let call = async |_: &Message<Step>| Ok::<_, Failure>(());
    let handler = async move |conn: &mut Conn, message, ()| probe.handle(conn, message).await;
    let consumer = consumer.on_with_call(&calls, Decoder::json(), call, handler);
    let consumer = consumer.topic(&world.topic, limited()).topic(&calls, limited());
    consumer.create_topics(3).await.unwrap();
    let retried: Vec<_> = steps(10, 6).into_iter().map(|name| name + " fails-once").collect();
    kafka::produce_steps(&world.topic, &retried, true).await;
    kafka::produce_steps(&calls, &Vec::from_iter(steps(10, 10).iter().map(|name| format!("c{name}"))), true).await;
    let _consumer = Running::consumer(consumer).await;
    world.until_effects(1).await;
    kafka::produce_steps(&other, &["x/1"], true).await;

    let effects = world.until_effects(161).await;
    assert_ne!(effects.last().unwrap(), "x/1");
    for (prefix, runs) in [("k", 120), ("c", 100)] {
        let times = world.probe.run_times(prefix);
        // The first handlers may start late, while their connections open.
        let at_least = Duration::from_secs(1) * (runs - 2 * PER_SECOND) / PER_SECOND;
        assert!(times.len() >= runs as usize && times[times.len() - 1] - times[0] >= at_least, "{prefix}: {times:?}");
    }
    assert_eq!(world.rows("SELECT count(*) FROM oncebox_dead_letter").await, ["0"]);
}

#[tokio::test]
async fn a_rate_limit_lets_no_burst_through_after_a_stall_on_the_way_to_the_handler() {
    let world = World::new().await;
    world.enqueue(steps(12, 1)).await;
    let _relay = world.relay(world.settings()).await;
    world.until_outbox_is_empty().await;
    let (registry, other, probe) = (world.registry_proxy().await, format!("{}-other", world.name), world.probe.clone());
    let consumer = world.bare_consumer(&world.name, world.settings().set("registry.url", &registry.address)).await;
    let handler = async move |conn: &mut Conn, message| probe.handle(conn, message).await;
    let consumer = world.probe.attach(consumer, &world.topic).on(&other, Decoder::json(), handler);
    let limited = || TopicSettings::new().rate_limit(10.0);
    let consumer = consumer.topic(&world.topic, limited()).topic(&other, limited());
    consumer.create_topics(3).await.unwrap();
    registry.set(Line::Stalled);
    let _consumer = Running::consumer(consumer).await;
    until(async || registry.most_connections(), |&lookups| lookups > 0).await;
    // The other topic needs no schema. While it runs, the first could have had as many turns.
    kafka::produce_steps(&other, &Vec::from_iter(steps(12, 1).iter().map(|name| format!("x{name}"))), true).await;
    world.until_effects(12).await;

    registry.set(Line::Open);
    world.until_effects(24).await;
    let times = world.probe.run_times("k");
    assert!(times[11] - times[0] >= Duration::from_millis(600), "{times:?}");
}

#[tokio::test]
async fn a_postponed_message_waits_for_its_time_holds_its_key_and_uses_no_attempt() {
    let world = World::new().await;
    // With others behind it, the message is claimed as part of a run.
    world.enqueue(["a/1 throttled", "a/2", "a/3 throttled", "a/4", "b/1"]).await;
    let _consumer = world.consume(world.settings()).await;
    assert_eq!(by_key(world.until_effects(5).await), ["a/1", "a/2", "a/3", "a/4", "b/1"]);
    for name in ["a/1", "a/3"] {
        assert_eq!(world.probe.attempts(name), [1; 7]);
        let times = world.probe.run_times(name);
        assert!(times.windows(2).all(|pair| pair[1] - pair[0] >= THROTTLED_FOR), "{times:?}");
    }
    assert!(kafka::records(&world.retry_topic(0)).await.is_empty());
}

#[tokio::test]
async fn a_mistake_in_a_topics_settings_stops_the_start_and_is_named() {
    let world = World::new().await;
    let none = async |_: &mut Conn, _: Message<Vec<u8>>| Ok::<_, Failure>(());
    let consumer = async |settings| world.bare_consumer("c", settings).await.on("a.b", Decoder::raw(), none);
    let with_own_keys = consumer(world.settings().set("consumer.topics.a.b.concurrency", 1)).await;
    for (consumer, named) in [
        (consumer(world.settings()).await.topic("typo", TopicSettings::new()), "`typo`, which has no handler"),
        (consumer(world.settings()).await.topic("a.b", TopicSettings::new().rate_limit(0.0)), "rate-limit` is 0"),
        (consumer(world.settings()).await.forward_headers(["id"]), "`id` is each record's own"),
        (with_own_keys.on("a-b", Decoder::raw(), none), "may mean `a-b` or `a.b`"),
    ] {
        assert_mentions(consumer.run(std::future::pending::<()>()).await.unwrap_err(), &[named]);
    }
}
