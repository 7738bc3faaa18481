//! Commits one message's transaction in the round trip that admits the next message, which saves one of four.
//!
//! Each message keeps a transaction of its own. The job of the next message sends both, and tells the job before it
//! whether the COMMIT has succeeded. So a failure is laid on the message whose statement has failed. The two never
//! have the same key, since a key has one job at a time and that ends only once its COMMIT is known.

use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_util::poll;
use tokio::sync::oneshot;

use crate::consumer::attempt::{abandon, commit_or_abandon, failed_commit};
use crate::consumer::context::job::JobContext;
use crate::consumer::failure::HandlerFailure;
use crate::consumer::line::Worker;
use crate::driver::database::with_timeout;
use crate::driver::pool::PooledConnection;
use crate::driver::transaction::{Start, roll_back};
use crate::store::inbox::admission::{self, InboxCheck, NewMessage};
use crate::{Error, ErrorKind, Result};

/// After this long a connection goes back to the pool, which others may share.
const LONGEST_CHAIN: Duration = Duration::from_millis(250);
/// A pool that takes this long to give a connection has too few, so that one goes back after a single message.
const SLOW_CHECKOUT: Duration = Duration::from_millis(50);

type Pooled<C> = Box<dyn PooledConnection<C>>;

/// A transaction whose handler has returned `Ok`.
pub(crate) struct Uncommitted<C> {
    pooled: Pooled<C>,
    handler_timeout: Duration,
    /// When its connection must go back to the pool.
    chain_ends: Instant,
    outcome: oneshot::Sender<Result<(), HandlerFailure>>,
}

impl<C> Uncommitted<C> {
    async fn commit(self) {
        self.outcome.send(commit_or_abandon(self.pooled).await).ok();
    }
}

/// One job's part in a chain.
pub(crate) struct Link<C> {
    /// Gone once it is passed on.
    worker: Option<Worker<Uncommitted<C>>>,
    previous: Option<Uncommitted<C>>,
    chain_ends: Instant,
}

impl<C: Send + 'static> Link<C> {
    pub(crate) fn new(worker: Worker<Uncommitted<C>>, previous: Option<Uncommitted<C>>) -> Self {
        Self { worker: Some(worker), previous, chain_ends: Instant::now() }
    }

    /// Commits the previous transaction by itself, unless that is done.
    pub(crate) async fn commit_previous(&mut self) {
        if let Some(previous) = self.previous.take() {
            previous.commit().await;
        }
    }

    /// Runs `work`. If that has to wait, the previous transaction is committed first.
    pub(super) async fn before_admission<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        if let Poll::Ready(done) = poll!(&mut work) {
            return done;
        }
        self.commit_previous().await;
        work.await
    }

    /// Opens the message's transaction, on the previous one's connection if its COMMIT succeeds.
    pub(super) async fn admit(
        &mut self,
        cx: &JobContext<C>,
        message: NewMessage<'_>,
    ) -> Result<(Pooled<C>, InboxCheck)> {
        let timeout = cx.topic().settings.handler_timeout;
        if let Some(Uncommitted { mut pooled, handler_timeout, chain_ends, outcome }) = self.previous.take() {
            let mut outcome = Some(outcome);
            let mut on_commit = || drop(outcome.take().map(|outcome| outcome.send(Ok(()))));
            let start = Start::Chained { timeout: handler_timeout, on_commit: &mut on_commit };
            let admitting = admission::admit(pooled.session(), start, message, timeout);
            match (with_timeout(admitting).await, outcome) {
                (Err(error), Some(outcome)) => drop(outcome.send(Err(abandon(pooled, failed_commit(error)).await))),
                // The previous handler may have left something behind that is not this message's fault.
                (Err(error), None) if !error.is_temporary() => drop(with_timeout(roll_back(pooled.session())).await),
                (check, _) => {
                    self.chain_ends = chain_ends;
                    return Ok((pooled, check?));
                }
            }
        }
        let asked = Instant::now();
        let mut pooled = cx.acquire().await?;
        if asked.elapsed() < SLOW_CHECKOUT {
            self.chain_ends = asked + LONGEST_CHAIN;
        }
        let check = with_timeout(admission::admit(pooled.session(), Start::Afresh, message, timeout)).await?;
        Ok((pooled, check))
    }

    /// Has the next job in line commit the transaction if there is one, and else commits it here.
    pub(super) async fn commit(&mut self, cx: &JobContext<C>, pooled: Pooled<C>) -> Result<(), HandlerFailure> {
        let Some(worker) = self.worker.take_if(|_| Instant::now() < self.chain_ends) else {
            return commit_or_abandon(pooled).await;
        };
        let (outcome, committed) = oneshot::channel();
        let handler_timeout = cx.topic().settings.handler_timeout;
        let own = Uncommitted { pooled, handler_timeout, chain_ends: self.chain_ends, outcome };
        if let Some((worker, own)) = worker.pass_on(own) {
            self.worker = Some(worker);
            own.commit().await;
        }
        let cancelled = || Error::new(ErrorKind::Unavailable, "the COMMIT was cancelled");
        committed.await.unwrap_or_else(|_| Err(HandlerFailure::ConnectionLost(cancelled())))
    }
}
