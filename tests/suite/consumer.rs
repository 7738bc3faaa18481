//! What a handler gets, and that each message takes effect once.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use diesel::QueryResult;
use oncebox::{Decoder, Entry, ErrorKind, Failure, Message, Outbox, SubjectStrategy};
use serde::{Deserialize, Serialize};
use tokio::sync::Barrier;

use crate::database::Conn;
use crate::support::assert_mentions;
use crate::support::kafka::{self, text};
use crate::support::script::{Probe, SCHEMA, Step, write_effect};
use crate::support::world::{Running, World, by_key, steps};

#[tokio::test]
async fn each_message_takes_effect_once_and_in_key_order_though_all_are_sent_twice() {
    let world = World::new().await;
    world.enqueue(steps(30, 50)).await;
    world.enqueue(steps(30, 50)).await;
    let consumer = world.consume(world.settings()).await;
    world.until_committed(3000).await;
    consumer.stop().await;
    assert_eq!(by_key(world.effects().await), by_key(steps(30, 50)));
    assert_eq!(world.rows("SELECT state, count(*) FROM oncebox_inbox GROUP BY state").await, ["DONE|1500"]);
    assert_eq!(world.rows("SELECT count(*) FROM oncebox_partition_owner").await, ["0"]);
}

#[tokio::test]
async fn keys_of_one_partition_run_in_parallel() {
    let world = World::with_topic(1, &[]).await;
    world.enqueue(steps(8, 1)).await;
    let all_running = Arc::new(Barrier::new(8));
    let meet = async move |conn: &mut Conn, message: Message<Step>| {
        all_running.wait().await;
        write_effect(conn, &format!("attempt {}", message.attempt())).await
    };
    let consumer = world.bare_consumer(&world.name, world.settings()).await.on(&world.topic, SCHEMA, meet);
    let _consumer = Running::consumer(consumer).await;
    assert_eq!(world.until_effects(8).await, ["attempt 1"; 8]);
}

#[tokio::test]
async fn two_groups_in_one_database_each_take_effect_and_keep_their_failures_apart() {
    let world = World::new().await;
    world.enqueue(["a/1 broken"]).await;
    let (other_name, other_probe) = (format!("{}-other", world.name), Probe::default());
    other_probe.mend();
    let other = other_probe.attach(world.bare_consumer(&other_name, world.settings()).await, &world.topic);
    let _consumers = (Running::consumer(other).await, world.consume(world.settings()).await);

    let mut effects = world.until_effects(2).await;
    effects.sort();
    assert_eq!(effects, ["a/1", "a/1 FAIL: max retries exhausted"]);
    assert_eq!((other_probe.attempts("a/1"), world.probe.attempts("a/1")), (vec![1], vec![1, 2, 3, 4]));
    assert_eq!(world.probe.until_alerts(1).await[0].consumer(), Some(&*world.name));
}

#[tokio::test]
async fn a_message_shows_the_same_origin_headers_and_idempotency_key_on_every_attempt() {
    let world = World::with_topic(1, &[]).await;
    world.enqueue(["first/1"]).await;
    let step = Step::new("a/1");
    let entry = Entry::new(&step).key("first").id("the-id").header("tenant", b"\0\xff");
    world.outbox().await.enqueue_entry(&mut world.connect().await, entry).await.unwrap();

    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let fail_once = async move |conn: &mut Conn, message: Message<Step>| -> Result<(), Failure> {
        log.lock().unwrap().push(message.clone());
        if message.id() == "the-id" && message.attempt() == 1 {
            return Err("once more".into());
        }
        Ok(write_effect(conn, message.id()).await?)
    };
    let consumer = world.bare_consumer(&world.name, world.settings()).await.on(&world.topic, SCHEMA, fail_once);
    let _consumer = Running::consumer(consumer).await;
    world.until_effects(2).await;

    let [other, first, second] = &seen.lock().unwrap().clone()[..] else { panic!("expected three runs") };
    assert_eq!((first.attempt(), second.attempt(), second.is_redrive()), (1, 2, false));
    assert_eq!(first.record(), second.record());
    assert_eq!((second.record().topic(), second.record().offset()), (&*world.topic, 1));
    assert_eq!((second.key(), second.header("tenant")), (Some(&b"first"[..]), Some(&b"\0\xff"[..])));
    assert_eq!(first.idempotency_key(), second.idempotency_key());
    assert_ne!(first.idempotency_key(), other.idempotency_key());
}

