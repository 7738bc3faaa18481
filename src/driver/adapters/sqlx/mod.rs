//! This folder is the adapter for sqlx.
//!
//! `database` has what differs between sqlx's two databases, and `session` is written once on that.

pub(super) mod database;
pub(super) mod errors;
#[cfg(feature = "kafka")]
mod pool;
mod session;

use std::marker::PhantomData;

use sqlx::Transaction;
use sqlx::pool::PoolConnection;

pub use self::database::SqlxDatabase;
use self::session::SqlxSession;
use crate::driver::connection::{Adapt, Driver, Holder, Owner, Sealed};
use crate::driver::session::HandlerSession;

/// sqlx on its database `DB`, with the `sqlx-postgres` or the `sqlx-mysql` feature.
///
/// It takes sqlx's connections, a `PoolConnection` and a `Transaction`. A handler gets the `PgConnection` or the
/// `MySqlConnection`.
#[derive(Debug)]
pub struct Sqlx<DB>(PhantomData<DB>);

impl<DB> Sealed for Sqlx<DB> {}

impl<DB: SqlxDatabase> Driver for Sqlx<DB> {
    type Transaction<'c, C> = DB::Connection;
}

#[cfg(feature = "sqlx-postgres")]
impl Adapt<Sqlx<sqlx::Postgres>> for sqlx::PgConnection {
    fn session<'c>(conn: &'c mut Self) -> impl HandlerSession<Self> + 'c {
        SqlxSession::<sqlx::Postgres, _>::new(conn)
    }
}

#[cfg(feature = "sqlx-mysql")]
impl Adapt<Sqlx<sqlx::MySql>> for sqlx::MySqlConnection {
    fn session<'c>(conn: &'c mut Self) -> impl HandlerSession<Self> + 'c {
        SqlxSession::<sqlx::MySql, _>::new(conn)
    }
}

impl<DB: SqlxDatabase> Adapt<Sqlx<DB>> for Transaction<'_, DB> {
    fn session<'c>(conn: &'c mut Self) -> impl HandlerSession<DB::Connection> + 'c {
        SqlxSession::<DB, _>::new(&mut **conn)
    }
}

impl<DB: SqlxDatabase> Adapt<Sqlx<DB>> for PoolConnection<DB> {
    fn session<'c>(conn: &'c mut Self) -> impl HandlerSession<DB::Connection> + 'c {
        SqlxSession::<DB, _>::new(CallersPooled(conn))
    }
}

struct CallersPooled<'c, DB: SqlxDatabase>(&'c mut PoolConnection<DB>);

impl<DB: SqlxDatabase> Holder for CallersPooled<'_, DB> {
    type Connection = DB::Connection;
    const OWNER: Owner = Owner::Caller;

    fn connection(&mut self) -> &mut DB::Connection {
        self.0
    }

    fn discard(&mut self) {
        self.0.close_on_drop();
    }
}
