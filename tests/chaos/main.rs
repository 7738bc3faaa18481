//! The fault run: real processes on a ledger, a seeded schedule of faults, then a checker.
//!
//! The producers and the consumers are this program again, and the relays are `oncebox relay`.

mod actor;
mod alert_rules;
mod books;
mod bursts;
mod checker;
mod consumer;
mod database;
mod database_servers;
mod flow_rules;
mod history;
mod ledger;
mod producer;
mod recovery;
mod run;
mod schedule;
mod stage;
mod timer_rules;
mod timers;
mod upgrade;
mod webhook;

#[allow(dead_code, unused_imports, reason = "the suite uses the rest")]
#[path = "../support"]
mod support {
    pub mod hook;
    pub mod kafka;
    pub mod plain_sql;
    pub mod proxy;
    pub mod replica_set;
    mod wait;

    pub use wait::{until, variable};
}

use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueEnum};
use database::{Database, Mysql, Postgres};
use futures_util::FutureExt;
use oncebox::{BoxError, Settings};

/// Breaks producers, relays, consumers and servers, and then checks every promise.
#[derive(Parser, Clone)]
#[command(name = "chaos", bin_name = "./dev chaos", args_override_self = true)]
struct Options {
    /// Decides the faults; random by default
    #[arg(long, default_value_t = fastrand::u64(..1_000_000), hide_default_value = true)]
    seed: u64,
    /// How long faults keep coming, after a first stretch without any
    #[arg(long, default_value_t = 2.0)]
    minutes: f64,
    #[arg(long, value_enum, default_value = "postgres")]
    database: Kind,
    /// The consumers' database driver
    #[arg(long, value_enum, default_value = "diesel")]
    consumers: Drivers,
    /// With 3, topics have three replicas
    #[arg(long, value_parser = ["1", "3"], default_value = "1")]
    brokers: String,
    /// The events a second that the producers aim at
    #[arg(long, value_parser = clap::value_parser!(u32).range(3..), default_value_t = 600)]
    rate: u32,
    /// Inject each kind of fault alone, and measure how soon messages flow again
    #[arg(long)]
    recovery: bool,
    /// Inject nothing, so that only bad messages may raise an alert
    #[arg(long, conflicts_with = "recovery")]
    no_faults: bool,
    /// Begin with processes of release 0.1.0, and upgrade them under traffic and faults
    #[arg(long, conflicts_with_all = ["recovery", "no_faults"])]
    upgrade: bool,
    /// How many thousand rows the archive has before the upgrade
    #[arg(long, value_name = "N", default_value_t = 10, requires = "upgrade")]
    thousands_archived: u32,
    #[arg(long, hide = true)]
    logs: Option<PathBuf>,
    #[command(subcommand)]
    role: Option<Role>,
}

#[derive(ValueEnum, Clone, Copy)]
enum Kind {
    Postgres,
    Mysql,
}

#[derive(ValueEnum, Clone, Copy, PartialEq, Eq)]
enum Drivers {
    Diesel,
    Sqlx,
    /// Each group has a consumer on each
    Both,
}

#[derive(Subcommand, Clone, Copy)]
enum Role {
    #[command(hide = true)]
    Produce,
    #[command(hide = true)]
    Consume { group: usize },
    /// Prints how many brokers `./dev` must start.
    #[command(hide = true)]
    Brokers,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let options = Options::parse();
    match options.database {
        Kind::Postgres => play::<Postgres>(options).await,
        Kind::Mysql => play::<Mysql>(options).await,
    }
}

async fn play<D: Database>(options: Options) -> Result<(), BoxError> {
    match options.role {
        None => run::run::<D>(options).await,
        Some(Role::Brokers) => {
            println!("{}", options.brokers);
            Ok(())
        }
        Some(Role::Produce) => {
            let settings = Settings::from_env()?;
            let scheduling =
                timers::keep_scheduling::<D>(settings.database_url()?, fastrand::Rng::with_seed(!options.seed));
            let posting = producer::run::<D>(settings.clone(), options.seed, options.rate, options.recovery);
            tokio::try_join!(posting, scheduling.map(Ok)).map(drop)
        }
        Some(Role::Consume { group }) => {
            let log_level = std::env::var("RUST_LOG").unwrap_or_else(|_| "info".to_owned());
            tracing_subscriber::fmt().with_env_filter(log_level).with_ansi(false).init();
            let shutdown = oncebox::shutdown_signal()?;
            let (group, settings) = (ledger::GROUPS[group], Settings::from_env()?);
            if options.consumers == Drivers::Sqlx {
                return Ok(consumer::run_on_sqlx(group, &settings, shutdown).await?);
            }
            Ok(consumer::on_diesel::<D>(group, &settings).await?.run(shutdown).await?)
        }
    }
}
