//! Finds the message that kills the process.
//!
//! A crash during a first attempt leaves no trace of the message. So a partition's owner keeps a marker in the
//! database. A new owner that finds one sends the records that may have been running through the queue, where a
//! fencing token outlives the process and so counts the crash.

use std::sync::atomic::{AtomicIsize, Ordering};

use crate::Result;
use crate::consumer::context::job::JobContext;
use crate::consumer::intake::ownership::Ownership;
use crate::driver::transaction::Commit;
use crate::model::position::Partition;
use crate::store::consumers::owners;

/// Whether the partition's next record must go through the queue. The first call stores our marker.
pub(super) async fn is_recovering<C: Send + 'static>(cx: &JobContext<C>, ownership: &Ownership) -> Result<bool> {
    let left = ownership.left_to_recover.get_or_try_init(|| Box::pin(store_marker(cx, ownership))).await?;
    Ok(left.load(Ordering::Relaxed) > 0)
}

pub(super) fn count_queued(ownership: &Ownership) {
    if let Some(left) = ownership.left_to_recover.get() {
        left.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Returns how many records must go through the queue.
async fn store_marker<C: Send + 'static>(cx: &JobContext<C>, ownership: &Ownership) -> Result<AtomicIsize> {
    let (owner, Partition { topic, number }) = (cx.owner(), &ownership.partition);
    let abandoned = cx.transact(Commit::Asynchronous, |db| {
        Box::pin(async {
            let marked_by = owners::marked_by(db, owner.consumer, &ownership.partition).await?;
            let abandoned = marked_by.is_some_and(|instance| instance != owner.instance);
            owners::mark(db, owner, topic, *number, ownership.assignment).await?;
            Ok(abandoned)
        })
    });
    if !abandoned.await? {
        return Ok(AtomicIsize::new(0));
    }
    tracing::debug!(%topic, partition = number, "the last owner did not stop cleanly, so the next records go through the queue");
    Ok(AtomicIsize::new(cx.read_ahead_limit.jobs.cast_signed()))
}
