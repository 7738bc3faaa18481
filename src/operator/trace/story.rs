//! Gathers the steps of each message, and makes one story of them.
//!
//! A step is recorded in the history, or derived from a row that exists anyway. A derived step tells what the history
//! lacks: a success, what release 0.1.0 has done, and what is past the history's retention.

use std::cmp::Reverse;

use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::model::step_kind::StepKind;

/// What is known of one message.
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
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// When, unless it describes the present.
    pub at: Option<DateTime<Utc>>,
    /// `scheduled`, `enqueued`, `refused`, `dead`, `published`, `failed`, `dead-letter`, `marked`, `handled` or
    /// `waiting`. An operator's change is `retried`, `given-up`, `redriven`, `discarded`, `replayed`, `cancelled` or
    /// `rebuilt`.
    pub kind: &'static str,
    /// The consumer that it happened in.
    pub consumer: Option<String>,
    /// The operator who made the change.
    pub actor: Option<String>,
    /// The details.
    pub text: String,
}

impl Step {
    pub(super) fn new(at: Option<DateTime<Utc>>, kind: StepKind, consumer: Option<&str>, text: String) -> Self {
        Self { at, kind: kind.name(), consumer: consumer.map(str::to_owned), actor: None, text }
    }

    fn is(&self, kind: StepKind) -> bool {
        self.kind == kind.name()
    }

    /// Failures differ in their texts. Of any other kind a row tells only the last, whose entry is written after it.
    fn tells_the_same_as(&self, derived: &Self) -> bool {
        let is_same_one = match derived.at {
            // The history says nothing of the present.
            None => false,
            Some(_) if self.is(StepKind::Failed) => self.text == derived.text,
            at => self.at >= at,
        };
        (self.kind, &self.consumer) == (derived.kind, &derived.consumer) && is_same_one
    }
}

/// A story whose steps are still being gathered.
#[derive(Default)]
pub(super) struct Draft {
    pub topic: String,
    pub message_id: String,
    key: Option<String>,
    pub recorded: Vec<Step>,
    pub derived: Vec<Step>,
    pub queued_at: Option<DateTime<Utc>>,
    /// Whether its own outbox row has been found, and not only copies of it.
    pub has_original: bool,
    /// Whether it is a dead letter, holds its key, or is refused. No limit may hide such a message.
    pub is_troubled: bool,
}

impl Draft {
    pub(super) fn is_published(&self) -> bool {
        self.derived.iter().any(|step| step.is(StepKind::Published))
    }

    fn began(&self) -> Option<DateTime<Utc>> {
        self.recorded.iter().chain(&self.derived).filter_map(|step| step.at).chain(self.queued_at).min()
    }

    fn finish(self) -> Story {
        let Self { topic, message_id, key, recorded, mut derived, has_original, .. } = self;
        derived.retain(|step| !recorded.iter().any(|entry| entry.tells_the_same_as(step)));
        // A row may have been read twice, and the producer's database may be the consumer's.
        let mut steps: Vec<Step> = Vec::new();
        for step in recorded.into_iter().chain(derived) {
            if !steps.contains(&step) {
                steps.push(step);
            }
        }
        steps.sort_by_key(|step| (step.at.is_none(), step.at, !step.is(StepKind::Enqueued)));
        if has_original {
            put_publishing_first(&mut steps);
        }
        Story { message_id, topic, key, key_value: None, steps }
    }
}

/// No consumer has a message before it is published, whatever the times say: a relay notes the time only when it
/// archives the row, and two databases have two clocks.
fn put_publishing_first(steps: &mut [Step]) {
    let Some(published) = steps.iter().position(|step| step.is(StepKind::Published)) else { return };
    let until_published = &mut steps[..=published];
    let Some(consumed_at) = until_published.iter().find(|step| step.consumer.is_some()).map(|step| step.at) else {
        return;
    };
    until_published.iter_mut().filter(|step| step.consumer.is_none()).for_each(|it| it.at = it.at.min(consumed_at));
    until_published.sort_by_key(|step| step.consumer.is_some());
}

#[derive(Default)]
pub(super) struct Drafts {
    /// Newest first, once they are chosen.
    all: Vec<Draft>,
    /// Where the drafts begin that were added since, and that belong to no chosen message.
    chosen: Option<usize>,
}

impl Drafts {
    pub(super) fn chosen(&self) -> &[Draft] {
        &self.all[..self.chosen.unwrap_or(self.all.len())]
    }

    pub(super) fn of(&mut self, topic: &str, message_id: &str, key: Option<&str>) -> &mut Draft {
        let known = self.all.iter().position(|draft| draft.topic == topic && draft.message_id == message_id);
        let index = known.unwrap_or_else(|| {
            self.all.push(Draft { topic: topic.to_owned(), message_id: message_id.to_owned(), ..Draft::default() });
            self.all.len() - 1
        });
        let draft = &mut self.all[index];
        draft.key = draft.key.take().or(key.map(str::to_owned));
        draft
    }

    /// Returns whether that has left any out.
    pub(super) fn keep_newest_and_troubled(&mut self, limit: usize) -> bool {
        self.all.reverse();
        self.all.sort_by_key(|draft| Reverse(draft.began()));
        let older = limit.min(self.all.len())..;
        let left_out = self.all.extract_if(older, |draft| !draft.is_troubled).count();
        self.chosen = Some(self.all.len());
        left_out > 0
    }

    /// Drops the messages that only share an id with a chosen one, on another topic.
    pub(super) fn drop_unchosen(&mut self) {
        self.all.truncate(self.chosen().len());
    }

    pub(super) fn finish(self) -> Vec<Story> {
        self.all.into_iter().map(Draft::finish).collect()
    }
}
