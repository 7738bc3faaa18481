//! When work is due and nothing moves, an alert names the cause, the checks fail, and the work goes on once it is mended.

use diesel_async::SimpleAsyncConnection;
use oncebox::AlertKind;

use crate::database;
use crate::support::operator::run;
use crate::support::probes::{free_address, until_readiness};
use crate::support::proxy::Line;
use crate::support::world::{Running, World, steps};
use crate::support::{assert_mentions, kafka, until};

#[tokio::test]
async fn a_role_that_may_not_write_retry_records_is_named_and_work_goes_on_with_the_grant() {
    let (world, address) = (World::new().await, free_address());
    let grant = database::create_role_without_outbox(&world.database, &world.name).await;
    let mut url = world.database.url.clone();
    url.set_username(&world.name).unwrap();
    // At the default age, only an error that waiting cannot mend is told so soon.
    let settings = world.settings().set("database.url", url).set("alerts.stall-age-ms", 9000);
    let _consumer = Running::consumer(world.scripted_consumer(settings).await.listen(address)).await;
    until_readiness(address, 200).await;

    world.enqueue(["a/1 fails-once", "a/2"]).await;
    let alert = world.probe.until_alert(AlertKind::Stalled, "oncebox_outbox").await;
    assert_mentions(&alert, &["denied", "grant this role", &world.topic]);
    assert_mentions(until_readiness(address, 503).await, &["work has stopped"]);
    for command in ["status --check", "doctor"] {
        assert_mentions(world.ends_with(4, command).await, &["grant this role"]);
    }

    world.rows(&grant).await;
    assert_eq!(world.until_effects(2).await, ["a/1", "a/2"]);
    until_readiness(address, 200).await;
    world.until_it_ends_with(0, "status --check").await;
    assert_eq!((world.probe.attempts("a/1"), world.probe.alerts_of(AlertKind::Stalled).len()), (vec![1, 2], 1));
}

#[tokio::test]
async fn a_database_that_is_away_is_reported_straight_to_the_sinks_and_once() {
    let world = World::new().await;
    let database = world.database_proxy().await;
    let settings = world.impatient().set("database.url", &database.address).set("consumer.embedded-relay", false);
    let _consumer = world.consume_json(settings).await;
    world.until_count("oncebox_position", 15).await;
    database.set(Line::Cut);
    let alert = world.probe.until_alert(AlertKind::Stalled, "database").await;
    assert_eq!((alert.id(), alert.consumer()), (0, Some(&*world.name)));
    run(world.command("status --check").env("DATABASE_URL", &database.address)).await.ended_with(4);

    let tries = database.turned_away();
    until(async || database.turned_away(), |&now| now > tries + 20).await;
    assert_eq!(world.probe.alerts_of(AlertKind::Stalled).len(), 1);
    database.set(Line::Open);
    kafka::produce_steps(&world.topic, &["a/1"], true).await;
    assert_eq!(world.until_effects(1).await, ["a/1"]);
}

#[tokio::test]
async fn a_dependency_that_stays_away_alerts_at_once_even_in_a_storm_of_other_alerts() {
    let world = World::new().await;
    let _consumer = world.consume(world.impatient().set("alerts.max-delay-ms", 3_600_000)).await;
    world.enqueue(["a/1 permanent"]).await;
    world.probe.until_alerts(1).await;
    world.rows("UPDATE oncebox_reminder SET due_at = '2999-01-01' WHERE subject LIKE 'alerts%'").await;
    world.enqueue(["b/1 permanent", "c/1 unavailable"]).await;
    world.probe.until_alert(AlertKind::Stalled, "the bank is closed").await;
    assert_eq!(world.probe.alerts_of(AlertKind::DeadLetter).len(), 1);
}

#[tokio::test]
async fn a_consumer_that_is_not_running_is_reported_while_records_wait_until_it_is_retired() {
    let world = World::new().await;
    let _relay = world.relay(world.impatient()).await;
    let consumer = world.consume(world.impatient()).await;
    world.enqueue(["a/1"]).await;
    world.until_committed(1).await;
    let shown = &world.json("status").await["consumers"][0];
    let owners: Vec<_> = shown["partitions"].as_array().unwrap().iter().map(|it| &it["instance"]).collect();
    assert_eq!(owners, [&shown["instances"][0]["id"]; 3]);
    assert_mentions(world.says("status").await, &[owners[0].as_str().unwrap(), "0-2", "s ago"]);
    assert_mentions(world.ends_with(1, &format!("retire --consumer {}", world.name)).await, &["stop it first"]);

    consumer.stop().await;
    world.rows("UPDATE oncebox_instance SET expires_at = '2020-01-01'").await;
    assert_mentions(world.says("status --check").await, &["not running"]);
    world.enqueue(["a/2", "b/1"]).await;
    let alert = world.probe.until_alert(AlertKind::ConsumerNotRunning, "2 records wait").await;
    assert_eq!(alert.consumer(), Some(&*world.name));
    // The relay has stored all this, so the command needs no Kafka.
    let status = run(world.command("status --json --check").env("KAFKA_BROKERS", "")).await.ended_with(4);
    let status: serde_json::Value = serde_json::from_str(&status).unwrap();
    let lags = status["consumers"][0]["partitions"].as_array().unwrap().iter().map(|it| it["lag"].as_u64().unwrap());
    assert_eq!((lags.sum::<u64>(), &status["stalls"][0]["kind"]), (2, &"consumer-not-running".into()));

    world.follows(&alert, "retire").await;
    world.says("status --check").await;
    assert_eq!(world.column("audit", "action").await, ["retire"]);
    world.ends_with(3, &format!("retire --consumer {}", world.name)).await;
    let _consumer = world.consume(world.impatient()).await;
    world.until_effects(3).await;
    world.until_it_ends_with(0, "status --check").await;
}

