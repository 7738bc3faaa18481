//! The ways in which Kafka, not the database, can keep a consumer from its records.

use std::time::Duration;

use oncebox::AlertKind;
use oncebox::operator::{Operator, Severity};
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::support::browser::Browser;
use crate::support::kafka_tools::{allow, with_login};
use crate::support::probes::{free_address, until_readiness};
use crate::support::proxy::Line;
use crate::support::world::{Running, World, steps};
use crate::support::{assert_mentions, kafka, until};

/// `first` is an operation that is granted at the start, which closes the resource to every other.
async fn missing_acl(resource: &str, first: &str, cause: &str) {
    let (world, address) = (World::with_topic(1, &[]).await, free_address());
    let name = if resource == "group" { &world.name } else { &world.topic };
    let resource = format!("--{resource} {name}");
    world.scripted_consumer(world.settings()).await.create_topics(1).await.unwrap();
    allow(first, &resource).await;
    kafka::produce_steps(&world.topic, &["a/1"], true).await;
    let consumer = world.bare_consumer(&world.name, with_login(world.impatient(), "kafka.properties")).await;
    let consumer = world.probe.attach_with(consumer, &world.topic, oncebox::Decoder::json()).listen(address);
    let consumer = Running::start(|stop| consumer.run(stop));

    assert_mentions(world.probe.until_alert(AlertKind::Stalled, cause).await, &[name]);
    until_readiness(address, 503).await;
    world.ends_with(4, "status --check").await;
    allow("Read", &resource).await;
    assert_eq!(world.until_effects(1).await, ["a/1"]);
    until_readiness(address, 200).await;
    consumer.stop().await;
}

#[tokio::test]
async fn a_group_that_may_not_be_joined_is_named_and_waited_for() {
    missing_acl("group", "Describe", "Read on the group").await;
}

#[tokio::test]
async fn a_topic_that_may_be_seen_and_not_read_is_named_and_waited_for() {
    missing_acl("topic", "Describe", "Read on the topic").await;
}

#[tokio::test]
async fn a_topic_that_may_not_be_seen_is_not_taken_for_missing() {
    missing_acl("topic", "AlterConfigs", "Read on the topic").await;
}

#[tokio::test]
async fn a_broker_that_stays_away_is_reported_by_a_consumer_that_runs_and_by_one_that_starts() {
    let (running, starting) = (World::new().await, World::new().await);
    let broker = running.kafka_proxy().await;
    let _running = running.consume(running.impatient().set("kafka.brokers", &broker.address)).await;
    running.until_count("oncebox_position", 15).await;
    broker.set(Line::Cut);
    let consumer = starting.scripted_consumer(starting.impatient().set("kafka.brokers", &broker.address)).await;
    let _starting = Running::start(|stop| consumer.run(stop));
    for world in [&running, &starting] {
        world.probe.until_alert(AlertKind::Stalled, "check KAFKA_BROKERS").await;
    }
}

#[tokio::test]
async fn a_login_that_is_given_only_for_each_role_serves_the_admin_client_too() {
    let world = World::new().await;
    let settings = || with_login(with_login(world.settings(), "kafka.consumer"), "kafka.producer");
    let _consumer = world.consume(settings()).await;
    world.enqueue(["a/1 fails-once"]).await;
    assert_eq!(world.until_effects(1).await, ["a/1"]);
    let findings = Operator::new(&settings().build().unwrap()).doctor().await;
    assert!(findings.iter().all(|finding| finding.severity != Severity::Failure), "{findings:?}");
}

#[tokio::test]
async fn partitions_that_are_added_are_read_with_the_default_settings() {
    let world = World::with_topic(1, &[]).await;
    let _consumer = world.consume_json(world.settings()).await;
    world.until_count("oncebox_position", 5).await;
    kafka::add_partitions(&world.topic, 3).await;
    until(async || kafka::partition_count(&world.topic).await, |&count| count == 3).await;
    kafka::produce_steps(&world.topic, &steps(10, 1), true).await;
    // The client's own default is five minutes, which is past a test's patience.
    world.until_effects(10).await;
}

