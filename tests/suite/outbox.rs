//! An event is published if and only if its transaction committed.

use std::sync::mpsc;

use diesel::connection::InstrumentationEvent;
use diesel_async::{AsyncConnection, SimpleAsyncConnection};
use oncebox::{Entry, ErrorKind, Outbox};
use rdkafka::Message;

use crate::support::kafka::{self, header, ids, text};
use crate::support::proxy::Line;
use crate::support::script::{Step, write_effect};
use crate::support::world::{World, by_key, steps};
use crate::support::{assert_mentions, patiently, until};

#[tokio::test]
async fn a_committed_event_is_published_with_its_key_id_type_and_framing() {
    let world = World::new().await;
    let (outbox, mut conn) = (world.outbox().await, world.connect().await);
    let id = conn.transaction(async |conn| outbox.enqueue(conn, "a", &Step::new("a/1")).await).await.unwrap();
    let relay = world.relay(world.settings()).await;
    world.until_outbox_is_empty().await;
    relay.stop().await;

    let [record] = &kafka::records(&world.topic).await[..] else { panic!("expected one record") };
    let schema_id: u32 = world.rows("SELECT schema_id FROM oncebox_schema").await[0].parse().unwrap();
    assert_eq!(record.payload().unwrap(), [&[0][..], &schema_id.to_be_bytes(), b"\x06a/1\x00"].concat());
    assert_eq!([record.key(), header(record, "id"), header(record, "event-type")].map(text), ["a", &id, "test.Step"]);
    let enqueued_at: i64 = text(header(record, "oncebox-enqueued-at")).parse().unwrap();
    assert!((enqueued_at - record.timestamp().to_millis().unwrap()).abs() < 600_000);
    assert_eq!(
        world.rows("SELECT message_id, kafka_partition, kafka_offset FROM oncebox_outbox_archive").await,
        [format!("{id}|{}|0", record.partition())]
    );
}

#[tokio::test]
async fn a_rollback_publishes_nothing() {
    let world = World::new().await;
    let _relay = world.relay(world.settings()).await;
    let (outbox, mut conn) = (world.outbox().await, world.connect().await);
    conn.batch_execute("BEGIN").await.unwrap();
    outbox.enqueue(&mut conn, "a", &Step::new("a/1")).await.unwrap();
    // The relay has passed over the open transaction's row once this one is sent.
    world.enqueue(["a/2"]).await;
    world.until_outbox_is_empty().await;
    conn.batch_execute("ROLLBACK").await.unwrap();
    world.enqueue(["a/3"]).await;
    world.until_outbox_is_empty().await;
    assert_eq!(ids(&kafka::records(&world.topic).await), ["a/2", "a/3"]);
}

#[tokio::test]
async fn an_event_that_commits_after_a_later_one_was_sent_is_published_too() {
    let world = World::with_topic(1, &[]).await;
    let _relay = world.relay(world.settings()).await;
    let (outbox, mut conn) = (world.outbox().await, world.connect().await);
    conn.batch_execute("BEGIN").await.unwrap();
    outbox.enqueue_entry(&mut conn, Entry::new(&Step::new("a/1")).key("a").id("a/1")).await.unwrap();
    world.enqueue(["b/1"]).await;
    world.until_outbox_is_empty().await;
    conn.batch_execute("COMMIT").await.unwrap();
    world.until_outbox_is_empty().await;
    assert_eq!(ids(&kafka::records(&world.topic).await), ["b/1", "a/1"]);
}

#[tokio::test]
async fn any_program_can_enqueue_with_the_public_insert() {
    let world = World::with_topic(1, &[]).await;
    let (topic, mut conn) = (&world.topic, world.connect().await);
    let _relay = world.relay(world.settings()).await;
    for insert in [
        format!("(topic, message_key, payload) VALUES ('{topic}', 'k', 'plain')"),
        format!("(topic, message_key, payload) VALUES ('{topic}', NULL, NULL)"),
        format!(
            r#"(topic, message_key, payload, message_id, event_type, headers)
               VALUES ('{topic}', '', '', 'mine', 'Paid', '{{"tenant": "acme", "id": "not this"}}')"#
        ),
    ] {
        conn.batch_execute(&format!("INSERT INTO oncebox_outbox {insert}")).await.unwrap();
        world.until_outbox_is_empty().await;
    }

    let records = kafka::records(topic).await;
    let shown = records.iter().map(|r| [r.key(), r.payload(), header(r, "event-type"), header(r, "tenant")].map(text));
    let expected = [["k", "plain", "NULL", "NULL"], ["NULL", "NULL", "NULL", "NULL"], ["", "", "Paid", "acme"]];
    assert_eq!(shown.collect::<Vec<_>>(), expected);
    let [first, second, third] = &ids(&records)[..] else { panic!("expected three ids") };
    assert!(first != second && first.len() == 36 && third == "mine");
}

