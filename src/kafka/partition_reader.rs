//! Reads a range of offsets from one partition, on a thread of its own and outside any group. A batch that cannot be
//! unpacked is reported offset by offset, and never skipped in silence.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};
use tokio::sync::mpsc;

use super::Statistics;
use super::client::{self, Context, common_callbacks};
use super::member::limit_batches;
use super::record::{Fetched, from_message};
use crate::model::position::Partition;
use crate::{Error, ErrorKind, Record, Result, Settings};

const POLL_TIMEOUT: Duration = Duration::from_millis(100);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);
/// Records cross to the caller's thread in chunks of this many bytes, or when no more are at hand.
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub(crate) enum FetchMode {
    /// For speed, until a batch is too large for that. The client unpacks a whole fetch at once.
    InBulk,
    /// For bounded memory: one of the producers' batches at a time, and two at once at most.
    BatchByBatch,
}

/// Dropping it ends its thread.
pub(crate) struct PartitionReader {
    buffered: VecDeque<Fetched>,
    /// The thread reads only when it is asked to, so that no large record waits in between.
    ask: std::sync::mpsc::Sender<()>,
    has_asked: bool,
    chunks: mpsc::Receiver<Result<Vec<Fetched>>>,
}

struct Listener {
    context: Context,
    /// The first offset of the last batch that could not be unpacked.
    failed_batch: AtomicI64,
}

impl ClientContext for Listener {
    common_callbacks!();

    fn error(&self, error: KafkaError, reason: &str) {
        let offset = reason.split_once(" of message at ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        self.failed_batch.store(offset.unwrap_or(0), Ordering::Relaxed);
        self.context.note_error(&error, reason);
    }
}

impl ConsumerContext for Listener {}

/// The part of a reader that lives on its thread.
struct RangeFetcher {
    client: BaseConsumer<Listener>,
    statistics: Statistics,
    partition: Partition,
    /// The offsets that are still to read.
    offsets: Range<i64>,
    /// For the client that takes over from one that fetches in bulk.
    fallback: Option<ClientConfig>,
}

impl PartitionReader {
    /// It ends at the end of `offsets` or of the log, whichever comes first.
    pub(crate) fn start(
        settings: &Settings,
        group: &str,
        partition: &Partition,
        offsets: Range<i64>,
        fetching: FetchMode,
    ) -> Result<Self> {
        let mut batch_by_batch = client::non_member_config(settings, group)?;
        batch_by_batch.set("enable.partition.eof", "true").set("auto.offset.reset", "error");
        batch_by_batch
            .set("fetch.wait.max.ms", "10")
            .set("fetch.queue.backoff.ms", "1")
            .set("fetch.error.backoff.ms", "10");
        let mut bulk = batch_by_batch.clone();
        limit_batches(bulk.set("queued.min.messages", "20000").set("queued.max.messages.kbytes", "4096"));
        // A broker sends the first batch whatever the limits are. These are the lowest that the client takes.
        batch_by_batch.set("queued.min.messages", "1").set("max.partition.fetch.bytes", "1");
        batch_by_batch.set("message.max.bytes", "1000").set("fetch.max.bytes", "1000");
        let (config, fallback) = match fetching {
            FetchMode::InBulk => (bulk, Some(batch_by_batch)),
            FetchMode::BatchByBatch => (batch_by_batch, None),
        };
        let statistics = Statistics::default();
        let context = Context::new(settings, &statistics)?;
        let ((ask, asked), (send, chunks)) = (std::sync::mpsc::channel(), mpsc::channel(1));
        let partition = partition.clone();
        let read = move || {
            let fetcher = RangeFetcher { client: create(&config, context)?, statistics, partition, offsets, fallback };
            fetcher.assign()?;
            Ok(fetcher)
        };
        let serve = move || {
            let mut fetcher = match read() {
                Ok(fetcher) => fetcher,
                Err(error) => return drop(send.blocking_send(Err(error))),
            };
            while !fetcher.offsets.is_empty()
                && asked.recv().is_ok()
                && send.blocking_send(fetcher.next_chunk()).is_ok()
            {}
            // Closing the client may take a while, which the caller must not wait for.
            drop(send);
        };
        let spawned = std::thread::Builder::new().name("oncebox-read".into()).spawn(serve);
        spawned.map_err(|error| Error::new(ErrorKind::Unavailable, format!("cannot start a thread: {error}")))?;
        Ok(Self { buffered: VecDeque::new(), ask, has_asked: false, chunks })
    }

