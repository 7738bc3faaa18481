//! Builds a pool of diesel-async connections to the MySQL server that `DATABASE_URL` names.

use diesel_async::AsyncMysqlConnection;
use diesel_async::pooled_connection::ManagerConfig;
use futures_util::FutureExt;
use mysql_async::{ClientIdentity, Opts, OptsBuilder, SslOpts};
use url::Url;

use super::{CONNECT_TIMEOUT, Dialer, build_pool, tls};
use crate::model::error::describe;
use crate::settings::ServerUrl;
use crate::{Error, Result, Settings};

/// diesel-async's bb8 pool of MySQL connections.
pub type Pool = diesel_async::pooled_connection::bb8::Pool<AsyncMysqlConnection>;

/// Builds a pool for `DATABASE_URL`, sized for `consumer.concurrency`, and proves that it connects.
///
/// A pool that you built yourself works just as well wherever oncebox takes one.
pub async fn pool(settings: &Settings) -> Result<Pool> {
    build_pool(settings, ManagerConfig::default(), dialer(settings)?).await
}

pub(in crate::driver) fn dialer(settings: &Settings) -> Result<Dialer<AsyncMysqlConnection>> {
    let url = settings.database_server()?.clone();
    let (text, [mode, root, identity, password]) =
        tls::split(url.with_secrets(), ["ssl_mode", "ssl_ca", "ssl_pkcs12", "ssl_pkcs12_password"]);
    let options = Opts::from_url(parse(&url, &text)?.as_str())
        .map_err(|error| Error::settings(format!("DATABASE_URL is refused: {error}")))?;
    let ssl = match mode.as_deref().or(root.as_ref().map(|_| "verify_ca")) {
        Some(mode) => secure(mode, root.as_deref())?,
        None => options.ssl_opts().cloned(),
    };
    let identity = identity.map(|path| tls::read("ssl_pkcs12", &path)).transpose()?;
    let identity = identity.map(|bytes| ClientIdentity::new(bytes.into()).with_password(password.unwrap_or_default()));
    if identity.is_some() && ssl.is_none() {
        return Err(tls::refusal("ssl_pkcs12", &"it needs an ssl_mode that encrypts"));
    }
    // The last two are what diesel-async's own `establish` sets.
    let options = OptsBuilder::from_opts(options)
        .ssl_opts(ssl.map(|ssl| ssl.with_client_identity(identity)))
        .stmt_cache_size(0)
        .client_found_rows(true);
    let options = Opts::from(options);
    let connect = Box::new(move || connect(options.clone()).boxed());
    Ok(Dialer { server: "MySQL", url, timeout: CONNECT_TIMEOUT, connect })
}

/// The modes mean what they mean to MySQL's own client.
fn secure(mode: &str, root: Option<&str>) -> Result<Option<SslOpts>> {
    let (verifies_chain, verifies_name) = match &*mode.to_lowercase() {
        "disabled" => return Ok(None),
        "required" => (root.is_some(), false),
        "verify_ca" if root.is_some() => (true, false),
        "verify_identity" => (true, true),
        _ => {
            return Err(tls::refusal("ssl_mode", &"use disabled, required, verify_identity, or verify_ca with ssl_ca"));
        }
    };
    let roots = root.map(|path| tls::read("ssl_ca", path)).transpose()?;
    Ok(Some(
        SslOpts::default()
            .with_danger_accept_invalid_certs(!verifies_chain)
            .with_danger_skip_domain_validation(!verifies_name)
            .with_disable_built_in_roots(roots.is_some())
            .with_root_certs(roots.into_iter().map(Into::into).collect()),
    ))
}

async fn connect(options: Opts) -> Result<AsyncMysqlConnection, String> {
    let conn = mysql_async::Conn::new(options).await.map_err(|error| describe(&error))?;
    AsyncMysqlConnection::try_from(conn).await.map_err(|error| describe(&error))
}

fn parse(url: &ServerUrl, text: &str) -> Result<Url> {
    let parsed = Url::parse(text).ok().filter(|_| url.without_secrets().is_some());
    let mut url = parsed.filter(|url| url.scheme() == "mysql" && url.path().len() > 1).ok_or_else(|| {
        Error::settings(
            "DATABASE_URL must look like mysql://user:password@host:3306/database, \
             with special characters in the password percent-encoded",
        )
    })?;
    // The driver would leave a loopback port, which may be a tunnel, for a local server's socket.
    if !url.query_pairs().any(|(name, _)| name == "prefer_socket") {
        url.query_pairs_mut().append_pair("prefer_socket", "false");
    }
    Ok(url)
}
