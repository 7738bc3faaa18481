//! This module moves a consumer to other offsets of a topic, whether the consumer is running or not.
//!
//! The position in the database decides where a consumer goes on, so that is what a seek changes. The offsets that it
//! passes are stored as skipped, and a loss that the consumer has yet to notice is still recorded.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::Operator;
use crate::driver::Session;
use crate::kafka::{End, OffsetsClient};
use crate::model::position::{self, Checkpoint, Committed, Log, Partition, Position, Resumption, SkipCause};
use crate::model::text::sanitize;
use crate::store::admin::audit::Recorder;
use crate::store::consumers::{instances, positions};
use crate::{Error, ErrorKind, Result};

/// Where to move a consumer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SeekTarget {
    /// The oldest record that Kafka still has.
    Earliest,
    /// Past the newest record.
    Latest,
    /// The first record of this time or later.
    Time(DateTime<Utc>),
    /// The record at this offset.
    Offset(i64),
}

/// A request to move a consumer. Records that it passes never take effect, and those that it reads
/// again are dropped as duplicates if they have.
#[derive(Debug, Clone)]
#[must_use]
pub struct Seek {
    consumer: String,
    topic: String,
    partition: Option<i32>,
    target: SeekTarget,
}

/// What a [`Seek`] does in one partition.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Move {
    /// The partition.
    pub partition: i32,
    /// The offset that the consumer would have read next.
    pub from: i64,
    /// The one that it reads next instead.
    pub to: i64,
}

/// The offset to move to in one partition, with Kafka's log and committed offset there.
struct Destination {
    partition: Partition,
    log: Log,
    committed: Committed,
    offset: i64,
}

/// A move, ready to be stored.
struct Decision {
    before: Option<Position>,
    from: i64,
    resumption: Resumption,
    is_being_read: bool,
}

impl Seek {
    /// In every partition of the topic.
    pub fn new(consumer: &str, topic: &str, target: SeekTarget) -> Self {
        Self { consumer: consumer.to_owned(), topic: topic.to_owned(), partition: None, target }
    }

    /// In this partition alone.
    pub fn partition(self, number: i32) -> Self {
        Self { partition: Some(number), ..self }
    }
}

impl Operator {
    /// Says what [`seek`](Self::seek) would do, and changes nothing.
    pub async fn preview_seek(&self, seek: &Seek) -> Result<Vec<Move>> {
        let (_, destinations) = self.destinations(seek).await?;
        let decisions = self.database().transact(|db| Box::pin(decide(db, &seek.consumer, &destinations))).await?;
        Ok(moves(&destinations, &decisions))
    }

    /// Moves the consumer, and records that under `actor`'s name. A running one follows within about a second.
    pub async fn seek(&self, seek: &Seek, actor: &str) -> Result<Vec<Move>> {
        let ((offsets_client, destinations), mut database) = (self.destinations(seek).await?, self.database());
        // A database that would refuse the move refuses this lock, before Kafka is changed.
        database.transact(|db| Box::pin(positions::lock_topic(db, &seek.consumer, &seek.topic))).await?;
        let decisions = database.transact(|db| Box::pin(decide(db, &seek.consumer, &destinations))).await?;
        // A committed offset that oncebox did not write would overrule the database at the next start.
        let overruling = destinations.iter().zip(&decisions).filter(|(destination, decision)| {
            !decision.is_being_read && !matches!(destination.committed, Committed::Checkpoint(_))
        });
        let overruling: Vec<_> =
            overruling.map(|(it, _)| (it.partition.clone(), Committed::Plain(it.offset))).collect();
        if !overruling.is_empty() {
            offsets_client.commit(overruling).await.map_err(|error| match error.kind() {
                ErrorKind::Refused => refusal(format!(
                    "{error} that are starting or of release 0.1.0, which cannot be moved: try again, or stop them first"
                )),
                _ => error,
            })?;
        }
        let decisions = database.transact_durably(|db| Box::pin(store(db, seek, &destinations, actor))).await?;
        let checkpoint = |(it, decision): (&Destination, &Decision)| {
            (it.partition.clone(), Committed::Checkpoint(decision.resumption.position.checkpoint))
        };
        // Only so that Kafka's own tools show the move. A group with members commits by itself.
        if !decisions.iter().any(|decision| decision.is_being_read) {
            offsets_client.commit(destinations.iter().zip(&decisions).map(checkpoint).collect()).await.ok();
        }
        Ok(moves(&destinations, &decisions))
    }

