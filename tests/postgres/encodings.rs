//! Only what a database's encoding lacks is escaped, so ids that were stored plainly still match.

use diesel_async::SimpleAsyncConnection;
use oncebox::{Entry, Inbox, Outbox, Outcome};

use crate::database;
use crate::support::world::World;

#[tokio::test]
async fn each_encoding_keeps_the_characters_that_it_has() {
    for (encoding, known, stored) in [
        ("UTF8", "é€注📦", "é€注📦"),
        ("SQL_ASCII", "é€注📦", "é€注📦"),
        ("LATIN1", "é", "é{~U+20AC}{~U+6CE8}{~U+1F4E6}"),
        ("WIN1252", "é€", "é€{~U+6CE8}{~U+1F4E6}"),
        ("EUC_JP", "注", "é{~U+20AC}注{~U+1F4E6}"),
    ] {
        let mut world = World::empty().await;
        world.database.use_encoding(&world.name, encoding).await;
        world.says("migrate").await;
        world.rows(&format!("INSERT INTO oncebox_inbox VALUES ('billing', 'orders', '{known}', 'DONE')")).await;
        let pool = database::pool(&world.settings().build().unwrap()).await.unwrap();
        let (mut conn, inbox) = (pool.get().await.unwrap(), Inbox::new("billing", "orders"));
        for (id, is_new) in [(known, false), ("new é€注📦", true), ("new é€注📦", false)] {
            let handled = inbox.handle(&mut conn, id, async |_| Ok::<_, oncebox::Error>(())).await.unwrap();
            assert_eq!(handled == Outcome::Processed(()), is_new, "{id} in {encoding}");
        }
        let outbox = Outbox::json("orders").unwrap();
        conn.batch_execute("BEGIN").await.unwrap();
        outbox.enqueue_entry(&mut conn, Entry::new(&0).id("rolled back 📦")).await.unwrap();
        conn.batch_execute("ROLLBACK").await.unwrap();
        outbox.enqueue_entry(&mut conn, Entry::new(&0).id("é€注📦").header("h", "é€注📦")).await.unwrap();
        let rows = world.rows("SELECT message_id, headers -> 0 ->> 1 FROM oncebox_outbox").await;
        assert_eq!(rows, [format!("{stored}|{stored}")], "in {encoding}");
        assert_eq!(world.column("trace é€注📦", "message_id").await, ["é€注📦"]);
    }
}
