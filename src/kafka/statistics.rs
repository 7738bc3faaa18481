//! Keeps a client's last error and the latest statistics that librdkafka has reported for it. The health probes and
//! the alerts read these, and so cost no request to a broker.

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
    unknown: bool,
    hi_offset: i64,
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

    /// Where a partition ended at the last fetch.
    pub(super) fn end_of(&self, topic: &str, partition: i32) -> Option<i64> {
        let report = self.report.lock().unwrap_or_else(PoisonError::into_inner);
        Some(report.topics.get(topic)?.partitions.get(&partition.to_string())?.hi_offset)
    }

    /// The topics that the client has used, and that exist.
    pub(crate) fn topics(&self) -> Vec<TopicStatistics> {
        let describe = |(name, topic): (&String, &Topic)| {
            let known = topic.partitions.values().filter(|at| at.partition >= 0 && !at.unknown);
            TopicStatistics { name: name.clone(), partitions: known.count() as u32 }
        };
        let report = self.report.lock().unwrap_or_else(PoisonError::into_inner);
        report.topics.iter().map(describe).filter(|topic| topic.partitions > 0).collect()
    }
}
