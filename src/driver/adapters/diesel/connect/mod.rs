//! Connects to `DATABASE_URL` through diesel-async, with TLS, and builds a bb8 pool on that.
//!
//! The URL, the password and the files that they name are read anew for each connection. An error names its cause and
//! the server, and never the password.

#[cfg(feature = "mysql")]
pub mod mysql;
#[cfg(feature = "postgres")]
pub mod postgres;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use diesel::ConnectionError;
use diesel_async::pooled_connection::bb8::Pool;
use diesel_async::pooled_connection::{AsyncDieselConnectionManager, ManagerConfig, PoolableConnection};
use futures_util::FutureExt;

use crate::model::text::sanitize;
use crate::settings::ServerUrl;
use crate::{Error, ErrorKind, Result, Settings};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Connections beyond one for each handler, for handlers and services that use the pool too.
const SPARE_CONNECTIONS: u32 = 4;

/// Opens connections to one kind of database.
pub(in crate::driver) trait Dialer: Default + Send + Sync + 'static {
    const SERVER: &str;
    type Connection: Send;
    /// All that a URL asks for.
    type Options: Send;

    fn options(&self, url: &ServerUrl) -> Result<Self::Options>;

    /// [`connect`](Self::connect) ends before this.
    fn longest_wait(options: &Self::Options) -> Duration;

    /// `password` takes the place of the URL's.
    fn connect(
        &self,
        options: Self::Options,
        password: Option<&str>,
    ) -> impl Future<Output = Result<Self::Connection, Failure>> + Send;
}

/// Why a server gave no connection.
pub(in crate::driver) struct Failure {
    kind: FailureKind,
    cause: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FailureKind {
    Other,
    Tls,
    Login,
}

impl Failure {
    fn other(cause: impl Into<String>) -> Self {
        Self { kind: FailureKind::Other, cause: cause.into() }
    }
}

async fn within<C>(timeout: Duration, connecting: impl Future<Output = Result<C, Failure>>) -> Result<C, Failure> {
    let no_answer = |_| Err(Failure::other(format!("no answer within {timeout:?}")));
    tokio::time::timeout(timeout, connecting).await.unwrap_or_else(no_answer)
}

pub(in crate::driver) async fn dial<D: Dialer>(dialer: &D, settings: &Settings) -> Result<D::Connection> {
    let (url, credential) = (settings.database_server()?, settings.0.database.password.as_ref());
    let options = dialer.options(&url)?;
    let password = match credential {
        Some(credential) => Some(credential.text().await.map_err(|error| error.about("`database.password`"))?),
        None => None,
    };
    dialer.connect(options, password.as_deref()).await.map_err(|Failure { kind, cause }| {
        if let (FailureKind::Login, Some(credential), Some(refused)) = (kind, credential, &password) {
            credential.forget(refused);
        }
        let remedy = match kind {
            FailureKind::Other => "check DATABASE_URL and that the server is running",
            FailureKind::Tls => "check the TLS parameters of DATABASE_URL, and the server's TLS set-up",
            FailureKind::Login if password.is_some() => "check the user in DATABASE_URL, and `database.password`",
            FailureKind::Login => "check the user and the password for DATABASE_URL, and what the server allows them",
        };
        let (server, cause) = (D::SERVER, sanitize(&cause));
        Error::new(ErrorKind::Unavailable, format!("cannot connect to {server} at {url}: {cause}; {remedy}"))
    })
}

/// Opens the first connection now, so that a wrong URL is reported with its cause.
async fn build_pool<D: Dialer<Connection = C>, C>(settings: &Settings, mut manager: ManagerConfig<C>) -> Result<Pool<C>>
where
    C: PoolableConnection + 'static,
    AsyncDieselConnectionManager<C>: bb8::ManageConnection<Connection = C>,
{
    let (dialer, url) = (D::default(), settings.database_server()?);
    let (timeout, first) = (D::longest_wait(&dialer.options(&url)?), dial(&dialer, settings).await?);
    let shared = Arc::new((dialer, settings.clone()));
    manager.custom_setup = Box::new(move |_| {
        let shared = shared.clone();
        async move { dial(&shared.0, &shared.1).await.map_err(|error| ConnectionError::BadConnection(error.to_string())) }
            .boxed()
    });
    let pool = Pool::builder()
        .max_size(settings.0.database.pool_size.unwrap_or(settings.0.consumer.concurrency + SPARE_CONNECTIONS))
        .connection_timeout(2 * timeout)
        .build_unchecked(AsyncDieselConnectionManager::new_with_config(url.to_string(), manager));
    // Refused only by a full pool, which needs no more.
    pool.add(first).ok();
    Ok(pool)
}

fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|error| sanitize(&format!("cannot read {}: {error}", path.display())))
}
