//! An event that has a time is published once it is due, unless it was cancelled in time.

use std::time::{Duration, SystemTime};

use diesel_async::SimpleAsyncConnection;
use oncebox::{Entry, ErrorKind, Outbox};
use rdkafka::Message;

use crate::database::{LAX_MODE, NOW};
use crate::support::kafka::{self, header, ids, text};
use crate::support::operator::numbers;
use crate::support::script::Step;
use crate::support::world::{World, by_key};
use crate::support::{assert_mentions, until};

const HOUR: Duration = Duration::from_secs(3600);
const AT_ONCE: Duration = Duration::ZERO;

async fn until_published(world: &World, count: usize) -> Vec<String> {
    until(async || ids(&kafka::records(&world.topic).await), |ids| ids.len() >= count).await
}

#[tokio::test]
async fn an_event_is_never_early_holds_nothing_and_takes_its_place_when_it_is_due() {
    let world = World::with_topic(1, &[]).await;
    let _consumer = world.consume(world.settings()).await;
    world.schedule(&[("a/later", HOUR)]).await;
    world.enqueue(["a/1"]).await;
    assert_eq!(world.until_effects(1).await, ["a/1"]);

    let (outbox, conn, due) = (world.outbox().await, &mut world.connect().await, SystemTime::now() + HOUR / 3000);
    let steps = ["a/4", "a/2", "a/3"].map(Step::new);
    let times = [due + Duration::from_millis(1), due, due];
    let entries = steps.iter().zip(times).map(|(step, time)| Entry::new(step).key("a").due_at(time).header("n", "7"));
    outbox.enqueue_all(conn, entries).await.unwrap();
    world.until_effects(4).await;
    world.enqueue(["a/5"]).await;
    assert_eq!(world.until_effects(5).await, ["a/1", "a/2", "a/3", "a/4", "a/5"]);

    let record = &kafka::records(&world.topic).await[1];
    let enqueued = Duration::from_millis(text(header(record, "oncebox-enqueued-at")).parse().unwrap());
    assert!(SystemTime::UNIX_EPOCH + enqueued >= due);
    assert_eq!([header(record, "n"), header(record, "event-type")], [Some(&b"7"[..]), Some(b"test.Step")]);
    assert_eq!(world.rows("SELECT message_id FROM oncebox_scheduled").await, ["a/later"]);
}

#[tokio::test]
async fn a_delay_counts_from_the_enqueue_and_not_from_the_start_of_its_transaction() {
    let world = World::new().await;
    let (outbox, conn) = (Outbox::json("timeouts").unwrap(), &mut world.connect().await);
    conn.batch_execute("BEGIN; SELECT count(*) FROM effect").await.unwrap();
    outbox.enqueue_entry(conn, Entry::new(&1).delay(HOUR)).await.unwrap();
    conn.batch_execute("COMMIT").await.unwrap();
    let exact = "SELECT count(*) FROM oncebox_scheduled WHERE due_at = scheduled_at + interval '1' hour";
    assert_eq!(world.rows(exact).await, ["1"]);

    let far = outbox.enqueue_entry(conn, Entry::new(&1).delay(Duration::MAX)).await.unwrap_err();
    assert_mentions(&far, &["100 years"]);
    let nameless = outbox.replace(conn, Entry::new(&1).delay(HOUR)).await.unwrap_err();
    assert_eq!([far.kind(), nameless.kind()], [ErrorKind::InvalidMessage; 2]);
    assert!(!outbox.cancel(conn, "a\0").await.unwrap());
}

#[tokio::test]
async fn an_open_cancellation_holds_only_its_own_key_and_the_event_follows_its_end() {
    let world = World::with_topic(1, &[]).await;
    let behind: Vec<_> = (1..30).map(|n| format!("a/{n}")).collect();
    let all = ["a/0", "c/0"].into_iter().chain(behind.iter().map(String::as_str)).chain(["c/1", "b/0"]);
    world.schedule(&all.map(|name| (name, AT_ONCE)).collect::<Vec<_>>()).await;
    let (outbox, mut rolls_back, mut commits) = (world.outbox().await, world.connect().await, world.connect().await);
    for (conn, id) in [(&mut rolls_back, "a/0"), (&mut commits, "c/0")] {
        conn.batch_execute("BEGIN").await.unwrap();
        assert!(outbox.cancel(conn, id).await.unwrap());
    }
    let _relay = world.relay(world.settings().set("outbox.batch-size", 4)).await;
    assert_eq!(until_published(&world, 1).await, ["b/0"]);

    commits.batch_execute("COMMIT").await.unwrap();
    assert_eq!(until_published(&world, 2).await, ["b/0", "c/1"]);
    rolls_back.batch_execute("ROLLBACK").await.unwrap();
    let published = until_published(&world, 32).await;
    assert_eq!((&*published[2], &published[3..]), ("a/0", &behind[..]));
    assert!(!outbox.cancel(&mut commits, "a/0").await.unwrap());
}

