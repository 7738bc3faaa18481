use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance, StreamConsumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, Headers, Message};
use rdkafka::{ClientContext, Offset, TopicPartitionList};
use tokio::sync::mpsc;

use super::client::{self, Context, Detached, common_callbacks};
use super::statistics::{self, Statistics};
use crate::{Error, ErrorKind, Header, Record, Result, Settings};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Partition {
    pub topic: Arc<str>,
    pub number: i32,
}

pub(crate) enum Event {
    /// These partitions start unpaused, at their committed offsets.
    Assigned(Vec<Partition>),
    Revoked(Vec<Partition>),
    Record(Record),
}

/// A member of a consumer group. It commits only the offsets that it is told are finished.
pub(crate) struct Subscription {
    consumer: Detached<StreamConsumer<Listener>>,
    rebalances: mpsc::UnboundedReceiver<Event>,
    pending: VecDeque<Event>,
}

impl Subscription {
    pub(crate) fn new(settings: &Settings, group: &str, topics: &[&str], statistics: &Statistics) -> Result<Self> {
        let defaults = [
            ("group.id", group),
            statistics::INTERVAL,
            ("auto.offset.reset", "earliest"),
            ("enable.auto.offset.store", "false"),
            ("enable.auto.commit", "true"),
            ("auto.commit.interval.ms", "1000"),
            // A small prefetch bounds memory, and is topped up without delay.
            ("queued.min.messages", "10000"),
            ("queued.max.messages.kbytes", "4096"),
            ("max.partition.fetch.bytes", "262144"),
            ("fetch.queue.backoff.ms", "10"),
            // A resumed retry partition waits for the fetch that is under way.
            ("fetch.wait.max.ms", "200"),
            // How long a silent connection is trusted.
            ("socket.timeout.ms", "15000"),
        ];
        let (sender, rebalances) = mpsc::unbounded_channel();
        let listener = Listener { rebalances: sender, context: Context::new(settings, statistics)? };
        let config = client::config(settings, &defaults, &settings.0.kafka.consumer)?;
        let consumer: Detached<StreamConsumer<_>> =
            Detached::new(config.create_with_context(listener).map_err(client::creation_error)?);
        consumer.subscribe(topics).map_err(fatal)?;
        Ok(Self { consumer, rebalances, pending: VecDeque::new() })
    }

    /// Polls Kafka. Events come in the order in which they happened. Safe to cancel.
    pub(crate) async fn next(&mut self) -> Result<Event> {
        loop {
            if let Some(event) = self.ready() {
                return Ok(event);
            }
            let polled = tokio::select! {
                biased;
                Some(event) = self.rebalances.recv() => return Ok(event),
                polled = self.consumer.recv() => polled,
            };
            match polled {
                // The same poll may have run a rebalance first.
                Ok(message) => self.pending.push_back(Event::Record(record(&message))),
                Err(error @ KafkaError::MessageConsumptionFatal(_)) => return Err(fatal(error)),
                // librdkafka recovers from the rest, and the listener has logged them.
                Err(_) => tokio::task::yield_now().await,
            }
        }
    }

    /// An event that has happened already. Handle all of these before touching a partition.
    pub(crate) fn ready(&mut self) -> Option<Event> {
        self.rebalances.try_recv().ok().or_else(|| self.pending.pop_front())
    }

    /// Lets the group's position move to `next_offset`: soon, and before the partition is given up.
    pub(crate) fn finish_before(&self, partition: &Partition, next_offset: i64) {
        let mut offsets = TopicPartitionList::with_capacity(1);
        let stored = offsets
            .add_partition_offset(&partition.topic, partition.number, Offset::Offset(next_offset))
            .and_then(|()| self.consumer.store_offsets(&offsets));
        if let Err(error) = stored {
            tracing::debug!("the offset of {partition:?} is not stored, so its records may come again: {error}");
        }
    }

    pub(crate) fn set_paused(&self, partition: &Partition, paused: bool) -> Result<()> {
        let mut list = TopicPartitionList::with_capacity(1);
        list.add_partition(&partition.topic, partition.number);
        if paused { self.consumer.pause(&list) } else { self.consumer.resume(&list) }.map_err(fatal)
    }

    /// Commits and leaves the group. If this is cancelled, closing goes on in the background.
    pub(crate) async fn close(self) {
        self.consumer.close().await;
    }
}

fn fatal(error: KafkaError) -> Error {
    Error::new(ErrorKind::Fatal, format!("the Kafka consumer stopped: {error}")).caused_by(error)
}

fn record(message: &BorrowedMessage<'_>) -> Record {
    let mut headers = Vec::new();
    if let Some(all) = message.headers() {
        for index in 0..all.count() {
            // rdkafka panics on a name that is not UTF-8, and has no safe way to read it.
            match catch_unwind(AssertUnwindSafe(|| all.get(index))) {
                Ok(header) => {
                    headers.push(Header { name: header.key.to_owned(), value: header.value.map(<[u8]>::to_vec) })
                }
                Err(_) => tracing::warn!(
                    topic = message.topic(),
                    offset = message.offset(),
                    "dropped a header whose name is not UTF-8"
                ),
            }
        }
    }
    Record {
        topic: message.topic().to_owned(),
        partition: message.partition(),
        offset: message.offset(),
        timestamp_ms: message.timestamp().to_millis(),
        key: message.key().map(<[u8]>::to_vec),
        payload: message.payload().map(<[u8]>::to_vec),
        headers,
    }
}

struct Listener {
    rebalances: mpsc::UnboundedSender<Event>,
    context: Context,
}

impl ClientContext for Listener {
    common_callbacks!();

    fn error(&self, error: KafkaError, reason: &str) {
        self.context.error(&error, reason);
    }
}

impl ConsumerContext for Listener {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let partitions = |list: &TopicPartitionList| {
            list.elements()
                .iter()
                .map(|element| Partition { topic: element.topic().into(), number: element.partition() })
                .collect()
        };
        let event = match rebalance {
            Rebalance::Assign(list) => Event::Assigned(partitions(list)),
            Rebalance::Revoke(list) => {
                // A pause would outlive the assignment, and stop the partition when it comes back.
                consumer.resume(list).ok();
                Event::Revoked(partitions(list))
            }
            // rdkafka gives up the whole assignment after this.
            Rebalance::Error(_) => Event::Revoked(consumer.assignment().as_ref().map(partitions).unwrap_or_default()),
        };
        self.rebalances.send(event).ok();
    }
}
