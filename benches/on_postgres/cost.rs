//! What work costs the database, whose processes must be on this machine.

use crate::common::{cpu_micros, status};
use crate::support::world::World;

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
