//! This module lists dead letters, held keys, losses, events, scheduled events and audit entries, and shows one row
//! with its content.
//!
//! It changes nothing. A list comes in pages that follow row ids, so it may be of any length.

use serde::Serialize;

use super::Operator;
use super::keys::Keyed;
use crate::Result;
use crate::codec::payload::Payload;
use crate::driver::database::Database;
use crate::model::header;
use crate::model::text::bytes_as_text;
use crate::store::admin::audit::{self, AuditEntry};
use crate::store::admin::dead_letters::{self, DeadLetterGroup, DeadLetterRow};
use crate::store::admin::events::{self, OutboxRow};
use crate::store::admin::held::{self, HeldKey};
use crate::store::admin::losses::{self, LossRow};
use crate::store::admin::scheduled::{self, ScheduledEvent};
use crate::store::admin::search::{Order, Rows};
use crate::store::admin::selection::Selection;

/// A part of a list. A page that is shorter than its limit is the last.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Page {
    after: Option<i64>,
    limit: u32,
}

impl Page {
    /// The largest limit.
    pub const MAX: u32 = 1000;

    /// The first `limit` rows, or [`MAX`](Self::MAX) if that is less.
    pub fn first(limit: u32) -> Self {
        Self { after: None, limit: limit.min(Self::MAX) }
    }

    /// The rows that follow the one with this id.
    pub fn after(self, id: i64) -> Self {
        Self { after: Some(id), ..self }
    }
}

/// Which events a list shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Events {
    /// Those that Kafka has refused: DEAD, or waiting for another try.
    Stuck,
    /// All that are not yet SENT.
    Unsent,
    /// The archive.
    Sent,
}

/// A row with its record's content.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Detail<Row> {
    /// The row, as a list shows it.
    #[serde(flatten)]
    pub row: Row,
    /// The record's own headers.
    pub headers: Vec<HeaderText>,
    /// Its value.
    pub payload: Payload,
}

/// A header, to show.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct HeaderText {
    /// Its name.
    pub name: String,
    /// Its value as text, or as `base64:` and its bytes.
    pub value: Option<String>,
}

impl Operator {
    /// Dead letters, oldest first.
    pub async fn dead_letters(&self, selection: &Selection, page: Page) -> Result<Vec<DeadLetterRow>> {
        let (mut database, ids) = self.find(dead_letters::ALL, selection, page).await?;
        Ok(self.with_key_values(database.transact(|db| Box::pin(dead_letters::read(db, &ids))).await?).await)
    }

    /// The 200 largest groups of dead letters with alike errors.
    pub async fn dead_letter_groups(&self, selection: &Selection) -> Result<Vec<DeadLetterGroup>> {
        let selection = &self.with_encoded_keys(selection).await?;
        self.database().transact(|db| Box::pin(dead_letters::groups(db, selection))).await
    }

    /// One dead letter. Avro is decoded if the registry answers.
    pub async fn dead_letter(&self, id: i64) -> Result<Option<Detail<DeadLetterRow>>> {
        let (mut database, ids) = (self.database(), [id]);
        let Some(row) = database.transact(|db| Box::pin(dead_letters::read(db, &ids))).await?.pop() else {
            return Ok(None);
        };
        self.detail(&mut database, dead_letters::ALL, id, row.erased, row).await
    }

    /// Held keys, by the age of their heads.
    pub async fn held_keys(&self, selection: &Selection, page: Page) -> Result<Vec<HeldKey>> {
        let (mut database, ids) = self.find(held::HEADS, selection, page).await?;
        Ok(self.with_key_values(database.transact(|db| Box::pin(held::read(db, &ids))).await?).await)
    }

    /// The losses that no operator has acknowledged, oldest first.
    pub async fn losses(&self, selection: &Selection, page: Page) -> Result<Vec<LossRow>> {
        let (mut database, ids) = self.find(losses::UNACKNOWLEDGED, selection, page).await?;
        database.transact(|db| Box::pin(losses::read(db, &ids))).await
    }

