//! The window holds the rows that a relay has read and Kafka has not acknowledged, in one queue for each key. It
//! decides which of them may be sent. Nothing here does I/O.
//!
//! Invariant: Kafka stores a row only after every earlier row of its key. Most rows therefore wait for the
//! acknowledgement of the one before. An idempotent producer is not enough, since later batches are still written
//! after one has failed for good. A key with many rows uses a [pipeline](Pipeline). When a row is dropped unsent, so
//! are all later rows of its key, and a later read finds them again.
//!
//! The window names each row by a tag of its own. The row's id would not do: after a failover, another row may have
//! that id by the time Kafka answers.

mod usage;

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::time::Instant;

use foldhash::quality::RandomState;
use foldhash::{HashMap, HashSet};

use self::usage::UsageByReader;
pub(crate) use self::usage::{ReaderId, Usage};
use super::pipeline::{Pipeline, PipelineLimits};
use crate::kafka::{RetriableError, SendMode, Tag};
use crate::relay::settle::{Refusal, RefusalReason};
use crate::store::outbox::lanes::Lane;
use crate::store::outbox::pending::{KeyHash, PendingRow, RowIdentity};

/// A hash of topic and key. Unlike the database's hash it is seeded at random, so nobody can make two keys collide.
type KeyId = u64;

/// A row in the window, with the state of its sending.
#[derive(Debug, Clone)]
pub(crate) struct WindowEntry {
    pub row: PendingRow,
    pub reader: ReaderId,
    pub first_sent: Option<Instant>,
    /// Why its last send failed, if the cause was not the row itself.
    pub last_error: Option<RetriableError>,
    /// The fastest mode that is left to it after its failures.
    mode: SendMode,
    key: KeyId,
}

/// The rows of one key.
#[derive(Debug, Clone, Default)]
struct KeyQueue {
    /// Oldest first.
    rows: VecDeque<Tag>,
    /// How many of them, from the first, await Kafka's answer.
    in_flight: usize,
    /// Its first row waits for [`Window::resume`].
    is_deferred: bool,
    pipeline: Pipeline,
}

/// A row that has left the window unsent, and is still in the outbox.
#[derive(Debug, Clone)]
pub(crate) struct DroppedRow {
    pub id: i64,
    pub topic: String,
    pub key_hash: KeyHash,
}

/// The rows that have left the window unsent. The relay must deal with them before its next read.
pub(crate) struct UnsentRows {
    /// These must be written to the outbox.
    pub refusals: Vec<Refusal>,
    /// The first row of each key that has left the window unsent. It must be read again.
    pub dropped: Vec<DroppedRow>,
}

#[derive(Clone, Default)]
pub(crate) struct Window {
    pub pipeline_limits: PipelineLimits,
    entries: HashMap<Tag, Box<WindowEntry>>,
    keys: HashMap<KeyId, KeyQueue>,
    /// Keys that may have a row to send, in turn.
    ready: VecDeque<KeyId>,
    in_flight: usize,
    usage: UsageByReader,
    refusals: Vec<Refusal>,
    /// The keys that have lost rows since the round began. The read under way would bring only their later rows, so
    /// those are dropped too.
    dropped: HashMap<KeyId, DroppedRow>,
    /// Topics that Kafka does not take now, each with the one row that keeps trying.
    blocked_topics: HashMap<String, Tag>,
    last_tag: Tag,
    hasher: RandomState,
}

impl Window {
    pub(crate) fn entries(&self) -> impl Iterator<Item = &WindowEntry> {
        self.entries.values().map(Box::as_ref)
    }

    /// The first row of each key that has so many rows, and how many it has.
    pub(crate) fn keys_with_at_least(&self, rows: usize) -> impl Iterator<Item = (&WindowEntry, usize)> {
        let large = self.keys.values().filter(move |key| key.rows.len() >= rows);
        large.filter_map(|key| Some((&**self.entries.get(key.rows.front()?)?, key.rows.len())))
    }

