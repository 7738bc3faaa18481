//! Turns the rows of one database into the steps of stories.
//!
//! It first reads the newest rows of each table. Where that has left rows out, it then looks for those of the messages
//! that were chosen, so that an old dead letter's story is whole too.

use std::collections::BTreeSet;

use futures_util::FutureExt;

use super::story::{Draft, Drafts, Step};
use crate::driver::database::Database;
use crate::model::header;
use crate::model::retry::headers;
use crate::model::step_kind::StepKind;
use crate::operator::{HeldKey, OutboxRow, Selection};
use crate::store::admin::search::{Order, Rows};
use crate::store::admin::{counts, dead_letters, events, held, inbox, scheduled};
use crate::store::consumers::subscriptions;
use crate::store::history::{self, HistoryEntry};
use crate::store::inbox::Identity;
use crate::store::monitor::cleanup;
use crate::store::queue::failures;
use crate::{Error, Result};

/// With the default delays, a message that ends as a dead letter has six rows in the history, and five in the archive.
const ROWS_PER_MESSAGE: usize = 6;
/// How many rows of one table are read for the chosen messages together.
const MAX_ROWS: usize = 5000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Table {
    Scheduled,
    Unsent,
    Refused,
    Archive,
    Queue,
    Heads,
    DeadLetters,
    History,
}

impl Table {
    /// In the order in which a message passes them, so that one which moves on meanwhile is seen at least once.
    const ALL: [Self; 8] = [
        Self::Scheduled,
        Self::Unsent,
        Self::Refused,
        Self::Archive,
        Self::Queue,
        Self::Heads,
        Self::DeadLetters,
        Self::History,
    ];

    /// With the most rows that a message usually has there.
    fn rows(self) -> (Rows, usize) {
        match self {
            Self::Scheduled => (scheduled::ALL, 1),
            Self::Unsent => (events::UNSENT, ROWS_PER_MESSAGE),
            Self::Refused => (events::STUCK, 1),
            Self::Archive => (events::SENT, ROWS_PER_MESSAGE),
            Self::Queue => (held::QUEUED, 1),
            Self::Heads => (held::HEADS, 1),
            Self::DeadLetters => (dead_letters::ALL, 1),
            Self::History => (history::ALL, ROWS_PER_MESSAGE),
        }
    }
}

pub(super) struct Reader {
    database: Database,
    /// What an error calls the database, unless it is the operator's own.
    name: Option<&'static str>,
    /// Those in which more rows match than were read.
    partly_read: Vec<Table>,
    /// Whether rows are left out of a key's, and not only of one message's.
    has_left_rows_out: bool,
}

impl Reader {
    pub(super) fn new(database: Database, name: Option<&'static str>) -> Self {
        Self { database, name, partly_read: Vec::new(), has_left_rows_out: false }
    }

    pub(super) fn has_left_rows_out(&self) -> bool {
        self.has_left_rows_out
    }

    /// Reads enough of each table's newest rows for `messages` stories.
    pub(super) async fn read_newest(
        &mut self,
        drafts: &mut Drafts,
        selection: &Selection,
        messages: usize,
    ) -> Result<()> {
        for table in Table::ALL {
            let limit = messages * table.rows().1 + 1;
            if self.read(drafts, table, selection, limit).await? == limit {
                self.partly_read.push(table);
            }
        }
        let is_one_message = drafts.chosen().iter().all(|draft| selection.message_ids.contains(&draft.message_id));
        self.has_left_rows_out = !self.partly_read.is_empty() && !is_one_message;
        Ok(())
    }

    /// Reads the older rows of the chosen messages.
    pub(super) async fn complete(&mut self, drafts: &mut Drafts) -> Result<()> {
        for table in self.partly_read.clone() {
            // The search of a large archive takes long, and a message's copies come after its own row.
            let may_lack_rows = |draft: &&Draft| table != Table::Archive || !draft.has_original;
            let ids = drafts.chosen().iter().filter(may_lack_rows).map(|draft| draft.message_id.clone());
            let selection = Selection { message_ids: ids.collect(), ..Selection::all() };
            if !selection.message_ids.is_empty() {
                self.read(drafts, table, &selection, MAX_ROWS).await?;
            }
        }
        drafts.drop_unchosen();
        Ok(())
    }

    /// Returns how many rows it has found.
    async fn read(&mut self, drafts: &mut Drafts, table: Table, selection: &Selection, limit: usize) -> Result<usize> {
        let name = self.name;
        let reading = async {
            let ids = table.rows().0.find(&mut self.database, selection, Order::NewestFirst, limit).await?;
            match table {
                _ if ids.is_empty() => {}
                Table::Scheduled => self.scheduled(drafts, &ids).await?,
                Table::Unsent | Table::Refused | Table::Archive => self.events(drafts, table, &ids).await?,
                Table::Queue | Table::Heads => self.queue(drafts, &ids).await?,
                Table::DeadLetters => self.dead_letters(drafts, &ids).await?,
                Table::History => self.history(drafts, &ids).await?,
            }
            Ok(ids.len())
        };
        reading.await.map_err(|error: Error| match name {
            Some(name) => Error::new(error.kind(), format!("in {name}: {error}")),
            None => error,
        })
    }

