//! What raises an alert, and how it survives a crash, a sink's outage and a storm.

use oncebox::AlertKind;

use crate::support::hook::Hook;
use crate::support::operator::numbers;
use crate::support::proxy::Line;
use crate::support::world::World;
use crate::support::{assert_mentions, kafka, until};

#[tokio::test]
async fn an_alert_outlives_a_sinks_outage_and_a_crash_and_reaches_a_working_sink_once() {
    let (world, webhook) = (World::new().await, Hook::start().await);
    webhook.seen.lock().unwrap().is_down = true;
    let settings =
        || world.settings().set("alerts.webhook-url", &webhook.webhook_url).set("alerts.webhook-token", "t0ken");
    let crashing = world.consume(settings()).await;
    world.enqueue(["a/1 permanent"]).await;
    world.until_count("oncebox_alert WHERE sent_to <> ''", 1).await;
    drop(crashing);
    assert_eq!(world.json("status").await["undelivered_alerts"], 1);

    webhook.seen.lock().unwrap().is_down = false;
    let _consumer = world.consume(settings()).await;
    world.until_count("oncebox_alert WHERE delivered_at IS NOT NULL", 1).await;
    let [message] = &webhook.accepted()[..] else { panic!("expected one message") };
    assert_eq!((&message["count"], &message["alerts"][0]["kind"]), (&1.into(), &"dead-letter".into()));
    assert!(message["alerts"][0]["payload"].is_null());
    assert_eq!(webhook.seen.lock().unwrap().authorization.as_deref(), Some("Bearer t0ken"));
    assert_eq!(world.probe.until_alerts(1).await.len(), 1);
}

#[tokio::test]
async fn a_sink_takes_a_new_secret_from_its_file() {
    let (world, webhook, file) = (World::new().await, Hook::start().await, tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, "first").unwrap();
    let settings = world.settings().set("alerts.webhook-url", &webhook.webhook_url);
    let _consumer = world.consume(settings.set("alerts.webhook-token.file", file.path().display())).await;
    std::fs::write(&file, "second\n").unwrap();
    world.enqueue(["a/1 permanent"]).await;
    world.until_count("oncebox_alert WHERE delivered_at IS NOT NULL", 1).await;
    assert_eq!(webhook.seen.lock().unwrap().authorization.as_deref(), Some("Bearer second"));
}

#[tokio::test]
async fn a_storm_of_ten_thousand_makes_a_few_messages_with_counts_from_two_instances() {
    let (world, slack) = (World::new().await, Hook::start().await);
    let settings = || world.settings().set("alerts.slack-url", &slack.slack_url).set("alerts.max-delay-ms", 8000);
    let _consumers = [world.consume(settings()).await, world.consume(settings()).await];
    let (name, numbers) = (&world.name, numbers(2));
    for wave in 0..100 {
        let alerts =
            format!("SELECT 'dead-letter', '{name}', 'orders', concat({wave}, '/', n), 'no stock' FROM {numbers}");
        world.rows(&format!("INSERT INTO oncebox_alert (kind, consumer, topic, message_id, detail) {alerts}")).await;
    }
    world.until_count("oncebox_alert WHERE delivered_at IS NULL", 0).await;
    let count =
        |message: &serde_json::Value| message["text"].as_str().unwrap().split(' ').nth(1).unwrap().parse().unwrap();
    let counts: Vec<usize> = slack.accepted().iter().map(count).collect();
    assert!(counts.len() <= 8 && counts.iter().sum::<usize>() == 10_000, "{counts:?}");
    slack.until_told(&format!("redrive --consumer={name} --topic=orders")).await;
}

#[tokio::test]
async fn a_process_that_only_logs_leaves_alerts_to_one_with_sinks() {
    let (world, webhook) = (World::new().await, Hook::start().await);
    let mut with_sink = world.command("relay");
    with_sink.env("ONCEBOX_ALERTS__WEBHOOK_URL", &webhook.webhook_url);
    let first = world.start(&mut with_sink);
    world.until_count("oncebox_reminder WHERE subject LIKE 'sinks%'", 1).await;
    first.terminate().await;

    let logging = world.start(world.command("relay").env("ONCEBOX_OUTBOX__MAX_RETRIES", "1"));
    world.rows("INSERT INTO oncebox_outbox (topic) VALUES ('no spaces')").await;
    world.until_count("oncebox_alert", 1).await;
    assert!(!logging.terminate().await.contains("ALERT"));
    let _restarted = world.start(&mut with_sink);
    assert_mentions(webhook.until_told("is DEAD in the outbox").await, &["oncebox outbox retry 1"]);
}

