//! Tells the jobs of a record whether its partition is still being read by this process.
//!
//! The process reads a partition from the moment it is resumed until it is revoked or its position is in doubt. A job
//! for a record that was read before such an end moves no offset, even if the partition has been resumed since.

use std::sync::atomic::AtomicIsize;

use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use crate::model::position::Partition;
use crate::store::consumers::positions::ServerId;
use crate::{Error, ErrorKind};

/// One reading of one assigned partition, as its jobs see it.
pub(crate) struct Ownership {
    pub partition: Partition,
    /// Unique within this run of the consumer.
    pub assignment: i64,
    /// The database server that has the position which this reading began at, and every effect since.
    pub server: ServerId,
    /// Cancelled when the partition is revoked or must be read again, or when the consumer stops.
    pub ended: CancellationToken,
    /// How many new records must still go through the queue after a crash. `admit::recovery` sets it.
    pub left_to_recover: OnceCell<AtomicIsize>,
}

impl Ownership {
    pub(crate) fn new(partition: Partition, assignment: i64, server: ServerId, ended: CancellationToken) -> Self {
        Self { partition, assignment, server, ended, left_to_recover: OnceCell::new() }
    }

    /// Ends this reading. Its last effects may be gone, and later records of their keys must not pass them.
    pub(crate) fn lose_server(&self) -> Error {
        self.ended.cancel();
        Error::new(ErrorKind::Unavailable, "the database server has restarted, or is another one")
    }
}
