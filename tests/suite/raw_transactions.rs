//! A transaction that the caller began with its own SQL, which diesel does not count, is never ended for it.

use diesel_async::SimpleAsyncConnection;
use oncebox::{Entry, Inbox, Outbox, Outcome};

use crate::database::{self, Conn};
use crate::support::assert_mentions;
use crate::support::script::write_effect;
use crate::support::world::World;

/// More than one INSERT takes.
const MANY: usize = 1200;
const EVENTS: &str = "SELECT count(*) FROM oncebox_outbox";

async fn enqueue_many(conn: &mut Conn) -> oncebox::Result<Vec<String>> {
    let entries = (0..MANY).map(|number| Entry::new(&0).id(number.to_string()));
    Outbox::json("orders").unwrap().enqueue_all(conn, entries).await
}

#[tokio::test]
async fn a_large_enqueue_all_stands_or_falls_with_the_callers_transaction() {
    let world = World::new().await;
    let mut beginnings = vec!["BEGIN"];
    beginnings.extend((database::NAME == "mysql").then_some("SET autocommit = 0"));
    for begin in beginnings {
        let conn = &mut world.connect().await;
        for (end, events, effects) in [("ROLLBACK", 0, 0), ("COMMIT", MANY, 1)] {
            conn.batch_execute(begin).await.unwrap();
            enqueue_many(conn).await.unwrap();
            write_effect(conn, "after").await.unwrap();
            assert_eq!(world.rows(EVENTS).await, ["0"], "after {begin}");
            conn.batch_execute(end).await.unwrap();
            assert_eq!((world.rows(EVENTS).await, world.effects().await.len()), (vec![events.to_string()], effects));
        }
        world.rows("DELETE FROM oncebox_outbox").await;
        world.rows("DELETE FROM effect").await;
    }
}

#[tokio::test]
async fn a_large_enqueue_all_that_fails_takes_back_only_its_own_rows() {
    let world = World::new().await;
    world.rows("ALTER TABLE oncebox_outbox ADD CHECK (message_id <> '1100')").await;
    let conn = &mut world.connect().await;
    enqueue_many(conn).await.unwrap_err();
    conn.batch_execute("BEGIN").await.unwrap();
    write_effect(conn, "before").await.unwrap();
    enqueue_many(conn).await.unwrap_err();
    assert!(world.effects().await.is_empty());
    conn.batch_execute("COMMIT").await.unwrap();
    assert_eq!((world.rows(EVENTS).await, world.effects().await), (vec!["0".into()], vec!["before".into()]));
}

#[tokio::test]
async fn inbox_handle_refuses_and_leaves_the_callers_transaction_open() {
    let world = World::new().await;
    let (conn, inbox) = (&mut world.connect().await, Inbox::new("billing", "orders"));
    for (end, effects) in [("ROLLBACK", 0), ("COMMIT", 1)] {
        conn.batch_execute("BEGIN").await.unwrap();
        write_effect(conn, "the caller's").await.unwrap();
        let refused = inbox.handle(conn, "1", async |conn| write_effect(conn, "handled").await).await;
        assert_mentions(refused.unwrap_err(), &["opens its own transaction"]);
        conn.batch_execute(end).await.unwrap();
        assert_eq!(world.effects().await.len(), effects);
    }
    if database::NAME == "mysql" {
        // With autocommit off, a mere read begins a transaction.
        conn.batch_execute("SET autocommit = 0; SELECT * FROM effect").await.unwrap();
    }
    let handled = inbox.handle(conn, "1", async |conn| write_effect(conn, "handled").await).await;
    assert_eq!((handled, world.effects().await.len()), (Ok(Outcome::Processed(())), 2));
}

#[tokio::test]
async fn migrate_does_not_commit_the_callers_transaction() {
    let world = World::empty().await;
    world.rows(&format!("CREATE TABLE effect (seq {}, what text NOT NULL)", database::SERIAL_KEY)).await;
    let conn = &mut world.connect().await;
    conn.batch_execute("BEGIN").await.unwrap();
    write_effect(conn, "the caller's").await.unwrap();
    let migrated = oncebox::migrate(conn).await;
    conn.batch_execute("ROLLBACK").await.unwrap();
    assert!(world.effects().await.is_empty());
    match database::NAME {
        "mysql" => assert_mentions(migrated.unwrap_err(), &["inside a transaction"]),
        _ => assert!(migrated.unwrap() > 0),
    }
    assert!(oncebox::migrate(conn).await.unwrap() > 0);
}
