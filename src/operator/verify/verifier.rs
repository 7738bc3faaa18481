//! This module looks up batches of records in a consumer's inbox, and counts what has become of them.
//!
//! A record counts as missing only if nothing else explains why the inbox lacks it, such as a seek or a cleanup.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::SystemTime;

use serde::Serialize;

use crate::Result;
use crate::driver::database::Database;
use crate::model::position::SkipCause;
use crate::store::admin::inbox;

/// What a verification found.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Verified {
    /// The records or events that were looked at.
    pub checked: u64,
    /// Those that took effect, or that `consumer.unknown-events` skipped.
    pub done: u64,
    /// Those in the consumer's queue.
    pub queued: u64,
    /// The dead letters.
    pub dead: u64,
    /// Those whose dead letter an operator discarded.
    pub discarded: u64,
    /// Archived events that the consumer has yet to reach.
    pub not_yet_read: u64,
    /// Those that are not accounted for.
    pub missing: u64,
    /// What cannot be judged, and why.
    pub unjudged: Vec<Unjudged>,
}

/// A record that has not taken effect, and will not by itself.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Missing {
    /// Its partition.
    pub partition: i32,
    /// Its offset.
    pub offset: i64,
    /// The id that the inbox lacks.
    pub message_id: String,
    /// What became of it.
    pub reason: String,
}

/// Records that the inbox lacks or that cannot be read, for a reason that proves no loss.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Unjudged {
    /// Their partition, unless it is about the whole topic.
    pub partition: Option<i32>,
    /// The lowest and the highest of their offsets.
    pub offsets: Option<(i64, i64)>,
    /// How many there are.
    pub count: u64,
    /// Why they cannot be judged.
    pub reason: String,
}

/// One record, as far as a verdict needs it.
pub(super) struct Entry {
    pub id: String,
    pub partition: i32,
    pub offset: i64,
    pub enqueued_at: Option<SystemTime>,
    /// Why the consumer may have found another id for it.
    pub id_caveat: Option<&'static str>,
}

/// What is known of one partition.
pub(super) struct Bounds {
    pub log: Range<i64>,
    /// The consumer has passed every offset before this one.
    pub passed: i64,
    pub id_scope: String,
    pub skips: Vec<(SkipCause, Range<i64>)>,
}

