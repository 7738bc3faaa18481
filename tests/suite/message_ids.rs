//! Message ids that are not in the `id` header: those of CloudEvents, and those that a consumer's own function finds.

use oncebox::operator::{Operator, Verification};
use oncebox::{ContentMode, Decoder, Entry, Failure, Message, Outbox, Record, testing};
use serde_json::{Value, json};

use crate::database::Conn;
use crate::support::script::{SCHEMA, Step, write_effect};
use crate::support::world::{Running, World};
use crate::support::{assert_mentions, kafka};

/// Its first attempt fails, so that each id also passes through a retry topic.
async fn note<T: std::fmt::Debug>(conn: &mut Conn, message: Message<T>) -> Result<(), Failure> {
    let subject = message.record().cloud_event_attribute("subject").unwrap_or_default();
    let (text, attempt) = (format!("{}|{subject}|{:?}", message.id(), message.event()), message.attempt());
    drop(message);
    if attempt == 1 { Err("not yet".into()) } else { Ok(write_effect(conn, &text).await?) }
}

#[tokio::test]
async fn a_cloud_event_is_known_by_its_source_and_id_in_either_mode_and_its_type_chooses_the_handler() {
    let world = World::new().await;
    let (conn, topic) = (&mut world.connect().await, &*world.topic);
    let json = |source, kind, mode| Outbox::json(topic).unwrap().cloud_events(source, kind, mode).unwrap();
    let event = json!(1);
    for (outbox, id) in [
        (json("/eu", "paid", ContentMode::Binary), "7"),
        (json("/eu", "paid", ContentMode::Structured), "7"),
        (json("/us", "paid", ContentMode::Structured), "7"),
        (json("/us", "refunded", ContentMode::Binary), "8"),
    ] {
        outbox.enqueue_entry(conn, Entry::new(&event).key("a").id(id).header("ce_subject", "order-7")).await.unwrap();
    }
    for (mode, id) in [(ContentMode::Binary, "9"), (ContentMode::Structured, "10")] {
        let outbox = world.outbox().await.cloud_events("/eu", "stepped", mode).unwrap();
        outbox.enqueue_entry(conn, Entry::new(&Step::new("a/1")).key("a").id(id)).await.unwrap();
    }
    let paid = || Decoder::<Value>::json().cloud_events().event_type("paid");
    testing::enqueued(conn, topic, paid()).await.assert_exactly(&[("a", json!(1)), ("a", json!(1)), ("a", json!(1))]);
    kafka::produce(topic, "b", b"1", &[("ce_specversion", b"1.0"), ("ce_id", b"1"), ("ce_type", b"paid")]).await;

    let consumer = world.bare_consumer(&world.name, world.settings()).await.on(topic, paid(), note);
    let stepped = Decoder::<Step>::avro(SCHEMA).cloud_events().event_type("stepped");
    let _consumer = Running::consumer(consumer.on(topic, stepped, note)).await;
    let step = format!("{:?}", Some(Step::new("a/1")));
    let [eu, us] = ["/eu", "/us"].map(|source| format!("{source} 7|order-7|Some(Number(1))"));
    assert_eq!(world.until_effects(4).await, [eu, us, format!("/eu 9||{step}"), format!("/eu 10||{step}")]);
    world.until_count("oncebox_dead_letter", 2).await;
    assert_mentions(
        world.column("dead-letters list", "error").await.concat(),
        &["type `refunded`", "attribute `source`"],
    );
    world.until_committed(7).await;
    let verified = world.json(&format!("verify --consumer {} --topic {topic}", world.name)).await;
    let verified = &verified["summary"];
    assert_eq!([&verified["done"], &verified["dead"], &verified["missing"]], [5, 2, 0]);
}

#[tokio::test]
async fn a_consumers_own_function_can_win_over_the_id_header() {
    let world = World::with_topic(1, &[]).await;
    for event in ["1", "2", "1"] {
        kafka::produce(&world.topic, "a", event.as_bytes(), &[("id", b"order-7"), ("ce_id", event.as_bytes())]).await;
    }
    let both = |record: &Record| String::from_utf8([record.header("id")?, record.header("ce_id")?].join(&b'/')).ok();
    let consumer = world.bare_consumer(&world.name, world.settings()).await.override_message_id(both);
    let _consumer = Running::consumer(consumer.on(&world.topic, Decoder::<u8>::json(), note)).await;
    world.until_committed(3).await;
    assert_eq!(world.until_effects(2).await, ["order-7/1||Some(1)", "order-7/2||Some(2)"]);

    let (operator, all) =
        (Operator::new(&world.settings().build().unwrap()), Verification::new(&world.name, &world.topic));
    let without = operator.verify(&all, drop).await.unwrap();
    assert_eq!((without.missing, without.unjudged[0].count), (0, 3));
    assert_eq!(operator.verify(&all.message_id(both), drop).await.unwrap().done, 3);
    assert_eq!(world.rows("SELECT count(*) FROM oncebox_inbox").await, ["2"]);
}
