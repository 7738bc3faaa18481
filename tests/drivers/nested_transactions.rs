//! When the `begin` of a nested transaction fails or is cancelled, sqlx and SeaORM roll back the enclosing one too.
//! That must neither let a write commit by itself, nor leave a pool's connection inside a transaction.

use oncebox::{BoxError, Entry, ErrorKind, Inbox, Outbox, Outcome};
use sea_orm::{ConnectionTrait, TransactionTrait};
use sqlx::{AssertSqlSafe, Connection, Executor};

use crate::cancel::cancel_after;
use crate::cancellations::{sea_orm_pool_of_one, sqlx_pool_of_one};
use crate::insert;

/// `take` gets the pool's one connection, and `run` runs SQL on that or on a transaction.
macro_rules! tests {
    ($name:ident: $suite:ident, $database:ident, sleep $sleep:literal, open $open:path, take |$pool:ident| $take:expr,
     run |$on:ident, $sql:ident| $run:expr) => {
        mod $name {
            use super::*;

            macro_rules! run {
                ($given:expr, $text:expr) => {{
                    let ($on, $sql) = (&mut *$given, String::from($text));
                    $run.await.map(drop)
                }};
            }

            /// The next statement then has to wait. Otherwise its answer might come before it could be cancelled.
            macro_rules! keep_server_busy {
                ($given:expr) => {{
                    let ($on, $sql) = (&mut *$given, String::from($sleep));
                    assert!(!cancel_after(0, $run).await);
                }};
            }

            #[test]
            fn a_handler_that_goes_on_after_a_failed_or_cancelled_begin_has_no_effect() {
                let (store, runtime) = (crate::$suite::fixture::Store::new(), tokio::runtime::Runtime::new().unwrap());
                let (inbox, $pool) =
                    (Inbox::new("billing", "orders"), runtime.block_on($open(store.sandbox.url.as_str())));
                for (cancels, succeeds) in [(true, true), (true, false), (false, true), (false, false)] {
                    let id = format!("{cancels} {succeeds}");
                    runtime.block_on(async {
                        let mut conn = $take;
                        let handled = inbox.handle(&mut conn, &id, async |conn| -> Result<(), BoxError> {
                            run!(conn, insert("lost"))?;
                            if cancels {
                                keep_server_busy!(conn);
                                assert!(!cancel_after(0, conn.begin()).await);
                            } else {
                                run!(conn, crate::$database::LOSE_TRANSACTION).ok();
                                conn.begin().await.ok();
                            }
                            for _ in 0..2 {
                                run!(conn, insert("lost")).ok();
                            }
                            if let Ok(mut nested) = conn.begin().await
                                && run!(&mut nested, insert("lost")).is_ok()
                            {
                                nested.commit().await.ok();
                            }
                            if succeeds { Ok(()) } else { Err("it failed".into()) }
                        });
                        handled.await.unwrap_err();
                    });
                    runtime.block_on(async {
                        let mut conn = $take;
                        run!(&mut conn, insert("next")).unwrap();
                        let again = inbox.handle(&mut conn, &id, async |_| Ok::<_, BoxError>(()));
                        assert_eq!(again.await.unwrap(), Outcome::Processed(()));
                    });
                }
                assert_eq!(store.effects(), ["next"; 4]);
                let _entered = runtime.enter();
                drop($pool);
            }

            #[test]
            fn an_enqueue_all_that_is_cancelled_as_it_begins_leaves_the_callers_transaction_open() {
                let (store, runtime) = (crate::$suite::fixture::Store::new(), tokio::runtime::Runtime::new().unwrap());
                let (outbox, event) = (Outbox::raw("orders").unwrap(), Vec::new());
                runtime.block_on(async {
                    let $pool = $open(store.sandbox.url.as_str()).await;
                    let mut transaction = $pool.begin().await.unwrap();
                    run!(&mut transaction, insert("before")).unwrap();
                    keep_server_busy!(&mut transaction);
                    // So many events take several statements, and so a savepoint.
                    let entries = (0..600).map(|_| Entry::new(&event));
                    assert!(!cancel_after(0, outbox.enqueue_all(&mut transaction, entries)).await);
                    transaction.commit().await.unwrap();
                });
                assert_eq!(store.effects(), ["before"]);
            }
        }
    };
}

tests!(postgres_sqlx: postgres_async, postgres, sleep "SELECT pg_sleep(0.5)", open sqlx_pool_of_one::<sqlx::Postgres>,
    take |pool| pool.acquire().await.unwrap(), run |on, sql| on.execute(AssertSqlSafe(sql)));
tests!(mysql_sqlx: mysql_async, mysql, sleep "DO sleep(0.5)", open sqlx_pool_of_one::<sqlx::MySql>,
    take |pool| pool.acquire().await.unwrap(), run |on, sql| on.execute(AssertSqlSafe(sql)));
tests!(postgres_sea_orm: postgres_async, postgres, sleep "SELECT pg_sleep(0.5)", open sea_orm_pool_of_one,
    take |pool| &pool, run |on, sql| on.execute_unprepared(&sql));
tests!(mysql_sea_orm: mysql_async, mysql, sleep "DO sleep(0.5)", open sea_orm_pool_of_one,
    take |pool| &pool, run |on, sql| on.execute_unprepared(&sql));

#[test]
fn an_error_keeps_its_kind_on_its_way_through_the_drivers_error() {
    let refusal = || Outbox::raw("no such name").unwrap_err();
    assert_ne!(refusal().kind(), ErrorKind::Database);
    assert_eq!(oncebox::Error::from(sqlx::Error::from(refusal())).kind(), refusal().kind());
    assert_eq!(oncebox::Error::from(sea_orm::DbErr::from(refusal())).kind(), refusal().kind());
}
