//! The benchmark's main work on MySQL. `docs/benchmarks.md` has the method.

#![allow(dead_code, unused_imports, reason = "it uses a part of what it shares")]

#[path = "../common/mod.rs"]
mod common;
#[path = "../../tests/mysql/database.rs"]
mod database;
mod dialect;
mod speed;
#[path = "../../tests/support/mod.rs"]
mod support;

use clap::{Parser, ValueEnum};

use crate::common::table::Table;
use crate::common::{fairness, registrar};

/// Measures the relay and the consumer on MySQL.
#[derive(Parser)]
#[command(bin_name = "./dev bench mysql")]
struct Options {
    parts: Vec<Part>,
    /// How often each work is repeated
    #[arg(long, default_value = "3")]
    rounds: std::num::NonZeroUsize,
    /// Drain beside Debezium, on a server that has a binary log
    #[arg(long, hide = true)]
    beside_debezium: bool,
    /// Passed by cargo
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// A backlog, the latency and the consumer, beside PostgreSQL, Spring and Debezium
    Speed,
    /// What trouble in the outbox costs other keys and topics
    FairRelay,
    /// What trouble in a consumer costs them
    FairConsumer,
    /// How late scheduled events are, a burst of them, and ten million that wait
    Scheduled,
}

#[tokio::main]
async fn main() {
    fairness::worker::run_if_asked().await;
    registrar::run_if_asked().await;
    let Options { parts, rounds, beside_debezium, .. } = Options::parse();
    if beside_debezium {
        return speed::beside_debezium(&mut Table::default(), rounds.get()).await;
    }
    let (table, rounds) = (&mut Table::start(), rounds.get());
    for part in Part::value_variants().iter().filter(|part| parts.is_empty() || parts.contains(part)) {
        match part {
            Part::Speed => speed::measure(table, rounds).await,
            Part::FairRelay => fairness::relay::measure(table, rounds).await,
            Part::Scheduled => fairness::scheduled::measure(table, rounds).await,
            Part::FairConsumer => fairness::consumer::measure(table, rounds).await,
        }
    }
}
