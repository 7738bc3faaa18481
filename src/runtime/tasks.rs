//! Runs background tasks so that each one's death is reported, and each ends with its owner.

use std::time::Duration;

use tokio::task::{JoinError, JoinSet};
use tokio_util::sync::CancellationToken;

use crate::{Error, ErrorKind, Result};

#[derive(Default)]
pub(crate) struct Tasks {
    running: JoinSet<()>,
    /// Tells them to wind up.
    pub stop: CancellationToken,
}

impl Tasks {
    pub(crate) fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        self.running.spawn(task);
    }

    /// For a task that has nothing to wind up.
    pub(crate) fn spawn_until_stopped(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        let task = self.stop.clone().run_until_cancelled_owned(task);
        self.spawn(async { task.await.unwrap_or_default() });
    }

    /// Completes only if a task dies. Safe to cancel.
    pub(crate) async fn failure(&mut self) -> Error {
        match self.finish().await {
            Err(error) => error,
            Ok(()) => std::future::pending().await,
        }
    }

    /// Waits for tasks that were told to stop, and cancels those that take too long.
    pub(crate) async fn finish_within(mut self, timeout: Duration) -> Result<()> {
        tokio::time::timeout(timeout, self.finish()).await.unwrap_or(Ok(()))
    }

    async fn finish(&mut self) -> Result<()> {
        while let Some(ended) = self.running.join_next().await {
            ended.map_err(died)?;
        }
        Ok(())
    }
}

/// Runs `task` as a task of its own, in the current span. Dropping the result cancels it.
pub(crate) async fn spawn_owned<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> Result<T> {
    let mut only = JoinSet::from_iter([tracing::Instrument::in_current_span(task)]);
    only.join_next().await.expect("the set has one task").map_err(died)
}

pub(crate) fn died(error: JoinError) -> Error {
    Error::new(ErrorKind::Fatal, format!("one of oncebox's tasks died: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_tasks_panic_reaches_its_owner() {
        let mut tasks = Tasks::default();
        tasks.spawn(std::future::pending());
        tasks.spawn(async { panic!("out of order") });
        let error = tasks.failure().await;
        assert_eq!(error.kind(), ErrorKind::Fatal);
        assert!(error.to_string().contains("out of order"));
    }
}
