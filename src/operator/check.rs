//! This module finds the stalls that no running process has reported, as when no relay or consumer is running.
//!
//! It adds them to the status that it returns. It stores nothing and raises no alert.

use std::time::Duration;

use super::{Operator, Stall, Status};
use crate::driver::database::Database;
use crate::driver::errors::lacks_privilege;
use crate::model::position::Partition;
use crate::monitor::absence::{self, AbsentConsumer};
use crate::monitor::overdue;
use crate::store::monitor::stalls;
use crate::{AlertKind, Error, Result};

impl Operator {
    /// Like [`status`](Self::status), and also looks for what only a running process would report: a
    /// database that refuses writes, overdue events, and work that waits for a relay or a consumer which is not running.
    ///
    /// For such a consumer it asks Kafka, if `KAFKA_BROKERS` is set.
    pub async fn check_status(&self) -> Result<Status> {
        self.check_with(|warning| tracing::warn!("{warning}")).await
    }

    /// `on_warning` is told of each consumer for which Kafka could not say whether records wait.
    pub(super) async fn check_with(&self, mut on_warning: impl FnMut(String) + Send) -> Result<Status> {
        let (mut status, mut database) = (self.status().await?, self.database());
        let stall_age = self.settings.0.alerts.stall_age;
        // Where others can write, this may well be a replica that is meant for reading.
        let others_write = !status.relays.is_empty() || status.consumers.iter().any(|it| !it.instances.is_empty());
        if !others_write && let Some(refusal) = self.refusal_of_writes().await {
            add_stall(&mut status, AlertKind::Stalled, None, refusal.to_string(), Duration::ZERO);
        }
        if let Some((age, cause)) = database.transact(|db| Box::pin(absence::events_without_relay(db))).await?
            && age >= stall_age
        {
            add_stall(&mut status, AlertKind::Stalled, None, cause.to_owned(), age);
        }
        if let Some((late, cause)) = database.transact(|db| Box::pin(overdue::find(db))).await?
            && late >= stall_age
        {
            add_stall(&mut status, AlertKind::Overdue, None, cause, late);
        }
        let absent = database.transact(|db| Box::pin(absence::absent_consumers(db))).await?;
        for consumer in absent.iter().filter(|_| self.settings.kafka_brokers().is_ok()) {
            if let Err(error) = self.check_absent_consumer(&mut database, consumer, &mut status).await {
                on_warning(format!("cannot see whether records wait for {}: {error}", consumer.name));
                // With Kafka away, each further look would only wait as long.
                if !error.needs_operator() {
                    break;
                }
            }
        }
        Ok(status)
    }

    /// An operator's own role may well lack the right to write, so that is no refusal.
    pub(super) async fn refusal_of_writes(&self) -> Option<Error> {
        let probed = self.database().transact(|db| Box::pin(stalls::probe_write(db))).await;
        probed.err().filter(|error| error.needs_operator() && !lacks_privilege(error))
    }

    async fn check_absent_consumer(
        &self,
        database: &mut Database,
        consumer: &AbsentConsumer,
        status: &mut Status,
    ) -> Result<()> {
        let (offsets_client, logs) = consumer.logs(&self.settings).await?;
        for shown in
            status.consumers.iter_mut().filter(|it| *it.name == *consumer.name).flat_map(|it| &mut it.partitions)
        {
            let partition = Partition { topic: shown.topic.as_str().into(), number: shown.partition };
            shown.set_end(logs.found.get(&partition).map(|log| log.offsets.end));
        }
        if consumer.gone_for.is_none_or(|time| time >= self.settings.0.alerts.stall_age)
            && let Some(work) = consumer.waiting_work(database, &offsets_client, &logs).await?
        {
            add_stall(
                status,
                AlertKind::ConsumerNotRunning,
                Some(&consumer.name),
                work,
                consumer.gone_for.unwrap_or_default(),
            );
        }
        Ok(())
    }
}

fn add_stall(status: &mut Status, kind: AlertKind, consumer: Option<&str>, cause: String, age: Duration) {
    let (kind, consumer) = (kind.name().to_owned(), consumer.map(str::to_owned));
    let stall = Stall { kind, consumer, topic: None, cause, since: status.now - age };
    if !status.stalls.iter().any(|known| known.subject() == stall.subject()) {
        status.stalls.push(stall);
    }
}
