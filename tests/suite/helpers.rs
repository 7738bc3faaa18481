//! `oncebox::testing`, as a user's tests use it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use diesel_async::AsyncConnection;
use oncebox::{Cause, Decoder, Entry, Failure, Message, Outbox, Outcome, Verdict, testing};

use crate::database::Conn;
use crate::support::assert_mentions;
use crate::support::script::{SCHEMA, Step, write_effect};
use crate::support::world::World;

fn failure(assertion: impl FnOnce()) -> String {
    *catch_unwind(AssertUnwindSafe(assertion)).unwrap_err().downcast().unwrap()
}

#[tokio::test]
async fn a_handler_runs_through_the_inbox_and_its_events_stand_or_fall_with_it() {
    let world = World::new().await;
    let (conn, outbox) = (&mut world.connect().await, testing::outbox("shipments", SCHEMA));
    conn.begin_test_transaction().await.unwrap();
    let ship = async move |conn: &mut Conn, message: Message<&'static str>| {
        write_effect(conn, "shipped").await?;
        outbox.enqueue(conn, message.key().unwrap(), &Step::new(message.event().unwrap())).await?;
        if message.attempt() == 1 { Err(Failure::permanent("not yet")) } else { Ok(()) }
    };
    let message = testing::message("a/1").key("a");
    let refused = testing::handle(conn, message.clone().build(), ship.clone()).await.unwrap_err();
    assert_eq!(refused.verdict(), Verdict::Permanent);
    testing::enqueued::<Step>(conn, "shipments", SCHEMA).await.assert_none();

    for outcome in [Outcome::Processed(()), Outcome::Duplicate] {
        assert_eq!(testing::handle(conn, message.clone().attempt(2).build(), ship.clone()).await.unwrap(), outcome);
    }
    testing::enqueued(conn, "shipments", SCHEMA).await.assert_exactly(&[("a", Step::new("a/1"))]);
    assert_eq!(world.effects().await, [""; 0]);
    assert_eq!(testing::alert().kind(), oncebox::AlertKind::Test);
    let letter = message.attempt(4).dead_letter(Cause::RetriesExhausted, "boom");
    assert_eq!((letter.event(), letter.reason(), letter.attempts()), (Some(&"a/1"), "max retries exhausted", 4));
}

#[tokio::test]
async fn a_failed_assertion_shows_what_was_there_instead() {
    let world = World::new().await;
    let (conn, counts) = (&mut world.connect().await, Outbox::json("orders").unwrap().event_type("Count"));
    let entries = [Entry::new(&7).key("a").id("first").header("tenant", "acme"), Entry::tombstone("b")];
    counts.enqueue_all(conn, entries).await.unwrap();
    testing::outbox("orders", SCHEMA).enqueue(conn, "c", &Step::new("c/1")).await.unwrap();

    let found = testing::enqueued::<i32>(conn, "orders", Decoder::json().event_type("Count")).await;
    found.assert_contains("a", &7);
    assert_eq!((found.messages()[0].id(), found.messages()[0].header("tenant")), ("first", Some(&b"acme"[..])));
    let listing = "found:\n  \"a\": 7\n  \"b\": a tombstone\nalso in the outbox: topic \"orders\", key \"c\", event type \"test.Step\"";
    assert_eq!(failure(|| found.assert_contains("b", &7)), format!("expected in `orders`:\n  \"b\": 7\n{listing}"));
    assert_mentions(failure(|| found.assert_exactly(&[("a", 7)])), &["no more", listing]);
    assert_mentions(failure(|| found.assert_none()), &["expected nothing", listing]);
}

#[cfg(all(feature = "sqlx-postgres", feature = "sqlx-mysql"))]
#[tokio::test]
async fn a_sqlx_handler_runs_through_the_inbox_in_a_transaction_that_keeps_nothing() {
    use sqlx::Connection;
    let (world, outbox) = (World::new().await, testing::outbox("shipments", SCHEMA));
    macro_rules! on {
        ($conn:ty) => {{
            let mut conn = <$conn>::connect(world.database.url.as_str()).await.unwrap();
            let mut transaction = conn.begin().await.unwrap();
            let ship = async move |conn: &mut $conn, message: Message<&'static str>| -> sqlx::Result<()> {
                outbox.enqueue(conn, "a", &Step::new(message.event().unwrap())).await?;
                if message.attempt() == 1 { Err(sqlx::Error::RowNotFound) } else { Ok(()) }
            };
            let message = testing::message("a/1");
            testing::sqlx::handle(&mut transaction, message.clone().build(), ship.clone()).await.unwrap_err();
            for outcome in [Outcome::Processed(()), Outcome::Duplicate] {
                let second = message.clone().attempt(2).build();
                assert_eq!(testing::sqlx::handle(&mut transaction, second, ship.clone()).await.unwrap(), outcome);
            }
            let found = testing::sqlx::enqueued(&mut transaction, "shipments", SCHEMA).await;
            found.assert_exactly(&[("a", Step::new("a/1"))]);
        }};
    }
    if crate::database::NAME == "mysql" {
        on!(sqlx::MySqlConnection)
    } else {
        on!(sqlx::PgConnection)
    }
    assert_eq!(
        world.rows("SELECT count(*) FROM oncebox_outbox UNION ALL SELECT count(*) FROM oncebox_inbox").await,
        ["0", "0"]
    );
}
