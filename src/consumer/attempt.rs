//! Runs a function of the user's once, and decides whether its failure counts against the message.
//!
//! An error, a panic and a timeout each count. A timeout or a broken connection does not count if the health probe
//! found the database slow or down at the time, up to a limit for each attempt. Nor does any failure while the topic's
//! circuit breaker is open, unless it is permanent.

use std::panic::AssertUnwindSafe;
use std::sync::LazyLock;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use super::context::health::Health;
use super::context::job::JobContext;
use super::context::topic::hashes;
use super::failure::{AttemptError, HandlerFailure};
use crate::driver::database::with_timeout;
use crate::driver::pool::PooledConnection;
use crate::driver::transaction::{commit_after_handler, roll_back};
use crate::model::breaker::PROBE_INTERVAL;
use crate::model::retry::policy::StoredFailure;
use crate::model::text::{panic_text, sanitize};
use crate::runtime::spans;
use crate::{Cause, Error, ErrorKind, Failure, Next, Record, Verdict};

/// A handler that blocks its thread also slows the health probe, so its timeouts must count in the end.
const MAX_UNCOUNTED_WHILE_SLOW: u32 = 2;
/// Each of these tries began on a working connection, so it may be only the health probe that has none.
const MAX_UNCOUNTED_WHILE_DOWN: u32 = 10;
const CANCEL_TIMEOUT: Duration = Duration::from_secs(1);

static OVERRUN: LazyLock<Error> = LazyLock::new(|| {
    let message = "a handler blocks its thread past `consumer.handler-timeout-ms`, and cannot be cancelled: \
                   restart the process, and move the blocking call into `spawn_blocking`";
    Error::new(ErrorKind::Fatal, message)
});

/// The earlier tries of one attempt, which failed without counting.
#[derive(Default, PartialEq, Eq)]
pub(super) struct AttemptHistory {
    /// Its connection broke while the database was healthy. Another handler may have caused that.
    pub must_run_alone: bool,
    failed_while_slow: u32,
    failed_while_down: u32,
}

/// One attempt of one message, with its span.
pub(super) struct Attempt<'a, C> {
    cx: &'a JobContext<C>,
    message_id: &'a str,
    record: &'a Record,
    span: Span,
    cancel: &'a CancellationToken,
    /// A call and its handler are one run for the rate limit.
    has_called: bool,
}

