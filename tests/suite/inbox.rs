//! `enqueue` and `Inbox::handle` as futures. `tests/drivers` has what holds for every driver.

use diesel::connection::InstrumentationEvent;
use diesel::{ExpressionMethods, QueryDsl, QueryResult};
use diesel_async::AsyncConnection;
use oncebox::{Entry, Inbox, Outbox, Outcome};

use crate::database::{self, Conn};
use crate::support::cancel::cancel_after;
use crate::support::script::{effect, write_effect};
use crate::support::world::World;

fn billing() -> Inbox {
    Inbox::new("billing", "orders")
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

#[tokio::test]
async fn an_update_that_is_run_prepared_is_prepared_once_and_takes_each_runs_values() {
    let world = World::new().await;
    let (mut conn, (note, prepared)) = (world.connect().await, std::sync::mpsc::channel());
    world.rows("INSERT INTO effect (what) VALUES ('a'), ('b')").await;
    conn.set_instrumentation(move |event: InstrumentationEvent<'_>| {
        if let InstrumentationEvent::CacheQuery { sql, .. } = event {
            note.send(sql.to_owned()).unwrap();
        }
    });
    for (seq, what) in [(1, "first"), (2, "second")] {
        let update = diesel::update(effect::table.find(seq)).set(effect::what.eq(what));
        assert_eq!(oncebox::execute_prepared(&mut conn, update).await, Ok(1));
    }
    assert_eq!((world.effects().await, prepared.try_iter().count()), (vec!["first".into(), "second".into()], 1));
}
