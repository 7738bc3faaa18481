//! Runs a user's function once, and judges whose fault a failure is.

use std::panic::AssertUnwindSafe;
use std::sync::LazyLock;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use super::health::Condition;
use super::route::{Complaint, Effect};
use super::worker::Worker;
use crate::retry::policy::Setback;
use crate::store::inbox::Identity;
use crate::store::link::in_time;
use crate::store::pool::Loan;
use crate::store::transaction::{commit_after_handler, roll_back};
use crate::text::{panic_text, tame};
use crate::{Cause, Error, ErrorKind, Record, Verdict, spans};

/// A handler that blocks its thread also slows the witness, and must not be excused for ever.
const MAX_SLOW_EXCUSES: u32 = 2;
/// Each of these runs began on a working connection, so it may be only the witness that has none.
const MAX_DOWN_EXCUSES: u32 = 10;
const CANCEL_TIMEOUT: Duration = Duration::from_secs(1);

static OVERRUN: LazyLock<Error> = LazyLock::new(|| {
    let message = "a handler blocks its thread past `consumer.handler-timeout-ms`, and cannot be cancelled: \
                   restart the process, and move the blocking call into `spawn_blocking`";
    Error::new(ErrorKind::Fatal, message)
});

/// Why a run did not commit.
pub(super) enum Mishap {
    /// It counts against the message.
    Setback(Setback),
    /// It does not count. The run is repeated after a wait.
    Outage(Error),
}

impl From<Error> for Mishap {
    fn from(error: Error) -> Self {
        Self::Outage(error)
    }
}

/// What earlier runs of this attempt have shown.
#[derive(Default, PartialEq, Eq)]
pub(super) struct Suspicion {
    /// Its connection broke while the database was well. A neighbour may have done that.
    pub must_run_alone: bool,
    slow_excuses: u32,
    down_excuses: u32,
}

/// One attempt of one message, as its trace and its metrics see it.
pub(super) struct Run<'a> {
    topic: &'a str,
    span: Span,
    cancel: &'a CancellationToken,
}

impl<'a> Run<'a> {
    pub(super) fn new(identity: Identity<'a>, record: &Record, cancel: &'a CancellationToken) -> Self {
        Self { topic: identity.topic, span: spans::process(identity.consumer, identity.message_id, record), cancel }
    }

    fn failed(&self, mishap: Mishap) -> Mishap {
        match &mishap {
            Mishap::Setback(setback) => spans::fail(&self.span, setback.error()),
            Mishap::Outage(outage) => spans::fail(&self.span, &outage.to_string()),
        }
        mishap
    }
}

pub(super) enum Fault {
    Complaint(Complaint),
    Panic(String),
    Timeout,
    Broken(Error),
    /// By the shutdown, or so that its key can be moved into the queue.
    Cancelled,
}