enum Verdict {
    NotYetRead,
    Unjudged(&'static str),
    Missing(&'static str),
}

pub(super) struct Verifier<'a> {
    database: Database,
    consumer: &'a str,
    topic: &'a str,
    bounds: &'a HashMap<i32, Bounds>,
    on_missing: &'a mut (dyn FnMut(Missing) + Send),
    verified: Verified,
    unjudged: BTreeMap<(Option<i32>, &'static str), Unjudged>,
}

impl<'a> Verifier<'a> {
    pub(super) fn new(
        database: Database,
        consumer: &'a str,
        topic: &'a str,
        bounds: &'a HashMap<i32, Bounds>,
        on_missing: &'a mut (dyn FnMut(Missing) + Send),
    ) -> Self {
        Self { database, consumer, topic, bounds, on_missing, verified: Verified::default(), unjudged: BTreeMap::new() }
    }

    pub(super) async fn check_batch(&mut self, entries: Vec<Entry>) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let (consumer, topic, ids) =
            (self.consumer, self.topic, entries.iter().map(|entry| &*entry.id).collect::<Vec<_>>());
        let looking = self.database.transact(|db| {
            Box::pin(async {
                let not_done = inbox::not_done(db, consumer, topic, &ids).await?;
                // Second, so that it covers the ids that a cleanup has just removed.
                Ok((not_done, inbox::horizon(db, consumer, topic).await?))
            })
        });
        let (not_done, horizon) = looking.await?;
        self.verified.checked += entries.len() as u64;
        self.verified.done += (entries.len() - not_done.len()) as u64;
        for (entry, state) in not_done.iter().filter_map(|(index, state)| Some((entries.get(*index)?, state))) {
            match state.as_deref() {
                Some("QUEUED") => self.verified.queued += 1,
                Some("DISCARDED") => self.verified.discarded += 1,
                Some(_) => self.verified.dead += 1,
                None => self.note_unknown(entry, horizon),
            }
        }
        Ok(())
    }

    fn note_unknown(&mut self, entry @ &Entry { partition, offset, .. }: &Entry, horizon: Option<SystemTime>) {
        match verdict(entry, self.bounds.get(&partition), horizon) {
            Verdict::NotYetRead => self.verified.not_yet_read += 1,
            Verdict::Unjudged(reason) => self.note_unjudged(Some(partition), offset..offset + 1, reason),
            Verdict::Missing(reason) => {
                self.verified.missing += 1;
                (self.on_missing)(Missing {
                    partition,
                    offset,
                    message_id: entry.id.clone(),
                    reason: reason.to_owned(),
                });
            }
        }
    }

    pub(super) fn note_deleted(&mut self, partition: i32, offsets: Range<i64>) {
        if !offsets.is_empty() {
            self.note_unjudged(
                Some(partition),
                offsets,
                "Kafka has deleted them; only the producer's archive can tell",
            );
        }
    }

    pub(super) fn note_if_archive_is_empty(&mut self) {
        if self.verified.checked == 0 {
            let reason = "the producer's archive has no event of this topic, as in CDC mode or with no retention";
            self.note_unjudged(None, 0..0, reason);
        }
    }

    fn note_unjudged(&mut self, partition: Option<i32>, offsets: Range<i64>, reason: &'static str) {
        let unjudged = self.unjudged.entry((partition, reason)).or_insert_with(|| Unjudged {
            partition,
            offsets: None,
            count: 0,
            reason: reason.to_owned(),
        });
        if !offsets.is_empty() {
            let (lowest, highest) = unjudged.offsets.unwrap_or((offsets.start, offsets.start));
            unjudged.offsets = Some((lowest.min(offsets.start), highest.max(offsets.end - 1)));
            unjudged.count += offsets.end.abs_diff(offsets.start);
        }
    }

    pub(super) fn finish(self) -> Verified {
        Verified { unjudged: self.unjudged.into_values().collect(), ..self.verified }
    }
}

/// For a record whose id the inbox lacks.
fn verdict(entry: &Entry, bounds: Option<&Bounds>, horizon: Option<SystemTime>) -> Verdict {
    let offset = entry.offset;
    let bounds = bounds.filter(|bounds| offset < bounds.log.end);
    if bounds.is_some_and(|bounds| offset >= bounds.passed) {
        return Verdict::NotYetRead;
    }
    let skip = bounds.and_then(|bounds| bounds.skips.iter().rfind(|(_, offsets)| offsets.contains(&offset)));
    match (skip.map(|(cause, _)| cause), bounds) {
        (Some(SkipCause::Seek), _) => Verdict::Unjudged("`oncebox seek` passed them"),
        (Some(SkipCause::Reset), _) => Verdict::Unjudged("another program moved the group's offset past them"),
        (Some(SkipCause::StartFrom), _) => Verdict::Unjudged("`start-from` made the consumer begin after them"),
        (Some(SkipCause::FirstStart), _) => {
            Verdict::Unjudged("Kafka had deleted them before the consumer's first start")
        }
        _ if horizon.is_some_and(|horizon| entry.enqueued_at.is_none_or(|time| time <= horizon)) => {
            Verdict::Unjudged("they are past the inbox's retention, so cleanup may have removed their ids")
        }
        _ if entry.id_caveat.is_some() => Verdict::Unjudged(entry.id_caveat.unwrap_or_default()),
        (None, None) => Verdict::Missing("Kafka has lost it"),
        (None, Some(bounds)) if offset < bounds.log.start => Verdict::Missing("Kafka has deleted it"),
        (None, Some(_)) => Verdict::Missing("the consumer has passed its offset"),
    }
}
