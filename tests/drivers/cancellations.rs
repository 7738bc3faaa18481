//! A call that is cancelled at any point leaves all of its work or none, and a pool whose next user loses no write.

use diesel_async::SimpleAsyncConnection;
use diesel_async::pooled_connection::{AsyncDieselConnectionManager, deadpool};
use oncebox::{BoxError, Entry, Inbox, Outbox};
use sea_orm::ConnectionTrait;
use sqlx::{AssertSqlSafe, Executor};

use crate::cancel::cancel_after;
use crate::insert;

/// Cancels `Inbox::handle`, and an `enqueue_all` of several statements, after each number of waits.
///
/// `take` gets the pool's one connection, `pass` is what oncebox is given of it, and `run` runs SQL on that or on a
/// handler's connection. With `may_refuse`, the next write may fail, but is still never lost in silence.
macro_rules! test {
    ($name:ident: $suite:ident, open |$url:ident| $open:expr, take |$pool:ident| $take:expr,
     pass |$conn:ident| $pass:expr, run |$on:ident, $sql:ident| $run:expr, may_refuse $may_refuse:expr) => {
        #[test]
        fn $name() {
            let store = crate::$suite::fixture::Store::new();
            let (inbox, outbox, event) = (Inbox::new("billing", "orders"), Outbox::raw("orders").unwrap(), Vec::new());
            let count = |effect: &str| store.effects().iter().filter(|it| *it == effect).count();
            // With the driver's tasks on this thread too, no answer can come before the wait for it.
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            let $url = store.sandbox.url.as_str();
            #[allow(unused_mut)]
            let mut $pool = runtime.block_on(async { $open });
            macro_rules! handle {
                ($given:expr, $id:expr) => {
                    inbox.handle($given, $id, async |$on| -> Result<(), BoxError> {
                        let $sql = insert($id);
                        Ok($run.await.map(drop)?)
                    })
                };
            }
            for through_inbox in [true, false] {
                // sqlx does not wait for an answer that has come already, so a call may finish early.
                let (mut waits, mut cancelled) = (0, 0);
                for round in 0.. {
                    assert!(round < 500, "only {cancelled} calls were cancelled");
                    let (cut, next) = (format!("cut {through_inbox} {round}"), format!("next {through_inbox} {round}"));
                    let has_finished = runtime.block_on(async {
                        #[allow(unused_mut)]
                        let mut $conn = $take;
                        let entries = (0..1100).map(|_| Entry::new(&event).key(&cut));
                        match through_inbox {
                            true => cancel_after(waits, handle!($pass, &cut)).await,
                            false => cancel_after(waits, outbox.enqueue_all($pass, entries)).await,
                        }
                    });
                    let written = runtime.block_on(async {
                        #[allow(unused_mut)]
                        let (mut $conn, $sql) = ($take, insert(&next));
                        let $on = $pass;
                        $run.await.map(drop)
                    });
                    assert_eq!(count(&next), usize::from(written.is_ok()), "`{next}`: {written:?}");
                    if let Err(error) = written {
                        assert!($may_refuse, "`{next}`: {error:?}");
                        $pool = runtime.block_on(async { $open });
                    }
                    let enqueued =
                        store.rows(&format!("SELECT count(*) FROM oncebox_outbox WHERE message_key = '{cut}'"));
                    assert!(enqueued == ["0"] || enqueued == ["1100"], "`{cut}`: {enqueued:?}");
                    if through_inbox {
                        runtime.block_on(async {
                            #[allow(unused_mut)]
                            let mut $conn = $take;
                            handle!($pass, &cut).await.unwrap()
                        });
                        assert_eq!(count(&cut), 1, "`{cut}`");
                    }
                    match has_finished {
                        true if cancelled >= 6 => break,
                        true => waits = 0,
                        false => (waits, cancelled) = (waits + 1, cancelled + 1),
                    }
                }
            }
        }
    };
}

fn deadpool_of_one<C>(url: &str) -> deadpool::Pool<C>
where
    C: diesel_async::AsyncConnection + 'static,
    AsyncDieselConnectionManager<C>: ::deadpool::managed::Manager,
{
    deadpool::Pool::builder(AsyncDieselConnectionManager::new(url)).max_size(1).build().unwrap()
}

pub async fn sqlx_pool_of_one<DB: sqlx::Database>(url: &str) -> sqlx::Pool<DB> {
    sqlx::pool::PoolOptions::new().max_connections(1).connect(url).await.unwrap()
}

pub async fn sea_orm_pool_of_one(url: &str) -> sea_orm::DatabaseConnection {
    sea_orm::Database::connect(sea_orm::ConnectOptions::new(url).max_connections(1).to_owned()).await.unwrap()
}

async fn connect(url: &str) -> tokio_postgres::Client {
    let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

macro_rules! on_each_pool {
    ($database:ident: $suite:ident, $diesel:ty, $sqlx:ty, $begin_can_be_lost:expr) => {
        mod $database {
            use super::*;

            test!(on_deadpool: $suite, open |url| deadpool_of_one::<$diesel>(url), take |pool| pool.get().await.unwrap(),
                pass |conn| &mut conn, run |on, sql| on.batch_execute(&sql), may_refuse false);
            test!(on_a_pooled_connection_of_sqlx: $suite, open |url| sqlx_pool_of_one::<$sqlx>(url).await,
                take |pool| pool.acquire().await.unwrap(),
                pass |conn| &mut conn, run |on, sql| on.execute(AssertSqlSafe(sql)), may_refuse false);
            test!(on_the_connection_inside_that: $suite, open |url| sqlx_pool_of_one::<$sqlx>(url).await,
                take |pool| pool.acquire().await.unwrap(),
                pass |conn| &mut *conn, run |on, sql| on.execute(AssertSqlSafe(sql)), may_refuse $begin_can_be_lost);
            test!(on_sea_orm: $suite, open |url| sea_orm_pool_of_one(url).await, take |pool| &pool,
                pass |conn| &mut conn, run |on, sql| on.execute_unprepared(&sql), may_refuse false);
        }
    };
}

on_each_pool!(postgres: postgres_async, diesel_async::AsyncPgConnection, sqlx::Postgres, false);
on_each_pool!(mysql: mysql_async, diesel_async::AsyncMysqlConnection, sqlx::MySql, true);

test!(on_tokio_postgres: postgres_async, open |url| connect(url).await, take |client| &mut client,
    pass |conn| &mut *conn, run |on, sql| on.batch_execute(&sql), may_refuse false);
