//! Cleanup removes what is past its retention, and the horizon keeps the effect single after it.

use std::time::{Duration, SystemTime};

use chrono::{Timelike, Utc};
use diesel_async::SimpleAsyncConnection;
use oncebox::{ErrorKind, Inbox, Outcome};
use rdkafka::Message;
use serde_json::json;

use crate::support::operator::numbers;
use crate::support::world::{World, by_key, steps};
use crate::support::{assert_mentions, kafka, until};

/// Adds this many SENT events and DONE ids from long ago, with archive ids below the outbox's.
async fn add_expired_rows(world: &World, digits: u32) {
    let (numbers, count) = (numbers(digits), 10_usize.pow(digits));
    world.rows(&crate::database::next_outbox_id(count + 1)).await;
    let columns = "id, topic, message_id, enqueued_at, sent_at, attempts, kafka_partition, kafka_offset";
    let events = format!("SELECT n + 1, 'orders', 'old', '2020-01-01', '2020-01-01', 0, 0, n FROM {numbers}");
    world.rows(&format!("INSERT INTO oncebox_outbox_archive ({columns}) {events}")).await;
    let ids = format!("SELECT concat('billing', n % 2), 'orders', concat('é', n), 'DONE', '2020-01-01' FROM {numbers}");
    world.rows(&format!("INSERT INTO oncebox_inbox (consumer, topic, message_id, state, updated_at) {ids}")).await;
}

async fn three_instances_under_traffic(digits: u32) {
    let world = World::new().await;
    add_expired_rows(&world, digits).await;
    let _consumer = world.consume(world.settings().set("consumer.retry-delays-ms", 600_000)).await;
    world.enqueue(["dead/1 permanent", "held/1 fails"]).await;
    world.rows("INSERT INTO oncebox_outbox (topic, message_key) VALUES ('no spaces', 'k'), ('no spaces', 'k')").await;
    world.until_count("oncebox_alert", 2).await;
    world.until_rows("SELECT state FROM oncebox_outbox ORDER BY id", &["DEAD", "PENDING"]).await;
    world.rows("UPDATE oncebox_outbox SET enqueued_at = '2020-01-01'").await;
    world.rows("UPDATE oncebox_inbox SET updated_at = '2020-01-01' WHERE state <> 'DONE'").await;
    world.rows("UPDATE oncebox_dead_letter SET created_at = '2020-01-01'").await;
    let mut holder = world.connect().await;
    holder.batch_execute("BEGIN; UPDATE oncebox_outbox_archive SET attempts = 1 WHERE id = 5").await.unwrap();

    let expired = 10_u64.pow(digits);
    assert_eq!(
        world.json("cleanup --dry-run").await,
        json!({ "archive": expired, "inbox": expired, "alerts": 0, "history": 0 })
    );
    let clean = async || {
        let output = world.command("cleanup --json").output().await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()
    };
    let (a, b, c, ()) = tokio::join!(clean(), clean(), clean(), world.enqueue(steps(10, 10)));
    let removed = |table: &str| [&a, &b, &c].iter().map(|cleaned| cleaned[table].as_u64().unwrap()).sum::<u64>();
    assert_eq!((removed("archive"), removed("inbox")), (expired - 1, expired));

    assert_eq!(by_key(world.until_effects(101).await.split_off(1)), by_key(steps(10, 10)));
    assert_eq!(world.rows("SELECT id FROM oncebox_outbox_archive WHERE topic = 'orders'").await, ["5"]);
    assert_eq!(
        world.rows("SELECT state, count(*) FROM oncebox_inbox GROUP BY 1 ORDER BY 1").await,
        ["DEAD|1", "DONE|100", "QUEUED|1"]
    );
    assert_eq!(
        world.rows("SELECT state FROM oncebox_outbox WHERE topic = 'no spaces' ORDER BY id").await,
        ["DEAD", "PENDING"]
    );
    assert_eq!(world.rows("SELECT count(*) FROM oncebox_dead_letter").await, ["1"]);
}

#[tokio::test]
async fn three_instances_skip_locked_rows_and_spare_all_that_is_unfinished() {
    three_instances_under_traffic(4).await;
}

#[tokio::test]
#[ignore = "takes minutes: ./dev test -- --ignored a_million"]
async fn three_instances_clean_up_a_million_rows() {
    three_instances_under_traffic(6).await;
}