#[tokio::test]
async fn many_events_at_once_keep_their_order() {
    let world = World::new().await;
    world.enqueue(steps(4, 300)).await;
    let _relay = world.relay(world.settings().set("outbox.batch-size", 170)).await;
    world.until_outbox_is_empty().await;
    assert_eq!(by_key(ids(&kafka::records(&world.topic).await)), by_key(steps(4, 300)));
}

#[tokio::test]
async fn what_is_over_a_limit_is_refused_while_the_transaction_can_go_on() {
    let world = World::new().await;
    let (outbox, mut conn) = (Outbox::raw(&world.topic).unwrap(), world.connect().await);
    let (largest, too_large) = (vec![7; 1_000_000], vec![7; 1_000_001]);
    let refused = [
        (Entry::new(&too_large), "the payload has 1000001 bytes, and the limit is 1000000"),
        (Entry::new(&largest).key([1; 4097]), "the key has 4097 bytes, and the limit is 4096"),
        (Entry::new(&largest).header("h", [1; 16384]), "the limit is 16384"),
        (Entry::new(&largest).id("x".repeat(256)), "1 to 255 bytes"),
        (Entry::new(&largest).header("id", "x"), "the relay sets the header `id`"),
    ];
    let transaction = conn.transaction(async |conn| {
        for (entry, reason) in refused {
            let error = outbox.enqueue_all(conn, [Entry::new(&largest), entry]).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidMessage);
            assert_mentions(error, &[reason, &world.topic]);
        }
        write_effect(conn, "went on").await?;
        let at_every_limit = Entry::new(&largest).key([1; 4096]).header("h", [1; 16377]).id("x".repeat(255));
        outbox.enqueue_entry(conn, at_every_limit).await
    });
    transaction.await.unwrap();

    let _relay = world.relay(world.settings()).await;
    let records = until(async || ids(&kafka::records(&world.topic).await), |ids| !ids.is_empty()).await;
    assert_eq!((records, world.effects().await), (vec!["x".repeat(255)], vec!["went on".to_owned()]));
}

#[tokio::test]
async fn enqueue_is_one_insert_with_no_notify_and_no_trigger() {
    let world = World::new().await;
    let (outbox, mut conn, (sender, statements)) = (world.outbox().await, world.connect().await, mpsc::channel());
    conn.set_instrumentation(move |event: InstrumentationEvent<'_>| {
        if let InstrumentationEvent::StartQuery { query, .. } = event {
            sender.send(query.to_string()).unwrap();
        }
    });
    outbox.enqueue(&mut conn, "a", &Step::new("a/1")).await.unwrap();
    let [insert] = &statements.try_iter().collect::<Vec<_>>()[..] else { panic!("expected one statement") };
    assert!(insert.starts_with("INSERT INTO oncebox_outbox") && !insert.to_lowercase().contains("notify"), "{insert}");
    let triggers = format!("SELECT count(*) FROM information_schema.triggers WHERE trigger_schema = '{}'", world.name);
    assert_eq!(world.rows(&triggers).await, ["0"]);
}

#[tokio::test]
async fn a_business_insert_does_not_wait_for_a_relay_that_waits_for_kafka() {
    let world = World::new().await;
    let broker = world.kafka_proxy().await;
    broker.set(Line::Stalled);
    world.enqueue(["a/1", "b/1"]).await;
    let _relay = world.relay(world.settings().set("kafka.brokers", &broker.address)).await;
    world.until_rows("SELECT in_flight FROM oncebox_relay", &["2"]).await;
    patiently(world.enqueue(["a/2", "c/1"])).await;
    assert_eq!(world.rows("SELECT count(*) FROM oncebox_outbox").await, ["4"]);
    broker.set(Line::Open);
    world.until_outbox_is_empty().await;
}

#[tokio::test]
async fn a_business_insert_does_not_wait_for_a_relay_in_the_middle_of_settling() {
    let world = World::new().await;
    world.enqueue(["a/1", "a/2"]).await;
    let mut obstacle = world.connect().await;
    obstacle.batch_execute("BEGIN; SELECT id FROM oncebox_outbox WHERE id = 2 FOR UPDATE").await.unwrap();
    let _relay = world.relay(world.settings()).await;
    until(async || world.database.lock_waiters().await, |&waiters| waiters == 1).await;
    patiently(world.enqueue(["a/3", "b/1"])).await;
    assert_eq!(world.database.lock_waiters().await, 1, "the insert got through only when the relay gave up");
    obstacle.batch_execute("COMMIT").await.unwrap();
    world.until_outbox_is_empty().await;
    assert_eq!(by_key(ids(&kafka::records(&world.topic).await)), ["a/1", "a/2", "a/3", "b/1"]);
}