#[tokio::test]
async fn a_follow_up_event_commits_with_the_attempt_that_succeeds() {
    let world = World::new().await;
    let follow_ups = format!("{}-follow-ups", world.name);
    kafka::create_topic(&follow_ups, 1, &[]).await;
    world.enqueue(["a/1"]).await;
    let outbox = Outbox::json(&follow_ups).unwrap();
    let follow_up = async move |conn: &mut Conn, message: Message<Step>| -> Result<(), Failure> {
        outbox.enqueue(conn, "a", &message.attempt()).await?;
        if message.attempt() < 3 { Err("not yet".into()) } else { Ok(()) }
    };
    async fn note(conn: &mut Conn, message: Message<u32>) -> QueryResult<()> {
        write_effect(conn, &format!("from attempt {}", message.into_event().unwrap())).await
    }
    let consumer = world.bare_consumer(&world.name, world.settings()).await;
    let consumer = consumer.on(&world.topic, SCHEMA, follow_up).on(&follow_ups, Decoder::json(), note);
    let _consumer = Running::consumer(consumer).await;
    assert_eq!(world.until_effects(1).await, ["from attempt 3"]);
    assert_eq!(kafka::records(&follow_ups).await.len(), 1);
}

#[tokio::test]
async fn an_outside_call_is_retried_under_one_key_and_is_not_made_for_a_duplicate() {
    let world = World::new().await;
    world.enqueue(["a/1", "a/1", "a/2"]).await;
    let keys = Arc::new(Mutex::new(Vec::new()));
    let bank = keys.clone();
    let charge = async move |message: &Message<Step>| {
        let mut keys = bank.lock().unwrap();
        keys.push(message.idempotency_key());
        if keys.len() == 1 { Err(Failure::from("the bank timed out")) } else { Ok(keys.len()) }
    };
    async fn book(conn: &mut Conn, message: Message<Step>, receipt: usize) -> QueryResult<()> {
        write_effect(conn, &format!("{} receipt {receipt}", message.id())).await
    }
    let consumer = world.bare_consumer(&world.name, world.settings()).await;
    let _consumer = Running::consumer(consumer.on_with_call(&world.topic, SCHEMA, charge, book)).await;
    assert_eq!(world.until_effects(2).await, ["a/1 receipt 2", "a/2 receipt 3"]);
    let keys = keys.lock().unwrap();
    assert!(keys.len() == 3 && keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");
}

#[derive(Serialize, Deserialize)]
struct Paid {
    cents: i64,
}

const PAID: &str = r#"{"type": "record", "name": "Paid", "fields": [{"name": "cents", "type": "long"}]}"#;

async fn note_payment(conn: &mut Conn, message: Message<Paid>) -> QueryResult<()> {
    write_effect(conn, &format!("paid {}", message.into_event().unwrap().cents)).await
}

/// Enqueues a step, a payment and a step, all for one key.
async fn enqueue_two_types(world: &World) {
    let (conn, registry) = (&mut world.connect().await, world.registry());
    let registry = registry.with_subject_strategy(SubjectStrategy::TopicRecord);
    let payments = Outbox::avro(&world.topic, PAID, &registry, conn).await.unwrap();
    world.enqueue(["a/1 fails-once"]).await;
    payments.enqueue(conn, "a", &Paid { cents: 250 }).await.unwrap();
    world.enqueue(["a/2"]).await;
}

#[tokio::test]
async fn several_event_types_on_a_topic_go_to_their_handlers_in_one_order() {
    let world = World::new().await;
    enqueue_two_types(&world).await;
    let consumer = world.scripted_consumer(world.settings()).await.on(&world.topic, PAID, note_payment);
    let _consumer = Running::consumer(consumer).await;
    assert_eq!(world.until_effects(3).await, ["a/1", "paid 250", "a/2"]);
}

#[tokio::test]
async fn an_unknown_event_type_is_a_dead_letter_or_is_skipped_as_the_setting_says() {
    for (policy, causes) in [("dead-letter", &["unknown-type"][..]), ("skip", &[])] {
        let world = World::new().await;
        enqueue_two_types(&world).await;
        let _consumer = world.consume(world.settings().set("consumer.unknown-events", policy)).await;
        world.until_rows("SELECT what FROM effect WHERE what LIKE 'a/%' ORDER BY seq", &["a/1", "a/2"]).await;
        assert_eq!(world.rows("SELECT cause FROM oncebox_dead_letter").await, causes);
    }
}

#[tokio::test]
async fn json_and_raw_events_are_told_apart_by_their_type_header() {
    let world = World::new().await;
    let conn = &mut world.connect().await;
    Outbox::json(&world.topic).unwrap().event_type("Paid").enqueue(conn, "a", &Paid { cents: 3 }).await.unwrap();
    Outbox::raw(&world.topic).unwrap().enqueue(conn, "a", &b"bytes".to_vec()).await.unwrap();
    async fn note_bytes(conn: &mut Conn, message: Message<Vec<u8>>) -> QueryResult<()> {
        write_effect(conn, &text(message.event().map(Vec::as_slice))).await
    }
    let consumer = world.bare_consumer(&world.name, world.settings()).await;
    let consumer = consumer.on(&world.topic, Decoder::json().event_type("Paid"), note_payment);
    let _consumer = Running::consumer(consumer.on(&world.topic, Decoder::raw(), note_bytes)).await;
    assert_eq!(world.until_effects(2).await, ["paid 3", "bytes"]);
}

#[tokio::test]
async fn a_foreign_record_is_known_by_the_extractor_or_else_by_its_place() {
    let world = World::with_topic(1, &[]).await;
    for headers in [&[("ce_id", &b"x"[..])][..], &[("ce_id", b"x")], &[], &[]] {
        kafka::produce(&world.topic, "a", b"", headers).await;
    }
    let runs = Arc::new(AtomicU32::new(0));
    let note_id = async move |conn: &mut Conn, message: Message<Vec<u8>>| -> Result<(), Failure> {
        // The id must survive the way through a retry topic.
        if runs.fetch_add(1, Ordering::Relaxed) == 1 {
            return Err("once more".into());
        }
        Ok(write_effect(conn, message.id()).await?)
    };
    let consumer = world.bare_consumer(&world.name, world.settings()).await.on(&world.topic, Decoder::raw(), note_id);
    let _consumer = Running::consumer(consumer.message_id(|record| Some(text(Some(record.header("ce_id")?))))).await;
    let topic = &world.topic;
    assert_eq!(world.until_effects(3).await, ["x".to_owned(), format!("{topic}/0/2"), format!("{topic}/0/3")]);
}

#[tokio::test]
async fn missing_topics_are_named_at_start_up_and_created_on_request() {
    let world = World::with_topic(2, &[]).await;
    let error = world.scripted_consumer(world.settings()).await.run(std::future::pending::<()>()).await.unwrap_err();
    let needed = [world.dlt(), world.retry_topic(0), world.retry_topic(1), world.retry_topic(2)];
    assert_eq!(error.kind(), ErrorKind::Topic);
    assert_mentions(error, &[&needed.join(", "), "create_topics"]);

    let consumer = world.scripted_consumer(world.settings()).await;
    assert_eq!(consumer.create_topics(9).await.unwrap(), needed);
    assert_eq!(consumer.create_topics(9).await.unwrap(), [""; 0]);
    assert_eq!(kafka::partition_count(&world.dlt()).await, 2);
}

#[tokio::test]
async fn a_mistake_in_building_a_consumer_is_reported_when_it_runs() {
    let world = World::new().await;
    let consumer = async || world.scripted_consumer(world.settings()).await;
    for (mistaken, message) in [
        (world.bare_consumer(&world.name, world.settings()).await, "has no handler"),
        (consumer().await.on(&world.topic, "{", note_payment), "schema"),
        (
            consumer().await.on(&world.topic, SCHEMA, async |_: &mut Conn, _: Message<Step>| Ok::<_, Failure>(())),
            "two handlers for `test.Step`",
        ),
        (consumer().await.retry_topics(&world.topic, ["same"], "same"), "`same` is named twice"),
    ] {
        assert_mentions(mistaken.run(std::future::pending::<()>()).await.unwrap_err(), &[message]);
    }
}
