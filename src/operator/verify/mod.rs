//! This folder proves on live data that a consumer has accounted for every record that it has passed.
//!
//! The records come from Kafka or from the producer's archive, a batch at a time, and [`verifier`] looks each batch up
//! in the inbox. Nothing is changed, so it may run beside the consumer.

mod verifier;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use chrono::{DateTime, Utc};

use self::verifier::{Bounds, Entry, Verifier};
pub use self::verifier::{Missing, Unjudged, Verified};
use super::Operator;
use crate::driver::database::now_ms;
use crate::kafka::{End, FetchMode, Fetched, OffsetsClient, PartitionReader};
use crate::model::message_id::{self, Extractor, IdSources};
use crate::model::names::stored_id;
use crate::model::position::{self, Committed, Loss, Partition};
use crate::store::admin::events::{self, SentEvent};
use crate::store::consumers::{instances, positions, skips, subscriptions};
use crate::{Record, Result};

const BATCH_SIZE: usize = 2000;
const HAS_ID_FUNCTION: &str =
    "the consumer finds ids with its own `message_id` function: call `Operator::verify` with it";
const MAY_HAVE_ID_FUNCTION: &str =
    "they have no id, and a 0.1.0 consumer does not say whether it has a `message_id` function";
const ID_IS_IN_RECORD: &str = "the consumer finds their ids in the records themselves: verify without the producer";
const UNREADABLE: &str = "they cannot be unpacked here: give this command the consumer's `receive.message.max.bytes`";

/// What [`Operator::verify`] is to check.
///
/// ```no_run
/// use oncebox::operator::{Operator, Verification};
///
/// # async fn example(operator: Operator) -> oncebox::Result<()> {
/// let ce_id = |record: &oncebox::Record| String::from_utf8(record.header("ce_id")?.to_vec()).ok();
/// let verification = Verification::new("billing", "orders").message_id(ce_id);
/// let verified = operator.verify(&verification, |missing| println!("{missing:?}")).await?;
/// assert_eq!(verified.missing, 0);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Verification {
    consumer: String,
    topic: String,
    since: Option<DateTime<Utc>>,
    producer: Option<Operator>,
    extractor: Option<Extractor>,
}

impl Verification {
    /// Every record that Kafka still has.
    pub fn new(consumer: &str, topic: &str) -> Self {
        Self { consumer: consumer.to_owned(), topic: topic.to_owned(), since: None, producer: None, extractor: None }
    }

    /// Only the records of this time or later.
    pub fn since(self, time: DateTime<Utc>) -> Self {
        Self { since: Some(time), ..self }
    }

    /// Starts from the archive in this producer's database, which also has the events that Kafka has lost.
    pub fn producer(self, producer: Operator) -> Self {
        Self { producer: Some(producer), ..self }
    }

    /// The function that the consumer was given in [`Consumer::message_id`](crate::Consumer::message_id) or
    /// [`override_message_id`](crate::Consumer::override_message_id).
    pub fn message_id(self, extractor: impl Fn(&Record) -> Option<String> + Send + Sync + 'static) -> Self {
        Self { extractor: Some(Extractor { find: Arc::new(extractor), overrides: false }), ..self }
    }
}

impl fmt::Debug for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verification")
            .field("consumer", &self.consumer)
            .field("topic", &self.topic)
            .finish_non_exhaustive()
    }
}

