//! A database whose encoding lacks most characters still stores any text, and gives it back.

use oncebox::{Decoder, Entry, Failure, Message, Outbox};

use crate::database::Conn;
use crate::support::script::write_effect;
use crate::support::world::{Running, World};
use crate::support::{assert_mentions, kafka, until};

const FOREIGN: &str = "é€注文📦";

async fn latin1_world() -> World {
    let mut world = World::empty().await;
    world.database.use_encoding(&world.name, "LATIN1").await;
    world.says("migrate").await;
    world.rows(&format!("CREATE TABLE effect (seq {}, what text NOT NULL)", crate::database::SERIAL_KEY)).await;
    kafka::create_topic(&world.topic, 1, &[]).await;
    world
}

/// Fails until the message is redriven, and then notes its id and its header in hex.
async fn handle(conn: &mut Conn, message: Message<Vec<u8>>) -> Result<(), Failure> {
    if !message.is_redrive() {
        return Err(format!("no stock of {FOREIGN} in order 17").into());
    }
    let header = message.record().header(FOREIGN).unwrap_or_default();
    Ok(write_effect(conn, &format!("{} {}", hex::encode(message.id()), hex::encode(header))).await?)
}

#[tokio::test]
async fn a_dead_letter_with_foreign_text_is_stored_found_and_redriven_byte_for_byte() {
    let world = latin1_world().await;
    // The last id is as long as an id can be, and the one before looks like an escape.
    let ids = [FOREIGN.to_owned(), "{~U+20AC}".to_owned(), "注".repeat(85)];
    for id in ids.iter().chain(&ids) {
        kafka::produce(&world.topic, id, b"", &[("id", id.as_bytes()), (FOREIGN, id.as_bytes())]).await;
    }
    let settings = world.settings().set("consumer.sweep-interval-ms", 100).set("consumer.batch-size", 10);
    let consumer = world.bare_consumer(&world.name, settings).await.alert(world.probe.clone());
    let _consumer = Running::consumer(consumer.on(&world.topic, Decoder::raw(), handle)).await;
    for alert in world.probe.until_alerts(3).await {
        assert_mentions(alert.detail(), &[FOREIGN]);
    }
    world.until_committed(6).await;
    let mut found = world.column("dead-letters list --error €注", "message_id").await;
    found.sort_by_key(String::len);
    assert_eq!(found, [&*ids[1], &ids[0], &ids[2]]);
    assert_mentions(world.says(&format!("trace {FOREIGN}")).await, &["no stock of é€注文📦"]);

    world.says("dead-letters redrive --error €注 --yes --actor Łucja").await;
    let mut effects = world.until_effects(3).await;
    effects.sort_by_key(String::len);
    assert_eq!(effects, [1, 0, 2].map(|index| format!("{0} {0}", hex::encode(&ids[index]))));
    assert_eq!(world.column("audit", "actor").await, ["Łucja"]);
    assert_eq!(world.column("audit", "selection").await, ["error=€注"]);
    assert_eq!(world.rows("SELECT state, count(*) FROM oncebox_inbox GROUP BY 1").await, ["DONE|3"]);
}

#[tokio::test]
async fn an_event_with_foreign_text_is_published_as_it_was_given_and_a_refusal_is_stored() {
    let world = latin1_world().await;
    let _relay = world.relay(world.settings()).await;
    let entry = Entry::new(&0).id(FOREIGN).header(FOREIGN, FOREIGN);
    let outbox = Outbox::json(&world.topic).unwrap().event_type(FOREIGN);
    outbox.enqueue_entry(&mut world.connect().await, entry).await.unwrap();
    let records = until(async || kafka::records(&world.topic).await, |records| records.len() == 1).await;
    for name in ["id", "event-type", FOREIGN] {
        assert_eq!(kafka::text(kafka::header(&records[0], name)), FOREIGN);
    }
    // The refusal quotes the header's name, and is cut with our own ellipsis.
    let headers = format!(r#"{{"{}": []}}"#, "x".repeat(3000));
    world.rows(&format!("INSERT INTO oncebox_outbox (topic, headers) VALUES ('{}', '{headers}')", world.topic)).await;
    assert_mentions(world.probe.until_alerts(1).await[0].detail(), &["xx…"]);
}
