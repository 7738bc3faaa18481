//! Builds a pool of diesel-async connections to the MySQL server that `DATABASE_URL` names.
//!
//! `url` takes the parameters of plain diesel and those of the driver, and `tls` sets up what they ask for.

mod tls;
mod url;

use std::time::Duration;

use diesel_async::AsyncMysqlConnection;
use diesel_async::pooled_connection::ManagerConfig;
use mysql_async::{DriverError, IoError, Opts, OptsBuilder, SslOpts};

use super::{CONNECT_TIMEOUT, Dialer, Failure, FailureKind, build_pool, within};
use crate::model::error::describe;
use crate::runtime::memo::Memo;
use crate::settings::ServerUrl;
use crate::{Error, Result, Settings};

/// diesel-async's bb8 pool of MySQL connections.
pub type Pool = diesel_async::pooled_connection::bb8::Pool<AsyncMysqlConnection>;

/// Builds a pool for `DATABASE_URL`, sized for `consumer.concurrency`, and proves that it connects.
///
/// A pool that you built yourself works just as well wherever oncebox takes one.
pub async fn pool(settings: &Settings) -> Result<Pool> {
    build_pool::<MysqlDialer, _>(settings, ManagerConfig::default()).await
}

/// The driver keeps its TLS client in its options, so those are used again.
#[derive(Default)]
pub(in crate::driver) struct MysqlDialer(Memo<(Opts, Option<tls::Setup>), Opts>);

pub(in crate::driver) struct Options {
    driver: Opts,
    is_tls_optional: bool,
}

impl Dialer for MysqlDialer {
    const SERVER: &str = "MySQL";
    type Connection = AsyncMysqlConnection;
    type Options = Options;

    fn options(&self, url: &ServerUrl) -> Result<Options> {
        let (driver, parameters) = url::parse(url)?;
        let tls = tls::Setup::read(&parameters, &driver)?;
        let is_tls_optional = tls.as_ref().is_some_and(tls::Setup::is_optional);
        let driver = self.0.get((driver, tls), |(driver, tls)| match tls {
            Some(tls) => Ok(OptsBuilder::from_opts(driver.clone()).ssl_opts(tls.for_driver()?).into()),
            None => Ok::<_, Error>(driver.clone()),
        })?;
        Ok(Options { driver, is_tls_optional })
    }

    fn longest_wait(_: &Options) -> Duration {
        CONNECT_TIMEOUT
    }

    async fn connect(&self, options: Options, password: Option<&str>) -> Result<AsyncMysqlConnection, Failure> {
        let password = password.or(options.driver.pass());
        let driver = || OptsBuilder::from_opts(options.driver.clone()).pass(password);
        within(CONNECT_TIMEOUT, async {
            let conn = match mysql_async::Conn::new(driver()).await {
                Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer)) if options.is_tls_optional => {
                    mysql_async::Conn::new(driver().ssl_opts(None::<SslOpts>)).await
                }
                conn => conn,
            };
            AsyncMysqlConnection::try_from(conn.map_err(failure)?)
                .await
                .map_err(|error| Failure::other(describe(&error)))
        })
        .await
    }
}

fn failure(error: mysql_async::Error) -> Failure {
    use mysql_async::Error::{Driver, Io, Server};
    const ACCESS_DENIED: &str = "28000";
    let kind = match &error {
        Driver(DriverError::NoClientSslFlagFromServer) | Io(IoError::Tls(_)) => FailureKind::Tls,
        Server(error) if error.state == ACCESS_DENIED => FailureKind::Login,
        _ => FailureKind::Other,
    };
    Failure { kind, cause: describe(&error) }
}

fn refusal(parameter: &str, why: &dyn std::fmt::Display) -> Error {
    Error::settings(format!("`{parameter}` in DATABASE_URL: {why}"))
}