impl Operator {
    /// Checks that each record which the consumer has passed is DONE, queued, dead or discarded.
    ///
    /// `on_missing` gets each one that is not, as it is found. It changes nothing, takes little
    /// memory however long the topic is, and may run beside the consumer.
    pub async fn verify(
        &self,
        verification: &Verification,
        mut on_missing: impl FnMut(Missing) + Send,
    ) -> Result<Verified> {
        let Verification { consumer, topic, producer, .. } = verification;
        self.check_subscribed(consumer, topic).await?;
        let subscribed = self.database().transact(|db| Box::pin(subscriptions::list(db))).await?;
        let own = subscribed.into_iter().find(|it| it.consumer == *consumer && it.topic == *topic);
        let id_sources = own.map(|it| it.id_sources).unwrap_or_default();
        // An event that is sent later lies past the end that Kafka is about to show, and is not lost.
        let mut archive = None;
        if let Some(mut database) = producer.as_ref().map(Operator::database) {
            archive = Some((database.transact(|db| Box::pin(now_ms(db))).await?, database));
        }
        let offsets_client = OffsetsClient::new(&self.settings, consumer, End::Written)?;
        let bounds = self.bounds(&offsets_client, consumer, topic).await?;
        let mut verifier = Verifier::new(self.database(), consumer, topic, &bounds, &mut on_missing);
        let Some((sent_by_ms, mut database)) = archive else {
            self.walk_topic(&offsets_client, verification, id_sources, &bounds, &mut verifier).await?;
            return Ok(verifier.finish());
        };
        let since_ms = verification.since.map_or(i64::MIN, |time| time.timestamp_millis());
        let mut after = Some(0);
        while let Some(id) = after {
            let (events, last) =
                database.transact(|db| Box::pin(events::sent_to_topic(db, topic, id, since_ms, sent_by_ms))).await?;
            let entry = |event: SentEvent| Entry {
                id: stored_id(event.message_id.as_bytes()).into_owned(),
                partition: event.partition,
                offset: event.offset,
                enqueued_at: Some(event.enqueued_at.into()),
                id_caveat: (id_sources != IdSources::default()).then_some(ID_IS_IN_RECORD),
            };
            verifier.check_batch(events.into_iter().map(entry).collect()).await?;
            after = last;
        }
        verifier.note_if_archive_is_empty();
        Ok(verifier.finish())
    }

    /// Each source is asked after the one before it, so no position is newer than its log.
    async fn bounds(
        &self,
        offsets_client: &OffsetsClient,
        consumer: &str,
        topic: &str,
    ) -> Result<HashMap<i32, Bounds>> {
        let mut database = self.database();
        let reading = database.transact(|db| {
            Box::pin(async {
                Ok((positions::of_consumer(db, consumer).await?, skips::list(db, consumer, topic).await?))
            })
        });
        let (stored, skips) = reading.await?;
        let partitions = offsets_client.whole_topic(topic).await?.into_iter().map(|(partition, _)| partition).collect();
        let committed = offsets_client.committed(partitions).await?;
        let bounds = |(partition, log): (Partition, position::Log)| {
            let (stored, committed) = (stored.get(&partition), committed.get(&partition).copied());
            // If the committed offset has expired in Kafka, the stored position still counts.
            let committed = committed
                .filter(|it| *it != Committed::Nothing)
                .or(stored.map(|it| Committed::Checkpoint(it.checkpoint)));
            let resumption = position::resume(stored, committed.unwrap_or(Committed::Nothing), &log, None);
            let lost_effects = resumption.losses.iter().find_map(|loss| match loss {
                Loss::DatabaseRewound(offsets) => Some(offsets.end),
                _ => None,
            });
            let of_partition = skips.iter().filter(|(number, ..)| *number == partition.number);
            let bounds = Bounds {
                log: log.offsets,
                passed: lost_effects.unwrap_or(0).max(resumption.position.checkpoint.offset),
                id_scope: resumption.position.id_scope,
                skips: of_partition
                    .map(|(_, cause, offsets)| (*cause, offsets.clone()))
                    .chain(resumption.skips)
                    .collect(),
            };
            (partition.number, bounds)
        };
        Ok(offsets_client.whole_topic(topic).await?.into_iter().map(bounds).collect())
    }

