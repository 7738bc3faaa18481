//! This module tells what has happened to a message, from every table that has a row for it.
//!
//! Nothing is written for the sake of a trace. It is pieced together from the rows that exist anyway, so it ends where
//! cleanup has removed them.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use futures_util::FutureExt;
use serde::Serialize;

use super::{DeadLetterRow, HeldKey, Operator, OutboxRow, Selection};
use crate::Result;
use crate::driver::database::Database;
use crate::model::header;
use crate::model::retry::headers;
use crate::store::admin::search::{Order, Rows};
use crate::store::admin::{counts, dead_letters, events, held, inbox, scheduled};
use crate::store::consumers::subscriptions;
use crate::store::inbox::Identity;
use crate::store::monitor::cleanup;

/// The newest rows of each table that are looked at.
const MAX_ROWS: usize = 100;
const MAX_STORIES: usize = 20;

/// What one database knows of one message.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Story {
    /// The message id.
    pub message_id: String,
    /// The original topic.
    pub topic: String,
    /// The key as text, or as `base64:` and its bytes.
    pub key: Option<String>,
    /// The key as JSON, if it is Avro and the registry answers.
    pub key_value: Option<String>,
    /// What happened, in order, and then what it waits for.
    pub steps: Vec<Step>,
}

/// One thing that happened to a message, or that it waits for.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// When, unless it describes the present.
    pub at: Option<DateTime<Utc>>,
    /// `scheduled`, `enqueued`, `published`, `refused`, `failed`, `waiting`, `handled`, `dead-letter` or `discarded`.
    pub kind: &'static str,
    /// The consumer that it happened in.
    pub consumer: Option<String>,
    /// The details.
    pub text: String,
}

struct Tracer {
    database: Database,
    selection: Selection,
    stories: Vec<Story>,
}

impl Operator {
    /// The stories of a message id, or of a key's newest 20 messages, newest first.
    ///
    /// It reads the archive from its newest row on, so an old or unknown message takes longer.
    pub async fn trace(&self, key_or_id: &str) -> Result<Vec<Story>> {
        let selection = Selection::all().shown_key(key_or_id)?;
        let id = selection.key.clone().unwrap_or_default();
        let selection = Selection { key_or_id: true, ..selection.message_id(id) };
        let selection = self.with_encoded_keys(&selection).await?;
        let mut tracer = Tracer { database: self.database(), selection, stories: Vec::new() };
        tracer.scheduled().await?;
        tracer.outbox().await?;
        tracer.queue().await?;
        tracer.dead_letters().await?;
        let began = |story: &Story| story.steps.iter().filter_map(|step| step.at).min();
        tracer.stories.reverse();
        tracer.stories.sort_by_key(|story| std::cmp::Reverse(began(story)));
        tracer.stories.truncate(MAX_STORIES);
        tracer.inbox().await?;
        tracer.stories.iter_mut().for_each(Story::put_in_order);
        Ok(self.with_key_values(tracer.stories).await)
    }
}

impl Story {
    fn add(&mut self, at: Option<DateTime<Utc>>, kind: &'static str, consumer: Option<&str>, text: String) {
        self.steps.push(Step { at, kind, consumer: consumer.map(str::to_owned), text });
    }

    fn put_in_order(&mut self) {
        self.steps.sort_by_key(|step| (step.at.is_none(), step.at));
        // A relay notes the time when it archives a row, and by then a consumer may have had the record.
        if let [enqueued, later @ ..] = &mut self.steps[..]
            && enqueued.kind == "enqueued"
            && let Some(published) = later.iter().position(|step| step.consumer.is_none())
            && later[published].kind == "published"
        {
            later[published].at = later[0].at;
            later[..=published].rotate_right(1);
        }
    }
}

impl Tracer {
    fn story(&mut self, topic: &str, message_id: &str, key: Option<&str>) -> &mut Story {
        let known = self.stories.iter().position(|story| story.topic == topic && story.message_id == message_id);
        let index = known.unwrap_or_else(|| {
            let (message_id, topic) = (message_id.to_owned(), topic.to_owned());
            self.stories.push(Story {
                message_id,
                topic,
                key: key.map(str::to_owned),
                key_value: None,
                steps: Vec::new(),
            });
            self.stories.len() - 1
        });
        &mut self.stories[index]
    }

