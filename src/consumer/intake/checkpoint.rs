//! Stores a consumer's positions in one transaction, and reads them back. With a heartbeat it also reads the pauses.
//!
//! A position that does not read back as it was written is in doubt, and its partition must be resumed.

use std::sync::Arc;

use super::ownership::Ownership;
use crate::Result;
use crate::driver::Session;
use crate::model::position::Checkpoint;
use crate::store::consumers::instances::{self, Heartbeat};
use crate::store::consumers::owners::Owner;
use crate::store::consumers::pauses::{self, Pause};
use crate::store::consumers::positions::{self, Advance};

/// How far one reading of a partition has come.
pub(crate) struct Report {
    pub advance: Advance,
    pub ownership: Arc<Ownership>,
}

pub(crate) struct Stored {
    /// One for each report. `None` means that the reading must end: the server is another one or has lost commits, an
    /// operator has moved the position, or another process has taken it.
    pub checkpoints: Vec<Option<Checkpoint>>,
    pub pauses: Option<Vec<Pause>>,
}

impl Report {
    pub(crate) fn needs_storing(&self) -> bool {
        self.advance.is_last || self.advance.offset != self.advance.from.offset
    }
}

pub(crate) async fn store(
    db: &mut dyn Session,
    owner: Owner<'_>,
    reports: &[Report],
    heartbeat: Option<Heartbeat>,
) -> Result<Stored> {
    let mut pauses = None;
    if let Some(heartbeat) = heartbeat {
        instances::heartbeat(db, owner, heartbeat).await?;
        pauses = Some(pauses::of_consumer(db, owner.consumer).await?);
    }
    // A pooler can change the server under a connection that stays open.
    let server = positions::server(db).await?;
    let is_due = |report: &&Report| report.needs_storing() && report.ownership.server == server;
    let mut advances: Vec<_> = reports.iter().filter(is_due).map(|report| &report.advance).collect();
    if !advances.is_empty() {
        advances.sort_by_key(|advance| &advance.partition);
        positions::advance(db, owner, &advances).await?;
    }
    let stored = positions::of_consumer(db, owner.consumer).await?;
    let confirmed = |Report { advance, ownership }: &Report| {
        let position = stored.get(&advance.partition)?;
        let Checkpoint { offset, version } = position.checkpoint;
        let is_ours = position.instance.as_deref() == (!advance.is_last).then_some(owner.instance);
        (is_ours && ownership.server == server && offset == advance.offset && version >= advance.from.version)
            .then_some(position.checkpoint)
    };
    Ok(Stored { checkpoints: reports.iter().map(confirmed).collect(), pauses })
}