impl<'a, C: Send + 'static> Attempt<'a, C> {
    pub(super) fn new(
        cx: &'a JobContext<C>,
        message_id: &'a str,
        record: &'a Record,
        cancel: &'a CancellationToken,
    ) -> Self {
        Self { cx, message_id, record, span: spans::process(&cx.name, message_id, record), cancel, has_called: false }
    }

    /// Runs the call to an outside service, which comes before the transaction.
    pub(super) async fn call<T>(&mut self, call: impl Future<Output = Result<T, Failure>>) -> Result<T, AttemptError> {
        self.has_called = true;
        self.cx.note_runs(1);
        let limit = self.cx.topic().settings.handler_timeout;
        let error = match supervise(self.cx, limit, self.cancel, call.instrument(self.span.clone())).await {
            Ok(value) => return Ok(value),
            Err(HandlerFailure::TimedOut) => self.timed_out("the call"),
            Err(failure) => self.classify(failure, Instant::now(), &mut AttemptHistory::default()).await,
        };
        Err(self.fail(error))
    }

    /// Runs `handler` in the transaction that is open on `pooled`, and commits.
    pub(super) async fn run_and_commit(
        &self,
        pooled: Box<dyn PooledConnection<C>>,
        handler: Next<C>,
        history: &mut AttemptHistory,
    ) -> Result<(), AttemptError> {
        self.run_and_commit_by(commit_or_abandon, pooled, handler, history).await
    }

    /// The same, with a function in the place of [`commit_or_abandon`].
    pub(super) async fn run_and_commit_by<F: Future<Output = Result<(), HandlerFailure>>>(
        &self,
        commit: impl FnOnce(Box<dyn PooledConnection<C>>) -> F,
        mut pooled: Box<dyn PooledConnection<C>>,
        handler: Next<C>,
        history: &mut AttemptHistory,
    ) -> Result<(), AttemptError> {
        self.cx.note_runs(if self.has_called { 0 } else { handler.records().len() });
        let (began, limit) = (Instant::now(), self.cx.topic().settings.handler_timeout);
        let ended = match run(self.cx, &mut *pooled, handler, self.span.clone(), limit, self.cancel).await {
            Ok(()) => commit(pooled).await,
            Err(failure) => Err(abandon(pooled, failure).await),
        };
        match ended {
            Ok(()) => Ok(()),
            Err(failure) => Err(self.fail(self.classify(failure, began, history).await)),
        }
    }

    async fn classify(&self, failure: HandlerFailure, began: Instant, history: &mut AttemptHistory) -> AttemptError {
        use HandlerFailure::{Cancelled, ConnectionLost, Panicked, Returned, TimedOut};
        let retryable = |error, wait| AttemptError::Stored(StoredFailure::Retryable { error, wait });
        let outage = |cause: String| AttemptError::Outage(Error::new(ErrorKind::Unavailable, cause));
        match failure {
            Returned { verdict, error } => match verdict {
                Verdict::Retry => retryable(error, None),
                Verdict::RetryAfter(wait) => retryable(error, Some(wait)),
                Verdict::Permanent => AttemptError::Stored(StoredFailure::Final { cause: Cause::Permanent, error }),
                Verdict::Postpone(wait) => AttemptError::Stored(StoredFailure::Postponed { error, wait }),
                Verdict::Unavailable => outage(format!("a handler's dependency is unavailable: {error}")),
            },
            Panicked(error) => retryable(error, None),
            Cancelled => outage("a handler was cancelled".to_owned()),
            TimedOut | ConnectionLost(_) if self.is_database_the_cause(began, history).await => {
                outage("the database was lost or slow while a handler ran".to_owned())
            }
            TimedOut => self.timed_out("the handler"),
            ConnectionLost(error) if std::mem::replace(&mut history.must_run_alone, true) => retryable(
                sanitize(&format!("the handler lost its connection while the database was well: {error}")),
                None,
            ),
            ConnectionLost(error) => outage(format!("a handler lost its connection, and runs again alone: {error}")),
        }
    }

    async fn is_database_the_cause(&self, began: Instant, history: &mut AttemptHistory) -> bool {
        match self.cx.abort.run_until_cancelled(self.cx.health_probe.worst_since(began)).await {
            Some(Health::Healthy) => false,
            Some(Health::Slow) => {
                history.failed_while_slow += 1;
                history.failed_while_slow <= MAX_UNCOUNTED_WHILE_SLOW
            }
            Some(Health::Down) => {
                history.failed_while_down += 1;
                history.failed_while_down <= MAX_UNCOUNTED_WHILE_DOWN
            }
            None => true,
        }
    }

    fn timed_out(&self, what: &str) -> AttemptError {
        let limit = self.cx.topic().settings.handler_timeout;
        let error = format!("{what} timed out after {limit:?} (`consumer.handler-timeout-ms`)");
        AttemptError::Stored(StoredFailure::Retryable { error, wait: None })
    }

    /// Tells the span and the breaker. While that is open, the failure is stored without counting.
    fn fail(&self, error: AttemptError) -> AttemptError {
        match &error {
            AttemptError::Stored(failure) => spans::fail(&self.span, failure.error()),
            AttemptError::Outage(outage) => spans::fail(&self.span, &outage.to_string()),
        }
        if let AttemptError::Stored(StoredFailure::Retryable { error, wait }) = &error
            && let Some(mut breaker) = self.cx.topic().breaker()
        {
            let message = hashes(self.message_id, self.record);
            breaker.note_failure(message, error, wait.unwrap_or_default(), Instant::now().into_std());
            if breaker.is_open() {
                let (error, wait) = (error.clone(), wait.unwrap_or(PROBE_INTERVAL));
                return AttemptError::Stored(StoredFailure::Postponed { error, wait });
            }
        }
        error
    }
}

