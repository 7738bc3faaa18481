//! Defines what a relay and a consumer share with their monitor: the statistics of their Kafka clients, their waits,
//! and the progress in each partition. Through these values the monitor watches both without importing either.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::time::Instant;

use crate::kafka::Statistics;
use crate::model::position::Partition;
use crate::runtime::waits::Waits;

/// The work that one monitor watches: a relay, a consumer, or both.
#[derive(Clone)]
pub(crate) struct Monitored {
    /// The statistics of the relay's Kafka client.
    pub relay: Option<Statistics>,
    pub consumer: Option<MonitoredConsumer>,
    pub waits: Waits,
}

/// What a running consumer shows to its monitor.
#[derive(Clone)]
pub(crate) struct MonitoredConsumer {
    pub name: Arc<str>,
    /// Without the retry topics. Records wait in one on purpose, so its lag says nothing.
    pub source_topics: Vec<Arc<str>>,
    pub progress: Progress,
    pub statistics: Statistics,
    pub stopped_topics: StoppedTopics,
}

/// The waits of topics that are stopped on purpose. They raise alerts of their own, and leave the process ready.
#[derive(Clone, Default)]
pub(crate) struct StoppedTopics {
    pub by_breaker: Waits,
    pub by_pause: Waits,
}

/// The partitions that are assigned to this process, with `None` for one that is not being read yet.
pub(crate) type Progress = Arc<Mutex<HashMap<Partition, Option<PartitionProgress>>>>;

/// How far a consumer has come in one of its partitions.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct PartitionProgress {
    /// Every record before it is finished.
    pub position: i64,
    /// The offset that it wants from Kafka next.
    pub next: i64,
    /// Since when it would have taken that record: it was neither paused nor too busy.
    pub fetching_since: Option<Instant>,
}