    async fn history(&mut self, drafts: &mut Drafts, ids: &[i64]) -> Result<()> {
        for entry in self.database.transact(|db| history::read(db, ids).boxed()).await? {
            let HistoryEntry { at, kind, consumer, topic, message_id, key, actor, detail } = entry;
            let step = Step { actor, ..Step::new(Some(at), kind, consumer.as_deref(), detail) };
            drafts.of(&topic, &message_id, key.as_deref()).recorded.push(step);
        }
        Ok(())
    }

    async fn scheduled(&mut self, drafts: &mut Drafts, ids: &[i64]) -> Result<()> {
        for row in self.database.transact(|db| scheduled::read(db, ids).boxed()).await? {
            let refusal = row.error.as_ref().map_or(String::new(), |error| format!("; the outbox refuses it: {error}"));
            let wait = format!("for a relay to publish it, due at {}{refusal}", row.due_at);
            drafts.of(&row.topic, &row.message_id, row.key.as_deref()).derived.extend([
                Step::new(Some(row.scheduled_at), StepKind::Scheduled, None, format!("as scheduled event {}", row.id)),
                Step::new(None, StepKind::Waiting, None, wait),
            ]);
        }
        Ok(())
    }

    async fn events(&mut self, drafts: &mut Drafts, table: Table, ids: &[i64]) -> Result<()> {
        let rows = match table {
            Table::Archive => self.database.transact(|db| events::read_sent(db, ids).boxed()).await?,
            _ => self.database.transact(|db| events::read_unsent(db, ids).boxed()).await?,
        };
        for row in &rows {
            if !self.failed_attempt(drafts, row).await? {
                self.event(drafts, row).await?;
            }
        }
        Ok(())
    }

    /// Adds the failed attempt that a retry or DLT record tells of. Returns `false` for any other row.
    async fn failed_attempt(&mut self, drafts: &mut Drafts, row: &OutboxRow) -> Result<bool> {
        if !row.is_copy || row.erased {
            return Ok(row.is_copy);
        }
        let rows = if row.sent_at.is_some() { events::SENT } else { events::UNSENT };
        // Without its content, the row has just been published.
        let Some(content) = self.database.transact(|db| rows.content(db, row.id, false).boxed()).await? else {
            return Ok(true);
        };
        let headers = content.headers.and_then(|json| header::from_json(&json).ok()).unwrap_or_default();
        let Some((topic, consumer)) = headers::origin(&headers).filter(|(topic, _)| *topic != row.topic) else {
            return Ok(false);
        };
        let (attempts, error) = headers::failure(&headers);
        let text = failures::describe(attempts, &error, Some(&row.topic));
        let step = Step::new(Some(row.enqueued_at), StepKind::Failed, Some(&consumer), text);
        let draft = drafts.of(&topic, &row.message_id, row.key.as_deref());
        draft.derived.push(step);
        if let Some(refusal) = refusal(row) {
            let text = format!("its record for {}, {refusal}", row.topic);
            draft.derived.push(Step::new(None, StepKind::Refused, Some(&consumer), text));
            draft.is_troubled = true;
        }
        Ok(true)
    }

    async fn event(&mut self, drafts: &mut Drafts, row: &OutboxRow) -> Result<()> {
        let OutboxRow { id, topic, .. } = row;
        let (at, kind, text) = match (row.partition.zip(row.offset), refusal(row)) {
            (Some((partition, offset)), _) => {
                (row.sent_at, StepKind::Published, format!("to {topic}, partition {partition}, offset {offset}"))
            }
            (None, Some(refusal)) => (None, StepKind::Refused, refusal),
            (None, None) => (None, StepKind::Waiting, self.reason_to_wait(*id).await?),
        };
        let draft = drafts.of(topic, &row.message_id, row.key.as_deref());
        let how = if row.is_copy { "replayed as" } else { "as" };
        let enqueued = Step::new(Some(row.enqueued_at), StepKind::Enqueued, None, format!("{how} outbox row {id}"));
        // It was unsent when the outbox was read, and has been published since.
        if let Some(earlier) = draft.derived.iter().position(|step| *step == enqueued) {
            draft.derived.drain(earlier..earlier + 2);
        }
        draft.derived.extend([enqueued, Step::new(at, kind, None, text)]);
        draft.has_original |= !row.is_copy;
        draft.is_troubled |= kind == StepKind::Refused;
        Ok(())
    }

