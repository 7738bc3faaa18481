//! Connects to `DATABASE_URL` through diesel-async, with TLS, and builds a bb8 pool on that.
//!
//! An error names its cause and the server, and never the password.

#[cfg(feature = "mysql")]
pub mod mysql;
#[cfg(feature = "postgres")]
pub mod postgres;
#[cfg(feature = "postgres")]
mod postgres_hosts;
#[cfg(feature = "postgres")]
pub(super) mod postgres_tls;
mod tls;

use std::time::Duration;

use diesel::ConnectionError;
use diesel_async::pooled_connection::bb8::Pool;
use diesel_async::pooled_connection::{AsyncDieselConnectionManager, ManagerConfig, PoolableConnection};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};

use crate::settings::ServerUrl;
use crate::{Error, ErrorKind, Result, Settings};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Connections beyond one for each handler, for handlers and services that use the pool too.
const SPARE_CONNECTIONS: u32 = 4;

/// Opens connections to the configured server.
pub(in crate::driver) struct Dialer<C> {
    pub server: &'static str,
    pub url: ServerUrl,
    /// For all of the URL's hosts together.
    pub timeout: Duration,
    pub connect: Box<dyn Fn() -> BoxFuture<'static, Result<C, String>> + Send + Sync>,
}

async fn within<C>(timeout: Duration, connecting: impl Future<Output = Result<C, String>>) -> Result<C, String> {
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
async fn build_pool<C>(settings: &Settings, mut manager: ManagerConfig<C>, dialer: Dialer<C>) -> Result<Pool<C>>
where
    C: PoolableConnection + 'static,
    AsyncDieselConnectionManager<C>: bb8::ManageConnection<Connection = C>,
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
