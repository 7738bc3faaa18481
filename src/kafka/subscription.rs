//! Gives a consumer the records and the rebalances of its group as one stream of events.
//!
//! Invariant: a partition gives records only between [`Subscription::start`] and its next stop, from one unchanged
//! log, with rising offsets and none left out. Whatever would break that is an event. A partition whose fetch cannot
//! be unpacked in bulk is read batch by batch for a while, by a second client.

use std::collections::{HashMap, HashSet, VecDeque};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};
use tokio::sync::mpsc;

use super::client::{self, Detached, SecretWatch};
use super::client_log::Notice;
use super::member::{self, Callback, Member};
use super::offsets_client::{add_offset, partition};
use super::partition_reader::{FetchMode, PartitionReader};
use super::record::{Fetched, from_message};
use super::statistics::Statistics;
use crate::model::position::{Checkpoint, Committed, Partition};
use crate::{Error, ErrorKind, Record, Result, Settings};

/// How many offsets are read batch by batch, before fetches are in bulk again.
const BATCH_BY_BATCH_OFFSETS: i64 = 10_000;
/// A seek is answered by the client's own thread.
const SEEK_TIMEOUT: Duration = Duration::from_secs(1);
/// The pause before a member whose `group.instance.id` was in use tries again.
const REJOIN_AFTER: Duration = Duration::from_secs(1);

pub(crate) enum Event {
    /// These partitions give nothing until they are started.
    Assigned(Vec<Partition>),
    Revoked(Vec<Partition>),
    Fetched(Fetched),
    /// The log is not what it was, so the partition is stopped. It may have given this offset before.
    Interrupted {
        partition: Partition,
        diverged_at: Option<i64>,
    },
    /// Kafka does not let this client join the group.
    Denied(Error),
}

pub(crate) struct Subscription {
    member: Detached<Member>,
    callbacks: mpsc::UnboundedReceiver<Callback>,
    assigned: HashSet<Partition>,
    polled: VecDeque<Record>,
    topics: HashMap<Arc<str>, Topic>,
    /// One partition at a time is read batch by batch, which bounds the memory.
    batch_reader: Option<(Partition, PartitionReader)>,
    secrets: SecretWatch,
    /// Ends when the member that was replaced has closed, and the new one may join.
    predecessor: Option<Pin<Box<dyn Future<Output = ()> + Send + Sync>>>,
    settings: Settings,
    group: String,
    statistics: Statistics,
}

#[derive(Default)]
struct Topic {
    /// The topic id of the log that the member fetches from.
    id: Option<String>,
    started: HashMap<i32, Cursor>,
}

struct Cursor {
    next: i64,
    /// The topic id of the log that `next` is an offset in.
    topic_id: Option<String>,
    source: Source,
    is_paused: bool,
    /// `next` when a fetch last failed.
    at_last_failure: Option<i64>,
}

/// Where a partition's records come from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    /// From the member, once that has been moved to the cursor.
    MemberAfterSeek,
    Member,
    /// From the batch-by-batch reader, up to this offset.
    BatchReader(i64),
}

impl Topic {
    fn is_replaced(id: &Option<String>, cursor: &Cursor) -> bool {
        id.is_some() && cursor.topic_id.is_some() && *id != cursor.topic_id
    }
}

impl Subscription {
    pub(crate) fn new(settings: &Settings, group: &str, topics: &[&str], statistics: &Statistics) -> Result<Self> {
        let secrets = SecretWatch::new(settings);
        let (member, callbacks) = member::create(settings, group, topics, statistics)?;
        let member = Detached::new(member);
        member.subscribe(topics).map_err(fatal)?;
        Ok(Self {
            secrets,
            predecessor: None,
            member,
            callbacks,
            assigned: HashSet::new(),
            polled: VecDeque::new(),
            topics: topics.iter().map(|&topic| (topic.into(), Topic::default())).collect(),
            batch_reader: None,
            settings: settings.clone(),
            group: group.to_owned(),
            statistics: statistics.clone(),
        })
    }

