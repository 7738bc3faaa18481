//! Metrics and probes. A process has one recorder, so these tests scrape real processes.

use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::database;
use crate::support::probes::get;
use crate::support::process::{child_role, this_test_as};
use crate::support::proxy::Line;
use crate::support::script::Probe;
use crate::support::world::{Running, World, quick_settings};
use crate::support::{hook, until};

/// Waits until the series of each name add up to its value.
async fn until_metrics(url: &str, expected: &[(&str, u32)]) {
    let scrape = async || {
        let text = get(format!("{url}/metrics")).await.1;
        let total = |name: &str| {
            let series = text.lines().filter(|line| line.split([' ', '{']).next() == Some(name));
            series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() as u32).reduce(|a, b| a + b)
        };
        expected
            .iter()
            .map(|&(name, value)| (name, total(name), value))
            .filter(|(_, found, value)| *found != Some(*value))
            .collect::<Vec<_>>()
    };
    until(scrape, Vec::is_empty).await;
}

#[tokio::test]
async fn a_relay_serves_its_metrics_and_is_ready_only_with_both_servers() {
    let world = World::new().await;
    let (database, kafka) = (world.database_proxy().await, world.kafka_proxy().await);
    let mut command = world.command("relay --listen 127.0.0.1:0");
    command.env("DATABASE_URL", &database.address).env("KAFKA_BROKERS", &kafka.address);
    command.env("ONCEBOX_OUTBOX__RETRY_BACKOFF_MS", "10").env("ONCEBOX_ALERTS__CHECK_INTERVAL_MS", "100");
    let relay = crate::support::process::Process::start(&mut command);
    let url = relay.until_url().await;
    until_metrics(&url, &[("outbox_events_published", 0), ("outbox_events_dead", 0), ("outbox_queue_pending", 0)])
        .await;

    world.enqueue(["a/1"]).await;
    world.schedule(&[("b/1", Duration::ZERO), ("b/2", Duration::from_secs(3600))]).await;
    world.rows("INSERT INTO oncebox_outbox (topic, message_key) VALUES ('no spaces', 'k'), ('no spaces', 'k')").await;
    let expected = [
        ("outbox_events_published", 2),
        ("outbox_publish_latency_seconds_count", 2),
        ("outbox_events_failed", 3),
        ("outbox_events_dead", 1),
        ("outbox_queue_pending", 1),
        ("outbox_queue_dead", 1),
        ("outbox_alerts_undelivered", 0),
        ("outbox_scheduled_moved", 1),
        ("outbox_scheduled_waiting", 1),
        ("outbox_scheduled_overdue_seconds", 0),
    ];
    until_metrics(&url, &expected).await;
    let age = |line: &str| line.strip_prefix("outbox_queue_oldest_age_seconds ")?.parse::<f64>().ok();
    until(async || get(format!("{url}/metrics")).await.1.lines().find_map(age), |&age| age > Some(1.0)).await;

    let mut promtool = Command::new("promtool")
        .args(["check", "metrics"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    promtool.stdin.take().unwrap().write_all(get(format!("{url}/metrics")).await.1.as_bytes()).await.unwrap();
    let remarks = String::from_utf8(promtool.wait_with_output().await.unwrap().stderr).unwrap();
    assert!(remarks.lines().all(|remark| remark.contains("_total")), "{remarks}");

    for (line, reason) in [(&database, "database"), (&kafka, "Kafka")] {
        until(async || get(format!("{url}/readyz")).await, |(status, _)| *status == 200).await;
        line.set(Line::Cut);
        until(async || get(format!("{url}/readyz")).await, |(status, text)| *status == 503 && text.contains(reason))
            .await;
        assert_eq!(get(format!("{url}/livez")).await.0, 200);
        line.set(Line::Open);
    }
    relay.terminate().await;
}

#[tokio::test]
async fn a_consumer_counts_what_becomes_of_each_message() {
    if let Some(name) = child_role() {
        tracing_subscriber::fmt().with_ansi(false).init();
        let settings =
            quick_settings().set("consumer.retry-delays-ms", "10,600000").set("alerts.check-interval-ms", 100);
        let settings = settings.set("consumer.handler-timeout-ms", 600_000).build().unwrap();
        let consumer = oncebox::Consumer::new(&name, database::pool(&settings).await.unwrap(), &settings);
        let consumer = Probe::default().attach(consumer, &format!("{name}-steps")).listen(([127, 0, 0, 1], 0).into());
        consumer.create_topics(1).await.unwrap();
        return consumer.run(std::future::pending::<()>()).await.unwrap();
    }
    let world = World::with_topic(1, &[]).await;
    world.enqueue(["a/1", "a/1", "b/1 fails-once", "c/1 permanent", "d/1 fails"]).await;
    let consumer = world.start(&mut this_test_as(&world.name));
    world.until_committed(5).await;
    world.enqueue(["e/1 hangs", "e/2"]).await;
    let expected = [
        ("consumer_messages_handled", 2),
        ("consumer_messages_duplicate", 1),
        ("consumer_messages_retried", 3),
        ("consumer_messages_dead", 1),
        ("consumer_dead_letters", 1),
        ("consumer_keys_held", 1),
        ("consumer_lag", 2),
        ("consumer_position", 5),
        ("consumer_losses", 0),
        ("outbox_stalls", 0),
        ("consumer_handler_duration_seconds_count", 7),
        ("outbox_events_published", 11),
    ];
    let url = consumer.until_url().await;
    until_metrics(&url, &expected).await;
    world.enqueue(["f/1 throttled"]).await;
    until_metrics(&url, &[("consumer_messages_postponed", 6), ("consumer_paused", 0), ("consumer_breaker_open", 0)])
        .await;
    world.says(&format!("pause --consumer {}", world.name)).await;
    until_metrics(&url, &[("consumer_paused", 1)]).await;
}

#[tokio::test]
async fn probes_in_a_services_router_answer_for_all_its_members_from_before_their_start_until_after_their_end() {
    let (world, endpoints) = (World::new().await, oncebox::Endpoints::new());
    let (url, _service) = hook::serve(axum::Router::new().nest("/health", endpoints.router())).await;
    let statuses = async || [get(format!("{url}/health/livez")).await.0, get(format!("{url}/health/readyz")).await.0];
    let settings = world.settings().build().unwrap();
    let relay = oncebox::Relay::new(database::pool(&settings).await.unwrap(), &settings).endpoints(&endpoints);
    let consumer = world.scripted_consumer(world.settings()).await.endpoints(&endpoints);

    let relay = Running::start(|stop| relay.run(stop));
    until(async || get(format!("{url}/health/readyz")).await.1, |reason| reason.contains("not running yet")).await;
    assert_eq!(statuses().await, [200, 503]);
    let _consumer = Running::consumer(consumer).await;
    until(statuses, |found| *found == [200, 200]).await;
    relay.stop().await;
    until(statuses, |found| *found == [503, 503]).await;
}