    pub(crate) fn topic_of(&self, tag: Tag) -> Option<&str> {
        self.entries.get(&tag).map(|entry| &*entry.row.topic)
    }

    pub(crate) fn usage_of(&self, reader: ReaderId) -> Usage {
        self.usage.of(reader)
    }

    /// The room that all readers use. The one row of each blocked topic is not counted, so that other rows get in
    /// however many topics are blocked.
    pub(crate) fn usage(&self) -> Usage {
        let trying: i64 = self.blocked_topics.values().filter_map(|tag| Some(self.entries.get(tag)?.row.size)).sum();
        Usage { rows: self.entries.len() - self.blocked_topics.len(), bytes: self.usage.total_bytes() - trying }
    }

    pub(crate) fn in_flight(&self) -> usize {
        self.in_flight
    }

    pub(crate) fn blocked_topics(&self) -> impl Iterator<Item = &str> {
        self.blocked_topics.keys().map(String::as_str)
    }

    /// Why the topic is blocked, if it is.
    pub(crate) fn blocking_error(&self, topic: &str) -> Option<&RetriableError> {
        self.entries.get(self.blocked_topics.get(topic)?)?.last_error.as_ref()
    }

    /// Whether Kafka owes an answer for any row. A topic that Kafka refuses has had its answer, and would get the same
    /// one from another relay.
    pub(crate) fn awaits_answer(&self) -> bool {
        self.entries().any(|entry| !entry.last_error.as_ref().is_some_and(RetriableError::refuses_topic))
    }

    pub(crate) fn has_refusals(&self) -> bool {
        !self.refusals.is_empty()
    }

    /// The lanes that should not be handed over yet. A row that has failed does not count: it may wait for ever, and
    /// must not keep its lane from the relay that should read it.
    pub(crate) fn busy_lanes(&self) -> impl Iterator<Item = Lane> {
        self.entries().filter(|entry| entry.last_error.is_none()).map(|entry| entry.row.lane)
    }

    /// Hands over the rows that have left unsent. At most one read may follow, whose rows go to [`Self::load`].
    pub(crate) fn start_round(&mut self) -> UnsentRows {
        UnsentRows {
            refusals: std::mem::take(&mut self.refusals),
            dropped: self.dropped.drain().map(|(_, row)| row).collect(),
        }
    }

    pub(crate) fn load(&mut self, reader: ReaderId, rows: Vec<PendingRow>) {
        for row in rows {
            self.last_tag += 1;
            let tag = self.last_tag;
            let id = match &row.key {
                Some(key) => self.hasher.hash_one((&row.topic, key)),
                None => self.hasher.hash_one(tag),
            };
            if self.dropped.contains_key(&id) {
                self.note_dropped(id, row);
                continue;
            }
            let key = self.keys.entry(id).or_default();
            if key.rows.len() == key.in_flight {
                self.ready.push_back(id);
            }
            key.rows.push_back(tag);
            self.usage.add_row(reader, row.size);
            let mode = if row.attempts > 0 { SendMode::Alone } else { SendMode::Pipelined };
            self.entries
                .insert(tag, Box::new(WindowEntry { row, reader, first_sent: None, last_error: None, mode, key: id }));
        }
    }

    /// Moves rows between the readers' shares.
    pub(crate) fn reassign(&mut self, reader_of: impl Fn(&PendingRow) -> ReaderId) {
        self.usage.clear();
        for entry in self.entries.values_mut() {
            entry.reader = reader_of(&entry.row);
            self.usage.add_row(entry.reader, entry.row.size);
        }
    }

