//! Puts a consumer's hooks around a handler, and hands the chosen headers of its message on to what it enqueues.
//!
//! A hook cannot turn a handler's failure into a success, since the handler's writes may be half done.

use std::sync::{Arc, Mutex, PoisonError};

use futures_util::{FutureExt, TryFutureExt};

use super::forwarded;
use super::next::Run;
use crate::{Failure, Handler, HandlerError, Header, Next};

type Hook<C> = Box<dyn Fn(Next<C>) -> Run<C> + Send + Sync>;

pub(crate) struct Middleware<C> {
    /// The first is the outermost.
    hooks: Vec<Hook<C>>,
    pub forwarded_headers: Vec<String>,
}

impl<C> Default for Middleware<C> {
    fn default() -> Self {
        Self { hooks: Vec::new(), forwarded_headers: Vec::new() }
    }
}

impl<C: Send + 'static> Middleware<C> {
    pub(crate) fn add_hook<E: HandlerError>(&mut self, hook: impl Handler<C, Next<C>, E>) {
        self.hooks.push(Box::new(move |next| {
            let hook = hook.clone();
            Box::new(|conn| hook.start(conn, next).map_err(|error| Failure::of(&error)).boxed())
        }));
    }

    pub(crate) async fn run(&self, conn: &mut C, next: Next<C>) -> Result<(), Failure> {
        if next.is_skipped() {
            return next.run(conn).await;
        }
        let forward = |name: &String| Some(Header::new(name, next.header(name)?));
        let headers: Vec<_> = self.forwarded_headers.iter().filter_map(forward).collect();
        let outermost = self.hooks.iter().rfold(next, |inner, hook| wrap(hook, inner));
        if headers.is_empty() {
            outermost.run(conn).await
        } else {
            forwarded::scope(headers, outermost.run(conn)).await
        }
    }
}

/// What the handler inside a hook has failed with, if it has begun and not succeeded.
#[derive(Clone, Default)]
struct InnerFailure(Arc<Mutex<Option<Failure>>>);

impl InnerFailure {
    fn replace(&self, failure: Option<Failure>) -> Option<Failure> {
        std::mem::replace(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner), failure)
    }
}

fn wrap<C: Send + 'static>(hook: &Hook<C>, Next { input, run: inner }: Next<C>) -> Next<C> {
    let failure = InnerFailure::default();
    let noted = failure.clone();
    let watched: Run<C> = Box::new(|conn| {
        Box::pin(async move {
            noted.replace(Some(Failure::from("a hook returned before its handler had ended")));
            let ran = inner(conn).await;
            noted.replace(ran.as_ref().err().map(Failure::of));
            ran
        })
    });
    let hooked = hook(Next { input: input.clone(), run: watched });
    let run: Run<C> = Box::new(|conn| {
        Box::pin(async move { hooked(conn).await.and_then(|()| failure.replace(None).map_or(Ok(()), Err)) })
    });
    Next { input, run }
}