    /// `None` is the end. Safe to cancel.
    pub(crate) async fn next(&mut self) -> Result<Option<Fetched>> {
        while self.buffered.is_empty() {
            if !std::mem::replace(&mut self.has_asked, true) {
                self.ask.send(()).ok();
            }
            let Some(chunk) = self.chunks.recv().await else { return Ok(None) };
            self.has_asked = false;
            self.buffered = chunk?.into();
        }
        Ok(self.buffered.pop_front())
    }
}

fn create(config: &ClientConfig, context: Context) -> Result<BaseConsumer<Listener>> {
    client::create(config, Listener { context, failed_batch: AtomicI64::new(0) })
}

impl RangeFetcher {
    fn assign(&self) -> Result<()> {
        let (mut list, Partition { topic, number }) = (TopicPartitionList::new(), &self.partition);
        let assigned = list.add_partition_offset(topic, *number, Offset::Offset(self.offsets.start));
        assigned.and_then(|()| self.client.assign(&list)).map_err(|error| self.failure(&error, Instant::now()))
    }

    fn fall_back(&mut self) -> Result<()> {
        let Some(config) = self.fallback.take() else { return Ok(()) };
        self.client = create(&config, self.client.context().context.clone())?;
        self.assign()
    }

    fn next_chunk(&mut self) -> Result<Vec<Fetched>> {
        use RDKafkaErrorCode::*;
        let (mut chunk, mut bytes, began) = (Vec::new(), 0, Instant::now());
        while bytes < CHUNK_BYTES && !self.offsets.is_empty() {
            match self.client.poll(if chunk.is_empty() { POLL_TIMEOUT } else { Duration::ZERO }) {
                Some(Ok(message)) => {
                    if message.offset() < self.offsets.end {
                        let record = from_message(&message);
                        bytes += size_of::<Record>() + record.size();
                        chunk.push(Fetched::Record(record));
                    }
                    self.offsets.start = message.offset() + 1;
                }
                Some(Err(KafkaError::PartitionEOF(_))) => self.offsets.start = self.offsets.end,
                Some(Err(error)) => match error.rdkafka_error_code() {
                    Some(BadCompression | NotImplemented | BadMessage) if self.fallback.is_some() => {
                        self.fall_back()?;
                    }
                    Some(BadCompression | NotImplemented) => {
                        let offset = self.offsets.start.max(self.client.context().failed_batch.load(Ordering::Relaxed));
                        chunk.extend(
                            (offset < self.offsets.end).then(|| Fetched::unreadable(&self.partition, offset, &error)),
                        );
                        // A batch's length is inside it, so the next offset may fail in the same way.
                        self.offsets.start = offset + 1;
                        self.assign()?;
                        break;
                    }
                    Some(AutoOffsetReset | TopicAuthorizationFailed) => {
                        return Err(self.failure(&error, began));
                    }
                    // librdkafka recovers from the rest.
                    _ if began.elapsed() < ANSWER_TIMEOUT => {}
                    _ => return Err(self.failure(&error, began)),
                },
                None if !chunk.is_empty() => break,
                None if began.elapsed() < ANSWER_TIMEOUT => {}
                None => return Err(self.failure(&format_args!("no answer within {ANSWER_TIMEOUT:?}"), began)),
            }
        }
        Ok(chunk)
    }

    fn failure(&self, error: &dyn std::fmt::Display, since: Instant) -> Error {
        let (Partition { topic, number }, offset) = (&self.partition, self.offsets.start);
        let cause = self.statistics.error_since(since).unwrap_or_else(|| error.to_string());
        Error::new(
            ErrorKind::Unavailable,
            format!("cannot read offset {offset} of partition {number} of `{topic}`: {cause}"),
        )
    }
}
