//! The operator's tools show what is stuck and why, and repair it. The CLI and its web page are built on them.
//!
//! Everything starts from an [`Operator`], which connects to one database, and to Kafka where a call needs it.
//! Changes to messages, positions, pauses and CDC mode are recorded in an audit log.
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

mod alerts;
mod cdc;
mod change;
mod check;
mod consumers;
mod doctor;
mod keys;
mod lists;
mod migrate;
mod pause;
mod rebuild;
mod schemas;
mod seek;
mod topics;
mod trace;
mod verify;

use std::fmt;

pub use alerts::SinkTest;
pub use change::{Action, Plan};
pub use doctor::{Finding, Severity};
pub use lists::{Detail, Events, HeaderText, Page};
pub use rebuild::Rebuilt;
pub use schemas::{Compatibility, OtherType};
pub use seek::{Move, Seek, SeekTarget};
pub use topics::{Acl, Needs};
pub use trace::{Step, Stories, Story, StoryQuery};
pub use verify::{Missing, Unjudged, Verification, Verified};

pub use crate::codec::payload::Payload;
use crate::driver::Driver;
use crate::driver::by_url;
use crate::driver::database::Database;
use crate::driver::pool::{self, SharedConnector};
pub use crate::monitor::cleanup::Cleaned;
use crate::monitor::cleanup::Cleanup;
pub use crate::store::admin::audit::AuditEntry;
use crate::store::admin::counts;
pub use crate::store::admin::counts::{ConsumerStatus, OutboxStatus, RelayStatus, Status};
pub use crate::store::admin::dead_letters::{DeadLetterGroup, DeadLetterRow};
pub use crate::store::admin::events::OutboxRow;
pub use crate::store::admin::held::HeldKey;
pub use crate::store::admin::losses::LossRow;
pub use crate::store::admin::progress::{InstanceStatus, PartitionStatus};
pub use crate::store::admin::scheduled::{ScheduledEvent, ScheduledStatus};
pub use crate::store::admin::selection::Selection;
pub use crate::store::consumers::pauses::Pause;
pub use crate::store::migrations::for_diesel::DieselMigration;
pub use crate::store::monitor::stalls::Stall;
pub use crate::store::outbox::cdc::CdcStatus;
use crate::{Pool, Result, Settings};

/// Reads and repairs one database. Each call opens a connection of its own.
#[derive(Clone)]
pub struct Operator {
    connector: SharedConnector,
    settings: Settings,
}

impl Operator {
    /// Works on the database of `DATABASE_URL`. It connects at the first call.
    pub fn new(settings: &Settings) -> Self {
        Self { connector: by_url::connector(settings), settings: settings.clone() }
    }

    /// Connects as a pool of your own does.
    pub fn with_pool<D: Driver>(pool: impl Pool<D>, settings: &Settings) -> Self {
        Self { connector: pool::share(pool), settings: settings.clone() }
    }

    /// Counts the events and messages in each state. Its time does not grow with the archive.
    pub async fn status(&self) -> Result<Status> {
        self.database().transact(|db| Box::pin(counts::status(db))).await
    }

    /// Removes the rows that are past their retention. `progress` gets the size of each batch.
    pub async fn clean_up(&self, actor: &str, mut progress: impl FnMut(usize) + Send) -> Result<Cleaned> {
        Cleanup::new(self.database(), &self.settings, Some(actor), &mut progress).all().await
    }

    /// Counts what [`clean_up`](Self::clean_up) would remove.
    pub async fn count_expired(&self) -> Result<Cleaned> {
        Cleanup::new(self.database(), &self.settings, None, &mut drop).all().await
    }

    fn database(&self) -> Database {
        Database::new(&self.connector, 1)
    }
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operator").field("database", &self.settings.0.database.url).finish_non_exhaustive()
    }
}