    /// Puts the next row in flight. The caller must report what came of it, through `acknowledged`, `refused`,
    /// `resend_alone`, `defer` or `break_pipelines`.
    pub(crate) fn next_to_send(&mut self, now: Instant) -> Option<(Tag, &WindowEntry, SendMode)> {
        let (tag, mode) = loop {
            let id = self.ready.pop_front()?;
            let Some(key) = self.keys.get_mut(&id).filter(|key| !key.is_deferred) else { continue };
            let Some((&tag, entry)) = key.rows.get(key.in_flight).and_then(|tag| self.entries.get_key_value(tag))
            else {
                continue;
            };
            let counts = (key.in_flight, key.rows.len());
            let Some(mode) = key.pipeline.next_mode(entry.mode, counts, self.pipeline_limits, now) else { continue };
            key.in_flight += 1;
            if mode == SendMode::Pipelined {
                self.ready.push_back(id);
            }
            break (tag, mode);
        };
        self.in_flight += 1;
        let entry = self.entries.get_mut(&tag)?;
        entry.first_sent.get_or_insert(now);
        Some((tag, entry, mode))
    }

    /// Whether Kafka answers for this row before an earlier one of its key, which a pipeline should not allow.
    pub(crate) fn is_out_of_turn(&self, tag: Tag) -> bool {
        let key = self.entries.get(&tag).and_then(|entry| self.keys.get(&entry.key));
        key.is_some_and(|key| key.in_flight > 1 && key.rows.front() != Some(&tag))
    }

    pub(crate) fn acknowledged(&mut self, tag: Tag, now: Instant) -> Option<WindowEntry> {
        let (id, key) = self.take_out_of_flight(tag)?;
        key.rows.pop_front();
        key.pipeline.note_acknowledgement(now);
        if key.rows.is_empty() {
            self.keys.remove(&id);
        } else {
            self.ready.push_back(id);
        }
        self.remove(tag)
    }

    /// Notes the refusal, and drops all rows of the key. A later read finds the others held by this row.
    pub(crate) fn refused(&mut self, tag: Tag, reason: RefusalReason) {
        if self.is_out_of_turn(tag) {
            return self.undo_send(tag);
        }
        let Some((id, _)) = self.take_out_of_flight(tag) else { return };
        let row = self.entries.get(&tag).map(|entry| (entry.row.identity, entry.row.attempts));
        self.refusals.extend(row.map(|(row, attempts)| Refusal { row, attempts, reason }));
        self.drop_rows(id, 0);
    }

    pub(crate) fn resend_alone(&mut self, tag: Tag) {
        let Some((id, _)) = self.take_out_of_flight(tag) else { return };
        self.entries.entry(tag).and_modify(|entry| entry.mode = SendMode::Alone);
        self.ready.push_back(id);
    }

    /// The row stays first of its key, and is sent again after [`Self::resume`].
    ///
    /// Such rows must not keep other topics out of a full window, and many are no use against a topic
    /// that refuses all. So their topic is then blocked: one row stays to find out when it is well
    /// again, and the rest are left to a later read.
    pub(crate) fn defer(&mut self, tag: Tag, error: RetriableError, is_full: bool) {
        let Some((id, key)) = self.take_out_of_flight(tag) else { return };
        key.is_deferred = true;
        let Some(entry) = self.entries.get_mut(&tag) else { return };
        if is_full || error.refuses_topic() {
            self.blocked_topics.entry(entry.row.topic.clone()).or_insert(tag);
        }
        entry.last_error = Some(error);
        entry.leave_pipeline();
        if let Some(&trying) = self.blocked_topics.get(&entry.row.topic) {
            self.drop_rows(id, usize::from(trying == tag));
        }
    }

    /// Lets the deferred rows be sent again. That includes lanes that the relay has lost, so that a row's wait lasts
    /// until some relay has sent it.
    pub(crate) fn resume(&mut self) {
        let deferred = self.keys.iter_mut().filter_map(|(&id, key)| std::mem::take(&mut key.is_deferred).then_some(id));
        self.ready.extend(deferred);
    }

