//! Finds the stalls that no running process has reported, as when none is running.

use std::time::Duration;

use super::{Operator, Stall, Status};
use crate::monitor::absence::{self, AbsentConsumer};
use crate::position::Partition;
use crate::store::inspect::audit::Recorder;
use crate::store::link::Link;
use crate::store::{instances, lacks_privilege, stalls, subscriptions};
use crate::text::tame;
use crate::{AlertKind, Error, ErrorKind, Result};

impl Operator {
    /// Like [`status`](Self::status), and also looks for what only a running process would report: a
    /// database that refuses writes, and work that waits for a relay or a consumer which is not running.
    ///
    /// For such a consumer it asks Kafka, if `KAFKA_BROKERS` is set.
    pub async fn check(&self) -> Result<Status> {
        self.check_with(|unanswered| tracing::warn!("{unanswered}")).await
    }

    /// Forgets a consumer that is gone for good, so that it is no longer reported. Returns `false` if it is not known.
    ///
    /// Its ids, dead letters and positions stay, and it goes on from there if it is started again.
    pub async fn retire(&self, consumer: &str, actor: &str) -> Result<bool> {
        let (consumer, mut link) = (tame(consumer), self.link());
        let mut recorder = Recorder::new(actor, "retire", format!("consumer={consumer}"));
        let retiring = link.transact_durably(|db| {
            Box::pin(async {
                if instances::list(db).await?.iter().any(|it| it.consumer == consumer && it.gone_for.is_none()) {
                    return Err(Error::new(ErrorKind::Refused, format!("{consumer} is running: stop it first")));
                }
                let is_known = subscriptions::is_known(db, &consumer).await?;
                if is_known {
                    subscriptions::register(db, &consumer, &[]).await?;
                    stalls::forget_consumer(db, &consumer).await?;
                }
                recorder.add(db, is_known.into()).await.map(|()| is_known)
            })
        });
        retiring.await
    }

    /// `on_unanswered` gets each question that Kafka left open.
    pub(super) async fn check_with(&self, mut on_unanswered: impl FnMut(String) + Send) -> Result<Status> {
        let (mut status, mut link) = (self.status().await?, self.link());
        let stall_age = self.settings.0.alerts.stall_age;
        // Where others can write, this may well be a replica that is meant for reading.
        let others_write = !status.relays.is_empty() || status.consumers.iter().any(|it| !it.instances.is_empty());
        if !others_write && let Some(refusal) = self.refusal_of_writes().await {
            add(&mut status, AlertKind::Stalled, None, refusal.to_string(), Duration::ZERO);
        }
        if let Some((age, cause)) = link.transact(|db| Box::pin(absence::events_without_relay(db))).await?
            && age >= stall_age
        {
            add(&mut status, AlertKind::Stalled, None, cause.to_owned(), age);
        }
        let absent = link.transact(|db| Box::pin(absence::absent_consumers(db))).await?;
        for consumer in absent.iter().filter(|_| self.settings.kafka_brokers().is_ok()) {
            if let Err(error) = self.look_at(&mut link, consumer, &mut status).await {
                on_unanswered(format!("cannot see whether records wait for {}: {error}", consumer.name));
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
        let probed = self.link().transact(|db| Box::pin(stalls::probe_write(db))).await;
        probed.err().filter(|error| error.needs_operator() && !lacks_privilege(error))
    }

    async fn look_at(&self, link: &mut Link, consumer: &AbsentConsumer, status: &mut Status) -> Result<()> {
        let (observer, logs) = consumer.logs(&self.settings).await?;
        for shown in
            status.consumers.iter_mut().filter(|it| *it.name == *consumer.name).flat_map(|it| &mut it.partitions)
        {
            let partition = Partition { topic: shown.topic.as_str().into(), number: shown.partition };
            shown.set_end(logs.found.get(&partition).map(|log| log.offsets.end));
        }
        if consumer.gone_for.is_none_or(|time| time >= self.settings.0.alerts.stall_age)
            && let Some(work) = consumer.waiting_work(link, &observer, &logs).await?
        {
            add(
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

fn add(status: &mut Status, kind: AlertKind, consumer: Option<&str>, cause: String, age: Duration) {
    let (kind, consumer) = (kind.name().to_owned(), consumer.map(str::to_owned));
    let stall = Stall { kind, consumer, topic: None, cause, since: status.now - age };
    if !status.stalls.iter().any(|known| known.subject() == stall.subject()) {
        status.stalls.push(stall);
    }
}