/// Runs `handler` inside the hooks, in the transaction that is open on `pooled`. The caller must commit or
/// [`abandon`] that.
pub(super) async fn run<C: Send + 'static>(
    cx: &JobContext<C>,
    pooled: &mut dyn PooledConnection<C>,
    handler: Next<C>,
    span: Span,
    limit: Duration,
    cancel: &CancellationToken,
) -> Result<(), HandlerFailure> {
    with_timeout(pooled.session().before_handler()).await.map_err(HandlerFailure::ConnectionLost)?;
    let began = Instant::now();
    let ran = supervise(cx, limit, cancel, cx.middleware.run(pooled.connection(), handler).instrument(span)).await;
    cx.topic().meters.handler_time.record(began.elapsed());
    ran
}

/// Ends `function` at the time limit or on cancellation, and catches its panic.
async fn supervise<C: Send + 'static, T>(
    cx: &JobContext<C>,
    limit: Duration,
    cancel: &CancellationToken,
    function: impl Future<Output = Result<T, Failure>>,
) -> Result<T, HandlerFailure> {
    // The rate limit has just woken the event loop, which tokio keeps for this thread, and a handler may block that.
    if cx.topic().settings.rate_limit.is_some() {
        tokio::task::yield_now().await;
    }
    // The timeout cannot end a handler that blocks its thread, but another thread can report it.
    let mut overrun = cx.waits.begin_on(&cx.topic().name);
    overrun.note(&OVERRUN, (Instant::now() + cx.topic().settings.handler_timeout).into_std());
    let function = timeout(limit, AssertUnwindSafe(function).catch_unwind());
    match cancel.run_until_cancelled(function).await {
        Some(Ok(Ok(answer))) => Ok(answer?),
        Some(Ok(Err(panic))) => Err(HandlerFailure::Panicked(panic_text("the handler", &*panic))),
        Some(Err(_)) => Err(HandlerFailure::TimedOut),
        None => Err(HandlerFailure::Cancelled),
    }
}

pub(super) async fn commit_or_abandon<C>(mut pooled: Box<dyn PooledConnection<C>>) -> Result<(), HandlerFailure> {
    match with_timeout(commit_after_handler(pooled.session())).await {
        Ok(()) => Ok(()),
        Err(error) => Err(abandon(pooled, failed_commit(error)).await),
    }
}

pub(super) fn failed_commit(error: Error) -> HandlerFailure {
    match error.is_temporary() {
        true => HandlerFailure::ConnectionLost(error),
        false => HandlerFailure::Returned { verdict: Verdict::Retry, error: error.to_string() },
    }
}

/// Rolls the transaction back, or leaves it open so that the pool closes the connection.
pub(super) async fn abandon<C>(mut pooled: Box<dyn PooledConnection<C>>, failure: HandlerFailure) -> HandlerFailure {
    match failure {
        // A user's error is opaque. Only the rollback shows whether a lost connection is behind it.
        HandlerFailure::Returned { verdict, error } => match with_timeout(roll_back(pooled.session())).await {
            Ok(()) => HandlerFailure::Returned { verdict, error },
            Err(_) => HandlerFailure::ConnectionLost(Error::new(ErrorKind::Unavailable, error)),
        },
        HandlerFailure::ConnectionLost(error) => HandlerFailure::ConnectionLost(error),
        cut_short => {
            timeout(CANCEL_TIMEOUT, pooled.session().cancel()).await.ok();
            cut_short
        }
    }
}
