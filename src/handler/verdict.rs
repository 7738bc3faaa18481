//! Turns a handler's error into a verdict, which says what should happen to the message. An error is retried unless it
//! says otherwise, or has an outage among its causes.

use std::error::Error as StdError;
use std::fmt;
use std::time::Duration;

use crate::BoxError;
use crate::driver::errors::{Diagnosis, is_read_only};
use crate::driver::{diagnose, wrapped_error};
use crate::model::error::{SqlError, describe};

/// What should happen to a message whose handler failed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Try again after the next of `consumer.retry-delays-ms`.
    #[default]
    Retry,
    /// Try again after this time, of at most 30 days. It uses up an attempt too.
    RetryAfter(Duration),
    /// No attempt can succeed, so make it a dead letter now.
    Permanent,
    /// A service that the handler needs is away. Wait as in an outage: for as long as it takes,
    /// at no cost in attempts.
    Unavailable,
    /// Try again after this time, of 0.1 s to 30 days, at no cost in attempts. The message waits in the
    /// database, and holds its key like one that waits for a retry.
    Postpone(Duration),
}

/// An error that a handler may return. For your own type, an empty `impl` retries every error.
#[diagnostic::on_unimplemented(
    note = "return `oncebox::Failure`, which `?` makes from any error, or `oncebox::BoxError`; \
            for a type of your own, write `impl oncebox::HandlerError for {Self} {{}}`"
)]
pub trait HandlerError: fmt::Display + Send + 'static {
    /// What should happen to the message.
    fn verdict(&self) -> Verdict {
        Verdict::Retry
    }
}

impl HandlerError for diesel::result::Error {
    fn verdict(&self) -> Verdict {
        usual_verdict(self)
    }
}

#[cfg(any(feature = "sqlx-postgres", feature = "sqlx-mysql"))]
impl HandlerError for sqlx::Error {
    fn verdict(&self) -> Verdict {
        usual_verdict(self)
    }
}

impl HandlerError for crate::Error {
    fn verdict(&self) -> Verdict {
        usual_verdict(self)
    }
}

impl HandlerError for BoxError {
    fn verdict(&self) -> Verdict {
        usual_verdict(&**self)
    }
}

/// An outage anywhere among the causes makes the message wait.
///
/// The consumer follows no verdict from a handler whose own connection is gone, so one that kills it stays bounded.
fn usual_verdict(error: &(dyn StdError + 'static)) -> Verdict {
    let causes = || std::iter::successors(Some(error), |&error| cause_of(error));
    if causes().any(is_outage) && !causes().any(is_caused_by_statement) { Verdict::Unavailable } else { Verdict::Retry }
}

/// Like `source`, which in the drivers' and the standard library's wrappers skips the wrapped error.
fn cause_of<'e>(error: &'e (dyn StdError + 'static)) -> Option<&'e (dyn StdError + 'static)> {
    let in_io_error = || Some(error.downcast_ref::<std::io::Error>()?.get_ref()? as _);
    wrapped_error(error).or_else(in_io_error).or_else(|| error.source())
}

fn is_outage(error: &(dyn StdError + 'static)) -> bool {
    match sql_error(error) {
        // A full disk, no connection to spare, or a read-only database. Each leaves the connection working.
        Some(sql) => ["53100", "53300", "08004"].contains(&&*sql.state) || is_read_only(&sql),
        None => error.downcast_ref().is_some_and(crate::Error::is_temporary),
    }
}

/// Out of memory, over a configured limit, or a protocol violation. These may pass, but a message can cause them each time.
fn is_caused_by_statement(error: &(dyn StdError + 'static)) -> bool {
    sql_error(error).is_some_and(|sql| ["53200", "53400", "08P01"].contains(&&*sql.state))
}

fn sql_error(error: &(dyn StdError + 'static)) -> Option<SqlError> {
    if let Diagnosis::Refused(sql) = diagnose(error)? { Some(sql) } else { None }
}

impl HandlerError for std::convert::Infallible {}

/// Any error with a [`Verdict`], for a handler with no error type of its own. `?` makes one that
/// is retried, unless it reports an outage: a temporary oncebox error, a full disk or a read-only database.
pub struct Failure {
    verdict: Verdict,
    error: BoxError,
}

impl Failure {
    /// The message becomes a dead letter now, with `error` as its reason.
    pub fn permanent(error: impl Into<BoxError>) -> Self {
        Self { verdict: Verdict::Permanent, error: error.into() }
    }

    /// The message is tried again after `wait`, if it has attempts left.
    pub fn retry_after(wait: Duration, error: impl Into<BoxError>) -> Self {
        Self { verdict: Verdict::RetryAfter(wait), error: error.into() }
    }

    /// The message waits for a service that is away, and uses up no attempt.
    pub fn unavailable(error: impl Into<BoxError>) -> Self {
        Self { verdict: Verdict::Unavailable, error: error.into() }
    }

    /// The message is tried again after `wait`, and uses up no attempt. It suits a 429 with `Retry-After`.
    pub fn postpone(wait: Duration, reason: impl Into<BoxError>) -> Self {
        Self { verdict: Verdict::Postpone(wait), error: reason.into() }
    }

    /// The verdict and the text of any handler's error.
    pub(crate) fn of(error: &impl HandlerError) -> Self {
        // The alternate form makes anyhow and eyre show their causes.
        Self { verdict: error.verdict(), error: format!("{error:#}").into() }
    }

    /// What should happen to the message.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// The error inside.
    pub fn error(&self) -> &(dyn StdError + Send + Sync + 'static) {
        &*self.error
    }
}

impl<E: Into<BoxError>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        Self { verdict: usual_verdict(&*error), error }
    }
}

impl HandlerError for Failure {
    fn verdict(&self) -> Verdict {
        self.verdict
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe(self.error()))
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.verdict)
    }
}