impl<C: Send + 'static> Worker<C> {
    /// Runs the step before the transaction.
    pub(super) async fn call<T>(
        &self,
        run: &Run<'_>,
        call: impl Future<Output = Result<T, Complaint>>,
    ) -> Result<T, Mishap> {
        match self.guard(run, self.settings.handler_timeout, call.instrument(run.span.clone())).await {
            Ok(value) => Ok(value),
            Err(Fault::Timeout) => Err(run.failed(self.timed_out("the call"))),
            Err(fault) => Err(run.failed(self.judge(fault, Instant::now(), &mut Suspicion::default()).await)),
        }
    }

    /// Runs `effect` in the loan's open transaction, and commits.
    pub(super) async fn apply(
        &self,
        run: &Run<'_>,
        mut loan: Box<dyn Loan<C>>,
        effect: Effect<C>,
        suspicion: &mut Suspicion,
    ) -> Result<(), Mishap> {
        let began = Instant::now();
        let fault = match self.run_effect(run, &mut *loan, effect, self.settings.handler_timeout).await {
            Ok(()) => match commit(&mut *loan).await {
                Ok(()) => return Ok(()),
                Err(fault) => fault,
            },
            Err(fault) => fault,
        };
        Err(run.failed(self.judge(abandon(loan, fault).await, began, suspicion).await))
    }

    pub(super) async fn run_effect(
        &self,
        run: &Run<'_>,
        loan: &mut dyn Loan<C>,
        effect: Effect<C>,
        limit: Duration,
    ) -> Result<(), Fault> {
        let began = Instant::now();
        let ran = self.guard(run, limit, async { effect(loan.connection()).await }.instrument(run.span.clone())).await;
        self.measure(run.topic, |meters| meters.handler_time.record(began.elapsed()));
        ran
    }

    async fn guard<T>(
        &self,
        Run { topic, cancel, .. }: &Run<'_>,
        limit: Duration,
        run: impl Future<Output = Result<T, Complaint>>,
    ) -> Result<T, Fault> {
        // The timeout cannot end a handler that blocks its thread, but another thread can report it.
        let mut overrun = self.waits.begin_on(topic);
        overrun.note(&OVERRUN, (Instant::now() + self.settings.handler_timeout).into_std());
        let run = timeout(limit, AssertUnwindSafe(run).catch_unwind());
        match cancel.run_until_cancelled(run).await {
            Some(Ok(Ok(answer))) => answer.map_err(Fault::Complaint),
            Some(Ok(Err(panic))) => Err(Fault::Panic(panic_text("the handler", &*panic))),
            Some(Err(_)) => Err(Fault::Timeout),
            None => Err(Fault::Cancelled),
        }
    }

    async fn judge(&self, fault: Fault, began: Instant, suspicion: &mut Suspicion) -> Mishap {
        let passing = |error, wait| Mishap::Setback(Setback::Passing { error, wait });
        let outage = |cause: String| Mishap::Outage(Error::new(ErrorKind::Unavailable, cause));
        match fault {
            Fault::Complaint(Complaint { verdict, error }) => match verdict {
                Verdict::Retry => passing(error, None),
                Verdict::RetryAfter(wait) => passing(error, Some(wait)),
                Verdict::Permanent => Mishap::Setback(Setback::Final { cause: Cause::Permanent, error }),
                Verdict::Unavailable => outage(format!("a handler's dependency is unavailable: {error}")),
            },
            Fault::Panic(error) => passing(error, None),
            Fault::Cancelled => outage("a handler was cancelled".to_owned()),
            Fault::Timeout | Fault::Broken(_) if self.is_excused(began, suspicion).await => {
                outage("the database was lost or slow while a handler ran".to_owned())
            }
            Fault::Timeout => self.timed_out("the handler"),
            Fault::Broken(error) if std::mem::replace(&mut suspicion.must_run_alone, true) => {
                passing(tame(&format!("the handler lost its connection while the database was well: {error}")), None)
            }
            Fault::Broken(error) => outage(format!("a handler lost its connection, and runs again alone: {error}")),
        }
    }

    async fn is_excused(&self, began: Instant, suspicion: &mut Suspicion) -> bool {
        match self.abort.run_until_cancelled(self.health.since(began)).await {
            Some(Condition::Well) => false,
            Some(Condition::Slow) => {
                suspicion.slow_excuses += 1;
                suspicion.slow_excuses <= MAX_SLOW_EXCUSES
            }
            Some(Condition::Down) => {
                suspicion.down_excuses += 1;
                suspicion.down_excuses <= MAX_DOWN_EXCUSES
            }
            None => true,
        }
    }

    fn timed_out(&self, what: &str) -> Mishap {
        let error =
            format!("{what} timed out after {:?} (`consumer.handler-timeout-ms`)", self.settings.handler_timeout);
        Mishap::Setback(Setback::Passing { error, wait: None })
    }
}

pub(super) async fn commit<C>(loan: &mut dyn Loan<C>) -> Result<(), Fault> {
    in_time(commit_after_handler(loan.session())).await.map_err(|error| match error.is_temporary() {
        true => Fault::Broken(error),
        false => Fault::Complaint(Complaint { verdict: Verdict::Retry, error: error.to_string() }),
    })
}

/// Rolls the transaction back, or leaves it open so that the pool closes the connection.
pub(super) async fn abandon<C>(mut loan: Box<dyn Loan<C>>, fault: Fault) -> Fault {
    match fault {
        // Users' errors are opaque. Whether the connection still answers says what this one is.
        Fault::Complaint(complaint) => match in_time(roll_back(loan.session())).await {
            Ok(()) => Fault::Complaint(complaint),
            Err(_) => Fault::Broken(Error::new(ErrorKind::Unavailable, complaint.error)),
        },
        Fault::Broken(error) => Fault::Broken(error),
        cut_short => {
            timeout(CANCEL_TIMEOUT, loan.session().cancel()).await.ok();
            cut_short
        }
    }
}
