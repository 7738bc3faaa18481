//! Holds the librdkafka clients that a producer uses at one time, and replaces together: one that sends records in
//! batches and, when needed, one that sends each record alone. Each report carries their generation, so that a late
//! one from replaced clients can be told apart.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::client::OAuthToken;
use rdkafka::error::KafkaError;
use rdkafka::message::{DeliveryResult, Message, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer as _, ProducerContext, ThreadedProducer};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientConfig, ClientContext};
use tokio::sync::mpsc;

use super::brokers::{Brokers, Report};
use super::errors::{RetriableError, SendError, classify};
use super::properties::Properties;
use super::unanswered::Unanswered;
use super::{Delivery, Outgoing, SendMode, Tag};
use crate::Result;
use crate::kafka::client::{self, Context, Detached, common_callbacks};

const METADATA_TIMEOUT: Duration = Duration::from_secs(2);

/// Counts the replacements, so that a late report from an old client can be told apart.
pub(super) type Generation = u64;

/// What every generation has in common.
pub(super) struct Shared {
    pub properties: Properties,
    pub context: Context,
    pub deliveries: mpsc::UnboundedSender<(Generation, Delivery)>,
    pub brokers: Mutex<Brokers>,
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Dropping them discards the records that they have not sent.
pub(super) struct Clients {
    pub generation: Generation,
    pub unanswered: Unanswered,
    bulk: Detached<ThreadedProducer<Reporter>>,
    single: Option<Detached<ThreadedProducer<Reporter>>>,
    state: ClientState,
}

impl Clients {
    pub(super) fn new(shared: &Arc<Shared>, generation: Generation, mode: SendMode) -> Result<Self> {
        let state =
            ClientState { shared: shared.clone(), mode, throttled_until: Arc::default(), is_retired: Arc::default() };
        let config = match mode {
            SendMode::Pipelined => &shared.properties.for_pipelines(),
            SendMode::Batched | SendMode::Alone => &shared.properties.config,
        };
        let bulk = create(config, generation, state.clone())?;
        Ok(Self { generation, unanswered: Unanswered::default(), bulk, single: None, state })
    }

    pub(super) fn send(&mut self, outgoing: &Outgoing<'_>) -> Result<(), SendError> {
        self.unanswered.sent(outgoing.tag, Instant::now());
        let producer = if outgoing.mode == SendMode::Alone { self.single()? } else { &*self.bulk };
        let own = outgoing.headers.iter().map(|header| (header.name(), header.value()));
        let more = outgoing.more_headers.iter().filter_map(|&(name, text)| Some((name, Some(text?.as_bytes()))));
        let empty = OwnedHeaders::new_with_capacity(outgoing.headers.len() + outgoing.more_headers.len());
        let headers =
            own.chain(more).fold(empty, |all, (key, value)| all.insert(rdkafka::message::Header { key, value }));
        let mut record = BaseRecord::with_opaque_to(outgoing.topic, Box::new(outgoing.tag)).headers(headers);
        (record.key, record.payload) = (outgoing.key, outgoing.payload);
        producer.send(record).map_err(|(error, _)| classify(&error, true))
    }

    fn single(&mut self) -> Result<&ThreadedProducer<Reporter>, SendError> {
        let single = match self.single.take() {
            Some(single) => single,
            None => {
                let config = self.state.shared.properties.for_single_records();
                create(&config, self.generation, ClientState { mode: SendMode::Alone, ..self.state.clone() })
                    .map_err(|error| SendError::Unavailable(RetriableError::Other(error.to_string())))?
            }
        };
        Ok(self.single.insert(single))
    }

    /// Asks a broker. `false` may also mean that none has answered.
    pub(super) fn lacks_topic(&self, topic: String) -> impl Future<Output = bool> + use<> {
        let producer = Detached::new(ThreadedProducer::clone(&self.bulk));
        let ask = move || {
            let metadata = producer.client().fetch_metadata(Some(&topic), METADATA_TIMEOUT).ok()?;
            Some(metadata.topics().first()?.error()? == RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
        };
        async { matches!(client::on_own_thread(ask).await, Ok(Some(true))) }
    }

    /// After a fatal error nothing more is sent, and new clients are needed.
    pub(super) fn fatal_error(&self) -> Option<RetriableError> {
        self.bulk.client().fatal_error().map(RetriableError::from_fatal_error)
    }

    pub(super) fn throttled_until(&self) -> Option<Instant> {
        *lock(&self.state.throttled_until)
    }

    pub(super) fn retire(&mut self, now: Instant) {
        self.unanswered.retire(now);
        self.state.is_retired.store(true, Ordering::Relaxed);
    }
}

fn create(
    config: &ClientConfig,
    generation: Generation,
    context: ClientState,
) -> Result<Detached<ThreadedProducer<Reporter>>> {
    client::create(config, Reporter { generation, context }).map(Detached::new)
}

/// Stands in for the common [`Context`], to read more of the statistics than it does.
#[derive(Clone)]
struct ClientState {
    shared: Arc<Shared>,
    mode: SendMode,
    throttled_until: Arc<Mutex<Option<Instant>>>,
    is_retired: Arc<AtomicBool>,
}

impl ClientState {
    fn note_statistics(&self, json: &[u8]) {
        // The probes and the alerts follow one client.
        if self.mode == SendMode::Batched && !self.is_retired.load(Ordering::Relaxed) {
            self.shared.context.note_statistics(json);
        }
        match serde_json::from_slice::<Report>(json) {
            Ok(report) => {
                lock(&self.shared.brokers).update(&report, Instant::now());
                report.throttle().into_iter().for_each(|pause| self.note_throttle(pause));
            }
            Err(error) => tracing::debug!("cannot read librdkafka's statistics: {error}"),
        }
    }

    /// A throttle belongs to a connection, and ends when librdkafka gives that up.
    fn note_throttle(&self, pause: Duration) {
        let mut until = lock(&self.throttled_until);
        *until = until.max(Some(Instant::now() + pause.min(self.shared.properties.socket_timeout)));
    }

    fn token(&self) -> Result<OAuthToken, Box<dyn std::error::Error>> {
        self.shared.context.token()
    }
}

struct Reporter {
    generation: Generation,
    context: ClientState,
}

impl ClientContext for Reporter {
    common_callbacks!();

    fn error(&self, error: KafkaError, reason: &str) {
        self.context.shared.context.error(&error, reason);
    }
}

impl ProducerContext for Reporter {
    type DeliveryOpaque = Box<Tag>;

    fn delivery(&self, result: &DeliveryResult<'_>, tag: Box<Tag>) {
        let result = match result {
            Ok(message) => Ok((message.partition(), message.offset())),
            Err((error, _)) => Err(classify(error, self.context.mode == SendMode::Alone)),
        };
        self.context.shared.deliveries.send((self.generation, Delivery { tag: *tag, result })).ok();
    }
}
