//! Compares a running consumer's progress with Kafka's logs, and shows the difference as its lag.
//!
//! It also reports the partitions in which records wait though no error says why: those that deliver nothing while
//! this process is ready for their records, and those that no running instance has been assigned.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError};

use tokio::time::{Instant, sleep};

use super::monitored::{MonitoredConsumer, PartitionProgress};
use super::observed_waits::ObservedWaits;
use super::stalls::AllWaits;
use super::unread::{self, Unread};
use super::{log_check_interval, meters};
use crate::driver::database::Database;
use crate::kafka::{End, Logs, OffsetsClient, SecretWatch};
use crate::model::position::Partition;
use crate::{Error, ErrorKind, Result, Settings};

/// What is wrong with this process's own reading. Its wait lasts for as long as each check finds an equal value.
#[derive(PartialEq, Eq, Hash)]
enum Symptom {
    NoAnswer(Arc<str>),
    /// With the offset that the consumer wants next, and since when it has been fetching.
    NoRecords(Partition, i64, Instant),
}

pub(super) struct LagWatch {
    database: Database,
    settings: Settings,
    monitored_consumer: MonitoredConsumer,
    offsets_client: OffsetsClient,
    secrets: SecretWatch,
    waits: AllWaits,
    started: std::time::Instant,
    own: ObservedWaits<Symptom>,
    unassigned: ObservedWaits<(Partition, i64)>,
}

impl LagWatch {
    pub(super) fn new(
        database: Database,
        settings: &Settings,
        monitored_consumer: MonitoredConsumer,
        waits: &AllWaits,
    ) -> Result<Self> {
        let unattended = waits.unattended.of_consumer(&monitored_consumer.name);
        Ok(Self {
            database,
            settings: settings.clone(),
            secrets: SecretWatch::new(settings),
            offsets_client: OffsetsClient::new(settings, &monitored_consumer.name, End::Readable)?,
            monitored_consumer,
            waits: AllWaits { unattended, ..waits.clone() },
            started: std::time::Instant::now(),
            own: ObservedWaits::default(),
            unassigned: ObservedWaits::default(),
        })
    }

    pub(super) async fn run(mut self) {
        loop {
            let create = || OffsetsClient::new(&self.settings, &self.monitored_consumer.name, End::Readable);
            if let Some(client) = self.secrets.renew(create) {
                self.offsets_client = client;
            }
            match self.offsets_client.logs(self.monitored_consumer.source_topics.clone()).await {
                Ok(logs) => {
                    let progress =
                        self.monitored_consumer.progress.lock().unwrap_or_else(PoisonError::into_inner).clone();
                    self.check_own(&logs, &progress);
                    if let Err(error) = self.check_others(&logs, &progress).await {
                        tracing::debug!("cannot see whether every partition is being read: {error}");
                    }
                }
                Err(error) => {
                    self.own.found(Symptom::NoAnswer("".into()), || self.waits.own.begin(), &error);
                    self.own.end_round();
                }
            }
            sleep(log_check_interval(&self.settings)).await;
        }
    }

    fn check_own(&mut self, logs: &Logs, progress: &HashMap<Partition, Option<PartitionProgress>>) {
        for (topic, error) in &logs.errors {
            self.own.found(Symptom::NoAnswer(topic.clone()), || self.waits.own.begin_on(topic), error);
        }
        for (partition @ Partition { topic, number }, log) in &logs.found {
            // A partition that another member reads counts as 0 here, so that the members' lags add up.
            let progress = progress.get(partition).copied().flatten();
            let lag = progress.map_or(0, |progress| (log.offsets.end - progress.position).max(0));
            meters::show_lag(&self.monitored_consumer.name, partition, lag, progress.map(|progress| progress.position));
            if let Some(PartitionProgress { next, fetching_since: Some(since), .. }) = progress
                && next < log.offsets.end
            {
                let what =
                    format!("partition {number} has records from offset {next} on, and Kafka does not deliver them");
                let error = self.with_last_error(what, "the consumer needs Read on the topic");
                self.own.found(
                    Symptom::NoRecords(partition.clone(), next, since),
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
        let found =
            unread::find(&mut self.database, &self.offsets_client, &self.monitored_consumer.name, logs, is_ours).await;
        let stored = unread::store_ends(&mut self.database, &self.monitored_consumer.name, logs).await;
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
        let last = self.monitored_consumer.statistics.error_since(self.started);
        let last = last.map_or(String::new(), |error| format!("; the client's last error was: {error}"));
        Error::new(ErrorKind::Unavailable, format!("{what}: {hint}{last}"))
    }
}
