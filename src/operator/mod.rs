//! The operator's tools: see what is stuck, see why, and mend it. The CLI and its page are built on these.
//!
//! ```no_run
//! use oncebox::operator::{Action, Operator, Selection};
//!
//! # async fn example() -> oncebox::Result<()> {
//! let operator = Operator::new(&oncebox::Settings::from_env()?);
//! let plan = operator.plan(Action::Redrive, &Selection::all().consumer("billing").error("timed out")).await?;
//! println!("{} dead letters match", plan.matched());
//! operator.apply(&plan, "on-call", |_| {}).await?;
//! # Ok(())
//! # }
//! ```

mod cdc;
mod change;
mod check;
mod doctor;
mod schemas;
mod seek;
mod topics;
mod trace;
mod verify;

use std::fmt;
use std::sync::Arc;

pub use change::{Action, Plan};
pub use doctor::{Finding, Severity};
use futures_util::future::join_all;
pub use schemas::Compatibility;
pub use seek::{Move, Seek, Target};
use serde::Serialize;
pub use topics::{Acl, Needs};
pub use trace::{Step, Story};
pub use verify::{Missing, Unjudged, Verification, Verified};

use crate::alert::Sinks;
pub use crate::cleanup::Cleaned;
use crate::cleanup::Cleanup;
pub use crate::payload::Payload;
pub use crate::store::cdc::CdcStatus;
pub use crate::store::inspect::audit::AuditEntry;
pub use crate::store::inspect::counts::{ConsumerStatus, OutboxStatus, RelayStatus, Status};
pub use crate::store::inspect::dead_letters::{DeadLetterGroup, DeadLetterRow};
pub use crate::store::inspect::events::OutboxRow;
pub use crate::store::inspect::held::HeldKey;
pub use crate::store::inspect::progress::{InstanceStatus, PartitionStatus};
use crate::store::inspect::search::{Order, Rows};
pub use crate::store::inspect::selection::Selection;
use crate::store::inspect::{audit, counts, dead_letters, events, held};
use crate::store::link::{Link, in_time};
pub use crate::store::losses::LossRow;
pub use crate::store::migrations::for_diesel::DieselMigration;
use crate::store::pool::SharedConnector;
pub use crate::store::stalls::Stall;
use crate::store::{by_url, losses, migrations};
use crate::text::bytes_as_text;
use crate::{Alert, Pool, Result, Settings, header};

/// Reads and mends one database. Each call opens a connection of its own.
#[derive(Clone)]
pub struct Operator {
    connector: SharedConnector,
    settings: Settings,
}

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

/// How one sink took a test alert.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct SinkTest {
    /// `slack`, `email` or `webhook`.
    pub sink: &'static str,
    /// Why it failed, if it did.
    pub error: Option<String>,
}

impl Operator {
    /// Works on the database of `DATABASE_URL`. It connects at the first call.
    pub fn new(settings: &Settings) -> Self {
        Self { connector: by_url::connector(settings), settings: settings.clone() }
    }

    /// Connects as a pool of your own does.
    pub fn with_pool(pool: impl Pool, settings: &Settings) -> Self {
        Self { connector: Arc::new(pool), settings: settings.clone() }
    }

    /// Like [`migrate`](crate::migrate). On PostgreSQL, `schema` says where new tables go, and is created
    /// if need be. Every connection's `search_path` must then name it.
    pub async fn migrate(&self, schema: Option<&str>) -> Result<usize> {
        migrations::migrate_into(&mut *in_time(self.connector.connect()).await?, schema).await
    }

    /// Counts what stands where. Its time does not grow with the archive.
    pub async fn status(&self) -> Result<Status> {
        self.link().transact(|db| Box::pin(counts::status(db))).await
    }

    /// Dead letters, oldest first.
    pub async fn dead_letters(&self, selection: &Selection, page: Page) -> Result<Vec<DeadLetterRow>> {
        let (mut link, ids) = self.find(dead_letters::ALL, selection, page).await?;
        link.transact(|db| Box::pin(dead_letters::read(db, &ids))).await
    }

    /// The 200 largest groups of dead letters with alike errors.
    pub async fn dead_letter_groups(&self, selection: &Selection) -> Result<Vec<DeadLetterGroup>> {
        self.link().transact(|db| Box::pin(dead_letters::groups(db, selection))).await
    }

    /// One dead letter. Avro is decoded if the registry answers.
    pub async fn dead_letter(&self, id: i64) -> Result<Option<Detail<DeadLetterRow>>> {
        let (mut link, ids) = (self.link(), [id]);
        let Some(row) = link.transact(|db| Box::pin(dead_letters::read(db, &ids))).await?.pop() else {
            return Ok(None);
        };
        self.detail(&mut link, dead_letters::ALL, id, row.erased, row).await
    }