    async fn reason_to_wait(&mut self, id: i64) -> Result<String> {
        if let Some(blocker) = self.database.transact(|db| events::blocker_of(db, id).boxed()).await? {
            return Ok(format!("behind outbox row {blocker} of its key, which Kafka refuses"));
        }
        Ok(match &self.database.transact(|db| counts::relays(db).boxed()).await?[..] {
            [] => "for a relay, and none is running",
            relays if relays.iter().all(|relay| relay.stalled) => {
                "for a relay, and all are stalled: their logs say why"
            }
            _ => "for a relay to publish it",
        }
        .to_owned())
    }

    async fn queue(&mut self, drafts: &mut Drafts, ids: &[i64]) -> Result<()> {
        for row in self.database.transact(|db| held::read(db, ids).boxed()).await? {
            let head = self.database.transact(|db| held::head_of(db, row.id).boxed()).await?;
            let HeldKey { id, message_id, attempts, due_at, phase, error, .. } = head.as_ref().unwrap_or(&row);
            let error = error.as_ref().map_or(String::new(), |error| format!(", after: {error}"));
            let text = match (*id == row.id, &**phase) {
                (false, _) => format!("behind message {message_id}, the head of held key {id}{error}"),
                (true, "RUN") => {
                    format!("for attempt {}, due at {due_at}, as the head of held key {id}{error}", attempts + 1)
                }
                (true, "FAIL") => format!("for its FAIL mark{error}"),
                (true, _) => format!("as the head of held key {id}, whose later messages wait too"),
            };
            let draft = drafts.of(&row.topic, &row.message_id, row.key.as_deref());
            draft.derived.push(Step::new(None, StepKind::Waiting, Some(&row.consumer), text));
            draft.queued_at = Some(row.held_since);
            draft.is_troubled |= *id == row.id;
        }
        Ok(())
    }

    async fn dead_letters(&mut self, drafts: &mut Drafts, ids: &[i64]) -> Result<()> {
        for row in self.database.transact(|db| dead_letters::read(db, ids).boxed()).await? {
            let (id, consumer) = (row.id, Some(&*row.consumer));
            let mark = row.mark_error.as_ref().map_or("marked FAIL".to_owned(), |why| format!("not marked: {why}"));
            let text = format!("dead letter {id} ({}): {}; {mark}", row.cause, row.error);
            let redrive = if row.erased { String::new() } else { format!("`oncebox dead-letters redrive {id}` or ") };
            let wait = format!("for an operator: {redrive}`oncebox dead-letters discard {id}`");
            let draft = drafts.of(&row.topic, &row.message_id, row.key.as_deref());
            draft.derived.extend([
                Step::new(Some(row.created_at), StepKind::DeadLetter, consumer, text),
                Step::new(None, StepKind::Waiting, consumer, wait),
            ]);
            draft.is_troubled = true;
        }
        Ok(())
    }

    /// The inbox has ids and no keys, so it adds to the stories found so far, or answers for the ids in `asked`.
    pub(super) async fn read_inbox(&mut self, drafts: &mut Drafts, asked: &[String]) -> Result<()> {
        let subscribed = self.database.transact(|db| subscriptions::list(db).boxed()).await?;
        let mut scopes: BTreeSet<_> = subscribed.into_iter().map(|known| (known.consumer, known.source)).collect();
        scopes.extend(self.database.transact(|db| cleanup::inbox_scopes(db).boxed()).await?);
        for (consumer, topic) in &scopes {
            let of_topic = || drafts.chosen().iter().filter(|draft| draft.topic == *topic);
            let published: Vec<_> = of_topic().filter(|it| it.is_published()).map(|it| it.message_id.clone()).collect();
            let ids: BTreeSet<_> = of_topic().map(|draft| &draft.message_id).chain(asked).cloned().collect();
            for message_id in &ids {
                let identity = Identity { consumer, topic, message_id };
                let (at, kind, text) = match self.database.transact(|db| inbox::state(db, identity).boxed()).await? {
                    Some((state, at)) if state == "DONE" => {
                        (Some(at), StepKind::Handled, "DONE: its effect is committed")
                    }
                    Some((state, at)) if state == "DISCARDED" => {
                        (Some(at), StepKind::Discarded, "an operator discarded its dead letter")
                    }
                    None if published.contains(message_id) => {
                        (None, StepKind::Waiting, "not in the inbox: it is unread, running, or cleaned up")
                    }
                    _ => continue,
                };
                drafts.of(topic, message_id, None).derived.push(Step::new(at, kind, Some(consumer), text.to_owned()));
            }
        }
        Ok(())
    }
}

/// How often and why Kafka has refused a row, and what comes next.
fn refusal(OutboxRow { id, attempts, error, retry_at, .. }: &OutboxRow) -> Option<String> {
    let outlook = match retry_at {
        Some(time) => format!("it is tried again at {time}"),
        None => format!("it is DEAD until `oncebox outbox retry {id}` or `oncebox outbox discard {id}`"),
    };
    error.as_ref().map(|error| format!("{attempts} times: {error}; {outlook}"))
}
