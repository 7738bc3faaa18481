//! `Inbox::handle` gives each message id one effect.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use diesel::QueryResult;
use diesel_async::{AsyncConnection, SimpleAsyncConnection};
use oncebox::{BoxError, Entry, Inbox, Outbox, Outcome};

use crate::database::{self, Conn};
use crate::support::script::write_effect;
use crate::support::world::World;
use crate::support::{assert_mentions, until};

async fn deliver(conn: &mut Conn, inbox: &Inbox, id: impl AsRef<[u8]>, effect: &str) -> Outcome<()> {
    inbox.handle(conn, id, async |conn| write_effect(conn, effect).await).await.unwrap()
}

fn billing() -> Inbox {
    Inbox::new("billing", "orders")
}

#[tokio::test]
async fn a_second_delivery_is_a_duplicate_but_not_for_another_consumer_or_topic() {
    let world = World::new().await;
    let conn = &mut world.connect().await;
    assert_eq!(deliver(conn, &billing(), "1", "first").await, Outcome::Processed(()));
    assert_eq!(deliver(conn, &billing(), "1", "second").await, Outcome::Duplicate);
    deliver(conn, &Inbox::new("shipping", "orders"), "1", "other consumer").await;
    deliver(conn, &Inbox::new("billing", "refunds"), "1", "other topic").await;
    assert_eq!(world.effects().await, ["first", "other consumer", "other topic"]);
}

#[tokio::test]
async fn ids_are_compared_as_bytes() {
    let world = World::new().await;
    let conn = &mut world.connect().await;
    let ids: [&[u8]; 8] = [b"ab", b"AB", b"ab ", "\u{e1}b".as_bytes(), b"ab\0", b"\xff", b"\xfe", &[b'x'; 5000]];
    for expected in [Outcome::Processed(()), Outcome::Duplicate] {
        for id in ids {
            assert_eq!(deliver(conn, &billing(), id, "effect").await, expected, "{}", id.escape_ascii());
        }
    }
}

#[tokio::test]
async fn a_failed_handler_leaves_neither_its_effect_nor_the_id() {
    let world = World::new().await;
    let (conn, inbox) = (&mut world.connect().await, billing());
    let failed = inbox.handle(conn, "1", async |conn| -> Result<(), BoxError> {
        write_effect(conn, "half").await?;
        Err("no stock".into())
    });
    assert_eq!(failed.await.unwrap_err().to_string(), "no stock");
    deliver(conn, &inbox, "1", "whole").await;
    assert_eq!(world.effects().await, ["whole"]);
}

#[tokio::test]
async fn a_rival_waits_for_the_first_deliverys_verdict() {
    let world = World::new().await;
    let (first, second, inbox) = (&mut world.connect().await, &mut world.connect().await, billing());
    for (id, first_commits) in [("1", true), ("2", false)] {
        let (started, has_started) = tokio::sync::oneshot::channel();
        let (waiting, rival_waits) = tokio::sync::oneshot::channel();
        let slow = inbox.handle(first, id, async |conn| -> Result<(), BoxError> {
            write_effect(conn, "first").await?;
            started.send(()).unwrap();
            rival_waits.await.unwrap();
            if first_commits { Ok(()) } else { Err("failed".into()) }
        });
        let rival = async {
            has_started.await.unwrap();
            deliver(second, &inbox, id, "second").await
        };
        let watch = async {
            until(async || world.database.lock_waiters().await, |&waiters| waiters == 1).await;
            waiting.send(()).unwrap();
        };
        let (_, rival, ()) = tokio::join!(slow, rival, watch);
        assert_eq!(rival == Outcome::Duplicate, first_commits);
    }
    assert_eq!(world.effects().await, ["first", "second"]);
}

#[tokio::test]
async fn a_handler_that_ends_or_loses_its_transaction_is_not_reported_as_processed() {
    let world = World::new().await;
    let (conn, inbox) = (&mut world.connect().await, billing());
    for statement in ["ROLLBACK", database::LOSE_TRANSACTION] {
        let rolled_back = inbox.handle(conn, "1", async |conn| -> Result<(), BoxError> {
            write_effect(conn, "lost").await?;
            conn.batch_execute(statement).await.ok();
            Ok(())
        });
        assert_mentions(rolled_back.await.unwrap_err(), &["the handler returned Ok, but"]);
    }
    assert_eq!(deliver(conn, &inbox, "1", "kept").await, Outcome::Processed(()));
    assert_eq!(world.effects().await, ["kept"]);
}

