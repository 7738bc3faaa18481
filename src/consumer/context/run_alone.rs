//! Lets one handler run with no other beside it, so that a crash or a broken connection is known to be its own doing.
//!
//! Every handler holds this lock, normally for reading. No handler can keep the others out for more than a few seconds.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{RwLock, RwLockReadGuard, oneshot};
use tokio::time::timeout;
use tokio_util::either::Either;

/// A handler that must run alone waits this long for running handlers, and keeps others out this long. Without the
/// limit, one that hangs would stall every key.
const LONGEST_WAIT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct RunAloneLock(Arc<RwLock<()>>);

pub(crate) type Guard<'g> = Either<RwLockReadGuard<'g, ()>, oneshot::Sender<()>>;

impl RunAloneLock {
    /// Call this before taking a connection, or those who wait could hold the whole pool.
    pub(crate) async fn acquire(&self, alone: bool) -> Guard<'_> {
        if alone && let Ok(guard) = timeout(LONGEST_WAIT, self.0.clone().write_owned()).await {
            let (sender, dropped) = oneshot::channel();
            tokio::spawn(async move {
                timeout(LONGEST_WAIT, dropped).await.ok();
                drop(guard);
            });
            return Either::Right(sender);
        }
        Either::Left(self.0.read().await)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_handler_runs_alone_but_neither_it_nor_a_neighbour_can_hang_the_rest() {
        let lock = RunAloneLock::default();
        let _hanging_alone = lock.acquire(true).await;
        assert!(lock.acquire(false).now_or_never().is_none());
        let _hanging_neighbour = timeout(2 * LONGEST_WAIT, lock.acquire(false)).await.unwrap();
        assert!(timeout(2 * LONGEST_WAIT, lock.acquire(true)).await.is_ok());
    }
}
