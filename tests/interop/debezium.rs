//! Our consumer reads the topic of another service's ordinary Debezium outbox.

use diesel::QueryResult;
use oncebox::{Decoder, Message};
use serde::Deserialize;
use serde_json::json;

use crate::database::Conn;
use crate::support::java::{Connect, outbox_router};
use crate::support::script::write_effect;
use crate::support::world::{Running, World};

#[derive(Deserialize)]
struct OrderPlaced {
    item: String,
}

async fn note(conn: &mut Conn, message: Message<OrderPlaced>) -> QueryResult<()> {
    write_effect(conn, &format!("{} {}", message.id(), message.event().unwrap().item)).await
}

#[tokio::test]
async fn json_payloads_are_read_with_and_without_an_envelope_as_strings_and_expanded() {
    let (mut worlds, mut connectors) = (Vec::new(), Vec::new());
    for (envelope, expanded) in [("true", "false"), ("true", "true"), ("false", "false"), ("false", "true")] {
        let world = World::new().await;
        world.rows("CREATE TABLE outbox (id uuid PRIMARY KEY, aggregatetype text, aggregateid text, type text, payload jsonb)").await;
        let form = json!({
            "value.converter": "org.apache.kafka.connect.json.JsonConverter",
            "value.converter.schemas.enable": envelope,
            "transforms.outbox.table.expand.json.payload": expanded,
            "transforms.outbox.table.fields.additional.placement": "type:header:eventType",
        });
        connectors.push(outbox_router(&world.name, &world.database.url, form));
        worlds.push(world);
    }
    let connect = Connect::new("");
    let mut worker = connect.run(&connectors).await;

    let [first, second] = [1, 2].map(uuid::Uuid::from_u128);
    for world in &worlds {
        for (id, kind, item) in [
            (first, "Placed", "tea"),
            (first, "Placed", "tea"),
            (uuid::Uuid::nil(), "Other", "?"),
            (second, "Placed", "cups"),
        ] {
            let row = format!(r#"'{id}', '{}', 'order-7', '{kind}', '{{"item": "{item}"}}'"#, world.topic);
            world.rows(&format!("INSERT INTO outbox VALUES ({row}); DELETE FROM outbox")).await;
        }
        let settings =
            world.settings().set("consumer.event-type-header", "eventType").set("consumer.unknown-events", "skip");
        let consumer = world.bare_consumer(&world.name, settings).await;
        let _consumer =
            Running::consumer(consumer.on(&world.topic, Decoder::debezium_json().event_type("Placed"), note)).await;
        world.until_committed(4).await;
        assert_eq!(world.effects().await, [format!("{first} tea"), format!("{second} cups")]);
    }
    worker.signal(nix::sys::signal::Signal::SIGTERM);
    worker.exit().await;
}
