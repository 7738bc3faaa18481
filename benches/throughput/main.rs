//! Measures the release programs on a backlog, each beside the bare work that it adds to.
//! `docs/benchmarks.md` has the method.

#![allow(dead_code, reason = "the benchmark uses a part of the tests' support")]

mod consumer;
#[path = "../../tests/postgres/database.rs"]
mod database;
mod relay;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use clap::Parser;

use crate::support::process::Process;

const PARTITIONS: usize = 12;

/// Drains a backlog with `oncebox relay`, then consumes one with the registration example.
#[derive(Parser)]
struct Options {
    /// Events in each backlog
    #[arg(long, default_value_t = 1_000_000)]
    backlog: u64,
    /// How many of the backlog's events the example handles before it is stopped
    #[arg(long, default_value_t = 100_000)]
    consume: u64,
    /// Passed by cargo
    #[arg(long, hide = true)]
    bench: bool,
}

struct Measurement {
    work: String,
    per_second: f64,
    peak_mib: Option<u64>,
}

impl Measurement {
    fn new(work: impl Into<String>, events: u64, took: Duration) -> Self {
        Self { work: work.into(), per_second: events as f64 / took.as_secs_f64(), peak_mib: None }
    }

    fn with_peak_of(self, process: &Process) -> Self {
        Self { peak_mib: Some(process.peak_mib()), ..self }
    }
}

/// Probes rarely, since the servers share the cores. Fails if the count stands still for a minute.
async fn until_count(target: u64, mut count: impl AsyncFnMut() -> u64) -> u64 {
    let (mut last, mut changed) = (0, Instant::now());
    while last < target {
        tokio::time::sleep(Duration::from_millis(50)).await;
        let now = count().await;
        if now != last {
            (last, changed) = (now, Instant::now());
        }
        assert!(changed.elapsed() < Duration::from_secs(60), "stuck at {last} of {target}");
    }
    last
}

#[tokio::main]
async fn main() {
    let Options { backlog, consume, .. } = Options::parse();
    let groups = [relay::measure(backlog).await, consumer::measure(backlog, consume.min(backlog)).await];
    println!("| Work | Events/s | Of the bare rate | Peak memory |\n|---|---|---|---|");
    for group in &groups {
        for Measurement { work, per_second, peak_mib } in group {
            let peak = peak_mib.map(|mib| format!("{mib} MiB")).unwrap_or_default();
            println!("| {work} | {per_second:.0} | {:.2} | {peak} |", per_second / group[0].per_second);
        }
    }
}
