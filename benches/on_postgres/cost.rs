//! What work costs the database, whose processes must be on this machine.

use crate::support::world::World;

/// Linux reports CPU time in hundredths of a second.
const MICROS_PER_TICK: f64 = 10_000.0;

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub cpu_micros: f64,
    pub wal_bytes: f64,
}

impl Cost {
    pub async fn so_far(world: &World) -> Self {
        let number = |text: &String| text.parse::<f64>().unwrap();
        let processes = world.rows("SELECT pid FROM pg_stat_activity").await;
        // The postmaster has the time of the processes that have ended.
        let postmaster = processes.iter().find_map(|id| status(id).get(1).cloned());
        let cpu_micros = processes.iter().chain(&postmaster).map(|id| cpu_micros(id)).sum();
        Self { cpu_micros, wal_bytes: number(&world.rows("SELECT pg_current_wal_insert_lsn() - '0/0'").await[0]) }
    }

    pub fn each_since(self, before: Self, events: u64) -> Self {
        let each = |total: f64| total / events as f64;
        Self {
            cpu_micros: each(self.cpu_micros - before.cpu_micros),
            wal_bytes: each(self.wal_bytes - before.wal_bytes),
        }
    }
}

/// User and system time of a process and of its ended children.
pub fn cpu_micros(id: &str) -> f64 {
    status(id).iter().skip(11).take(4).map(|ticks| ticks.parse::<f64>().unwrap() * MICROS_PER_TICK).sum()
}

/// The fields after the name; none if the process has ended.
fn status(id: &str) -> Vec<String> {
    let text = std::fs::read_to_string(format!("/proc/{id}/stat")).unwrap_or_default();
    text.rsplit(") ").next().unwrap_or_default().split_whitespace().map(str::to_owned).collect()
}