    /// Events in the outbox or its archive, oldest first.
    pub async fn events(&self, which: Events, selection: &Selection, page: Page) -> Result<Vec<OutboxRow>> {
        let rows = match which {
            Events::Stuck => events::STUCK,
            Events::Unsent => events::UNSENT,
            Events::Sent => events::SENT,
        };
        let (mut database, ids) = self.find(rows, selection, page).await?;
        let rows = match which {
            Events::Sent => database.transact(|db| Box::pin(events::read_sent(db, &ids))).await?,
            _ => database.transact(|db| Box::pin(events::read_unsent(db, &ids))).await?,
        };
        Ok(self.with_key_values(rows).await)
    }

    /// One event, in the outbox or its archive. Avro is decoded if the registry answers.
    pub async fn event(&self, id: i64) -> Result<Option<Detail<OutboxRow>>> {
        let (mut database, ids) = (self.database(), [id]);
        if let Some(row) = database.transact(|db| Box::pin(events::read_unsent(db, &ids))).await?.pop()
            && let Some(detail) = self.detail(&mut database, events::UNSENT, id, false, row).await?
        {
            return Ok(Some(detail));
        }
        let Some(row) = database.transact(|db| Box::pin(events::read_sent(db, &ids))).await?.pop() else {
            return Ok(None);
        };
        self.detail(&mut database, events::SENT, id, row.erased, row).await
    }

    /// The events that wait for their time, in the order in which they were scheduled. A selection's
    /// [`since`](Selection::since) and [`until`](Selection::until) test their due times.
    pub async fn scheduled_events(&self, selection: &Selection, page: Page) -> Result<Vec<ScheduledEvent>> {
        let (mut database, ids) = self.find(scheduled::ALL, selection, page).await?;
        Ok(self.with_key_values(database.transact(|db| Box::pin(scheduled::read(db, &ids))).await?).await)
    }

    /// One scheduled event. Avro is decoded if the registry answers.
    pub async fn scheduled_event(&self, id: i64) -> Result<Option<Detail<ScheduledEvent>>> {
        let (mut database, ids) = (self.database(), [id]);
        let Some(row) = database.transact(|db| Box::pin(scheduled::read(db, &ids))).await?.pop() else {
            return Ok(None);
        };
        self.detail(&mut database, scheduled::ALL, id, false, row).await
    }

    /// The changes that were made, newest first.
    pub async fn audit(&self, page: Page) -> Result<Vec<AuditEntry>> {
        self.database().transact(|db| Box::pin(audit::list(db, page.after.unwrap_or(i64::MAX), page.limit))).await
    }

    async fn find(&self, rows: Rows, selection: &Selection, page: Page) -> Result<(Database, Vec<i64>)> {
        let (mut database, selection) = (self.database(), &self.with_encoded_keys(selection).await?);
        let ids = rows
            .find(&mut database, selection, Order::OldestAfter(page.after.unwrap_or(0)), page.limit as usize)
            .await?;
        Ok((database, ids))
    }

    async fn detail<Row: Keyed>(
        &self,
        database: &mut Database,
        rows: Rows,
        id: i64,
        erased: bool,
        row: Row,
    ) -> Result<Option<Detail<Row>>> {
        let Some(content) = database.transact(|db| Box::pin(rows.content(db, id, true))).await? else {
            return Ok(None);
        };
        let payload = if erased {
            Payload::absent("erased")
        } else {
            Payload::decode(&content.topic, content.headers.as_deref(), content.payload.as_deref(), &self.settings)
                .await
        };
        // Corrupt headers may be why the row is stuck, so they are shown as they are.
        let headers = match content.headers.as_deref().map_or(Ok(Vec::new()), header::from_json) {
            Ok(headers) => headers
                .into_iter()
                .map(|it| HeaderText { value: it.value().map(bytes_as_text), name: it.name })
                .collect(),
            Err(_) => vec![HeaderText { name: "(corrupt)".to_owned(), value: content.headers }],
        };
        Ok(self.with_key_values(vec![row]).await.pop().map(|row| Detail { row, headers, payload }))
    }
}
