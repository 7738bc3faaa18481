//! Runs oncebox and its peers one after another, on the same servers. `docs/benchmarks.md` has the method.

#![allow(dead_code, unused_imports, reason = "the benchmark uses a part of the tests' support")]

mod chart;
#[path = "../common/mod.rs"]
mod common;
mod consumer;
mod cost;
#[path = "../../tests/postgres/database.rs"]
mod database;
mod dialect;
mod drain;
mod enqueue;
mod latency;
mod shapes;
mod soak;
#[path = "../../tests/support/mod.rs"]
mod support;
mod textbook;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Parser, ValueEnum};

use crate::common::table::Table;
use crate::common::{fairness, registrar};

/// Measures oncebox beside Debezium, Spring Kafka and a textbook relay. With no argument it runs
/// every part, and then `./dev bench mysql`.
#[derive(Parser)]
#[command(bin_name = "./dev bench")]
struct Options {
    parts: Vec<Part>,
    /// How often each work is repeated
    #[arg(long, default_value = "3")]
    rounds: NonZeroUsize,
    /// Draw the ratios that have a target into this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// In place of the parts, run at half the peak rate for this long
    #[arg(long, value_name = "MINUTES", conflicts_with = "parts")]
    soak: Option<NonZeroUsize>,
    /// Be the textbook relay
    #[arg(long, hide = true)]
    textbook: bool,
    /// Print the rates that `./dev bench mysql` compares its own with
    #[arg(long, hide = true)]
    rates: bool,
    /// Passed by cargo
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// A backlog, beside Debezium and the textbook relay
    Drain,
    /// A backlog of one key, beside Debezium
    OneKey,
    /// An old snapshot, stuck rows, a long backlog and a large archive
    Strain,
    /// A backlog of few keys, and one of many topics
    Spread,
    /// What 500 events a second cost the database
    Steady,
    /// At 500 events a second just after a backlog, and after an idle minute
    Latency,
    /// The example beside Spring, and on sqlx
    Consumer,
    /// The same with a distant database, and with a slow handler
    Waiting,
    /// Batches, and a bulk handler
    Batches,
    /// A business transaction beside one with a plain INSERT
    Enqueue,
    /// Several relays, larger payloads and distant servers
    Shapes,
    /// A consumer of 1,000 idle partitions
    Partitions,
    /// What trouble in the outbox costs other keys and topics. It has a table of its own, and no bars in the chart
    FairRelay,
    /// The same for trouble in a consumer
    FairConsumer,
    /// How late scheduled events are, a burst of them, and ten million that wait
    Scheduled,
}

#[tokio::main]
async fn main() {
    fairness::worker::run_if_asked().await;
    registrar::run_if_asked().await;
    let Options { parts, rounds, chart, soak, textbook, rates, .. } = Options::parse();
    if textbook {
        return textbook::run().await;
    }
    if rates {
        let rates = [drain::deleting_rate(rounds.get()).await.0, consumer::plain_rate(rounds.get()).await.0];
        return println!("{}", serde_json::json!(rates));
    }
    if let Some(minutes) = soak {
        return soak::run(minutes.get()).await;
    }
    let (table, rounds) = (&mut Table::start(), rounds.get());
    for part in Part::value_variants().iter().filter(|part| parts.is_empty() || parts.contains(part)) {
        match part {
            Part::Drain => drain::beside_peers(table, rounds).await,
            Part::Strain => drain::under_strain(table, rounds).await,
            Part::OneKey => drain::one_key(table, rounds).await,
            Part::FairRelay => fairness::relay::measure(&mut Table::start(), rounds).await,
            Part::Scheduled => fairness::scheduled::measure(&mut Table::start(), rounds).await,
            Part::FairConsumer => fairness::consumer::measure(&mut Table::start(), rounds).await,
            Part::Partitions => fairness::consumer::idle_partitions(table).await,
            Part::Spread => drain::spread(table, rounds).await,
            Part::Steady => latency::steady(table, rounds).await,
            Part::Waiting => consumer::waiting(table, rounds).await,
            Part::Batches => consumer::in_batches(table, rounds).await,
            Part::Latency => latency::measure(table, rounds).await,
            Part::Consumer => consumer::one_by_one(table, rounds).await,
            Part::Enqueue => enqueue::measure(table, rounds).await,
            Part::Shapes => shapes::measure(table, rounds).await,
        }
    }
    if let Some(file) = chart {
        std::fs::write(file, chart::draw(&table.comparisons)).unwrap();
    }
}