#[tokio::test]
async fn a_stall_that_one_process_has_logged_still_reaches_the_sinks_of_another() {
    let (world, webhook) = (World::new().await, Hook::start().await);
    world
        .rows("INSERT INTO oncebox_reminder (subject, due_at, streak) VALUES ('sinks of the relays', '2999-01-01', 0)")
        .await;
    let logging = world.start(&mut world.command("relay"));
    world.rows("INSERT INTO oncebox_alert (kind, topic, detail) VALUES ('stalled', 'orders', 'no leader')").await;
    logging.until_it_prints("no leader").await;
    let _with_sink = world.start(world.command("relay").env("ONCEBOX_ALERTS__WEBHOOK_URL", &webhook.webhook_url));
    webhook.until_told("no leader").await;
}

#[tokio::test]
async fn a_payload_comes_along_when_it_is_asked_for() {
    let world = World::new().await;
    let _consumer = world.consume(world.settings().set("alerts.include-payload", true)).await;
    world.enqueue(["a/1 permanent"]).await;
    assert_eq!(world.probe.until_alerts(1).await[0].payload(), Some(r#"{"name":"a/1","script":"permanent"}"#));
}

#[tokio::test]
async fn an_old_backlog_alerts_once_and_again_after_it_has_cleared() {
    let world = World::new().await;
    let kafka = world.kafka_proxy().await;
    let settings = || {
        let settings = world.settings().set("kafka.brokers", &kafka.address);
        settings.set("alerts.backlog-age-ms", 60_000).set("alerts.check-interval-ms", 50)
    };
    let _relays = [world.relay(settings()).await, world.relay(settings()).await];
    for (earlier, name) in ["a/1", "a/2"].into_iter().enumerate() {
        kafka.set(Line::Cut);
        world.enqueue([name]).await;
        world.rows("UPDATE oncebox_outbox SET enqueued_at = '2020-01-01'").await;
        let alert = &world.probe.until_alerts(earlier + 1).await[earlier];
        assert_eq!((alert.kind(), alert.message_id()), (AlertKind::Backlog, Some(name)));
        assert_mentions(alert, &["1 events are pending", "oncebox doctor"]);
        kafka.set(Line::Open);
        world.until_count("oncebox_reminder WHERE subject = 'backlog'", 0).await;
    }
    assert_eq!(world.rows("SELECT count(*) FROM oncebox_alert").await, ["2"]);
}

#[tokio::test]
async fn a_key_that_is_held_for_long_alerts_with_its_error() {
    let world = World::new().await;
    let settings = world.settings().set("consumer.retry-delays-ms", 600_000).set("alerts.held-key-age-ms", 200);
    let _consumer = world.consume(settings.set("alerts.check-interval-ms", 50)).await;
    world.enqueue(["a/1 broken"]).await;
    let alert = &world.probe.until_alerts(1).await[0];
    assert_eq!(alert.kind(), AlertKind::HeldKey);
    assert_mentions(alert, &["a/1 is broken", "oncebox held retry 1"]);
}

#[tokio::test]
async fn a_key_behind_its_dead_letter_has_its_own_remedy_and_hides_no_other() {
    let world = World::new().await;
    let settings = world.settings().set("consumer.retry-delays-ms", 600_000).set("alerts.held-key-age-ms", 200);
    let settings = settings.set("alerts.check-interval-ms", 50).set("consumer.hold-keys", "after-dead-letter");
    let _consumer = world.consume(settings).await;
    for (step, remedy) in [("a/1 permanent", "behind its dead letter"), ("b/1 broken", "oncebox held retry 2")] {
        world.enqueue([step]).await;
        until(
            async || world.probe.until_alerts(1).await,
            |alerts| alerts.iter().any(|alert| alert.remedy().contains(remedy)),
        )
        .await;
    }
}

#[tokio::test]
async fn more_partitions_alert_once() {
    let world = World::new().await;
    let settings = world.settings().set("alerts.check-interval-ms", 50);
    let _consumer = world.consume(settings.set("kafka.properties.topic-metadata-refresh-interval-ms", 200)).await;
    world.enqueue(["a/1"]).await;
    let stored =
        async || world.rows(&format!("SELECT partitions FROM oncebox_topic WHERE topic = '{}'", world.topic)).await;
    until(stored, |count| count == &["3"]).await;
    kafka::add_partitions(&world.topic, 5).await;
    let [alert] = &world.probe.until_alerts(1).await[..] else { panic!("expected one alert") };
    assert_eq!((alert.kind(), alert.topic()), (AlertKind::PartitionsChanged, &*world.topic));
    assert_mentions(alert, &["had 3 partitions and has 5"]);
}
