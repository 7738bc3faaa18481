//! The relay's producer reports once on each record, apart from those of a broken pipeline, and replaces its
//! librdkafka clients when they break or stop answering.
//!
//! [`clients`] holds those clients, and [`properties`] configures them. [`unanswered`] decides when to give one up,
//! [`errors`] classifies a failed send, and [`brokers`] helps to explain a silence.

mod brokers;
mod clients;
mod errors;
mod properties;
mod unanswered;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::OptionFuture;
use tokio::sync::mpsc;

use self::clients::{Clients, Generation, Shared, lock};
pub(crate) use self::errors::{RetriableError, SendError};
use self::properties::Properties;
use super::client::{self, Context, SecretWatch};
use super::statistics::Statistics;
use crate::{Error, ErrorKind, Header, Result, Settings};

/// An acknowledgement that takes this long has waited in a queue.
const SLOW_ACKNOWLEDGEMENT: Duration = Duration::from_secs(1);
/// For this long after its end, a throttle is still the likeliest reason for a wait.
const BLAME_THROTTLE_FOR: Duration = Duration::from_secs(3);

/// Names a record in its [`Delivery`].
pub(crate) type Tag = u64;

pub(crate) struct Outgoing<'a> {
    pub tag: Tag,
    pub topic: &'a str,
    pub key: Option<&'a [u8]>,
    pub payload: Option<&'a [u8]>,
    pub headers: &'a [Header],
    /// These come after `headers`. One with no text is left out.
    pub more_headers: [(&'a str, Option<&'a str>); 3],
    pub mode: SendMode,
}

/// Which client sends a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum SendMode {
    /// In a batch with the records of other keys.
    Batched,
    /// In a batch of its own, so that a refusal can only be about this record.
    Alone,
    /// Through a client that numbers its records without a gap, so that a key may have several in flight.
    Pipelined,
}

pub(crate) struct Delivery {
    pub tag: Tag,
    /// The partition and the offset.
    pub result: Result<(i32, i64), SendError>,
}

/// Sends records and reports on each once.
pub(crate) struct Producer {
    shared: Arc<Shared>,
    statistics: Statistics,
    secrets: SecretWatch,
    /// The number of `current`.
    generation: Generation,
    /// Missing only after new clients could not be made.
    current: Option<Clients>,
    /// Replaced clients. They get no more records, and may still answer for those that they have.
    retired: Option<Clients>,
    /// The client for pipelined records. It is made when it is first needed, and dropped at its first failure.
    /// No other takes over its records.
    pipeline: Option<Clients>,
    /// The highest generation that any clients have had.
    last_generation: Generation,
    reports: mpsc::UnboundedReceiver<(Generation, Delivery)>,
    received: Vec<(Generation, Delivery)>,
    created_at: Instant,
    last_slow_acknowledgement: Option<Instant>,
}

impl Producer {
    pub(crate) fn new(settings: &Settings, statistics: Statistics) -> Result<Self> {
        let (deliveries, reports) = mpsc::unbounded_channel();
        let (properties, context) = (Properties::new(settings)?, Context::new(settings, &statistics)?);
        let shared = Arc::new(Shared { properties, context, deliveries, brokers: Default::default() });
        Ok(Self {
            created_at: Instant::now(),
            secrets: SecretWatch::new(settings),
            current: Some(Clients::new(&shared, 0, SendMode::Batched)?),
            shared,
            statistics,
            generation: 0,
            retired: None,
            pipeline: None,
            last_generation: 0,
            reports,
            received: Vec::new(),
            last_slow_acknowledgement: None,
        })
    }

    /// The partitioner, by librdkafka's name for it.
    pub(crate) fn partitioner(&self) -> &str {
        &self.shared.properties.partitioner
    }

    /// How long a record waits for a missing topic before it is refused.
    pub(crate) fn topic_wait(&self) -> Duration {
        self.shared.properties.topic_wait
    }

    pub(crate) fn can_pipeline(&self) -> bool {
        self.shared.properties.is_idempotent()
    }

