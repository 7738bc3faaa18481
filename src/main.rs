//! The `oncebox` command.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use oncebox::{BoxError, Connection, Pool, Relay, Settings};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

/// End-to-end idempotent messaging with a transactional outbox and inbox.
///
/// Servers come from DATABASE_URL and KAFKA_BROKERS. Any setting can be overridden from the
/// environment, as in ONCEBOX_OUTBOX__BATCH_SIZE=500. RUST_LOG sets the log level.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// A YAML or TOML settings file
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Create or upgrade oncebox's tables
    Migrate,
    /// Publish the outbox to Kafka until SIGTERM or SIGINT
    Relay,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy())
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .init();
    match run(cli).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(cli: Cli) -> Result<(), BoxError> {
    let settings = Settings::load(cli.config.as_deref())?;
    match settings.database_url()?.split_once("://") {
        Some(("postgres" | "postgresql", _)) => {
            let pool = oncebox::postgres::pool(&settings).await?;
            execute(cli.command, &settings, pool.get_owned().await?, pool).await
        }
        Some(("mysql", _)) => {
            let pool = oncebox::mysql::pool(&settings).await?;
            execute(cli.command, &settings, pool.get_owned().await?, pool).await
        }
        _ => Err("DATABASE_URL must start with postgres:// or mysql://".into()),
    }
}

async fn execute(
    command: Command,
    settings: &Settings,
    mut conn: impl Connection,
    pool: impl Pool,
) -> Result<(), BoxError> {
    match command {
        Command::Relay => Relay::new(pool, settings).run(termination()?).await?,
        Command::Migrate => match oncebox::migrate(&mut conn).await? {
            0 => println!("oncebox's tables are up to date"),
            applied => println!("applied {applied} migration(s)"),
        },
    }
    Ok(())
}

/// Listens from now on, so that a signal during start-up is not lost.
fn termination() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
