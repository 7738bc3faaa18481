//! Hooks run around every handler, chosen headers pass on, and state reaches plain functions.

use oncebox::{DeadLetter, Decoder, Entry, Failure, Message, Next, Outbox, State};

use crate::database::Conn;
use crate::support::kafka;
use crate::support::script::{Step, write_effect};
use crate::support::world::{Running, World};

struct Shop {
    follow_ups: Outbox<String>,
}

impl Shop {
    async fn plain(&self, conn: &mut Conn, message: Message<Step>) -> Result<(), Failure> {
        write_effect(conn, message.id()).await?;
        if message.id().starts_with("bad") {
            return Err(Failure::permanent("no stock"));
        }
        let (event, id) = (String::new(), message.id());
        let own = Entry::new(&event).id(format!("{id} own")).header("tenant", "other");
        Ok(self.follow_ups.enqueue_all(conn, [Entry::new(&event).id(id), own]).await.map(drop)?)
    }

    async fn bulk(&self, conn: &mut Conn, messages: Vec<Message<Step>>) -> Result<(), Failure> {
        for message in messages {
            self.plain(conn, message).await?;
        }
        Ok(())
    }

    async fn call(&self, message: &Message<Step>) -> Result<usize, Failure> {
        Ok(message.id().len())
    }

    async fn after_call(&self, conn: &mut Conn, message: Message<Step>, length: usize) -> Result<(), Failure> {
        assert_eq!(length, message.id().len());
        self.plain(conn, message).await
    }

    async fn mark_fail(&self, conn: &mut Conn, letter: DeadLetter<Step>) -> Result<(), Failure> {
        write_effect(conn, &format!("FAIL: {}", letter.reason())).await?;
        Ok(self.follow_ups.enqueue_entry(conn, Entry::new(&String::new()).id("failed")).await.map(drop)?)
    }
}

async fn outer(conn: &mut Conn, next: Next<Conn>) -> Result<(), Failure> {
    let tenant = String::from_utf8_lossy(next.header("tenant").unwrap_or(b"-")).into_owned();
    write_effect(conn, &format!("<{tenant} {}", next.is_dead_letter())).await?;
    next.run(conn).await?;
    Ok(write_effect(conn, ">").await?)
}

/// It tries to hide the handler's failure.
async fn inner(conn: &mut Conn, next: Next<Conn>) -> Result<(), Failure> {
    write_effect(conn, "(").await?;
    next.run(conn).await.ok();
    Ok(write_effect(conn, ")").await?)
}

#[tokio::test]
async fn hooks_wrap_every_shape_of_handler_in_its_transaction_and_chosen_headers_pass_to_its_events() {
    let world = World::with_topic(1, &[]).await;
    let shop = State::new(Shop { follow_ups: Outbox::json("follow-ups").unwrap() });
    let [bulk, calls] = ["bulk", "calls"].map(|topic| format!("{}-{topic}", world.name));
    let consumer = world
        .bare_consumer(
            &world.name,
            world.settings().set("consumer.embedded-relay", false).set("consumer.sweep-interval-ms", 100),
        )
        .await
        .around(outer)
        .on(&world.topic, Decoder::json(), shop.handler(Shop::plain))
        .on_bulk(&bulk, Decoder::json(), shop.handler(Shop::bulk))
        .on_with_call(&calls, Decoder::json(), shop.call(Shop::call), shop.after_call(Shop::after_call))
        .on_dead_letter(shop.handler(Shop::mark_fail))
        .around(inner)
        .forward_headers(["tenant", "correlation-id"]);
    let _consumer = Running::consumer(consumer).await;
    let payload = serde_json::to_vec(&Step::default()).unwrap();
    let cases = [(&world.topic, "plain", "a"), (&bulk, "bulk", "b"), (&calls, "call", "c"), (&world.topic, "bad", "d")];
    for (number, (topic, id, tenant)) in cases.into_iter().enumerate() {
        let headers = [("id", id.as_bytes()), ("tenant", tenant.as_bytes()), ("secret", b"stays")];
        kafka::produce(topic, id, &payload, &headers).await;
        let (is_bad, effects) = (id == "bad", world.until_effects(5 * number + 5).await);
        let effect = if is_bad { "FAIL: no stock" } else { id };
        assert_eq!(effects[5 * number..], [&format!("<{tenant} {is_bad}"), "(", effect, ")", ">"]);
    }
    let sent =
        world.rows("SELECT message_id, headers FROM oncebox_outbox WHERE topic = 'follow-ups' ORDER BY id").await;
    let ids = ["plain", "plain own", "bulk", "bulk own", "call", "call own", "failed"];
    let tenants = ["a", "other", "b", "other", "c", "other", "d"];
    let expected: Vec<_> =
        ids.iter().zip(tenants).map(|(id, tenant)| format!(r#"{id}|[["tenant", "{tenant}"]]"#)).collect();
    assert_eq!(sent, expected);
}
