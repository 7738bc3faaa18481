//! This folder tells what has happened to a message, from every table that has a row for it.
//!
//! This file chooses the messages to tell of. [`reader`] turns one database's rows into steps, and [`story`] puts them
//! in order. A success writes nothing for the sake of a trace, so a story ends where cleanup has removed its rows.

mod reader;
mod story;

use serde::Serialize;

use self::reader::Reader;
use self::story::Drafts;
pub use self::story::{Step, Story};
use super::{Operator, Selection};
use crate::{Error, ErrorKind, Result};

/// Which messages [`Operator::stories`] tells of.
#[derive(Debug, Clone)]
#[must_use]
pub struct StoryQuery {
    key_or_id: String,
    limit: u32,
    producer: Option<Operator>,
}

/// What a [`StoryQuery`] has found.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Stories {
    /// Newest first. After the newest come the older messages that are dead letters, hold the key, or are refused.
    pub stories: Vec<Story>,
    /// Whether the key has further messages, which the limit leaves out.
    pub has_more: bool,
}

impl StoryQuery {
    const DEFAULT_LIMIT: u32 = 20;
    const MAX_LIMIT: u32 = 200;

    /// The message with this id, or the newest 20 with this key, which is written as for [`Selection::shown_key`].
    pub fn new(key_or_id: &str) -> Self {
        Self { key_or_id: key_or_id.to_owned(), limit: Self::DEFAULT_LIMIT, producer: None }
    }

    /// How many of a key's newest messages to tell of, from 1 to 200.
    pub fn limit(self, messages: u32) -> Self {
        Self { limit: messages, ..self }
    }

    /// Also reads the producer's database, so that a story begins at its enqueue.
    pub fn producer(self, producer: Operator) -> Self {
        Self { producer: Some(producer), ..self }
    }
}

impl Operator {
    /// The [`stories`](Self::stories) of a message id, or of a key's newest 20 messages, in this database.
    pub async fn trace(&self, key_or_id: &str) -> Result<Vec<Story>> {
        Ok(self.stories(&StoryQuery::new(key_or_id)).await?.stories)
    }

    /// Tells what has happened to each message, and what it waits for.
    ///
    /// It reads the archive from its newest row on, which takes long for an old or unknown message unless
    /// [the archive has its indexes](Self::set_archive_indexes).
    pub async fn stories(&self, StoryQuery { key_or_id, limit, producer }: &StoryQuery) -> Result<Stories> {
        if !(1..=StoryQuery::MAX_LIMIT).contains(limit) {
            let message = format!("the limit is {limit}, but must be from 1 to {}", StoryQuery::MAX_LIMIT);
            return Err(Error::new(ErrorKind::Refused, message));
        }
        let (selection, limit) = (Selection::all().shown_key(key_or_id)?, *limit as usize);
        let id = selection.key.clone().unwrap_or_default();
        let selection = self.with_encoded_keys(&Selection { key_or_id: true, ..selection.message_id(id) }).await?;
        let mut readers = vec![Reader::new(self.database(), None)];
        readers.extend(producer.iter().map(|it| Reader::new(it.database(), Some("the producer's database"))));

        let mut drafts = Drafts::default();
        for reader in &mut readers {
            reader.read_newest(&mut drafts, &selection, limit).await?;
        }
        let has_more = drafts.keep_newest_and_troubled(limit) || readers.iter().any(Reader::has_left_rows_out);
        for reader in &mut readers {
            reader.complete(&mut drafts).await?;
        }
        for reader in &mut readers {
            reader.read_inbox(&mut drafts, &selection.message_ids).await?;
        }
        Ok(Stories { stories: self.with_key_values(drafts.finish()).await, has_more })
    }
}
