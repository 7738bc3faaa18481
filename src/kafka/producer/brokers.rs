//! Reads from a producer's statistics which brokers answer, which throttle it, and which partitions lack a leader.
//! librdkafka reports none of that as an error, so this is how a silent wait gets its cause.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde::Deserialize;

/// How long what a report says is believed. Statistics come once a second, and a new client needs a moment
/// to find out the same.
const REPORT_VALID_FOR: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
pub(super) struct Report {
    brokers: HashMap<String, Broker>,
    topics: HashMap<String, Topic>,
}

#[derive(Deserialize)]
struct Broker {
    nodeid: i32,
    state: String,
    /// Microseconds since it last sent anything, or -1.
    rxidle: i64,
    throttle: Throttle,
}

/// Milliseconds, from the answers since the last report.
#[derive(Deserialize)]
struct Throttle {
    max: i64,
}

#[derive(Deserialize)]
struct Topic {
    partitions: HashMap<String, Partition>,
}

#[derive(Deserialize)]
struct Partition {
    /// It is -1 for the records that have no partition yet.
    partition: i32,
    leader: i32,
    msgq_cnt: i64,
    xmit_msgq_cnt: i64,
}

impl Report {
    /// A broker that throttles answers at once, and then reads nothing from that connection for this long.
    pub(super) fn throttle(&self) -> Option<Duration> {
        let millis = self.brokers.values().map(|broker| broker.throttle.max).max()?;
        (millis > 0).then(|| Duration::from_millis(millis.unsigned_abs()))
    }

    /// A broker that refuses the credentials sends something too, but is never up.
    fn connected(&self) -> impl Iterator<Item = &Broker> {
        self.brokers.values().filter(|broker| broker.state == "UP")
    }
}

/// What all clients of one producer have found.
#[derive(Default)]
pub(super) struct Brokers {
    pub last_heard: Option<Instant>,
    last_connected: Option<Instant>,
    /// For each topic, a partition whose records wait for a leader, and when that was last seen.
    leaderless: HashMap<String, (i32, Instant)>,
}

impl Brokers {
    pub(super) fn update(&mut self, report: &Report, now: Instant) {
        let idle = report.connected().filter_map(|broker| u64::try_from(broker.rxidle).ok()).min();
        self.last_heard = self.last_heard.max(idle.and_then(|micros| now.checked_sub(Duration::from_micros(micros))));
        self.last_connected = report.connected().next().map(|_| now).or(self.last_connected);
        let lacks_leader = |at: &&Partition| {
            let has_records = at.partition >= 0 && at.msgq_cnt + at.xmit_msgq_cnt > 0;
            has_records && (at.leader < 0 || !report.connected().any(|broker| broker.nodeid == at.leader))
        };
        self.leaderless.retain(|_, (_, seen)| now - *seen < REPORT_VALID_FOR);
        for (name, topic) in &report.topics {
            if let Some(partition) = topic.partitions.values().filter(lacks_leader).map(|at| at.partition).min() {
                self.leaderless.insert(name.clone(), (partition, now));
            }
        }
    }

    pub(super) fn is_any_connected(&self) -> bool {
        self.last_connected.is_some_and(|seen| seen.elapsed() < REPORT_VALID_FOR)
    }

    pub(super) fn leaderless_partition(&self, topic: &str) -> Option<i32> {
        self.leaderless.get(topic).map(|&(partition, _)| partition)
    }
}
