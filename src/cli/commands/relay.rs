//! This module has `oncebox relay`, which runs a relay on the database that `DATABASE_URL` names.
//!
//! It is the same relay that a service can run in its own process, and it stops at SIGTERM or SIGINT.

use std::net::SocketAddr;

use oncebox::{Relay, Settings};

use crate::cli::database::Database;
use crate::cli::stop::Stop;

pub async fn run(settings: &Settings, listen: Option<SocketAddr>) -> Result<(), Stop> {
    let relay = match Database::of(settings)? {
        Database::Postgres => Relay::new(oncebox::postgres::pool(settings).await?, settings),
        Database::Mysql => Relay::new(oncebox::mysql::pool(settings).await?, settings),
    };
    Ok(listen.into_iter().fold(relay, Relay::listen).run(oncebox::shutdown_signal()?).await?)
}