    async fn find(&mut self, rows: Rows, limit: usize) -> Result<Vec<i64>> {
        rows.find(&mut self.database, &self.selection, Order::NewestFirst, limit).await
    }

    async fn scheduled(&mut self) -> Result<()> {
        let ids = self.find(scheduled::ALL, MAX_STORIES).await?;
        for row in self.database.transact(|db| scheduled::read(db, &ids).boxed()).await? {
            let refusal = row.error.as_ref().map_or(String::new(), |error| format!("; the outbox refuses it: {error}"));
            let story = self.story(&row.topic, &row.message_id, row.key.as_deref());
            story.add(Some(row.scheduled_at), "scheduled", None, format!("as scheduled event {}", row.id));
            story.add(None, "waiting", None, format!("for a relay to publish it, due at {}{refusal}", row.due_at));
        }
        Ok(())
    }

    async fn outbox(&mut self) -> Result<()> {
        // In this order, a row that is published meanwhile is seen at least once.
        let ids = self.find(events::UNSENT, MAX_ROWS).await?;
        let mut unsent = self.database.transact(|db| events::read_unsent(db, &ids).boxed()).await?;
        let ids = self.find(events::SENT, MAX_ROWS).await?;
        let sent = self.database.transact(|db| events::read_sent(db, &ids).boxed()).await?;
        unsent.retain(|row| !ids.contains(&row.id));
        for row in sent.iter().chain(&unsent) {
            if !self.failed_attempt(row).await? {
                self.event(row).await?;
            }
        }
        Ok(())
    }

    /// Adds the failed attempt that a retry or DLT record tells of. Returns `false` for any other row.
    async fn failed_attempt(&mut self, row: &OutboxRow) -> Result<bool> {
        if !row.is_copy || row.erased {
            return Ok(row.is_copy);
        }
        let rows = if row.sent_at.is_some() { events::SENT } else { events::UNSENT };
        let content = self.database.transact(|db| rows.content(db, row.id, false).boxed()).await?;
        let headers = content.and_then(|content| header::from_json(&content.headers?).ok()).unwrap_or_default();
        let Some((topic, consumer)) = headers::origin(&headers).filter(|(topic, _)| *topic != row.topic) else {
            return Ok(false);
        };
        let (error, is_last) = headers::failure(&headers);
        let story = self.story(&topic, &row.message_id, row.key.as_deref());
        let is_earlier = |step: &&Step| step.kind == "failed" && step.consumer.as_ref() == Some(&consumer);
        let (number, next) = (
            story.steps.iter().filter(is_earlier).count() + 1,
            if is_last { "to the DLT" } else { "to the retry topic" },
        );
        story.add(
            Some(row.enqueued_at),
            "failed",
            Some(&consumer),
            format!("failure {number}: {error}; sent {next} {}", row.topic),
        );
        Ok(true)
    }

    async fn event(&mut self, row: &OutboxRow) -> Result<()> {
        let OutboxRow { id, topic, attempts, .. } = row;
        let (at, kind, text) = match (row.partition.zip(row.offset), &row.error) {
            (Some((partition, offset)), _) => {
                (row.sent_at, "published", format!("to {topic}, partition {partition}, offset {offset}"))
            }
            (None, Some(error)) => {
                let outlook = match row.retry_at {
                    Some(time) => format!("it is tried again at {time}"),
                    None => format!("it is DEAD until `oncebox outbox retry {id}` or `oncebox outbox discard {id}`"),
                };
                (None, "refused", format!("{attempts} times: {error}; {outlook}"))
            }
            (None, None) => (None, "waiting", self.reason_to_wait(*id).await?),
        };
        let story = self.story(topic, &row.message_id, row.key.as_deref());
        let how = if row.is_copy { "replayed as" } else { "as" };
        story.add(Some(row.enqueued_at), "enqueued", None, format!("{how} outbox row {id}"));
        story.add(at, kind, None, text);
        Ok(())
    }