    async fn destinations(
        &self,
        Seek { consumer, topic, partition, target }: &Seek,
    ) -> Result<(OffsetsClient, Vec<Destination>)> {
        self.check_subscribed(consumer, topic).await?;
        let offsets_client = OffsetsClient::new(&self.settings, consumer, End::Written)?;
        let mut logs = offsets_client.whole_topic(topic).await?;
        logs.retain(|(known, _)| partition.is_none_or(|number| number == known.number));
        if let Some(number) = partition.filter(|_| logs.is_empty()) {
            return Err(Error::new(ErrorKind::NotFound, format!("the topic `{topic}` has no partition {number}")));
        }
        let partitions: Vec<_> = logs.iter().map(|(partition, _)| partition.clone()).collect();
        let at_time = match target {
            SeekTarget::Time(time) => offsets_client.offsets_at(partitions.clone(), time.timestamp_millis()).await?,
            _ => HashMap::new(),
        };
        let committed = offsets_client.committed(partitions).await?;
        let destination = |(partition, log): (Partition, Log)| {
            let (first, end) = (log.offsets.start, log.offsets.end);
            let offset = match *target {
                SeekTarget::Earliest => first,
                SeekTarget::Latest => end,
                SeekTarget::Time(_) => at_time.get(&partition).map_or(end, |&offset| offset.clamp(first, end)),
                SeekTarget::Offset(offset) if (first..=end).contains(&offset) => offset,
                SeekTarget::Offset(offset) => {
                    let number = partition.number;
                    return Err(refusal(format!(
                        "partition {number} has no offset {offset}: give one from {first} to {end}"
                    )));
                }
            };
            Ok(Destination {
                committed: committed.get(&partition).copied().unwrap_or(Committed::Nothing),
                partition,
                log,
                offset,
            })
        };
        Ok((offsets_client, logs.into_iter().map(destination).collect::<Result<_>>()?))
    }
}

fn refusal(why: String) -> Error {
    Error::new(ErrorKind::Refused, why)
}

async fn decide(db: &mut dyn Session, consumer: &str, destinations: &[Destination]) -> Result<Vec<Decision>> {
    let (mut stored, instances) = (positions::of_consumer(db, consumer).await?, instances::list(db).await?);
    let decide = |Destination { partition, log, committed, offset }: &Destination| {
        let before = stored.remove(partition);
        let owner = before.as_ref().and_then(|position| position.instance.as_ref());
        let is_being_read = instances.iter().any(|instance| instance.gone_for.is_none() && Some(&instance.id) == owner);
        // A consumer that is stopped has yet to find its losses, and the move must not hide them.
        let mut resumption = match before.as_ref().filter(|_| is_being_read) {
            Some(position @ Position { checkpoint, .. }) => {
                let checkpoint = Checkpoint { version: checkpoint.version + 1, ..*checkpoint };
                Resumption {
                    position: Position { checkpoint, ..position.clone() },
                    losses: Vec::new(),
                    skips: Vec::new(),
                }
            }
            None => position::resume(before.as_ref(), *committed, log, None),
        };
        let from = std::mem::replace(&mut resumption.position.checkpoint.offset, *offset);
        // With no instance, the owner's next checkpoint fails, and it reads the position anew.
        (resumption.position.instance, resumption.position.crashes) = (None, 0);
        resumption.position.start = resumption.position.start.min(*offset);
        resumption.skips.extend((from < *offset).then_some((SkipCause::Seek, from..*offset)));
        Decision { before, from, resumption, is_being_read }
    };
    Ok(destinations.iter().map(decide).collect())
}

async fn store(db: &mut dyn Session, seek: &Seek, destinations: &[Destination], actor: &str) -> Result<Vec<Decision>> {
    let Seek { consumer, topic, .. } = seek;
    positions::lock_topic(db, consumer, topic).await?;
    let decisions = decide(db, consumer, destinations).await?;
    for (Destination { partition, .. }, Decision { before, resumption, .. }) in destinations.iter().zip(&decisions) {
        if !positions::replace(db, consumer, partition, before.as_ref(), resumption).await? {
            return Err(Error::new(
                ErrorKind::Unavailable,
                "the consumer is starting on this topic just now: try again",
            ));
        }
    }
    let listed: Vec<_> =
        moves(destinations, &decisions).iter().map(|it| format!("{}:{}->{}", it.partition, it.from, it.to)).collect();
    let selection = sanitize(&format!("consumer={consumer} topic={topic} offsets={}", listed.join(",")));
    let changed = destinations.iter().zip(&decisions).filter(|(it, decision)| it.offset != decision.from).count();
    Recorder::new(actor, "seek", selection).add(db, changed).await?;
    Ok(decisions)
}

fn moves(destinations: &[Destination], decisions: &[Decision]) -> Vec<Move> {
    let one = |(it, decision): (&Destination, &Decision)| Move {
        partition: it.partition.number,
        from: decision.from,
        to: it.offset,
    };
    destinations.iter().zip(decisions).map(one).collect()
}
