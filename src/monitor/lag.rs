//! Compares a running consumer's progress with Kafka's logs: for the lag, and to find the partitions
//! in which records wait though no error says why.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::time::{Instant, sleep};

use super::findings::Findings;
use super::stalls::AllWaits;
use super::unread::{self, Unread};
use super::{Consuming, look_interval, meters};
use crate::kafka::{End, Logs, Observer};
use crate::position::Partition;
use crate::store::link::Link;
use crate::{Error, ErrorKind, Result, Settings};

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

/// The partitions that are assigned to this process, with `None` for one that is not being read yet.
pub(crate) type Progress = Arc<Mutex<HashMap<Partition, Option<PartitionProgress>>>>;

/// What is wrong. It has lasted for as long as the same one is found.
#[derive(PartialEq, Eq, Hash)]
enum Trouble {
    NoAnswer(Arc<str>),
    NoRecords(Partition, i64, Instant),
}

pub(super) struct LagWatch {
    link: Link,
    settings: Settings,
    consuming: Consuming,
    observer: Observer,
    waits: AllWaits,
    started: std::time::Instant,
    own: Findings<Trouble>,
    unassigned: Findings<(Partition, i64)>,
}

impl LagWatch {
    pub(super) fn new(link: Link, settings: &Settings, consuming: Consuming, waits: &AllWaits) -> Result<Self> {
        let unattended = waits.unattended.of_consumer(&consuming.name);
        Ok(Self {
            link,
            settings: settings.clone(),
            observer: Observer::new(settings, &consuming.name, End::Readable)?,
            consuming,
            waits: AllWaits { unattended, ..waits.clone() },
            started: std::time::Instant::now(),
            own: Findings::default(),
            unassigned: Findings::default(),
        })
    }

    pub(super) async fn run(mut self) {
        loop {
            match self.observer.logs(self.consuming.source_topics.clone()).await {
                Ok(logs) => {
                    let progress = self.consuming.progress.lock().unwrap_or_else(PoisonError::into_inner).clone();
                    self.check_own(&logs, &progress);
                    if let Err(error) = self.check_others(&logs, &progress).await {
                        tracing::debug!("cannot see whether every partition is being read: {error}");
                    }
                }
                Err(error) => {
                    self.own.found(Trouble::NoAnswer("".into()), || self.waits.own.begin(), &error);
                    self.own.end_round();
                }
            }
            sleep(look_interval(&self.settings)).await;
        }
    }

    fn check_own(&mut self, logs: &Logs, progress: &HashMap<Partition, Option<PartitionProgress>>) {
        for (topic, error) in &logs.errors {
            self.own.found(Trouble::NoAnswer(topic.clone()), || self.waits.own.begin_on(topic), error);
        }
        for (partition @ Partition { topic, number }, log) in &logs.found {
            // A partition that another member reads counts as 0 here, so that the members' lags add up.
            let progress = progress.get(partition).copied().flatten();
            let lag = progress.map_or(0, |progress| (log.offsets.end - progress.position).max(0));
            meters::show_lag(&self.consuming.name, partition, lag, progress.map(|progress| progress.position));
            if let Some(PartitionProgress { next, fetching_since: Some(since), .. }) = progress
                && next < log.offsets.end
            {
                let what =
                    format!("partition {number} has records from offset {next} on, and Kafka does not deliver them");
                let error = self.with_last_error(what, "the consumer needs Read on the topic");
                self.own.found(
                    Trouble::NoRecords(partition.clone(), next, since),
                    || self.waits.own.begin_on(topic),
                    &error,
                );
            }
        }
        self.own.end_round();
    }

    async fn check_others(
        &mut self,
        logs: &Logs,
        progress: &HashMap<Partition, Option<PartitionProgress>>,
    ) -> Result<()> {
        let is_ours = |partition: &Partition| progress.contains_key(partition);
        let found = unread::find(&mut self.link, &self.observer, &self.consuming.name, logs, is_ours).await;
        let stored = unread::store_ends(&mut self.link, &self.consuming.name, logs).await;
        for Unread { partition, offsets, .. } in found.iter().flatten().filter(|it| !it.offsets.is_empty()) {
            let what = format!(
                "records wait in partition {}, and the group has assigned it to no running instance",
                partition.number
            );
            let error =
                self.with_last_error(what, "see who is in the group with `kafka-consumer-groups.sh --describe`");
            let begin = || self.waits.unattended.begin_on(&partition.topic);
            self.unassigned.found((partition.clone(), offsets.start), begin, &error);
        }
        self.unassigned.end_round();
        found.and(stored)
    }

    /// librdkafka reports some errors only once, however long they last.
    fn with_last_error(&self, what: String, hint: &str) -> Error {
        let last = self.consuming.statistics.error_since(self.started);
        let last = last.map_or(String::new(), |error| format!("; the client's last error was: {error}"));
        Error::new(ErrorKind::Unavailable, format!("{what}: {hint}{last}"))
    }
}