#[tokio::test]
async fn a_report_that_is_under_way_while_its_consumer_is_retired_is_dropped() {
    let world = World::new().await;
    // The periodic checks would wait for the retirement too, and be taken for the report.
    let _relay = world.relay(world.impatient().set("alerts.check-interval-ms", 600_000)).await;
    let consumer = world.consume(world.settings()).await;
    world.enqueue(["a/1"]).await;
    world.until_committed(1).await;
    consumer.stop().await;
    world.enqueue(["a/2"]).await;
    let alert = world.probe.until_alert(AlertKind::ConsumerNotRunning, "1 records wait").await;
    let alerts = "SELECT id FROM oncebox_alert ORDER BY id";
    let before = world.rows(alerts).await;

    // The retirement waits at its last statement, the audit row, until the next report waits too.
    world.rows("CREATE UNIQUE INDEX one_of_each_action ON oncebox_audit (action)").await;
    let mut obstacle = world.connect().await;
    let rival_row = "BEGIN; INSERT INTO oncebox_audit (actor, action, selection) VALUES ('', 'retire', '')";
    obstacle.batch_execute(rival_row).await.unwrap();
    let release = async {
        until(async || world.database.lock_waiters().await, |&waiters| waiters >= 2).await;
        obstacle.batch_execute("ROLLBACK").await.unwrap();
    };
    tokio::join!(world.follows(&alert, "retire"), release);

    world.says("status --check").await;
    assert_eq!(world.rows(alerts).await, before);
}

#[tokio::test]
async fn with_no_process_at_all_the_checks_find_waiting_records_retries_and_events_themselves() {
    let world = World::new().await;
    let consumer = world.consume(world.settings().set("consumer.retry-delays-ms", 600_000)).await;
    world.enqueue(["a/1 broken"]).await;
    world.until_committed(1).await;
    world.until_outbox_is_empty().await;
    consumer.stop().await;
    world.rows("UPDATE oncebox_instance SET expires_at = '2020-01-01'").await;
    world.says("doctor").await;

    world.says("held retry --all --yes").await;
    assert_mentions(world.ends_with(4, "doctor").await, &["the retries of 1 keys are due", "oncebox retire"]);
    kafka::produce_steps(&world.topic, &["b/1"], true).await;
    assert_mentions(world.ends_with(4, "status --check").await, &["1 records wait"]);
    world.enqueue(["c/1"]).await;
    world.rows("UPDATE oncebox_outbox SET enqueued_at = '2020-01-01'").await;
    assert_mentions(world.ends_with(4, "doctor").await, &["publishing has stopped", "start `oncebox relay`"]);
}

#[tokio::test]
async fn a_consumer_reports_events_that_no_relay_publishes() {
    let world = World::new().await;
    let _consumer = world.consume(world.impatient().set("consumer.embedded-relay", false)).await;
    world.enqueue(["a/1"]).await;
    assert_eq!(world.probe.until_alert(AlertKind::Stalled, "no relay is running").await.consumer(), None);
}

#[tokio::test]
async fn a_backlog_that_drains_and_a_retry_that_is_not_due_are_no_stall() {
    let world = World::new().await;
    // One key at a time, so that most partitions stand still for far longer than the stall age.
    let settings = world.impatient().set("consumer.concurrency", 1).set("consumer.buffer-bytes", 1024);
    let slow: Vec<_> = steps(6, 4).iter().map(|step| format!("{step} dawdles")).collect();
    kafka::produce_steps(&world.topic, &[&["a/1 broken".to_owned()][..], &slow].concat(), true).await;
    let _consumer = world.consume_json(settings.set("consumer.retry-delays-ms", 600_000)).await;
    world.until_effects(slow.len()).await;
    world.says("status --check").await;
    assert_eq!(world.rows("SELECT kind, detail FROM oncebox_alert").await, [""; 0]);
}
