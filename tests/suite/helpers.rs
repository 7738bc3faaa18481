//! `oncebox::testing`, as a user's tests use it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use diesel_async::AsyncConnection;
use oncebox::{Cause, Decoder, Entry, Failure, Message, Next, Outbox, Outcome, Verdict, testing};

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
async fn a_call_a_bulk_handler_and_a_hook_run_as_they_would_in_a_consumer() {
    let world = World::new().await;
    let (conn, message) = (&mut world.connect().await, |id: &'static str| testing::message(id).id(id));
    let charge = async |message: &Message<&str>| match message.attempt() {
        1 => Err(Failure::postpone(Duration::from_secs(7), "too many requests")),
        2 => Ok("charged"),
        _ => panic!("the call was made for a duplicate"),
    };
    let record =
        async |conn: &mut Conn, _: Message<&'static str>, answer: &'static str| write_effect(conn, answer).await;
    let mut outcomes = Vec::new();
    for attempt in 1..=3 {
        let handled = testing::handle_with_call(conn, message("a").attempt(attempt).build(), charge, record).await;
        outcomes.push(handled.map_err(|failure| failure.verdict()));
    }
    assert_eq!(
        outcomes,
        [Err(Verdict::Postpone(Duration::from_secs(7))), Ok(Outcome::Processed(())), Ok(Outcome::Duplicate)]
    );

    let join = async |conn: &mut Conn, messages: Vec<Message<&'static str>>| {
        write_effect(conn, &messages.iter().map(Message::id).collect::<String>()).await
    };
    for (ids, outcome) in [(["a", "b", "c", "b"], Outcome::Processed(2)), (["c"; 4], Outcome::Duplicate)] {
        assert_eq!(testing::handle_bulk(conn, ids.map(|id| message(id).build()), join).await.unwrap(), outcome);
    }

    let hook = async |conn: &mut Conn, next: Next<Conn>| {
        assert_eq!([next.header("tenant"), next.header("user")], [Some(&b"acme"[..]), None]);
        next.run(conn).await
    };
    let messages = ["d", "e"].map(|id| message(id).header("tenant", "acme").header("user", id).build());
    hook(conn, testing::next(messages.to_vec(), join)).await.unwrap();
    assert_eq!(world.effects().await, ["charged", "bc", "de"]);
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

#[tokio::test]
async fn scheduled_events_are_shown_and_fall_due_as_the_test_lets_time_pass() {
    let world = World::new().await;
    let (conn, counts, minute) = (&mut world.connect().await, Outbox::json("due").unwrap(), Duration::from_secs(60));
    conn.begin_test_transaction().await.unwrap();
    let entries =
        [(&30, 30), (&10, 10), (&20, 20)].map(|(event, minutes)| Entry::new(event).key("a").delay(minutes * minute));
    counts.enqueue_all(conn, entries).await.unwrap();
    testing::scheduled(conn, "due", Decoder::json()).await.assert_exactly(&[("a", 10), ("a", 20), ("a", 30)]);
    let other_topic = testing::scheduled::<i32>(conn, "other", Decoder::json()).await;
    assert_mentions(failure(|| other_topic.assert_contains("a", &10)), &["also scheduled: topic \"due\""]);

    assert_eq!([testing::advance(conn, 9 * minute).await, testing::advance(conn, 11 * minute).await], [0, 2]);
    testing::enqueued(conn, "due", Decoder::json()).await.assert_exactly(&[("a", 10), ("a", 20)]);
    assert_eq!(testing::advance(conn, Duration::MAX).await, 1);
    testing::scheduled::<i32>(conn, "due", Decoder::json()).await.assert_none();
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
            let (call, none) =
                (async |_: &Message<u8>| Ok::<_, Failure>(7), async |_: &mut $conn, _, _: i32| Ok::<_, Failure>(()));
            let known = testing::message(0).id("known");
            let handled = testing::sqlx::handle_with_call(&mut transaction, known.clone().build(), call, none).await;
            assert_eq!(handled.unwrap(), Outcome::Processed(()));
            let (messages, none) =
                ([known.build(), testing::message(1).build()], async |_: &mut $conn, _| Ok::<_, Failure>(()));
            assert_eq!(
                testing::sqlx::handle_bulk(&mut transaction, messages, none).await.unwrap(),
                Outcome::Processed(1)
            );
            let (reminder, hour) = (Step::new("a/2"), Duration::from_secs(3600));
            let reminders = testing::outbox("shipments", SCHEMA);
            reminders.enqueue_entry(&mut transaction, Entry::new(&reminder).key("a").delay(hour)).await.unwrap();
            testing::sqlx::scheduled(&mut transaction, "shipments", SCHEMA).await.assert_contains("a", &reminder);
            assert_eq!(testing::sqlx::advance(&mut transaction, hour).await, 1);
            let found = testing::sqlx::enqueued(&mut transaction, "shipments", SCHEMA).await;
            found.assert_exactly(&[("a", Step::new("a/1")), ("a", reminder)]);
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
