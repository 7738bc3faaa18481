//! This client asks Kafka where logs start and end, and reads or commits a group's offsets. It never joins the
//! group, so it causes no rebalance.
//!
//! The file also defines how a committed offset carries, in its metadata, the version of the position that the
//! database has stored.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::topic_partition_list::TopicPartitionListElem;
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::Statistics;
use super::client::{self, Context, Detached, common_callbacks};
use super::client_log::{self, Notice};
use crate::model::position::{Checkpoint, Committed, Log, Partition};
use crate::{Error, ErrorKind, Result, Settings};

const TIMEOUT: Duration = Duration::from_secs(5);
/// Starts the metadata of an offset that carries a checkpoint's version.
const CHECKPOINT_MARK: &str = "oncebox:";

/// Where a log counts as ending.
#[derive(Clone, Copy)]
pub(crate) enum End {
    /// After its last record, even if that belongs to a Kafka transaction which is still open.
    Written,
    /// Where a consumer must stop for now.
    Readable,
}

pub(crate) struct OffsetsClient {
    client: Detached<Arc<BaseConsumer<Listener>>>,
}

/// The partitions that Kafka answered for, and for each topic why any others are missing.
#[derive(Default)]
pub(crate) struct Logs {
    pub found: HashMap<Partition, Log>,
    pub errors: HashMap<Arc<str>, Arc<Error>>,
}

struct Listener {
    context: Context,
    statistics: Statistics,
    brokers: String,
    group: String,
    topic_ids: Mutex<HashMap<String, String>>,
    lines_logged: AtomicUsize,
}

impl ClientContext for Listener {
    common_callbacks!(without log);

    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        self.lines_logged.fetch_add(1, Ordering::Relaxed);
        if let Some(Notice::TopicId { topic, id }) = client_log::read(level, facility, line) {
            self.topic_ids.lock().unwrap_or_else(PoisonError::into_inner).insert(topic, id);
        }
    }

    /// Callers get the cause of a failure in their error, so nothing is logged twice.
    fn error(&self, error: KafkaError, reason: &str) {
        self.context.note_error(&error, reason);
    }
}

impl ConsumerContext for Listener {}

impl OffsetsClient {
    pub(crate) fn new(settings: &Settings, group: &str, end: End) -> Result<Self> {
        let mut config = client::non_member_config(settings, group)?;
        if let End::Written = end {
            config.set("isolation.level", "read_uncommitted");
        }
        client_log::enable(&mut config);
        let statistics = Statistics::default();
        let listener = Listener {
            context: Context::new(settings, &statistics)?,
            statistics,
            brokers: settings.kafka_brokers()?.to_owned(),
            group: group.to_owned(),
            topic_ids: Mutex::default(),
            lines_logged: AtomicUsize::new(0),
        };
        let client = client::create(&config, listener)?;
        Ok(Self { client: Detached::new(Arc::new(client)) })
    }

    /// A topic or a broker that does not answer costs only its own partitions.
    pub(crate) async fn logs(&self, topics: impl IntoIterator<Item = Arc<str>>) -> Result<Logs> {
        let topics: Vec<_> = topics.into_iter().collect();
        self.ask(move |client| {
            let mut logs = Logs::default();
            for topic in topics {
                if let Err(error) = add_logs(client, &topic, &mut logs.found)? {
                    logs.errors.insert(topic, Arc::new(error));
                }
            }
            Ok(logs)
        })
        .await
    }

    /// Every partition in order, or the error that hides one.
    pub(crate) async fn whole_topic(&self, topic: &str) -> Result<Vec<(Partition, Log)>> {
        let Logs { found, errors } = self.logs([topic.into()]).await?;
        if let Some(error) = errors.values().next() {
            return Err(error.copy());
        }
        let mut logs: Vec<_> = found.into_iter().collect();
        logs.sort_by_key(|(partition, _)| partition.number);
        Ok(logs)
    }

