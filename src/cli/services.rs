//! The relay, and the signals that stop a service.

use std::net::SocketAddr;

use oncebox::{Relay, Settings};
use tokio::signal::unix::{SignalKind, signal};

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
    Ok(listen.into_iter().fold(relay, Relay::listen).run(termination()?).await?)
}

/// Listens from now on, so that a signal during start-up is not lost.
pub fn termination() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
