//! Lets a suspect run alone, so that a crash or a broken connection is known to be its own doing.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{RwLock, RwLockReadGuard, oneshot};
use tokio::time::timeout;
use tokio_util::either::Either;

/// A suspect waits this long for running handlers, and keeps others out this long. Past that,
/// one that hangs would stall every key.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Gate(Arc<RwLock<()>>);

pub(super) type Pass<'g> = Either<RwLockReadGuard<'g, ()>, oneshot::Sender<()>>;

impl Gate {
    /// Pass before taking a connection, or those who wait could hold the whole pool.
    pub(super) async fn pass(&self, alone: bool) -> Pass<'_> {
        if alone && let Ok(guard) = timeout(PATIENCE, self.0.clone().write_owned()).await {
            let (pass, dropped) = oneshot::channel();
            tokio::spawn(async move {
                timeout(PATIENCE, dropped).await.ok();
                drop(guard);
            });
            return Either::Right(pass);
        }
        Either::Left(self.0.read().await)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_suspect_runs_alone_but_neither_it_nor_a_neighbour_can_hang_the_rest() {
        let gate = Gate::default();
        let _hanging_suspect = gate.pass(true).await;
        assert!(gate.pass(false).now_or_never().is_none());
        let _hanging_neighbour = timeout(2 * PATIENCE, gate.pass(false)).await.unwrap();
        assert!(timeout(2 * PATIENCE, gate.pass(true)).await.is_ok());
    }
}