    /// The outcome comes through [`deliveries`](Self::deliveries), even if it is known at once.
    ///
    /// Only a broken pipeline is told at once, by `false`, since the key's next record must not follow.
    #[must_use]
    pub(crate) fn send(&mut self, outgoing: &Outgoing<'_>) -> bool {
        if outgoing.mode == SendMode::Pipelined {
            self.pipeline = self.pipeline.take().or_else(|| {
                self.last_generation += 1;
                Clients::new(&self.shared, self.last_generation, SendMode::Pipelined).ok()
            });
            self.pipeline.take_if(|pipeline| pipeline.send(outgoing).is_err());
            return self.pipeline.is_some();
        }
        let unavailable = |error: Error| SendError::Unavailable(RetriableError::Other(error.to_string()));
        if let Err(error) = self.current().map_err(unavailable).and_then(|clients| clients.send(outgoing)) {
            self.shared.deliveries.send((self.generation, Delivery { tag: outgoing.tag, result: Err(error) })).ok();
        }
        true
    }

    /// No pipelined record that is in flight will be reported.
    pub(crate) fn drop_pipeline(&mut self) {
        self.pipeline = None;
    }

    /// Whether a broker says that the topic does not exist.
    pub(crate) fn lacks_topic(&self, topic: &str) -> impl Future<Output = bool> + use<> {
        let asking = self.current.as_ref().map(|clients| clients.lacks_topic(topic.to_owned()));
        async { OptionFuture::from(asking).await == Some(true) }
    }

    fn current(&mut self) -> Result<&mut Clients> {
        match &mut self.current {
            Some(clients) => Ok(clients),
            missing => Ok(missing.insert(Clients::new(&self.shared, self.generation, SendMode::Batched)?)),
        }
    }

    /// Waits until a client reports, which may add nothing to `into`. Safe to cancel.
    pub(crate) async fn deliveries(&mut self, into: &mut Vec<Delivery>) {
        self.reports.recv_many(&mut self.received, usize::MAX).await;
        self.pass_on(into);
    }

    fn pass_on(&mut self, into: &mut Vec<Delivery>) {
        let now = Instant::now();
        for (generation, mut delivery) in self.received.drain(..) {
            if let Err(error) = &mut delivery.result
                && self.pipeline.take_if(|pipeline| pipeline.generation == generation).is_some()
            {
                tracing::debug!("a pipelined record has failed: {error:?}");
                *error = SendError::PipelineBroken;
                into.push(delivery);
                continue;
            }
            let mut all = self.current.iter_mut().chain(&mut self.retired).chain(&mut self.pipeline);
            match all.find(|clients| clients.generation == generation) {
                Some(clients) => {
                    let waited = clients.unanswered.reported(delivery.tag, delivery.result.is_ok(), now);
                    match &mut delivery.result {
                        Ok(_) if waited >= SLOW_ACKNOWLEDGEMENT => self.last_slow_acknowledgement = Some(now),
                        // After a fatal error, a record's own error says only that it was purged.
                        Err(SendError::Unavailable(cause @ RetriableError::Other(_))) => {
                            clients.fatal_error().into_iter().for_each(|fatal| *cause = fatal);
                        }
                        _ => {}
                    }
                }
                // The record was reported as unanswered when its clients were given up.
                None if generation != self.generation => continue,
                None => {}
            }
            into.push(delivery);
        }
    }

    /// Gives up on the records that Kafka has left unanswered for too long. Call it several times a second.
    pub(crate) fn expire_overdue(&mut self, into: &mut Vec<Delivery>) {
        let (timeouts, now) = (self.shared.properties.timeouts, Instant::now());
        self.take_reports(into);
        let is_overdue = |old: &mut Clients| old.unanswered.is_overdue(timeouts, old.throttled_until(), now);
        if let Some(pipeline) = self.pipeline.take_if(is_overdue) {
            let first = pipeline.unanswered.into_tags().into_iter().next();
            into.extend(first.map(|tag| Delivery { tag, result: Err(SendError::PipelineBroken) }));
        }
        if self.shared.properties.has_message_timeout {
            return;
        }
        let is_finished = |old: &mut Clients| old.unanswered.is_finished(timeouts, old.throttled_until(), now);
        if let Some(old) = self.retired.take_if(is_finished) {
            give_up(old, &RetriableError::NoAnswer, into);
        }
        if self.retired.is_none()
            && let Some(mut old) = self.current.take_if(is_overdue)
        {
            tracing::debug!("replacing the Kafka producer, which has left a record unanswered");
            old.retire(now);
            self.retired = Some(old);
            self.start_next_generation();
        }
    }