    pub(crate) async fn committed(&self, partitions: Vec<Partition>) -> Result<HashMap<Partition, Committed>> {
        if partitions.is_empty() {
            return Ok(HashMap::new());
        }
        self.ask(move |client| {
            let answers = client.committed_offsets(list(&partitions, Offset::Invalid)?, TIMEOUT)?;
            answers
                .elements()
                .iter()
                .map(|answer| answer.error().map(|()| (partition(answer), committed(answer))))
                .collect()
        })
        .await
    }

    /// Kafka takes it only while the group has no members.
    pub(crate) async fn commit(&self, offsets: Vec<(Partition, Committed)>) -> Result<()> {
        self.ask(move |client| {
            let mut list = TopicPartitionList::new();
            offsets.iter().try_for_each(|(partition, offset)| add_offset(&mut list, partition, *offset))?;
            client.commit(&list, CommitMode::Sync)
        })
        .await
    }

    /// The first offset at or after a time, in the partitions that have one.
    pub(crate) async fn offsets_at(
        &self,
        partitions: Vec<Partition>,
        epoch_ms: i64,
    ) -> Result<HashMap<Partition, i64>> {
        self.ask(move |client| offsets(client, &partitions, Offset::Offset(epoch_ms.max(0)))).await
    }

    pub(crate) async fn members(&self) -> Result<usize> {
        self.ask(|client| {
            let groups = client.fetch_group_list(Some(&client.context().group), TIMEOUT)?;
            // rdkafka makes a slice from a null pointer if a group has no members.
            let in_use = |state| !["Empty", "Dead", ""].contains(&state);
            Ok(groups.groups().iter().filter(|group| in_use(group.state())).map(|group| group.members().len()).sum())
        })
        .await
    }

    async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&BaseConsumer<Listener>) -> KafkaResult<T> + Send + 'static,
    ) -> Result<T> {
        let (client, began) = (Arc::clone(&self.client), Instant::now());
        let asking = client::on_own_thread(move || {
            serve_callbacks(&client);
            question(&client).map_err(|error| explain(&client, &error, began))
        });
        asking.await.map_err(|error| Error::new(ErrorKind::Unavailable, format!("cannot ask Kafka: {error}")))?
    }
}

/// A poll ends at each log line, with the same answer as for an empty queue.
fn serve_callbacks(client: &BaseConsumer<Listener>) {
    let mut idle_polls = 0;
    while idle_polls < 2 {
        let lines = client.context().lines_logged.load(Ordering::Relaxed);
        let was_idle =
            client.poll(Duration::ZERO).is_none() && client.context().lines_logged.load(Ordering::Relaxed) == lines;
        idle_polls = if was_idle { idle_polls + 1 } else { 0 };
    }
}

/// The outer error means that Kafka does not answer at all.
fn add_logs(
    client: &BaseConsumer<Listener>,
    topic: &Arc<str>,
    logs: &mut HashMap<Partition, Log>,
) -> KafkaResult<Result<()>> {
    let (began, metadata) = (Instant::now(), client.fetch_metadata(Some(topic), TIMEOUT)?);
    let mut by_leader = HashMap::<_, Vec<_>>::new();
    for described in metadata.topics() {
        if let Some(code) = described.error() {
            return Ok(Err(topic_error(topic, code.into())));
        }
        for one in described.partitions() {
            by_leader.entry(one.leader()).or_default().push(Partition { topic: topic.clone(), number: one.id() });
        }
    }
    serve_callbacks(client);
    let topic_id = client.context().topic_ids.lock().unwrap_or_else(PoisonError::into_inner).get(&**topic).cloned();
    let mut outcome = Ok(());
    for (leader, partitions) in by_leader {
        if leader < 0 {
            let message = format!("partition {} of `{topic}` has no leader: start its brokers", partitions[0].number);
            outcome = Err(Error::new(ErrorKind::Unavailable, message));
            continue;
        }
        let firsts = offsets(client, &partitions, Offset::Beginning);
        match firsts.and_then(|firsts| Ok((firsts, offsets(client, &partitions, Offset::End)?))) {
            Ok((firsts, ends)) => logs.extend(firsts.into_iter().filter_map(|(partition, first)| {
                let offsets = first..*ends.get(&partition)?.max(&first);
                Some((partition, Log { offsets, topic_id: topic_id.clone() }))
            })),
            Err(error) => outcome = Err(explain(client, &error, began)),
        }
    }
    Ok(outcome)
}

