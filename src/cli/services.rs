//! The relay, on the database that the URL names.

use std::net::SocketAddr;

use oncebox::{Relay, Settings};

use super::Stop;

#[derive(clap::ValueEnum, Clone, Copy)]
pub enum Database {
    Postgres,
    Mysql,
}

impl Database {
    pub fn of(settings: &Settings) -> Result<Self, Stop> {
        match settings.database_url()?.split_once("://") {
            Some(("postgres" | "postgresql", _)) => Ok(Self::Postgres),
            Some(("mysql", _)) => Ok(Self::Mysql),
            _ => Err(Stop::Error("DATABASE_URL must start with postgres:// or mysql://".to_owned())),
        }
    }
}

pub async fn relay(settings: &Settings, listen: Option<SocketAddr>) -> Result<(), Stop> {
    let relay = match Database::of(settings)? {
        Database::Postgres => Relay::new(oncebox::postgres::pool(settings).await?, settings),
        Database::Mysql => Relay::new(oncebox::mysql::pool(settings).await?, settings),
    };
    Ok(listen.into_iter().fold(relay, Relay::listen).run(oncebox::shutdown_signal()?).await?)
}