    /// Replaces the clients if they have had a fatal error.
    pub(crate) fn recover(&mut self, into: &mut Vec<Delivery>) {
        let Some(cause) = self.current.as_ref().and_then(Clients::fatal_error) else { return };
        tracing::debug!("replacing the Kafka producer after a fatal error: {cause}");
        self.take_reports(into);
        self.current.take().into_iter().for_each(|broken| give_up(broken, &cause, into));
        self.start_next_generation();
    }

    /// Replaces the clients if their secrets have changed. Busy ones are left alone: if their old secrets fail, their
    /// records time out. After `true` the caller must break the pipelines, whose client still has the old secrets.
    #[must_use]
    pub(crate) fn renew_secrets(&mut self) -> bool {
        let generation = self.last_generation + 1;
        if self.current.iter().chain(&self.pipeline).all(|clients| clients.unanswered.is_empty())
            && let Some(clients) = self.secrets.renew(|| Clients::new(&self.shared, generation, SendMode::Batched))
        {
            (self.current, self.generation, self.last_generation) = (Some(clients), generation, generation);
            return true;
        }
        false
    }

    fn take_reports(&mut self, into: &mut Vec<Delivery>) {
        self.received.extend(std::iter::from_fn(|| self.reports.try_recv().ok()));
        self.pass_on(into);
    }

    fn start_next_generation(&mut self) {
        self.last_generation += 1;
        self.generation = self.last_generation;
        // After an error, the next record tries again and reports it.
        self.current().ok();
    }

    /// The end of the latest pause that a broker's quota has imposed.
    pub(crate) fn throttled_until(&self) -> Option<Instant> {
        self.current.iter().chain(&self.retired).chain(&self.pipeline).filter_map(Clients::throttled_until).max()
    }

    /// When a broker last sent anything, such as the metadata that an idle client asks for.
    pub(crate) fn last_heard(&self) -> Option<Instant> {
        lock(&self.shared.brokers).last_heard
    }

    /// When the queue last moved in which this topic's records may be waiting their turn.
    pub(crate) fn queue_moved_at(&self, topic: &str) -> Option<Instant> {
        self.last_slow_acknowledgement.filter(|_| self.leaderless_partition(topic).is_none())
    }

    fn leaderless_partition(&self, topic: &str) -> Option<i32> {
        lock(&self.shared.brokers).leaderless_partition(topic)
    }

    /// The cause and the remedy, for an operator.
    pub(crate) fn explain(&self, topic: &str, cause: &RetriableError, row: Option<i64>) -> Error {
        let known = (*cause == RetriableError::NoAnswer).then(|| self.explain_silence(topic)).flatten();
        let row = row.map_or(String::new(), |id| format!(" row {id}"));
        let message = format!("cannot publish{row} to `{topic}`: {}", known.unwrap_or_else(|| cause.to_string()));
        Error::new(ErrorKind::Unavailable, message).needing_operator(cause.needs_operator())
    }

    fn explain_silence(&self, topic: &str) -> Option<String> {
        if let Some(error) = self.statistics.error_since(self.last_heard().unwrap_or(self.created_at)) {
            return Some(error);
        }
        // librdkafka reports no error for a connection that is accepted, and then closed or ignored.
        if !lock(&self.shared.brokers).is_any_connected() {
            let brokers = self.shared.properties.config.get("bootstrap.servers").unwrap_or_default();
            return Some(client::unreachable(brokers, &"no broker answers"));
        }
        if let Some(partition) = self.leaderless_partition(topic) {
            return Some(format!(
                "partition {partition} has no leader that can be reached; start the brokers that hold its replicas, \
                 and check the network to them"
            ));
        }
        self.throttled_until().filter(|until| until.elapsed() < BLAME_THROTTLE_FOR).map(|_| {
            "Kafka throttles the relay; raise the quota (producer_byte_rate or request_percentage) of its user or \
             client id"
                .to_owned()
        })
    }
}

fn give_up(clients: Clients, cause: &RetriableError, into: &mut Vec<Delivery>) {
    let fail = |tag| Delivery { tag, result: Err(SendError::Unavailable(cause.clone())) };
    into.extend(clients.unanswered.into_tags().into_iter().map(fail));
}