/// Kafka takes `Beginning` and `End` in place of a time.
fn offsets(
    client: &BaseConsumer<Listener>,
    partitions: &[Partition],
    time: Offset,
) -> KafkaResult<HashMap<Partition, i64>> {
    let mut offsets = HashMap::new();
    for answer in client.offsets_for_times(list(partitions, time)?, TIMEOUT)?.elements() {
        answer.error()?;
        if let Offset::Offset(offset) = answer.offset() {
            offsets.insert(partition(&answer), offset);
        }
    }
    Ok(offsets)
}

fn list(partitions: &[Partition], offset: Offset) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::with_capacity(partitions.len());
    partitions.iter().try_for_each(|Partition { topic, number }| list.add_partition_offset(topic, *number, offset))?;
    Ok(list)
}

pub(super) fn partition(element: &TopicPartitionListElem<'_>) -> Partition {
    Partition { topic: element.topic().into(), number: element.partition() }
}

pub(super) fn add_offset(list: &mut TopicPartitionList, partition: &Partition, offset: Committed) -> KafkaResult<()> {
    let mut element = list.add_partition(&partition.topic, partition.number);
    match offset {
        Committed::Nothing => Ok(()),
        Committed::Plain(offset) => element.set_offset(Offset::Offset(offset)),
        Committed::Checkpoint(Checkpoint { offset, version }) => {
            element.set_metadata(format!("{CHECKPOINT_MARK}{version}"));
            element.set_offset(Offset::Offset(offset))
        }
    }
}

fn committed(element: &TopicPartitionListElem<'_>) -> Committed {
    let Offset::Offset(offset) = element.offset() else { return Committed::Nothing };
    // rdkafka panics on metadata that is not UTF-8.
    let version = catch_unwind(AssertUnwindSafe(|| element.metadata().strip_prefix(CHECKPOINT_MARK)?.parse().ok()));
    version
        .ok()
        .flatten()
        .map_or(Committed::Plain(offset), |version| Committed::Checkpoint(Checkpoint { offset, version }))
}

fn topic_error(topic: &str, code: RDKafkaErrorCode) -> Error {
    match code {
        RDKafkaErrorCode::TopicAuthorizationFailed => client::denied(&format!("Read on the topic `{topic}`")),
        // It may be on its way to being created again.
        RDKafkaErrorCode::UnknownTopicOrPartition => {
            Error::new(ErrorKind::Topic, format!("the topic `{topic}` does not exist: create it"))
                .needing_operator(false)
        }
        _ => Error::new(ErrorKind::Unavailable, format!("Kafka cannot describe the topic `{topic}`: {code}")),
    }
}

fn explain(client: &BaseConsumer<Listener>, error: &KafkaError, began: Instant) -> Error {
    serve_callbacks(client);
    let Listener { statistics, brokers, group, .. } = &**client.context();
    match error.rdkafka_error_code() {
        Some(RDKafkaErrorCode::GroupAuthorizationFailed) => client::denied(&format!("Read on the group `{group}`")),
        Some(RDKafkaErrorCode::TopicAuthorizationFailed) => client::denied("Read on the consumer's topics"),
        Some(RDKafkaErrorCode::UnknownMemberId) => {
            Error::new(ErrorKind::Refused, format!("the group `{group}` has members"))
        }
        _ => Error::new(
            ErrorKind::Unavailable,
            statistics.error_since(began).unwrap_or_else(|| client::unreachable(brokers, error)),
        ),
    }
}