    /// Polls Kafka. Events come in the order in which they happened. Safe to cancel.
    pub(crate) async fn next(&mut self) -> Result<Event> {
        enum Polled {
            Callback(Callback),
            BatchReader(Result<Option<Fetched>>),
            Member(Result<Record, KafkaError>),
            PredecessorLeft,
        }
        loop {
            if let Some(event) = self.ready() {
                return Ok(event);
            }
            let polled = tokio::select! {
                biased;
                Some(callback) = self.callbacks.recv() => Polled::Callback(callback),
                Some(_) = OptionFuture::from(self.predecessor.as_mut()) => Polled::PredecessorLeft,
                polled = self.member.recv() => Polled::Member(polled.map(|message| from_message(&message))),
                Some(read) = OptionFuture::from(self.batch_reader.as_mut().map(|(_, reader)| reader.next())) => Polled::BatchReader(read),
            };
            let event = match polled {
                Polled::Callback(callback) => self.note_callback(callback),
                Polled::PredecessorLeft => {
                    self.predecessor = None;
                    self.member.subscribe(&Vec::from_iter(self.topics.keys().map(|topic| &**topic))).map_err(fatal)?;
                    None
                }
                Polled::BatchReader(read) => self.note_batch_read(read),
                // The same poll may have run a callback first.
                Polled::Member(Ok(record)) => {
                    self.polled.push_back(record);
                    None
                }
                Polled::Member(Err(error @ KafkaError::MessageConsumptionFatal(_))) => Some(self.note_fatal(error)?),
                Polled::Member(Err(error)) => {
                    tokio::task::yield_now().await;
                    self.note_error(&error)
                }
            };
            if let Some(event) = event {
                return Ok(event);
            }
        }
    }

    /// An event that has happened already. Handle all of these before touching a partition.
    pub(crate) fn ready(&mut self) -> Option<Event> {
        loop {
            let event = match self.callbacks.try_recv() {
                Ok(callback) => self.note_callback(callback),
                Err(_) => self.polled.pop_front().map(|record| self.note_record(record))?,
            };
            if event.is_some() {
                return event;
            }
        }
    }

    /// `topic_id` names the log that `offset` was chosen in.
    pub(crate) fn start(&mut self, partition: &Partition, offset: i64, topic_id: Option<String>, fetching: FetchMode) {
        let source = match fetching {
            FetchMode::InBulk => Source::MemberAfterSeek,
            FetchMode::BatchByBatch => Source::BatchReader(offset.saturating_add(BATCH_BY_BATCH_OFFSETS)),
        };
        let cursor = Cursor { next: offset, topic_id, source, is_paused: false, at_last_failure: None };
        self.topics.entry(partition.topic.clone()).or_default().started.insert(partition.number, cursor);
    }

    pub(crate) fn stop(&mut self, partition: &Partition) {
        self.topics.get_mut(&partition.topic).and_then(|topic| topic.started.remove(&partition.number));
        self.batch_reader.take_if(|(read, _)| read == partition);
        set_fetching(&self.member, partition, false);
    }

    pub(crate) fn set_paused(&mut self, partition: &Partition, is_paused: bool) {
        let Some(cursor) = cursor(&mut self.topics, partition).filter(|cursor| cursor.is_paused != is_paused) else {
            return;
        };
        cursor.is_paused = is_paused;
        if cursor.source == Source::Member {
            set_fetching(&self.member, partition, !is_paused);
        }
        self.batch_reader.take_if(|(read, _)| read == partition);
    }

    /// Makes the seeks and starts the batch-by-batch read that are due. Call it often: a seek
    /// fails until a rebalance is complete.
    pub(crate) fn start_due_reads(&mut self) {
        for (topic, Topic { started, .. }) in &mut self.topics {
            for (&number, cursor) in started.iter_mut().filter(|(_, it)| !it.is_paused && it.source != Source::Member) {
                let partition = Partition { topic: topic.clone(), number };
                if let Source::BatchReader(end) = cursor.source {
                    if self.batch_reader.is_none() {
                        let reader = PartitionReader::start(
                            &self.settings,
                            &self.group,
                            &partition,
                            cursor.next..end,
                            FetchMode::BatchByBatch,
                        );
                        self.batch_reader = reader.ok().map(|reader| (partition, reader));
                    }
                    continue;
                }
                if self.member.seek(topic, number, Offset::Offset(cursor.next), SEEK_TIMEOUT).is_ok() {
                    cursor.source = Source::Member;
                    set_fetching(&self.member, &partition, true);
                }
            }
        }
    }

    /// Whether a partition is being read batch by batch, or is about to be.
    pub(crate) fn is_reading_batch_by_batch(&self) -> bool {
        let mut cursors = self.topics.values().flat_map(|topic| topic.started.values());
        cursors.any(|cursor| !cursor.is_paused && matches!(cursor.source, Source::BatchReader(_)))
    }

    /// Whether the partition would give a record now, if Kafka had one for it.
    pub(crate) fn is_fetching(&self, partition: &Partition) -> bool {
        let cursor = self.topics.get(&partition.topic).and_then(|topic| topic.started.get(&partition.number));
        let has_turn = self.batch_reader.as_ref().is_none_or(|(read, _)| read == partition);
        cursor.is_some_and(|cursor| !cursor.is_paused && (has_turn || !matches!(cursor.source, Source::BatchReader(_))))
    }

