//! Creates the client that is a member of a consumer group, and passes on what its callbacks report. A newly assigned
//! partition stays paused until it is started, because the database has a say in where it starts.

use std::time::Duration;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance, StreamConsumer};
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};
use tokio::sync::mpsc;

use super::client::{self, Context, common_callbacks};
use super::client_log::{self, Notice};
use super::offsets_client::partition;
use super::statistics::{self, Statistics};
use crate::model::position::Partition;
use crate::{Result, Settings};

/// A fetch may hold many batches, and the client unpacks them all at once. It leaves a zstd batch
/// that unpacks to more than this for a reader that takes one at a time.
const BULK_BATCH_BYTES: u64 = 16 << 20;
/// librdkafka's default for `fetch.max.bytes`.
const USUAL_FETCH_BYTES: u64 = 50 << 20;

pub(super) type Member = StreamConsumer<Listener>;

pub(super) enum Callback {
    Assigned(Vec<Partition>),
    Revoked(Vec<Partition>),
    Logged(Notice),
}

pub(super) fn create(
    settings: &Settings,
    group: &str,
    topics: &[&str],
    statistics: &Statistics,
) -> Result<(Member, mpsc::UnboundedReceiver<Callback>)> {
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
    let mut config = client::config(settings, &defaults, &settings.0.kafka.consumer)?;
    limit_batches(&mut config);
    client_log::enable(&mut config);
    let (sender, callbacks) = mpsc::unbounded_channel();
    let listener = Listener { callbacks: sender, context: Context::new(settings, statistics)? };
    let member: Member = client::create(&config, listener)?;
    // The client pauses only partitions of a topic that it has a handle for. This seek fails, and leaves one.
    for topic in topics {
        member.seek(topic, 0, Offset::Offset(0), Duration::ZERO).ok();
    }
    Ok((member, callbacks))
}

/// The same property limits a response, so it must stay above the fetch size that the user's properties give.
pub(super) fn limit_batches(config: &mut ClientConfig) {
    let number = |name| config.get(name).and_then(|value| value.trim().parse::<u64>().ok());
    let prefetch = number("queued.max.messages.kbytes").unwrap_or(0).saturating_mul(1024).min(USUAL_FETCH_BYTES);
    let fetch = number("fetch.max.bytes").unwrap_or(prefetch.max(number("message.max.bytes").unwrap_or(0)));
    let limit = BULK_BATCH_BYTES.max(fetch.saturating_add(512));
    let limit = number("receive.message.max.bytes").map_or(limit, |users| users.min(limit));
    config.set("receive.message.max.bytes", limit.to_string());
}

pub(super) struct Listener {
    callbacks: mpsc::UnboundedSender<Callback>,
    context: Context,
}

impl ClientContext for Listener {
    common_callbacks!(without log);

    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        client::log(level, facility, line);
        if let Some(notice) = client_log::read(level, facility, line) {
            self.callbacks.send(Callback::Logged(notice)).ok();
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.context.error(&error, reason);
    }
}

impl ConsumerContext for Listener {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let partitions = |list: &TopicPartitionList| list.elements().iter().map(partition).collect();
        let callback = match rebalance {
            Rebalance::Assign(list) => {
                // The database has a say in where to start, so a seek follows, and nothing is fetched before it.
                // The offset must be a number: the client would look up any other, and the late answer would
                // undo that seek.
                for mut element in list.elements() {
                    element.set_offset(Offset::Offset(0)).ok();
                }
                consumer.pause(list).ok();
                Callback::Assigned(partitions(list))
            }
            Rebalance::Revoke(list) => Callback::Revoked(partitions(list)),
            // rdkafka gives up the whole assignment after this.
            Rebalance::Error(_) => {
                Callback::Revoked(consumer.assignment().as_ref().map(partitions).unwrap_or_default())
            }
        };
        self.callbacks.send(callback).ok();
    }
}
