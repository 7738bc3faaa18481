//! The benchmark's main work on MySQL, where it has no peers. `docs/benchmarks.md` has the method.

#![allow(dead_code, unused_imports, reason = "it uses a part of what it shares")]

#[path = "../common/mod.rs"]
mod common;
#[path = "../../tests/mysql/database.rs"]
mod database;
#[path = "../../tests/support/mod.rs"]
mod support;

use clap::{Parser, ValueEnum};

use crate::common::fairness;
use crate::common::feed::{ARCHIVING, DELETING, Feed};
use crate::common::registrations::Registrations;
use crate::common::table::{Table, Target};

mod dialect {
    pub const BACKLOG: u64 = crate::common::feed::BACKLOG / 3;
    pub const CHECKPOINT: &str = "DO 0";
    pub const SETTLE_SCHEDULED: &str = "ANALYZE TABLE oncebox_scheduled";

    pub fn bytes(text: &str) -> String {
        text.to_owned()
    }

    /// A table of `n`, in rising order.
    pub fn numbers(first: u64, count: u64) -> String {
        let list = |count: u64| {
            format!("json_table('[{}]', '$[*]' COLUMNS (at FOR ORDINALITY))", vec!["0"; count as usize].join(","))
        };
        format!("(SELECT {first} + at - 1 AS n FROM {} list ORDER BY at) numbers", list(count))
    }
}

/// Measures the relay and the consumer on MySQL.
#[derive(Parser)]
#[command(bin_name = "./dev bench mysql")]
struct Options {
    parts: Vec<Part>,
    /// How often each work is repeated
    #[arg(long, default_value = "3")]
    rounds: std::num::NonZeroUsize,
    /// Passed by cargo
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// A backlog, the latency and the consumer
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
    let Options { parts, rounds, .. } = Options::parse();
    let (table, rounds) = (&mut Table::start(), rounds.get());
    for part in Part::value_variants().iter().filter(|part| parts.is_empty() || parts.contains(part)) {
        match part {
            Part::Speed => speed(table, rounds).await,
            Part::FairRelay => fairness::relay::measure(table, rounds).await,
            Part::Scheduled => fairness::scheduled::measure(table, rounds).await,
            Part::FairConsumer => fairness::consumer::measure(table, rounds).await,
        }
    }
}

async fn speed(table: &mut Table, rounds: usize) {
    for (how, retention) in [("deleting", DELETING), ("archiving", ARCHIVING)] {
        let mut feed = Feed::ours(retention).await;
        table.state(&format!("MySQL: drain, {how}"), "/s", &feed.drains(rounds, dialect::BACKLOG).await, Target::None);
        if retention == ARCHIVING {
            let [p50, p99] = feed.latencies(rounds).await;
            table.state("MySQL: INSERT to receipt at 500/s, p50", " ms", &p50, Target::None);
            table.state("MySQL: the same, p99", " ms", &p99, Target::None);
        }
        feed.finish().await;
    }
    let mut work = Registrations::new(256).await;
    for size in [1, 100] {
        let settings = work.default_settings().set("consumer.batch-size", size);
        let rates = work.rounds_within(rounds, 8000, || settings.clone()).await;
        table.state(&format!("MySQL: consume, {size} a transaction"), "/s", &rates, Target::None);
    }
}