    /// Call it when the pipelines' producer is gone. What it had in flight goes again, one row at a time.
    pub(crate) fn break_pipelines(&mut self) {
        for (&id, key) in self.keys.iter_mut().filter(|(_, key)| key.pipeline != Pipeline::Closed) {
            for tag in key.rows.iter().take(key.in_flight) {
                self.entries.entry(*tag).and_modify(|entry| entry.leave_pipeline());
            }
            self.in_flight -= std::mem::take(&mut key.in_flight);
            key.pipeline = Pipeline::Closed;
            self.ready.push_back(id);
        }
    }

    /// Forgets the waiting rows of other lanes. Call it between rounds only.
    pub(crate) fn keep_lanes(&mut self, lanes: &[Lane]) {
        let elsewhere = self
            .keys_with_at_least(1)
            .filter(|(first, _)| !lanes.contains(&first.row.lane))
            .map(|(first, _)| first.key);
        for id in elsewhere.collect::<Vec<_>>() {
            self.drop_rows(id, self.keys.get(&id).map_or(1, |key| key.in_flight.max(1)));
        }
    }

    /// Removes rows that the outbox no longer has. A later read finds what is left of their keys.
    pub(crate) fn forget(&mut self, rows: &HashSet<RowIdentity>) {
        let is_gone = |tag: &Tag| self.entries.get(tag).is_some_and(|entry| rows.contains(&entry.row.identity));
        let gone =
            self.keys.iter().filter_map(|(&id, key)| Some((id, key.rows.iter().position(is_gone)?, key.in_flight)));
        for (id, at, in_flight) in gone.collect::<Vec<_>>() {
            self.drop_rows(id, if at < in_flight { 0 } else { at });
        }
    }

    /// Takes a key's first row out of flight. `None` for any other row.
    fn take_out_of_flight(&mut self, tag: Tag) -> Option<(KeyId, &mut KeyQueue)> {
        let id = self.entries.get(&tag)?.key;
        let key = self.keys.get_mut(&id).filter(|key| key.in_flight > 0 && key.rows.front() == Some(&tag))?;
        (key.in_flight, self.in_flight) = (key.in_flight - 1, self.in_flight - 1);
        Some((id, key))
    }

    /// Undoes `next_to_send` for a pipeline's newest row, which the relay itself has refused to send. The row is tried
    /// again once those before it are acknowledged.
    fn undo_send(&mut self, tag: Tag) {
        let Some(entry) = self.entries.get_mut(&tag) else { return };
        entry.leave_pipeline();
        self.keys.entry(entry.key).and_modify(|key| key.in_flight -= 1);
        self.in_flight -= 1;
    }

    /// Leaves all but the key's first `kept` rows to a later read. `kept` is 0, or covers all that are in flight.
    fn drop_rows(&mut self, id: KeyId, kept: usize) {
        let Some(key) = self.keys.get_mut(&id) else { return };
        let dropped = key.rows.split_off(kept.min(key.rows.len()));
        if kept == 0 {
            self.in_flight -= key.in_flight;
            self.keys.remove(&id);
        }
        for tag in dropped {
            self.remove(tag).into_iter().for_each(|entry| self.note_dropped(id, entry.row));
        }
    }

    fn note_dropped(&mut self, key: KeyId, PendingRow { identity, topic, key_hash, .. }: PendingRow) {
        let first = self.dropped.entry(key).or_insert(DroppedRow { id: identity.id, topic, key_hash });
        first.id = first.id.min(identity.id);
    }

    fn remove(&mut self, tag: Tag) -> Option<WindowEntry> {
        let entry = *self.entries.remove(&tag)?;
        if self.blocked_topics.get(&entry.row.topic) == Some(&tag) {
            self.blocked_topics.remove(&entry.row.topic);
        }
        self.usage.remove_row(entry.reader, entry.row.size);
        Some(entry)
    }
}

impl WindowEntry {
    fn leave_pipeline(&mut self) {
        if self.mode == SendMode::Pipelined {
            self.mode = SendMode::Batched;
        }
    }
}

#[cfg(test)]
mod tests;
