//! diesel-async's bb8 pool, for either database.

use std::time::Duration;

use diesel::ConnectionError;
use diesel_async::pooled_connection::bb8::Pool;
use diesel_async::pooled_connection::{AsyncDieselConnectionManager, ManagerConfig, PoolableConnection};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};

use crate::settings::ServerUrl;
use crate::{Error, ErrorKind, Result, Settings};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Connections beyond one for each handler, for handlers and services that use the pool too.
const SPARE_CONNECTIONS: u32 = 4;

/// Opens connections to the configured server.
pub(super) struct Dialer<C> {
    pub server: &'static str,
    pub url: ServerUrl,
    /// For all of the URL's hosts together.
    pub timeout: Duration,
    pub connect: Box<dyn Fn() -> BoxFuture<'static, Result<C, String>> + Send + Sync>,
}

pub(super) async fn within<C>(
    timeout: Duration,
    connecting: impl Future<Output = Result<C, String>>,
) -> Result<C, String> {
    tokio::time::timeout(timeout, connecting).await.unwrap_or_else(|_| Err(format!("no answer within {timeout:?}")))
}

impl<C> Dialer<C> {
    fn try_dial(&self) -> impl Future<Output = Result<C, String>> + use<C> {
        within(self.timeout, (self.connect)())
    }

    pub(super) async fn dial(&self) -> Result<C> {
        self.try_dial().await.map_err(|cause| {
            let (Self { server, url, .. }, remedy) = (self, "check DATABASE_URL and that the server is running");
            Error::new(ErrorKind::Unavailable, format!("cannot connect to {server} at {url}: {cause}; {remedy}"))
        })
    }
}

/// Opens the first connection now, so that a wrong URL is reported with its cause.
pub(super) async fn build<C>(settings: &Settings, mut manager: ManagerConfig<C>, dialer: Dialer<C>) -> Result<Pool<C>>
where
    C: PoolableConnection + 'static,
    AsyncDieselConnectionManager<C>: ::bb8::ManageConnection<Connection = C>,
{
    let (first, url, timeout) = (dialer.dial().await?, dialer.url.to_string(), dialer.timeout);
    manager.custom_setup = Box::new(move |_| dialer.try_dial().map_err(ConnectionError::BadConnection).boxed());
    let pool = Pool::builder()
        .max_size(settings.0.database.pool_size.unwrap_or(settings.0.consumer.concurrency + SPARE_CONNECTIONS))
        .connection_timeout(2 * timeout)
        .build_unchecked(AsyncDieselConnectionManager::new_with_config(url, manager));
    // Refused only by a full pool, which needs no more.
    pool.add(first).ok();
    Ok(pool)
}

#[cfg(feature = "kafka")]
mod lending {
    use ::bb8::{ManageConnection, Pool, PooledConnection};

    use super::super::pool::{self, Connector, Lender, Loan, Pooled};
    use super::*;
    use crate::store::Session;

    fn unavailable(error: &dyn std::fmt::Display) -> Error {
        Error::new(ErrorKind::Unavailable, format!("no connection to the database: {error}"))
    }

    impl<M: ManageConnection<Connection: Pooled, Error: std::error::Error>> pool::Pool for Pool<M> {
        type Connection = M::Connection;
    }

    impl<M: ManageConnection<Connection: Pooled, Error: std::error::Error>> Connector for Pool<M> {
        fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Session>>> {
            self.dedicated_connection().map_ok(|conn| Box::new(conn) as _).map_err(|error| unavailable(&error)).boxed()
        }
    }

    impl<M: ManageConnection<Connection: Pooled, Error: std::error::Error>> Lender<M::Connection> for Pool<M> {
        fn lend(&self) -> BoxFuture<'_, Result<Box<dyn Loan<M::Connection>>>> {
            self.get_owned().map_ok(|conn| Box::new(conn) as _).map_err(|error| unavailable(&error)).boxed()
        }
    }

    impl<M: ManageConnection<Connection: Pooled>> Loan<M::Connection> for PooledConnection<'static, M> {
        fn connection(&mut self) -> &mut M::Connection {
            self
        }

        fn session(&mut self) -> &mut (dyn Pooled + 'static) {
            &mut **self
        }
    }
}
