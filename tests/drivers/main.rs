//! Runs the storage tests on each database, through each driver and each of its kinds of connection.

#![allow(clippy::duplicate_mod, reason = "the tests are written once")]

#[path = "../support/cancel.rs"]
mod cancel;
mod cancellations;
mod driver;
#[allow(dead_code, unused_imports, reason = "the suite uses the rest")]
#[path = "../mysql/database.rs"]
mod mysql;
mod nested_transactions;
#[allow(dead_code, unused_imports, reason = "the suite uses the rest")]
#[path = "../postgres/database.rs"]
mod postgres;
#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../support/wait.rs"]
mod support;

use diesel::{MysqlConnection, PgConnection};
use diesel_async::pooled_connection::deadpool::Object;
use diesel_async::{AsyncMysqlConnection, AsyncPgConnection};
use driver::plain_diesel::Pooled;
use sqlx::pool::PoolConnection;

/// The statement that stores an effect, on either database.
fn insert(effect: &str) -> String {
    format!("INSERT INTO effect (what) VALUES ('{effect}')")
}

/// Makes a module for each way to connect, with the tests in `storage` and in the files that follow it.
macro_rules! suites {
    ($($name:ident: $database:ident, $connection:ty = $connect:expr $(, $more:ident)*;)*) => {$(
        #[path = "."]
        mod $name {
            use crate::*;
            use crate::$database as database;

            const NAME: &str = stringify!($name);

            type Connection = $connection;
            const CONNECT: fn(&str) -> Connection = $connect;

            pub mod fixture;
            mod storage;
            $(mod $more;)*
        }
    )*};
}

suites! {
    postgres_async: postgres, AsyncPgConnection = driver::diesel_async::connect, one_connection, test_transaction;
    postgres_deadpool: postgres, Object<AsyncPgConnection> = driver::diesel_async::from_deadpool, one_connection, test_transaction;
    postgres_plain: postgres, PgConnection = driver::plain_diesel::connect, one_connection, test_transaction;
    postgres_r2d2: postgres, Pooled<PgConnection> = driver::plain_diesel::from_r2d2, one_connection, test_transaction;
    postgres_sqlx: postgres, sqlx::PgConnection = driver::sqlx::connect, one_connection;
    postgres_sqlx_pool: postgres, PoolConnection<sqlx::Postgres> = driver::sqlx::from_pool, one_connection;
    postgres_sea_orm: postgres, sea_orm::DatabaseConnection = driver::sea_orm::connect;
    postgres_tokio: postgres, tokio_postgres::Client = driver::tokio_postgres::connect, one_connection;
    mysql_async: mysql, AsyncMysqlConnection = driver::diesel_async::connect, one_connection, test_transaction;
    mysql_deadpool: mysql, Object<AsyncMysqlConnection> = driver::diesel_async::from_deadpool, one_connection, test_transaction;
    mysql_plain: mysql, MysqlConnection = driver::plain_diesel::connect, one_connection, test_transaction;
    mysql_r2d2: mysql, Pooled<MysqlConnection> = driver::plain_diesel::from_r2d2, one_connection, test_transaction;
    mysql_sqlx: mysql, sqlx::MySqlConnection = driver::sqlx::connect, one_connection;
    mysql_sqlx_pool: mysql, PoolConnection<sqlx::MySql> = driver::sqlx::from_pool, one_connection;
    mysql_sea_orm: mysql, sea_orm::DatabaseConnection = driver::sea_orm::connect;
}