#[tokio::test]
async fn of_cancellations_that_race_three_relays_exactly_those_in_time_keep_their_events_back() {
    let world = World::with_topic(1, &[]).await;
    let all: Vec<_> = (0..600).map(|n| (format!("k{}/{n}", n % 7), Duration::from_millis(n))).collect();
    let mut relays = Vec::new();
    for _ in 0..3 {
        relays.push(world.relay(world.settings().set("outbox.batch-size", 20)).await);
    }
    let (outbox, conn, mut expected) = (world.outbox().await, &mut world.connect().await, Vec::new());
    world.schedule(&all).await;
    for (number, (id, _)) in all.iter().enumerate() {
        // Every tenth is left alone and waited for, so that the cancellations stay level with the relays.
        if number % 10 == 0 {
            world.until_count(&format!("oncebox_scheduled WHERE message_id = '{id}'"), 0).await;
        }
        if !outbox.cancel(conn, id).await.unwrap() {
            expected.push(id.clone());
        }
    }
    world.until_outbox_is_empty().await;
    let mut published = ids(&kafka::records(&world.topic).await);
    let mut seen = std::collections::HashSet::new();
    published.retain(|id| seen.insert(id.clone()));
    assert_eq!(by_key(published), by_key(expected));
    assert_eq!(world.rows("SELECT count(*) FROM oncebox_outbox_archive").await, [seen.len().to_string()]);
}

#[tokio::test]
async fn another_language_schedules_and_cancels_with_plain_sql() {
    let world = World::with_topic(1, &[]).await;
    let (topic, columns) = (&world.topic, "INSERT INTO oncebox_scheduled (topic, message_key, payload, due_at");
    world.rows(&format!("{columns}, message_id) VALUES ('{topic}', 'k', 'cancelled', {NOW}, 'x')")).await;
    world.rows(&format!("DELETE FROM oncebox_scheduled WHERE topic = '{topic}' AND message_id = 'x'")).await;
    world.rows(&format!("{columns}) VALUES ('{topic}', 'k', 'second', {NOW})")).await;
    let optional = r#"'Kind', '{"tenant": "acme"}'"#;
    world
        .rows(&format!("{columns}, event_type, headers) VALUES ('{topic}', 'k', 'first', '2001-01-01', {optional})"))
        .await;
    world.rows(&format!("{columns}) VALUES ('{topic}', NULL, NULL, '9999-12-31')")).await;
    let _relay = world.relay(world.settings()).await;
    until_published(&world, 2).await;
    let records = kafka::records(topic).await;
    assert_eq!(records.iter().map(|record| text(record.payload())).collect::<Vec<_>>(), ["first", "second"]);
    assert_eq!(["tenant", "event-type"].map(|name| text(header(&records[0], name))), ["acme", "Kind"]);
    assert_mentions(world.says("status").await, &["9999-12-3"]);
}

#[tokio::test]
async fn a_burst_enters_the_outbox_only_as_fast_as_that_drains() {
    let world = World::with_topic(1, &[]).await;
    let (topic, numbers) = (&world.topic, numbers(3));
    world
        .rows(&format!(
            "INSERT INTO oncebox_scheduled (topic, message_key, due_at) SELECT '{topic}', NULL, {NOW} FROM {numbers}"
        ))
        .await;
    let _relay = world.relay(world.settings().set("outbox.batch-size", 10)).await;
    world.until_count("oncebox_scheduled", 0).await;
    // When a row was enqueued, how many that were enqueued before it had yet to be sent?
    world.until_outbox_is_empty().await;
    let ahead = "SELECT max(ahead) FROM (SELECT (SELECT count(*) FROM oncebox_outbox_archive b
                                                 WHERE b.id < a.id AND b.sent_at > a.enqueued_at) AS ahead
                                         FROM oncebox_outbox_archive a) counts";
    let ahead: usize = world.rows(ahead).await[0].parse().unwrap();
    assert!(ahead < 300, "an event had {ahead} others ahead of it");
    assert_eq!(kafka::records(topic).await.len(), 1000);
}

#[tokio::test]
async fn a_time_that_does_not_exist_is_refused_in_any_sql_mode() {
    let world = World::new().await;
    let mut conn = world.connect().await;
    conn.batch_execute(LAX_MODE).await.unwrap();
    for (time, is_taken) in [("2020-00-10", false), ("2020-01-00", false), ("soon", false), ("2020-01-10", true)] {
        let insert = format!("INSERT INTO oncebox_scheduled (topic, due_at) VALUES ('timeouts', '{time}')");
        assert_eq!(conn.batch_execute(&insert).await.is_ok(), is_taken, "{time}");
    }
}