    async fn reason_to_wait(&mut self, id: i64) -> Result<String> {
        if let Some(blocker) = self.database.transact(|db| events::blocker_of(db, id).boxed()).await? {
            return Ok(format!("behind outbox row {blocker} of its key, which Kafka refuses"));
        }
        Ok(match &self.database.transact(|db| counts::relays(db).boxed()).await?[..] {
            [] => "for a relay, and none is running",
            relays if relays.iter().all(|relay| relay.stalled) => "for Kafka, which does not answer the relays",
            _ => "for a relay to publish it",
        }
        .to_owned())
    }

    async fn queue(&mut self) -> Result<()> {
        let ids = self.find(held::QUEUED, MAX_STORIES).await?;
        for row in self.database.transact(|db| held::read(db, &ids).boxed()).await? {
            let head =
                self.database.transact(|db| held::head_of(db, row.id).boxed()).await?.unwrap_or_else(|| row.clone());
            let HeldKey { id, message_id, attempts, due_at, .. } = &head;
            let error = head.error.as_ref().map_or(String::new(), |error| format!(", after: {error}"));
            let text = match (*id == row.id, &*head.phase) {
                (false, _) => format!("behind message {message_id}, the head of held key {id}{error}"),
                (true, "RUN") => {
                    format!("for attempt {}, due at {due_at}, as the head of held key {id}{error}", attempts + 1)
                }
                (true, "FAIL") => format!("for its FAIL mark{error}"),
                (true, _) => "for an operator, and holds its key until then".to_owned(),
            };
            self.story(&row.topic, &row.message_id, row.key.as_deref()).add(
                Some(row.held_since),
                "waiting",
                Some(&row.consumer),
                text,
            );
        }
        Ok(())
    }

    async fn dead_letters(&mut self) -> Result<()> {
        let ids = self.find(dead_letters::ALL, MAX_ROWS).await?;
        for row in self.database.transact(|db| dead_letters::read(db, &ids).boxed()).await? {
            let DeadLetterRow { id, cause, attempts, error, .. } = &row;
            let mark = row.mark_error.as_ref().map_or("marked FAIL".to_owned(), |why| format!("not marked: {why}"));
            let text = format!("dead letter {id} ({cause}) after {attempts} attempts: {error}; {mark}");
            self.story(&row.topic, &row.message_id, row.key.as_deref()).add(
                Some(row.created_at),
                "dead-letter",
                Some(&row.consumer),
                text,
            );
        }
        Ok(())
    }

    /// The inbox has ids and no keys, so it adds to the stories found so far, or answers for an id.
    async fn inbox(&mut self) -> Result<()> {
        let subscribed = self.database.transact(|db| subscriptions::list(db).boxed()).await?;
        let mut scopes: BTreeSet<_> = subscribed.into_iter().map(|known| (known.consumer, known.source)).collect();
        scopes.extend(self.database.transact(|db| cleanup::inbox_scopes(db).boxed()).await?);
        for (consumer, topic) in &scopes {
            let of_topic =
                self.stories.iter().filter(|story| story.topic == *topic).map(|story| story.message_id.clone());
            for message_id in of_topic.chain(self.selection.message_id.clone()).collect::<BTreeSet<_>>() {
                let identity = Identity { consumer, topic, message_id: &message_id };
                let is_published = |story: &Story| {
                    story.topic == *topic
                        && story.message_id == message_id
                        && story.steps.iter().any(|step| step.kind == "published")
                };
                let (at, kind, text) = match self.database.transact(|db| inbox::state(db, identity).boxed()).await? {
                    Some((state, at)) if state == "DONE" => (Some(at), "handled", "DONE: its effect is committed"),
                    Some((state, at)) if state == "DISCARDED" => {
                        (Some(at), "discarded", "an operator discarded its dead letter")
                    }
                    None if self.stories.iter().any(is_published) => {
                        (None, "waiting", "not in the inbox: it is unread, running, or cleaned up")
                    }
                    _ => continue,
                };
                self.story(topic, &message_id, None).add(at, kind, Some(consumer), text.to_owned());
            }
        }
        Ok(())
    }
}