    /// The partitions in which the client has passed offsets that hold no record, such as a Kafka
    /// transaction's marker, and the offset after those. Call it only when nothing is [`ready`](Self::ready).
    pub(crate) fn passed_without_records(&mut self) -> Vec<(Partition, i64)> {
        let Ok(positions) = self.member.position() else { return Vec::new() };
        let passed = |element: &rdkafka::topic_partition_list::TopicPartitionListElem<'_>| {
            let (Topic { id, started }, Offset::Offset(offset)) =
                (self.topics.get_mut(element.topic())?, element.offset())
            else {
                return None;
            };
            let cursor = started.get_mut(&element.partition())?;
            (cursor.source == Source::Member && offset > cursor.next && !Topic::is_replaced(id, cursor)).then(|| {
                cursor.next = offset;
                (partition(element), offset)
            })
        };
        positions.elements().iter().filter_map(passed).collect()
    }

    /// Lets the group's offset move to a stored checkpoint: soon, and before the partition is given up.
    pub(crate) fn commit(&self, partition: &Partition, checkpoint: Checkpoint) {
        offer(partition, checkpoint, |offsets| self.member.store_offsets(offsets));
    }

    /// Commits at a partition's start. By itself the client commits only offsets that are higher than its last.
    pub(crate) fn commit_at_once(&self, partition: &Partition, checkpoint: Checkpoint) {
        self.commit(partition, checkpoint);
        offer(partition, checkpoint, |offsets| self.member.commit(offsets, CommitMode::Async));
    }

    /// Replaces the member if its secrets have changed. The group then rebalances, as for a restart.
    ///
    /// The new member joins only once the old one has left, since Kafka may refuse two with one `group.instance.id`.
    pub(crate) fn renew_secrets(&mut self) -> Option<Event> {
        if self.predecessor.is_some() {
            return None;
        }
        let topics: Vec<_> = self.topics.keys().map(|topic| &**topic).collect();
        let member = self.secrets.renew(|| member::create(&self.settings, &self.group, &topics, &self.statistics))?;
        self.replace_member(member, Duration::ZERO)
    }

    /// With the `consumer` protocol, a member that could not say that it leaves keeps its `group.instance.id` until its
    /// session ends. librdkafka gives up on its successor at once, so each new try needs a new client.
    fn note_fatal(&mut self, error: KafkaError) -> Result<Event> {
        let Some((RDKafkaErrorCode::UnreleasedInstanceId, _)) = self.member.client().fatal_error() else {
            return Err(fatal(error));
        };
        let topics: Vec<_> = self.topics.keys().map(|topic| &**topic).collect();
        let member = member::create(&self.settings, &self.group, &topics, &self.statistics)?;
        let message = format!("another member of the group `{}` still has this `group.instance.id`", self.group);
        let denied = || Event::Denied(Error::new(ErrorKind::Unavailable, message));
        Ok(self.replace_member(member, REJOIN_AFTER).unwrap_or_else(denied))
    }

    /// Returns the loss of the old member's partitions, if it had any.
    fn replace_member(
        &mut self,
        (member, callbacks): (Member, mpsc::UnboundedReceiver<Callback>),
        pause: Duration,
    ) -> Option<Event> {
        self.polled.clear();
        let assigned: Vec<_> = self.assigned.iter().cloned().collect();
        let lost = if assigned.is_empty() { None } else { self.note_callback(Callback::Revoked(assigned)) };
        let closed = std::mem::replace(&mut self.member, Detached::new(member)).start_closing();
        self.predecessor = Some(Box::pin(async move { drop(tokio::join!(closed, tokio::time::sleep(pause))) }));
        self.callbacks = callbacks;
        lost
    }

    /// Commits and leaves the group. If this is cancelled, closing goes on in the background.
    pub(crate) async fn close(self) {
        tokio::join!(self.member.close(), OptionFuture::from(self.predecessor));
    }

    fn note_callback(&mut self, callback: Callback) -> Option<Event> {
        match callback {
            Callback::Assigned(partitions) => {
                self.assigned.extend(partitions.iter().cloned());
                Some(Event::Assigned(partitions))
            }
            Callback::Revoked(partitions) => {
                for partition in &partitions {
                    self.assigned.remove(partition);
                    self.stop(partition);
                }
                Some(Event::Revoked(partitions))
            }
            Callback::Logged(Notice::TopicId { topic, id }) => {
                self.topics.get_mut(&*topic)?.id = Some(id);
                None
            }
            Callback::Logged(Notice::OffsetReset(partition)) => {
                cursor(&mut self.topics, &partition)?;
                Some(self.interrupt(partition, None))
            }
        }
    }

    fn note_record(&mut self, record: Record) -> Option<Event> {
        let Topic { id, started } = self.topics.get_mut(&*record.topic)?;
        let cursor = started.get_mut(&record.partition).filter(|cursor| cursor.source == Source::Member)?;
        let is_replaced = Topic::is_replaced(id, cursor);
        if is_replaced || record.offset < cursor.next {
            let partition = Partition { topic: record.topic.into(), number: record.partition };
            return Some(self.interrupt(partition, (!is_replaced).then_some(record.offset)));
        }
        cursor.next = record.offset + 1;
        Some(Event::Fetched(Fetched::Record(record)))
    }

    fn interrupt(&mut self, partition: Partition, diverged_at: Option<i64>) -> Event {
        self.stop(&partition);
        Event::Interrupted { partition, diverged_at }
    }

    fn note_batch_read(&mut self, read: Result<Option<Fetched>>) -> Option<Event> {
        let cursor = cursor(&mut self.topics, &self.batch_reader.as_ref()?.0)?;
        match read {
            Ok(Some(fetched)) => {
                cursor.next = fetched.record().offset + 1;
                return Some(Event::Fetched(fetched));
            }
            Ok(None) => {}
            // The member meets the same error, and knows what to do about it.
            Err(error) => self.statistics.note_error(error.to_string()),
        }
        (cursor.source, self.batch_reader) = (Source::MemberAfterSeek, None);
        self.start_due_reads();
        None
    }

    /// librdkafka recovers from most errors, and the listener has logged them.
    fn note_error(&mut self, error: &KafkaError) -> Option<Event> {
        match error.rdkafka_error_code()? {
            RDKafkaErrorCode::GroupAuthorizationFailed => {
                return Some(Event::Denied(client::denied(&format!("Read on the group `{}`", self.group))));
            }
            RDKafkaErrorCode::BadCompression | RDKafkaErrorCode::NotImplemented => {
                self.read_stuck_partitions_batch_by_batch(true)
            }
            // A response over the limit is not read at all, so the client does not know where the logs end.
            RDKafkaErrorCode::BadMessage => self.read_stuck_partitions_batch_by_batch(false),
            _ => {}
        }
        None
    }

    /// rdkafka does not say whose fetch failed. It fails again and again, in a partition that does not move meanwhile.
    fn read_stuck_partitions_batch_by_batch(&mut self, knows_ends: bool) {
        for (topic, Topic { started, .. }) in &mut self.topics {
            for (&number, cursor) in started.iter_mut().filter(|(_, it)| !it.is_paused && it.source == Source::Member) {
                let has_records = !knows_ends || self.statistics.end_of(topic, number) > Some(cursor.next);
                if cursor.at_last_failure.replace(cursor.next) == Some(cursor.next) && has_records {
                    (cursor.source, cursor.at_last_failure) =
                        (Source::BatchReader(cursor.next.saturating_add(BATCH_BY_BATCH_OFFSETS)), None);
                    set_fetching(&self.member, &Partition { topic: topic.clone(), number }, false);
                }
            }
        }
    }
}

fn offer(partition: &Partition, checkpoint: Checkpoint, to: impl FnOnce(&TopicPartitionList) -> KafkaResult<()>) {
    let mut offsets = TopicPartitionList::with_capacity(1);
    if let Err(error) =
        add_offset(&mut offsets, partition, Committed::Checkpoint(checkpoint)).and_then(|()| to(&offsets))
    {
        tracing::debug!("Kafka's offset of {partition:?} stays apart from the database's: {error}");
    }
}

fn cursor<'t>(topics: &'t mut HashMap<Arc<str>, Topic>, partition: &Partition) -> Option<&'t mut Cursor> {
    topics.get_mut(&partition.topic)?.started.get_mut(&partition.number)
}

/// It fails only for a partition that the client does not know, and therefore does not fetch.
fn set_fetching(member: &Member, partition: &Partition, is_fetching: bool) {
    let mut list = TopicPartitionList::with_capacity(1);
    list.add_partition(&partition.topic, partition.number);
    if is_fetching { member.resume(&list) } else { member.pause(&list) }.ok();
}

fn fatal(error: KafkaError) -> Error {
    Error::new(ErrorKind::Fatal, format!("the Kafka consumer stopped: {error}")).caused_by(error)
}
