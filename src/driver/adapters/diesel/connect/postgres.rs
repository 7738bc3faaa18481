//! Builds a pool of diesel-async connections to the PostgreSQL server that `DATABASE_URL` names.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use diesel_async::AsyncPgConnection;
use diesel_async::pooled_connection::{ManagerConfig, PoolableConnection, RecyclingMethod};
use futures_util::FutureExt;
use futures_util::future::ready;
use postgres_native_tls::MakeTlsConnector;
use tokio_postgres::tls::TlsStream;
use tokio_postgres::{Client, Connection, Socket};

use super::postgres_hosts::Hosts;
use super::postgres_tls::secure;
use super::{CONNECT_TIMEOUT, Dialer, build_pool, tls};
use crate::driver::encoding;
use crate::model::error::describe;
use crate::settings::ServerUrl;
use crate::{Error, Result, Settings};

/// diesel-async's bb8 pool of PostgreSQL connections.
pub type Pool = diesel_async::pooled_connection::bb8::Pool<AsyncPgConnection>;

/// Builds a pool for `DATABASE_URL`, sized for `consumer.concurrency`, and proves that it connects.
///
/// A pool that you built yourself works just as well wherever oncebox takes one.
pub async fn pool(settings: &Settings) -> Result<Pool> {
    let mut manager = ManagerConfig::default();
    // The driver knows of a closed socket already, so a checkout needs no round trip.
    manager.recycling_method = RecyclingMethod::CustomFunction(Box::new(|conn: &mut AsyncPgConnection| {
        ready(if conn.is_broken() { Err(diesel::result::Error::BrokenTransactionManager) } else { Ok(()) }).boxed()
    }));
    build_pool(settings, manager, dialer(settings, Arc::default())?).await
}

pub(in crate::driver) fn dialer(
    settings: &Settings,
    last_good_host: Arc<AtomicUsize>,
) -> Result<Dialer<AsyncPgConnection>> {
    let url = settings.database_server()?.clone();
    let (text, [mode, root, certificate, key]) =
        tls::split(url.with_secrets(), ["sslmode", "sslrootcert", "sslcert", "sslkey"]);
    let config = parse(&url, &text)?;
    let (mode, tls) = secure(mode.as_deref(), root.as_deref(), certificate.as_deref(), key.as_deref())?;
    let timeout = config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
    let to_host = move |mut config: tokio_postgres::Config| {
        config.ssl_mode(mode);
        connect(config, tls.clone())
    };
    let Some(hosts) = Hosts::of(&text, &config, timeout, last_good_host).map(Arc::new) else {
        let connect = Box::new(move || to_host(config.clone()).boxed());
        return Ok(Dialer { server: "PostgreSQL", url, timeout, connect });
    };
    let timeout = hosts.longest_search();
    let connect = Box::new(move || {
        let (hosts, to_host) = (hosts.clone(), to_host.clone());
        async move { hosts.connect(to_host).await }.boxed()
    });
    Ok(Dialer { server: "PostgreSQL", url, timeout, connect })
}

fn parse(url: &ServerUrl, text: &str) -> Result<tokio_postgres::Config> {
    const FORM: &str = "DATABASE_URL must look like postgres://user:password@host:5432/database, \
                        with special characters in the password percent-encoded";
    // The driver ends the password at the first `@`, and would show the rest as a host name.
    let at_signs = text.split('?').next().unwrap_or(text).matches('@').count();
    if !url.has_scheme(&["postgres", "postgresql"]) || at_signs > 1 {
        return Err(Error::settings(FORM));
    }
    text.parse().map_err(|error| match url.without_secrets() {
        Some(_) => Error::settings(format!("{}: {FORM}", describe(&error))),
        None => Error::settings(FORM),
    })
}

async fn connect(config: tokio_postgres::Config, tls: Option<MakeTlsConnector>) -> Result<AsyncPgConnection, String> {
    match tls {
        Some(tls) => wrap(config.connect(tls).await).await,
        None => wrap(config.connect(tokio_postgres::NoTls).await).await,
    }
}

async fn wrap<S: TlsStream + Unpin + Send + 'static>(
    connected: Result<(Client, Connection<Socket, S>), tokio_postgres::Error>,
) -> Result<AsyncPgConnection, String> {
    let (client, connection) = connected.map_err(|error| describe(&error))?;
    if let Some(name) = connection.parameter("server_encoding") {
        encoding::note(name);
    }
    AsyncPgConnection::try_from_client_and_connection(client, connection).await.map_err(|error| describe(&error))
}
