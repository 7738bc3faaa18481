//! Lets `consumer.concurrency` jobs work at once, and keeps a few more waiting in line, so that transactions can be
//! chained: a job whose handler has succeeded gives its worker and its open transaction to the first in line, which
//! sends the COMMIT together with its own first statement.
//!
//! With nobody in line a job commits by itself, so no transaction ever waits for a message to arrive.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::oneshot;

/// `T` is an open transaction.
pub(crate) struct Line<T>(Arc<Mutex<State<T>>>);

struct State<T> {
    free_workers: usize,
    waiting: VecDeque<Waiting<T>>,
}

struct Waiting<T> {
    can_chain: bool,
    turn: oneshot::Sender<(Worker<T>, Option<T>)>,
}

/// The right to work. Dropping it gives it to the first in line.
pub(crate) struct Worker<T>(Line<T>);

impl<T> Line<T> {
    pub(crate) fn new(workers: usize) -> Self {
        Self(Arc::new(Mutex::new(State { free_workers: workers, waiting: VecDeque::new() })))
    }

    /// Takes a place now, and then waits for a worker. That comes with a transaction only if `can_chain` is set.
    pub(crate) fn join(&self, can_chain: bool) -> impl Future<Output = Option<(Worker<T>, Option<T>)>> + use<T> {
        let ((turn, granted), mut state) = (oneshot::channel(), self.state());
        let must_wait = state.free_workers == 0;
        if !must_wait {
            state.free_workers -= 1;
            drop(state);
            turn.send((self.worker(), None)).ok();
        } else {
            state.waiting.push_back(Waiting { can_chain, turn });
        }
        async move {
            let (worker, transaction) = granted.await.ok()?;
            // The job before has just given its connection back, and a pool may give that to whoever asks first.
            if must_wait && transaction.is_none() {
                tokio::task::yield_now().await;
            }
            Some((worker, transaction))
        }
    }

    fn worker(&self) -> Worker<T> {
        Worker(Self(self.0.clone()))
    }

    fn state(&self) -> MutexGuard<'_, State<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Worker<T> {
    /// Gives this worker and the transaction to the first in line. Returns both if that job cannot chain.
    pub(crate) fn pass_on(self, transaction: T) -> Option<(Self, T)> {
        let first = self.0.state().waiting.pop_front_if(|first| first.can_chain);
        let Some(first) = first else { return Some((self, transaction)) };
        let (worker, transaction) = first.turn.send((self, Some(transaction))).err()?;
        Some((worker, transaction?))
    }
}

impl<T> Drop for Worker<T> {
    fn drop(&mut self) {
        let mut state = self.0.state();
        let Some(first) = std::iter::from_fn(|| state.waiting.pop_front()).find(|it| !it.turn.is_closed()) else {
            state.free_workers += 1;
            return;
        };
        drop(state);
        // If that job has gone just now, the worker is dropped again and goes to the next.
        first.turn.send((self.0.worker(), None)).ok();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn jobs_get_a_worker_in_their_order_and_only_the_first_in_line_gets_a_transaction() {
        let line = Line::new(1);
        let [first, gone, unchained, mut chained] =
            [true, true, false, true].map(|can_chain| line.join(can_chain).boxed());
        drop(gone);
        let (worker, kept) = first.await.unwrap().0.pass_on("of the first").unwrap();
        assert_eq!(kept, "of the first");
        drop(worker);
        assert!((&mut chained).now_or_never().is_none());

        let (worker, transaction) = unchained.await.unwrap();
        assert!(transaction.is_none() && worker.pass_on("of the third").is_none());
        let (worker, transaction) = chained.await.unwrap();
        assert_eq!(transaction, Some("of the third"));
        drop(worker.pass_on("of the last").unwrap());
        let free = [line.join(true), line.join(true)].map(FutureExt::now_or_never);
        assert_eq!(free.each_ref().map(Option::is_some), [true, false]);
    }
}
