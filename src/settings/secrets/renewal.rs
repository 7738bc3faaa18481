//! Keeps a token fresh for all who use it. One fetch runs at a time, on a thread of its own.
//!
//! A token is renewed once half of its lifetime has passed. If that fails, the old one serves until it expires.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use super::Token;
use crate::model::text::sanitize;
use crate::{BoxError, Error, ErrorKind, Result};

const LONGEST_WAIT: Duration = Duration::from_secs(25);
/// How long a caller waits for a renewal while the old token still serves.
const WAIT_FOR_RENEWAL: Duration = Duration::from_millis(500);
/// However many callers fail, the source is asked no more often than this.
const FETCH_INTERVAL: Duration = Duration::from_millis(250);

type Fetch = dyn Fn() -> Result<Token, BoxError> + Send + Sync;

pub(crate) struct Renewal {
    source: &'static str,
    fetch: Box<Fetch>,
    state: Mutex<State>,
    fetch_ended: Condvar,
}

#[derive(Default)]
struct State {
    /// With the time at which it is due for renewal.
    token: Option<(Token, SystemTime)>,
    is_fetching: bool,
    last_fetch: Option<Instant>,
    last_error: Option<String>,
}

impl State {
    fn fresh(&self) -> Option<Token> {
        self.token.as_ref().filter(|(_, due)| SystemTime::now() < *due).map(|(token, _)| token.clone())
    }

    fn unexpired(&self) -> Option<Token> {
        self.token.as_ref().map(|(token, _)| token).filter(|(_, expires)| SystemTime::now() < *expires).cloned()
    }
}

impl Renewal {
    pub(super) fn new(source: &'static str, fetch: Box<Fetch>) -> Self {
        Self { source, fetch, state: Mutex::default(), fetch_ended: Condvar::new() }
    }

    pub(super) async fn token(self: &Arc<Self>) -> Result<Token> {
        if let Some(token) = self.lock().fresh() {
            return Ok(token);
        }
        // A runtime would wait for a blocking task of its own when it shuts down.
        let (this, (answer, answered)) = (self.clone(), tokio::sync::oneshot::channel());
        spawn(move || _ = answer.send(this.token_within(LONGEST_WAIT))).map_err(|error| self.failure(&error))?;
        answered.await.map_err(|error| self.failure(&error))?
    }

    pub(super) fn token_within(self: &Arc<Self>, patience: Duration) -> Result<Token> {
        let mut state = self.lock();
        if let Some(token) = state.fresh() {
            return Ok(token);
        }
        if !state.is_fetching {
            let (this, last_fetch) = (self.clone(), state.last_fetch);
            spawn(move || this.fetch_after(last_fetch)).map_err(|error| self.failure(&error))?;
            state.is_fetching = true;
        }
        let patience = if state.unexpired().is_some() { patience.min(WAIT_FOR_RENEWAL) } else { patience };
        let waited = self.fetch_ended.wait_timeout_while(state, patience, |state| state.is_fetching);
        let (state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.unexpired().ok_or_else(|| self.failure(&state.last_error.as_deref().unwrap_or("it has not answered yet")))
    }

    pub(super) fn forget(&self, refused: &str) {
        self.lock().token.take_if(|((text, _), _)| text == refused);
    }

    fn fetch_after(&self, last_fetch: Option<Instant>) {
        last_fetch.into_iter().for_each(|last| std::thread::sleep(FETCH_INTERVAL.saturating_sub(last.elapsed())));
        let fetched = catch_unwind(AssertUnwindSafe(&self.fetch)).unwrap_or_else(|_| Err("it panicked".into()));
        let fetched = fetched.and_then(|token| {
            let lifetime = token.1.duration_since(SystemTime::now()).map_err(|_| "its token has expired already")?;
            Ok((token, SystemTime::now() + lifetime / 2))
        });
        let mut state = self.lock();
        match fetched {
            Ok(token) => (state.token, state.last_error) = (Some(token), None),
            Err(error) => {
                if state.unexpired().is_some() && state.last_error.is_none() {
                    tracing::warn!("a credential will soon expire: {}", self.failure(&error));
                }
                state.last_error = Some(error.to_string());
            }
        }
        (state.is_fetching, state.last_fetch) = (false, Some(Instant::now()));
        self.fetch_ended.notify_all();
    }

    fn failure(&self, cause: &dyn std::fmt::Display) -> Error {
        Error::new(ErrorKind::Unavailable, sanitize(&format!("{} failed: {cause}", self.source)))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().name("oncebox-token".into()).spawn(work).map(drop)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    /// Its tokens are the numbers of its calls, and last an hour. The third call fails.
    fn counting() -> Arc<Renewal> {
        let calls = AtomicUsize::new(1);
        let fetch = move || match calls.fetch_add(1, Ordering::Relaxed) {
            3 => Err("the vault is sealed".into()),
            call => Ok((call.to_string(), SystemTime::now() + Duration::from_secs(3600))),
        };
        Arc::new(Renewal::new("the hook", Box::new(fetch)))
    }

    /// Lets half of the token's lifetime pass, and waits for the fetch that follows.
    fn age(renewal: &Arc<Renewal>) {
        renewal.lock().token.as_mut().unwrap().1 = SystemTime::now();
        renewal.token_within(Duration::ZERO).unwrap();
        drop(renewal.fetch_ended.wait_while(renewal.lock(), |state| state.is_fetching).unwrap());
    }

    #[tokio::test]
    async fn callers_share_one_fetch_and_a_failed_renewal_leaves_the_old_token() {
        let renewal = counting();
        let tokens = futures_util::future::try_join_all((0..8).map(|_| renewal.token())).await.unwrap();
        assert!(tokens.iter().all(|(text, _)| text == "1"), "{tokens:?}");
        age(&renewal);
        assert_eq!(renewal.token().await.unwrap().0, "2");
        age(&renewal);
        assert_eq!(renewal.lock().unexpired().unwrap().0, "2");
    }

    #[tokio::test]
    async fn only_the_token_that_was_refused_is_forgotten() {
        let renewal = counting();
        for (refused, next) in [("none yet", "1"), ("1", "2"), ("1", "2")] {
            renewal.forget(refused);
            assert_eq!(renewal.token().await.unwrap().0, next);
        }
        renewal.forget("2");
        assert_eq!(renewal.token().await.unwrap_err().to_string(), "the hook failed: the vault is sealed");
    }
}