    /// Held keys, by the age of their heads.
    pub async fn held_keys(&self, selection: &Selection, page: Page) -> Result<Vec<HeldKey>> {
        let (mut link, ids) = self.find(held::HEADS, selection, page).await?;
        link.transact(|db| Box::pin(held::read(db, &ids))).await
    }

    /// The losses that no operator has acknowledged, oldest first.
    pub async fn losses(&self, selection: &Selection, page: Page) -> Result<Vec<LossRow>> {
        let (mut link, ids) = self.find(losses::UNACKNOWLEDGED, selection, page).await?;
        link.transact(|db| Box::pin(losses::read(db, &ids))).await
    }

    /// Events in the outbox or its archive, oldest first.
    pub async fn events(&self, which: Events, selection: &Selection, page: Page) -> Result<Vec<OutboxRow>> {
        let rows = match which {
            Events::Stuck => events::STUCK,
            Events::Unsent => events::UNSENT,
            Events::Sent => events::SENT,
        };
        let (mut link, ids) = self.find(rows, selection, page).await?;
        match which {
            Events::Sent => link.transact(|db| Box::pin(events::read_sent(db, &ids))).await,
            _ => link.transact(|db| Box::pin(events::read_unsent(db, &ids))).await,
        }
    }

    /// One event, in the outbox or its archive. Avro is decoded if the registry answers.
    pub async fn event(&self, id: i64) -> Result<Option<Detail<OutboxRow>>> {
        let (mut link, ids) = (self.link(), [id]);
        if let Some(row) = link.transact(|db| Box::pin(events::read_unsent(db, &ids))).await?.pop()
            && let Some(detail) = self.detail(&mut link, events::UNSENT, id, false, row).await?
        {
            return Ok(Some(detail));
        }
        let Some(row) = link.transact(|db| Box::pin(events::read_sent(db, &ids))).await?.pop() else { return Ok(None) };
        self.detail(&mut link, events::SENT, id, row.erased, row).await
    }

    /// The changes that were made, newest first.
    pub async fn audit(&self, page: Page) -> Result<Vec<AuditEntry>> {
        self.link().transact(|db| Box::pin(audit::list(db, page.after.unwrap_or(i64::MAX), page.limit))).await
    }

    /// Removes the rows that are past their retention. `progress` gets the size of each batch.
    pub async fn clean_up(&self, actor: &str, mut progress: impl FnMut(usize) + Send) -> Result<Cleaned> {
        Cleanup::new(&self.connector, &self.settings, Some(actor), &mut progress).all().await
    }

    /// Counts what [`clean_up`](Self::clean_up) would remove.
    pub async fn count_expired(&self) -> Result<Cleaned> {
        Cleanup::new(&self.connector, &self.settings, None, &mut drop).all().await
    }

    /// Sends one alert through each sink in the settings. It needs no database.
    pub async fn test_alerts(&self, actor: &str) -> Result<Vec<SinkTest>> {
        let (sinks, alerts) = (Sinks::default().with_configured(&self.settings)?, [Alert::test(actor)]);
        let errors = join_all(sinks.0.iter().map(|sink| (sink.send)(&alerts))).await;
        Ok(sinks.0.iter().zip(errors).map(|(sink, sent)| SinkTest { sink: sink.name, error: sent.err() }).collect())
    }

    fn link(&self) -> Link {
        Link::new(&self.connector)
    }

    async fn find(&self, rows: Rows, selection: &Selection, page: Page) -> Result<(Link, Vec<i64>)> {
        let mut link = self.link();
        let ids =
            rows.find(&mut link, selection, Order::OldestAfter(page.after.unwrap_or(0)), page.limit as usize).await?;
        Ok((link, ids))
    }

    async fn detail<Row>(
        &self,
        link: &mut Link,
        rows: Rows,
        id: i64,
        erased: bool,
        row: Row,
    ) -> Result<Option<Detail<Row>>> {
        let Some(content) = link.transact(|db| Box::pin(rows.content(db, id, true))).await? else {
            return Ok(None);
        };
        let payload = if erased { Payload::absent("erased") } else { Payload::decode(&content, &self.settings).await };
        // Corrupt headers may be why the row is stuck, so they are shown as they are.
        let headers = match content.headers.as_deref().map_or(Ok(Vec::new()), header::from_json) {
            Ok(headers) => headers
                .into_iter()
                .map(|it| HeaderText { value: it.value().map(bytes_as_text), name: it.name })
                .collect(),
            Err(_) => vec![HeaderText { name: "(corrupt)".to_owned(), value: content.headers }],
        };
        Ok(Some(Detail { row, headers, payload }))
    }
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operator").field("database", &self.settings.0.database.url).finish_non_exhaustive()
    }
}