#[tokio::test]
async fn the_schedule_follows_its_time_zone() {
    let world = World::new().await;
    add_expired_rows(&world, 1).await;
    // Each second of the two hours that it is about to be twelve hours from UTC.
    let hour = Utc::now().hour() + 12;
    let settings = world.settings().set("outbox.cleanup-cron", format!("* * {},{} * * *", hour % 24, (hour + 1) % 24));
    let _relay = world.relay(settings.set("outbox.cleanup-time-zone", "Etc/GMT-12")).await;
    world.until_count("oncebox_outbox_archive", 0).await;
    world.until_count("oncebox_inbox", 0).await;
    assert_eq!(world.column("audit", "actor").await[0], "cleanup-cron");
}

#[tokio::test]
async fn a_consumers_own_retention_holds_whoever_cleans() {
    let world = World::new().await;
    let _consumer = world.consume(world.settings().set("inbox.cleanup-retention-days", 36_500)).await;
    world.enqueue(["a/1"]).await;
    world.until_effects(1).await;
    world.rows("UPDATE oncebox_inbox SET updated_at = '2020-01-01'").await;
    assert_eq!(world.json("cleanup").await["inbox"], 0);
}

#[tokio::test]
async fn a_message_from_before_the_horizon_goes_to_an_operator_and_not_to_the_handler() {
    let world = World::with_topic(1, &[]).await;
    let _consumer = world.consume(world.settings()).await;
    world.enqueue(["a/1"]).await;
    world.until_effects(1).await;
    world.rows("UPDATE oncebox_inbox SET updated_at = '2020-01-01'").await;
    assert_eq!(world.json("cleanup").await["inbox"], 1);

    let record = &kafka::records(&world.topic).await[0];
    for (id, enqueued_at) in [("a/1", "1570000000000"), ("old but after the horizon", "1600000000000")] {
        let headers = [("id", id.as_bytes()), ("oncebox-enqueued-at", enqueued_at.as_bytes())];
        kafka::produce(&world.topic, "a", record.payload().unwrap(), &headers).await;
    }
    assert_mentions(&world.probe.until_alerts(1).await[0], &["a/1", "may have taken effect already"]);
    world.until_count("oncebox_inbox WHERE state = 'DONE'", 1).await;
    assert_eq!(world.rows("SELECT message_id, cause FROM oncebox_dead_letter WHERE NOT marked").await, ["a/1|too-old"]);
    assert_eq!(world.effects().await.len(), 2);
    for change in ["redrive --all", "redrive --mark-only --all", "redrive --key a"] {
        assert_eq!(world.json(&format!("dead-letters {change} --yes")).await["matched"], 0);
    }
    world.says("dead-letters redrive --cause too-old --yes").await;
    world.until_effects(3).await;
}

#[tokio::test]
async fn inbox_handle_refuses_a_message_from_before_the_horizon_if_it_is_given_the_time() {
    let world = World::new().await;
    add_expired_rows(&world, 1).await;
    world.says("cleanup").await;
    let (inbox, mut conn) = (Inbox::new("billing0", "orders"), world.connect().await);
    let at = |seconds| inbox.enqueued_at(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds));
    let refused = at(1_570_000_000).handle(&mut conn, "é0", async |_| Ok::<_, oncebox::Error>(())).await;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::TooOld);
    let handled = at(1_600_000_000).handle(&mut conn, "é0", async |_| Ok::<_, oncebox::Error>(())).await;
    assert_eq!(handled.unwrap(), Outcome::Processed(()));
}

#[tokio::test]
async fn under_repeatable_read_inbox_handle_sees_the_horizon_of_a_cleanup_that_it_waited_for() {
    let world = World::new().await;
    add_expired_rows(&world, 1).await;
    let (mut cleanup, mut conn) = (world.connect().await, world.connect().await);
    conn.batch_execute(crate::database::REPEATABLE_READ).await.unwrap();
    let removal = "BEGIN; INSERT INTO oncebox_horizon VALUES ('billing0', 'orders', 1577840400000);
                   DELETE FROM oncebox_inbox WHERE consumer = 'billing0'";
    cleanup.batch_execute(removal).await.unwrap();
    let inbox = Inbox::new("billing0", "orders");
    let at = |seconds| inbox.enqueued_at(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds));
    let (removed, new) = (at(1_570_000_000), at(1_600_000_000));
    let commit = async {
        until(async || world.database.lock_waiters().await, |&waiters| waiters == 1).await;
        cleanup.batch_execute("COMMIT").await.unwrap();
    };
    let handle = async { removed.handle(&mut conn, "é0", async |_| Ok::<_, oncebox::Error>(())).await };
    let (handled, ()) = tokio::join!(handle, commit);
    assert_eq!(handled.map_err(|error| error.kind()), Err(ErrorKind::TooOld));
    for outcome in [Outcome::Processed(()), Outcome::Duplicate] {
        assert_eq!(new.handle(&mut conn, "new", async |_| Ok::<_, oncebox::Error>(())).await.unwrap(), outcome);
    }
}
