//! The work and the measuring that are the same on each database.

pub mod feed;
pub mod registrations;
pub mod table;
pub mod tap;

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use crate::support::process::Process;

pub const PARTITIONS: usize = 12;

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
