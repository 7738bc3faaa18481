//! The work and the measuring that are the same on each database.

pub mod fairness;
pub mod feed;
pub mod peers;
pub mod registrar;
pub mod registrations;
pub mod table;
pub mod tap;

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use crate::support::process::Process;

pub const PARTITIONS: usize = 12;
/// Linux reports CPU time in hundredths of a second.
const MICROS_PER_TICK: f64 = 10_000.0;

/// Probes rarely, since the servers share the cores. Fails if the count stands still for a minute.
pub async fn until_count(target: u64, mut count: impl AsyncFnMut() -> u64) -> u64 {
    let (mut last, mut changed) = (0, Instant::now());
    while last < target {
        tokio::time::sleep(Duration::from_millis(25)).await;
        let now = count().await;
        if now != last {
            (last, changed) = (now, Instant::now());
        }
        assert!(changed.elapsed() < Duration::from_secs(60), "stuck at {last} of {target}");
    }
    last
}

/// Lets a backlog grow without the loss of a warm process.
pub async fn while_frozen(processes: &[Process], work: impl Future<Output = ()>) {
    processes.iter().for_each(|process| process.signal(Signal::SIGSTOP));
    work.await;
    processes.iter().for_each(|process| process.signal(Signal::SIGCONT));
}

/// User and system time of a process and of its ended children.
pub fn cpu_micros(id: &str) -> f64 {
    status(id).iter().skip(11).take(4).map(|ticks| ticks.parse::<f64>().unwrap() * MICROS_PER_TICK).sum()
}

/// The fields after the name; none if the process has ended.
pub fn status(id: &str) -> Vec<String> {
    let text = std::fs::read_to_string(format!("/proc/{id}/stat")).unwrap_or_default();
    text.rsplit(") ").next().unwrap_or_default().split_whitespace().map(str::to_owned).collect()
}
