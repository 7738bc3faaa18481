//! Builds a pool of diesel-async connections to the PostgreSQL server that `DATABASE_URL` names.
//!
//! The URL and the environment mean what they mean to libpq. `options` and `tls` give each parameter its effect or
//! refuse it, `hosts` chooses among several hosts, and `login` connects to one.

mod hosts;
mod login;
mod options;
pub(in crate::driver) mod tls;

use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use diesel_async::AsyncPgConnection;
use diesel_async::pooled_connection::{ManagerConfig, PoolableConnection, RecyclingMethod};
use futures_util::FutureExt;
use futures_util::future::ready;

use self::options::{Options, Role};
use super::{Dialer, Failure, build_pool};
use crate::settings::ServerUrl;
use crate::settings::libpq::Parameters;
use crate::{Result, Settings};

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
    build_pool::<PostgresDialer, _>(settings, manager).await
}

#[derive(Default)]
pub(in crate::driver) struct PostgresDialer {
    tls_client: tls::Client,
    /// It is asked first, so that only one connection waits for a silent host.
    last_good_host: AtomicUsize,
}

impl Dialer for PostgresDialer {
    const SERVER: &str = "PostgreSQL";
    type Connection = AsyncPgConnection;
    type Options = Options;

    fn options(&self, url: &ServerUrl) -> Result<Options> {
        Options::new(&Parameters::resolve(url.with_secrets())?, &self.tls_client)
    }

    fn longest_wait(options: &Options) -> Duration {
        hosts::longest_search(options) * if options.role == Role::StandbyIfAny { 2 } else { 1 }
    }

    async fn connect(&self, options: Options, password: Option<&str>) -> Result<AsyncPgConnection, Failure> {
        let search = async |role| {
            hosts::search(&options, &self.last_good_host, |host| login::connect(&options, host, role, password)).await
        };
        match search(options.role).await {
            Err(_) if options.role == Role::StandbyIfAny => search(Role::Any).await,
            found => found,
        }
    }
}