    async fn walk_topic(
        &self,
        offsets_client: &OffsetsClient,
        Verification { consumer, topic, since, extractor, .. }: &Verification,
        id_sources: IdSources,
        bounds: &HashMap<i32, Bounds>,
        verifier: &mut Verifier<'_>,
    ) -> Result<()> {
        let mut instances = self.database().transact(|db| Box::pin(instances::list(db))).await?;
        instances.retain(|instance| instance.consumer == *consumer);
        let caveat_without_id = match extractor {
            None if instances.is_empty() => Some(MAY_HAVE_ID_FUNCTION),
            None if instances.iter().any(|instance| instance.has_id_function) => Some(HAS_ID_FUNCTION),
            _ => None,
        };
        let caveat = (id_sources.own_function && extractor.is_none()).then_some(HAS_ID_FUNCTION);
        let extractor = extractor.clone().map(|it| Extractor { overrides: id_sources.own_function, ..it });
        let mut partitions: Vec<_> =
            bounds.keys().map(|&number| Partition { topic: topic.as_str().into(), number }).collect();
        partitions.sort();
        let at_time = match since {
            Some(time) => Some(offsets_client.offsets_at(partitions.clone(), time.timestamp_millis()).await?),
            None => None,
        };
        for (partition, Bounds { log, passed, id_scope, .. }) in
            partitions.iter().filter_map(|it| Some((it, bounds.get(&it.number)?)))
        {
            let first =
                at_time.as_ref().map_or(log.start, |offsets| offsets.get(partition).copied().unwrap_or(log.end));
            if first == log.start {
                verifier.note_deleted(partition.number, 0..first);
            }
            let entry = |fetched: &Fetched| {
                let (record, id, id_caveat) = match fetched {
                    Fetched::Record(record) => {
                        match message_id::stated(record, extractor.as_ref(), id_sources.cloud_events) {
                            Some(id) => (record, id, caveat),
                            None => {
                                (record, message_id::of_offset(topic, id_scope, record), caveat.or(caveat_without_id))
                            }
                        }
                    }
                    Fetched::Unreadable(record, _) => {
                        (record, message_id::of_unreadable(id_scope, record), Some(UNREADABLE))
                    }
                };
                Entry {
                    id,
                    id_caveat,
                    partition: record.partition,
                    offset: record.offset,
                    enqueued_at: record.enqueued_at(),
                }
            };
            let mut rest = first..*passed;
            while !rest.is_empty() {
                let reader =
                    PartitionReader::start(&self.settings, consumer, partition, rest.clone(), FetchMode::InBulk)?;
                let Err(error) = check_all(reader, &entry, verifier, &mut rest.start).await else { break };
                // Retention may have passed the reader.
                let logs = offsets_client.whole_topic(topic).await.unwrap_or_default();
                let log = logs.iter().find(|(known, log)| known == partition && log.offsets.start > rest.start);
                let first = log.ok_or(error)?.1.offsets.start.min(rest.end);
                verifier.note_deleted(partition.number, rest.start..first);
                rest.start = first;
            }
        }
        Ok(())
    }
}

/// Keeps `next` at the first offset that has no verdict yet.
async fn check_all(
    mut reader: PartitionReader,
    entry: &(impl Fn(&Fetched) -> Entry + Sync),
    verifier: &mut Verifier<'_>,
    next: &mut i64,
) -> Result<()> {
    let mut batch = next_batch(&mut reader, entry).await?;
    while let Some(last) = batch.last().map(|entry| entry.offset) {
        let (checked, following) = tokio::join!(verifier.check_batch(batch), next_batch(&mut reader, entry));
        checked?;
        *next = last + 1;
        batch = following?;
    }
    Ok(())
}

async fn next_batch(reader: &mut PartitionReader, entry: &(impl Fn(&Fetched) -> Entry + Sync)) -> Result<Vec<Entry>> {
    let mut batch = Vec::new();
    while batch.len() < BATCH_SIZE
        && let Some(fetched) = reader.next().await?
    {
        batch.push(entry(&fetched));
    }
    Ok(batch)
}
