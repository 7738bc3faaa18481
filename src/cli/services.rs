//! The commands that need a pool.

use std::net::SocketAddr;

use oncebox::{Relay, Settings};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use super::Stop;
use super::output::Output;

enum AnyPool {
    Postgres(oncebox::postgres::Pool),
    Mysql(oncebox::mysql::Pool),
}

async fn pool(settings: &Settings) -> Result<AnyPool, Stop> {
    match settings.database_url()?.split_once("://") {
        Some(("postgres" | "postgresql", _)) => Ok(AnyPool::Postgres(oncebox::postgres::pool(settings).await?)),
        Some(("mysql", _)) => Ok(AnyPool::Mysql(oncebox::mysql::pool(settings).await?)),
        _ => Err(Stop::Error("DATABASE_URL must start with postgres:// or mysql://".to_owned())),
    }
}

pub async fn migrate(settings: &Settings, out: &Output) -> Result<(), Stop> {
    let lost = |error| Stop::Error(format!("no connection to the database: {error}"));
    let applied = match pool(settings).await? {
        AnyPool::Postgres(pool) => oncebox::migrate(&mut pool.get().await.map_err(lost)?).await?,
        AnyPool::Mysql(pool) => oncebox::migrate(&mut pool.get().await.map_err(lost)?).await?,
    };
    out.print(&json!({ "applied": applied }), |_| match applied {
        0 => "oncebox's tables are up to date".to_owned(),
        applied => format!("applied {applied} migration(s)"),
    })
}

pub async fn relay(settings: &Settings, listen: Option<SocketAddr>) -> Result<(), Stop> {
    let relay = match pool(settings).await? {
        AnyPool::Postgres(pool) => Relay::new(pool, settings),
        AnyPool::Mysql(pool) => Relay::new(pool, settings),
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
