//! Holds a sink that the settings name, and builds it anew when one of its secrets has changed.

use std::sync::Arc;

use super::{Alert, AlertSink};
use crate::runtime::memo::Memo;
use crate::settings::Secret;
use crate::{BoxError, Result};

type Build<S, const N: usize> = dyn Fn(&[String; N]) -> Result<S> + Send + Sync;

pub(super) struct Configured<S, const N: usize> {
    secrets: [Secret; N],
    build: Box<Build<S, N>>,
    sink: Memo<[String; N], Arc<S>>,
}

impl<S, const N: usize> Configured<S, N> {
    /// Builds the sink once, so that a mistake shows at start-up.
    pub(super) fn new(
        secrets: [Secret; N],
        build: impl Fn(&[String; N]) -> Result<S> + Send + Sync + 'static,
    ) -> Result<Self> {
        let configured = Self { secrets, build: Box::new(build), sink: Memo::default() };
        configured.current().map(|_| configured)
    }

    fn current(&self) -> Result<Arc<S>> {
        let mut texts = [const { String::new() }; N];
        for (text, secret) in texts.iter_mut().zip(&self.secrets) {
            *text = secret.read()?;
        }
        self.sink.get(texts, |texts| (self.build)(texts).map(Arc::new))
    }
}

impl<S: AlertSink, const N: usize> AlertSink for Configured<S, N> {
    async fn send(&self, alerts: &[Alert]) -> Result<(), BoxError> {
        self.current()?.send(alerts).await
    }
}