#[tokio::test]
async fn a_connection_that_is_in_a_transaction_or_an_empty_id_is_refused() {
    let world = World::new().await;
    let (conn, inbox) = (&mut world.connect().await, billing());
    let nested = conn.transaction(async |conn| inbox.handle(conn, "1", async |_| oncebox::Result::<()>::Ok(())).await);
    assert_mentions(nested.await.unwrap_err(), &["opens its own transaction"]);
    let nameless = inbox.handle(conn, "", async |_| oncebox::Result::<()>::Ok(()));
    assert_mentions(nameless.await.unwrap_err(), &["the message id is empty"]);
}

#[tokio::test]
async fn enqueue_and_handle_run_in_a_spawned_task_on_a_pooled_connection() {
    let world = World::new().await;
    let pool = database::pool(&world.settings().build().unwrap()).await.unwrap();
    let (outbox, effect) = (Outbox::json(&world.topic).unwrap(), "spawned".to_owned());
    let task = tokio::spawn(async move {
        let (mut conn, inbox) = (pool.get().await.unwrap(), billing());
        let handling = inbox.handle(&mut conn, "1", async |conn| -> QueryResult<String> {
            write_effect(conn, &effect).await?;
            Ok(outbox.enqueue_all(conn, [&effect].map(|event| Entry::new(event).key(event))).await?.concat())
        });
        handling.await
    });
    let Outcome::Processed(id) = task.await.unwrap().unwrap() else { panic!("not a duplicate") };
    assert_eq!(world.rows("SELECT message_id FROM oncebox_outbox").await, [id]);
    assert_eq!(world.effects().await, ["spawned"]);
}

/// Drops `work` when it has waited `waits` times. Returns whether it finished first.
async fn cancel_after(waits: usize, work: impl Future) -> bool {
    let (mut work, mut waited) = (pin!(work), 0);
    poll_fn(|context| match work.as_mut().poll(context) {
        Poll::Ready(_) => Poll::Ready(true),
        Poll::Pending if waited == waits => Poll::Ready(false),
        Poll::Pending => {
            waited += 1;
            Poll::Pending
        }
    })
    .await
}

#[tokio::test]
async fn after_a_cancellation_at_any_point_the_pools_one_connection_still_commits() {
    let world = World::new().await;
    let pool = database::pool(&world.settings().set("database.pool-size", 1).build().unwrap()).await.unwrap();
    let (outbox, inbox) = (Outbox::json(&world.topic).unwrap(), billing());
    let work = async |conn: &mut Conn, id: &str| -> QueryResult<()> {
        write_effect(conn, id).await?;
        outbox.enqueue_entry(conn, Entry::new(&0).id(id)).await?;
        Ok(())
    };
    for through_inbox in [true, false] {
        for waits in 0.. {
            let (cut, next) = (format!("cut {through_inbox} {waits}"), format!("next {through_inbox} {waits}"));
            let mut conn = pool.get().await.unwrap();
            let finished = match through_inbox {
                true => cancel_after(waits, inbox.handle(&mut *conn, &cut, async |conn| work(conn, &cut).await)).await,
                false => cancel_after(waits, conn.transaction(async |conn| work(conn, &cut).await)).await,
            };
            drop(conn);
            let mut conn = pool.get().await.unwrap();
            conn.transaction(async |conn| work(conn, &next).await).await.unwrap();
            assert!(world.effects().await.contains(&next), "`{next}` was reported as committed");
            if through_inbox {
                inbox.handle(&mut *conn, &cut, async |conn| work(conn, &cut).await).await.unwrap();
                assert_eq!(world.effects().await.iter().filter(|effect| **effect == cut).count(), 1);
            }
            if finished {
                assert!(waits >= 4);
                break;
            }
        }
    }
    assert_eq!(world.rows("SELECT message_id FROM oncebox_outbox ORDER BY id").await, world.effects().await);
}
