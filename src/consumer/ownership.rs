//! Finds the message that kills the process.
//!
//! A crash during a first attempt leaves no trace of the message. So a partition's owner keeps a
//! marker in the database. A new owner that finds one sends the records that may have been
//! running through the queue, where a take outlives the process and counts the crash.

use std::sync::atomic::{AtomicIsize, Ordering};

use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::read_ahead::Load;
use super::worker::Worker;
use crate::position::Partition;
use crate::store::owners;
use crate::store::positions::ServerId;
use crate::store::transaction::Durability;
use crate::{Error, ErrorKind, Result};

/// One reading of one assigned partition, as its jobs see it.
pub(super) struct Ownership {
    pub partition: Partition,
    /// Unique within this run of the consumer.
    pub assignment: i64,
    /// Has the position that this reading began at, and every effect since.
    pub server: ServerId,
    /// Cancelled when the partition is revoked or must be read again, or when the consumer stops.
    pub wanted: CancellationToken,
    /// How many new records must still go through the queue. Set once our marker is stored.
    suspects: OnceCell<AtomicIsize>,
}

impl Ownership {
    pub(super) fn new(partition: Partition, assignment: i64, server: ServerId, wanted: CancellationToken) -> Self {
        Self { partition, assignment, server, wanted, suspects: OnceCell::new() }
    }

    /// Ends this reading. Its last effects may be gone, and later records of their keys must not pass them.
    pub(super) fn lose_server(&self) -> Error {
        self.wanted.cancel();
        Error::new(ErrorKind::Unavailable, "the database server has restarted, or is another one")
    }

    /// Stores the marker, if that is still to do.
    pub(super) async fn is_recovering<C: Send + 'static>(&self, worker: &Worker<C>) -> Result<bool> {
        let suspects = self.suspects.get_or_try_init(|| self.mark(worker)).await?;
        Ok(suspects.load(Ordering::Relaxed) > 0)
    }

    pub(super) fn count_recovered(&self) {
        if let Some(suspects) = self.suspects.get() {
            suspects.fetch_sub(1, Ordering::Relaxed);
        }
    }

    async fn mark<C: Send + 'static>(&self, worker: &Worker<C>) -> Result<AtomicIsize> {
        let (owner, Partition { topic, number }) = (worker.owner(), &self.partition);
        let abandoned = worker.transact(Durability::Repeatable, |db| {
            Box::pin(async {
                let marked_by = owners::marked_by(db, owner.consumer, &self.partition).await?;
                let abandoned = marked_by.is_some_and(|instance| instance != owner.instance);
                owners::mark(db, owner, topic, *number, self.assignment).await?;
                Ok(abandoned)
            })
        });
        if !abandoned.await? {
            return Ok(AtomicIsize::new(0));
        }
        tracing::debug!(%topic, partition = number, "the last owner did not stop cleanly, so the next records go through the queue");
        Ok(AtomicIsize::new(Load::limit(&worker.settings).jobs.cast_signed()))
    }
}
