//! The run's primary and standby, and the steps of its one failover.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};
use url::Url;

use crate::history::count;
use crate::ledger::{GROUPS, PARTITIONS, TOPIC};
use crate::support::kafka;
use crate::support::replica_set::{Member, ReplicaSet, Standby};

/// Of each group's effects, and then of the new primary's postings.
const ENOUGH: i64 = 50;
/// Longer than any run of overlapping faults. Work that is stuck for good is left to the checker.
const GIVE_UP_AFTER: Duration = Duration::from_secs(60);

pub struct DatabaseServers {
    servers: ReplicaSet,
    standby: Standby,
    has_failed_over: AtomicBool,
}

impl DatabaseServers {
    pub async fn start(database: &str, logs: &Path) -> Self {
        let servers = ReplicaSet::start(database, Some(logs)).await;
        Self { standby: servers.add_standby().await, servers, has_failed_over: false.into() }
    }

    /// Of the server that is in use now.
    pub fn url(&self) -> &Url {
        if self.has_failed_over() { &self.standby.url } else { &self.servers.primary }
    }

    /// Kills the server that is in use, and starts it again.
    pub async fn crash(&self, down_for: Duration) {
        let member = if self.has_failed_over() { Member::Standby } else { Member::Primary };
        self.servers.kill(member).await;
        sleep(down_for).await;
        self.servers.restart(member).await;
    }

    /// Stops replication. Returns once each group has effects that the standby lacks, and has then
    /// committed offsets, so that Kafka alone would not deliver those messages again.
    pub async fn leave_the_standby_behind(&self) {
        self.standby.stop_replication().await;
        let moves_on = async |group: &str| {
            let effects = format!("effect WHERE consumer = '{group}'");
            let kept = count(&self.standby.url, &effects).await;
            wait_for(async || count(&self.servers.primary, &effects).await >= kept + ENOUGH).await;
            let mut first = None;
            let has_committed = async || {
                let Some(offsets) = committed(group).await else { return false };
                offsets > *first.get_or_insert(offsets)
            };
            wait_for(has_committed).await;
        };
        tokio::join!(moves_on(GROUPS[0]), moves_on(GROUPS[1]));
    }

    pub async fn kill_the_primary(&self) {
        self.servers.kill(Member::Primary).await;
        self.has_failed_over.store(true, Ordering::Relaxed);
    }

    /// Returns once new postings have followed the lost ones.
    pub async fn promote_the_standby(&self) {
        let kept = count(&self.standby.url, "posting").await;
        self.standby.promote().await;
        wait_for(async || count(&self.standby.url, "posting").await >= kept + ENOUGH).await;
    }

    /// For the checker to read what a failover lost. No proxy leads there any more.
    pub async fn restart_the_old_primary(&self) -> Option<&Url> {
        if !self.has_failed_over() {
            return None;
        }
        self.servers.restart(Member::Primary).await;
        Some(&self.servers.primary)
    }

    fn has_failed_over(&self) -> bool {
        self.has_failed_over.load(Ordering::Relaxed)
    }
}

/// The sum of the group's offsets, or `None` while a fault keeps Kafka from telling.
async fn committed(group: &str) -> Option<i64> {
    let client: BaseConsumer = kafka::config().set("group.id", group).create().unwrap();
    let ask = move || {
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range(TOPIC, 0, i32::from(PARTITIONS) - 1);
        let offsets = client.committed_offsets(partitions, Duration::from_secs(2)).ok()?;
        offsets.elements().iter().map(|partition| partition.offset().to_raw().map(|at| at.max(0))).sum()
    };
    spawn_blocking(ask).await.unwrap()
}

async fn wait_for(mut is_done: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !is_done().await && start.elapsed() < GIVE_UP_AFTER {
        sleep(Duration::from_millis(250)).await;
    }
}
