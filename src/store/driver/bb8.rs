//! diesel-async's bb8 pool, for either database.

use std::time::Duration;

use diesel::ConnectionError;
use diesel_async::pooled_connection::bb8::Pool;
use diesel_async::pooled_connection::{AsyncDieselConnectionManager, ManagerConfig, PoolableConnection};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};

use crate::{Error, ErrorKind, Result, Settings};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Connections beyond one for each handler, for handlers and services that use the pool too.
const SPARE_CONNECTIONS: u32 = 4;

/// Opens the first connection now, so that a wrong URL is reported with its cause.
pub(super) async fn build<C>(
    settings: &Settings,
    server: &str,
    mut manager: ManagerConfig<C>,
    timeout: Duration,
    connect: impl Fn() -> BoxFuture<'static, Result<C, String>> + Send + Sync + 'static,
) -> Result<Pool<C>>
where
    C: PoolableConnection + 'static,
    AsyncDieselConnectionManager<C>: ::bb8::ManageConnection<Connection = C>,
{
    let url = settings.database_server()?;
    let connect = move || {
        let connecting = tokio::time::timeout(timeout, connect());
        connecting.map(move |answer| answer.unwrap_or_else(|_| Err(format!("no answer within {timeout:?}"))))
    };
    let first = connect().await.map_err(|cause| {
        let remedy = "check DATABASE_URL and that the server is running";
        Error::new(ErrorKind::Unavailable, format!("cannot connect to {server} at {url}: {cause}; {remedy}"))
    })?;
    manager.custom_setup = Box::new(move |_| connect().map_err(ConnectionError::BadConnection).boxed());
    let pool = Pool::builder()
        .max_size(settings.0.database.pool_size.unwrap_or(settings.0.consumer.concurrency + SPARE_CONNECTIONS))
        .connection_timeout(2 * timeout)
        .build_unchecked(AsyncDieselConnectionManager::new_with_config(url.to_string(), manager));
    // Refused only by a full pool, which needs no more.
    pool.add(first).ok();
    Ok(pool)
}

#[cfg(feature = "kafka")]
mod lending {
    use ::bb8::{ManageConnection, Pool, PooledConnection};

    use super::super::pool::{self, Connector, Lender, Loan};
    use super::*;
    use crate::store::{Connection, Session};

    /// A connection whose statement can be stopped from outside.
    pub trait Cancel: Connection {
        fn cancel(&self) -> BoxFuture<'static, ()>;
    }

    #[cfg(feature = "postgres")]
    impl Cancel for diesel_async::AsyncPgConnection {
        fn cancel(&self) -> BoxFuture<'static, ()> {
            let token = self.cancel_token();
            async move { drop(token.cancel_query(tokio_postgres::NoTls).await) }.boxed()
        }
    }

    #[cfg(feature = "mysql")]
    impl Cancel for diesel_async::AsyncMysqlConnection {
        fn cancel(&self) -> BoxFuture<'static, ()> {
            let token = self.cancel_token();
            async move { drop(token.cancel_query().await) }.boxed()
        }
    }

    fn unavailable(error: &dyn std::fmt::Display) -> Error {
        Error::new(ErrorKind::Unavailable, format!("no connection to the database: {error}"))
    }

    impl<M: ManageConnection<Connection: Cancel, Error: std::error::Error>> pool::Pool for Pool<M> {
        type Connection = M::Connection;
    }

    impl<M: ManageConnection<Connection: Cancel, Error: std::error::Error>> Connector for Pool<M> {
        fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Session>>> {
            self.dedicated_connection().map_ok(|conn| Box::new(conn) as _).map_err(|error| unavailable(&error)).boxed()
        }
    }

    impl<M: ManageConnection<Connection: Cancel, Error: std::error::Error>> Lender<M::Connection> for Pool<M> {
        fn lend(&self) -> BoxFuture<'_, Result<Box<dyn Loan<M::Connection>>>> {
            self.get_owned().map_ok(|conn| Box::new(conn) as _).map_err(|error| unavailable(&error)).boxed()
        }
    }

    impl<M: ManageConnection<Connection: Cancel>> Loan<M::Connection> for PooledConnection<'static, M> {
        fn connection(&mut self) -> &mut M::Connection {
            self
        }

        fn cancel(&self) -> BoxFuture<'static, ()> {
            Cancel::cancel(&**self)
        }

        fn session(&mut self) -> &mut (dyn Session + 'static) {
            &mut **self
        }
    }
}
