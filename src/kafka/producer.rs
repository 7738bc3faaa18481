use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{DeliveryResult, Message, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer as _, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};
use tokio::sync::mpsc;

use super::client::{self, Context, Detached, common_callbacks};
use super::statistics::{self, Statistics};
use crate::{Header, Result, Settings};

/// Room for what the relay and Kafka add to a row's own bytes.
const RECORD_OVERHEAD_BYTES: u32 = 4096;

pub(crate) struct Outgoing<'a> {
    pub tag: i64,
    pub topic: &'a str,
    pub key: Option<&'a [u8]>,
    pub payload: Option<&'a [u8]>,
    pub headers: &'a [Header],
    /// Follow `headers`. One with no text is left out.
    pub more_headers: [(&'a str, Option<&'a str>); 3],
    /// Send it in a batch of its own, so that a refusal can only be about this record.
    pub alone: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum SendError {
    /// Kafka will not take this record.
    Refused(String),
    /// Kafka refused a batch, and every record in it got the error.
    BatchRefused,
    /// Nothing is known against the record, and it may even have been stored.
    Unavailable(String),
}

pub(crate) struct Delivery {
    pub tag: i64,
    /// The partition and the offset.
    pub result: Result<(i32, i64), SendError>,
}

/// Sends records and reports on each once, unless it breaks.
pub(crate) struct Producer {
    bulk: Detached<ThreadedProducer<Reporter>>,
    single: Option<Detached<ThreadedProducer<Reporter>>>,
    config: ClientConfig,
    reporter: Reporter,
    deliveries: mpsc::UnboundedReceiver<Delivery>,
}

impl Producer {
    pub(crate) fn new(settings: &Settings, statistics: &Statistics) -> Result<Self> {
        let max_bytes = (settings.0.outbox.batch_bytes + RECORD_OVERHEAD_BYTES).to_string();
        let defaults = [
            ("enable.idempotence", "true"),
            ("acks", "all"),
            statistics::INTERVAL,
            // Java's partitioner, so that other producers put a key where we do.
            ("partitioner", "murmur2_random"),
            // A key waits for each acknowledgement, and would pay any linger every time.
            ("linger.ms", "0"),
            // Also bounds how long a silent connection is trusted.
            ("message.timeout.ms", "15000"),
            // How long a missing topic is waited for before its rows are refused.
            ("topic.metadata.propagation.max.ms", "3000"),
            // The topic's limit decides, and the relay's window bounds the queue.
            ("message.max.bytes", &max_bytes),
            ("queue.buffering.max.messages", "0"),
        ];
        let config = client::config(settings, &defaults, &settings.0.kafka.producer)?;
        let (sender, deliveries) = mpsc::unbounded_channel();
        let reporter = Reporter { deliveries: sender, alone: false, context: Context::new(settings, statistics)? };
        Ok(Self { bulk: create(&config, reporter.clone())?, single: None, config, reporter, deliveries })
    }

    /// The outcome comes through [`deliveries`](Self::deliveries), even if it is known at once.
    pub(crate) fn send(&mut self, outgoing: &Outgoing<'_>) {
        if let Err(error) = self.try_send(outgoing) {
            self.reporter.deliveries.send(Delivery { tag: outgoing.tag, result: Err(error) }).ok();
        }
    }

    fn try_send(&mut self, outgoing: &Outgoing<'_>) -> Result<(), SendError> {
        let producer = if outgoing.alone { self.single()? } else { &*self.bulk };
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
                // With idempotence, each refusal would stall the other records of its partition.
                let mut config = self.config.clone();
                config
                    .set("batch.num.messages", "1")
                    .set("enable.idempotence", "false")
                    .remove("enable.gapless.guarantee")
                    .remove(statistics::INTERVAL.0);
                let reporter = Reporter { alone: true, ..self.reporter.clone() };
                create(&config, reporter).map_err(|error| SendError::Unavailable(error.to_string()))?
            }
        };
        Ok(self.single.insert(single))
    }

    /// Waits for at least one report. Safe to cancel.
    pub(crate) async fn deliveries(&mut self, into: &mut Vec<Delivery>) {
        self.deliveries.recv_many(into, usize::MAX).await;
    }

    /// After a fatal error nothing more is sent or reported, and a new producer is needed.
    pub(crate) fn fatal_error(&self) -> Option<String> {
        self.bulk.client().fatal_error().map(|(_, reason)| reason)
    }
}

fn create(config: &ClientConfig, reporter: Reporter) -> Result<Detached<ThreadedProducer<Reporter>>> {
    config.create_with_context(reporter).map(Detached::new).map_err(client::creation_error)
}

#[derive(Clone)]
struct Reporter {
    deliveries: mpsc::UnboundedSender<Delivery>,
    alone: bool,
    context: Context,
}

impl ClientContext for Reporter {
    common_callbacks!();

    fn error(&self, error: KafkaError, reason: &str) {
        self.context.error(&error, reason);
    }
}

impl ProducerContext for Reporter {
    type DeliveryOpaque = Box<i64>;

    fn delivery(&self, result: &DeliveryResult<'_>, tag: Box<i64>) {
        let result = match result {
            Ok(message) => Ok((message.partition(), message.offset())),
            Err((error, _)) => Err(classify(error, self.alone)),
        };
        self.deliveries.send(Delivery { tag: *tag, result }).ok();
    }
}

/// Only errors that are known to be about the record or its topic count against it.
fn classify(error: &KafkaError, alone: bool) -> SendError {
    use RDKafkaErrorCode::*;
    match error.rdkafka_error_code() {
        Some(UnknownTopic | UnknownTopicOrPartition) => SendError::Refused("the topic does not exist".to_owned()),
        Some(code @ (InvalidTopic | TopicAuthorizationFailed)) => SendError::Refused(code.to_string()),
        Some(
            code @ (MessageSizeTooLarge | MessageBatchTooLarge | InvalidMessageSize | InvalidRecord | PolicyViolation),
        ) => {
            if alone {
                SendError::Refused(code.to_string())
            } else {
                SendError::BatchRefused
            }
        }
        _ => SendError::Unavailable(error.to_string()),
    }
}