#[tokio::test]
async fn the_markers_of_a_transactional_producer_leave_no_lag() {
    let world = World::with_topic(1, &[]).await;
    let consumer = world.consume_json(world.settings().set("alerts.check-interval-ms", 200)).await;
    let (topic, mut config) = (world.topic.clone(), kafka::config());
    let produce = move || {
        let (producer, timeout): (BaseProducer, _) =
            (config.set("transactional.id", &topic).create().unwrap(), Duration::from_secs(60));
        producer.init_transactions(timeout).unwrap();
        for (name, commits) in [("a/1", true), ("aborted/1", false)] {
            producer.begin_transaction().unwrap();
            producer
                .send(BaseRecord::to(&topic).key("a").payload(&format!(r#"{{"name": "{name}", "script": ""}}"#)))
                .unwrap();
            producer.flush(timeout).unwrap();
            if commits { producer.commit_transaction(timeout) } else { producer.abort_transaction(timeout) }.unwrap();
        }
    };
    tokio::task::spawn_blocking(produce).await.unwrap();
    world.until_committed(4).await;
    world
        .until_rows("SELECT next_offset, end_offset FROM oncebox_position WHERE end_offset IS NOT NULL", &["4|4"])
        .await;
    consumer.stop().await;
    assert_eq!(world.effects().await, ["a/1"]);
    assert_mentions(
        world.says(&format!("verify --consumer {} --topic {}", world.name, world.topic)).await,
        &["checked 1:"],
    );
}

#[tokio::test]
async fn a_member_that_stores_no_position_is_neither_reported_as_absent_nor_moved() {
    let world = World::with_topic(1, &[]).await;
    let (name, topic) = (&world.name, &world.topic);
    world.rows(&format!("INSERT INTO oncebox_subscription VALUES ('{name}', '{topic}', '{topic}', 30, 0)")).await;
    kafka::produce_steps(topic, &["a/1"], true).await;
    assert_mentions(world.ends_with(4, "status --check").await, &["1 records wait"]);

    // As a process of release 0.1.0 is.
    let member: StreamConsumer =
        kafka::config().set("group.id", name).set("enable.auto.commit", "false").create().unwrap();
    member.subscribe(&[topic]).unwrap();
    let checks = async {
        kafka::until_members(name, 1).await;
        world.says("status --check").await;
        world.ends_with(1, &format!("seek --consumer {name} --topic {topic} --to latest")).await
    };
    tokio::select! {
        refusal = checks => assert_mentions(refusal, &["stop them first"]),
        record = member.recv() => panic!("it starts at the end, and got {record:?}"),
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn a_handler_that_blocks_its_thread_past_the_timeout_is_reported() {
    let world = World::new().await;
    let _consumer = world.consume(world.impatient().set("consumer.handler-timeout-ms", 500)).await;
    world.enqueue(["a/1 blocks"]).await;
    world.probe.until_alert(AlertKind::Stalled, "blocks its thread").await;
}

#[tokio::test]
async fn the_page_shows_a_consumer_that_is_not_running_and_acknowledges_a_loss() {
    let world = World::with_topic(1, &[]).await;
    kafka::produce_steps(&world.topic, &["a/1", "a/2", "a/3"], true).await;
    kafka::commit(&world.name, &world.topic, 0).await;
    kafka::delete_records(&world.topic, 2).await;
    let consumer = world.consume_json(world.settings()).await;
    world.until_committed(3).await;
    consumer.stop().await;
    world.rows("UPDATE oncebox_instance SET expires_at = '2020-01-01'").await;
    kafka::produce_steps(&world.topic, &steps(7, 11), true).await;

    let page = world.start(&mut world.command("ui --listen 127.0.0.1:0"));
    let browser = Browser::open(&page.until_url().await).await;
    browser.until_shown("stall", "is not running: 77 records wait").await;
    assert_mentions(browser.until_shown("progress", "77").await, &["not running", &world.topic]);
    browser.until_shown("loss", "offsets 0 to 1 of partition 0").await;
    browser.click("loss acknowledge").await;
    browser.confirm().await;
    browser.until_shown("toast", "Acknowledged 1").await;
    assert_eq!(world.column("losses list", "id").await, [""; 0]);
}
