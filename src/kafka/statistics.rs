//! What a Kafka client says about itself, at no cost in requests.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use serde::Deserialize;

pub(super) const INTERVAL: (&str, &str) = ("statistics.interval.ms", "1000");

/// One client's latest report. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Statistics {
    report: Arc<Mutex<Report>>,
    last_error: Arc<Mutex<Option<(Instant, String)>>>,
}

pub(crate) struct TopicStatistics {
    pub name: String,
    pub partitions: u32,
    /// For each partition that this client reads, the records past the group's position.
    pub lags: Vec<(i32, i64)>,
}

#[derive(Default, Deserialize)]
struct Report {
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    brokers: HashMap<String, Broker>,
    topics: HashMap<String, Topic>,
}

#[derive(Deserialize)]
struct Broker {
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    state: String,
}

#[derive(Deserialize)]
struct Topic {
    partitions: HashMap<String, Partition>,
}

/// Numbers that the client does not know are negative.
#[derive(Deserialize)]
struct Partition {
    partition: i32,
    desired: bool,
    unknown: bool,
    lo_offset: i64,
    hi_offset: i64,
    consumer_lag: i64,
}

impl Statistics {
    pub(super) fn update(&self, json: &[u8]) {
        match serde_json::from_slice(json) {
            Ok(report) => *self.report.lock().unwrap_or_else(PoisonError::into_inner) = report,
            Err(error) => tracing::debug!("cannot read librdkafka's statistics: {error}"),
        }
    }

    pub(super) fn note_error(&self, cause: String) {
        *self.last_error.lock().unwrap_or_else(PoisonError::into_inner) = Some((Instant::now(), cause));
    }

    /// The client's last error, if it came after `time`.
    pub(crate) fn error_since(&self, time: Instant) -> Option<String> {
        let last = self.last_error.lock().unwrap_or_else(PoisonError::into_inner).clone();
        last.filter(|(at, _)| *at >= time).map(|(_, cause)| cause)
    }

    #[cfg(feature = "http")]
    pub(crate) fn is_connected(&self) -> bool {
        let report = self.report.lock().unwrap_or_else(PoisonError::into_inner);
        report.brokers.values().any(|broker| broker.state == "UP")
    }

    /// The topics that the client has used, and that exist.
    pub(crate) fn topics(&self) -> Vec<TopicStatistics> {
        let describe = |(name, topic): (&String, &Topic)| {
            let known = || topic.partitions.values().filter(|at| at.partition >= 0 && !at.unknown);
            // A group that has committed nothing has all of the partition before it.
            let lag = |at: &Partition| {
                if at.consumer_lag >= 0 { at.consumer_lag } else { (at.hi_offset - at.lo_offset.max(0)).max(0) }
            };
            let lags = known().filter(|at| at.desired).map(|at| (at.partition, lag(at))).collect();
            TopicStatistics { name: name.clone(), partitions: known().count() as u32, lags }
        };
        let report = self.report.lock().unwrap_or_else(PoisonError::into_inner);
        report.topics.iter().map(describe).filter(|topic| topic.partitions > 0).collect()
    }
}
