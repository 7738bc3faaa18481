//! Holds the sinks of one process: those from the builder, and those from the settings.
//!
//! A sink's panic or silence becomes an error, so it cannot stop the process. Each sink has a mark, a hash of its
//! name, which is stored with the alerts that it has taken. So an alert is sent again only to the sinks that lack it.
//! The name of a sink from the builder is the path of its type.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use sha2::{Digest, Sha256};
use tokio::time::timeout;

use super::configured::Configured;
use super::{Alert, AlertSink, EmailSink, SlackSink, WebhookSink};
use crate::model::text::sanitize;
use crate::{Result, Settings};

pub(super) const SEND_TIMEOUT: Duration = Duration::from_secs(30);

type SendFn = dyn for<'a> Fn(&'a [Alert]) -> BoxFuture<'a, Result<(), String>> + Send + Sync;

pub(crate) struct Sink {
    pub name: &'static str,
    /// Stands for this sink in an alert's `sent_to` column. It is the same in every instance of a service.
    pub(super) mark: String,
    pub send: Box<SendFn>,
}

#[derive(Default)]
pub(crate) struct Sinks(pub Vec<Sink>);

impl Sinks {
    pub(crate) fn add<S: AlertSink>(&mut self, sink: S) {
        self.add_as(std::any::type_name::<S>(), sink);
    }

    /// Adds the sinks that the `alerts` settings name.
    pub(crate) fn with_configured(mut self, settings: &Settings) -> Result<Self> {
        let settings = settings.0.alerts.clone();
        if let Some(url) = settings.slack_url {
            self.add_as("slack", Configured::new([url], |[url]| SlackSink::new(url))?);
        }
        if let Some((url, from)) = settings.smtp_url.zip(settings.email_from) {
            self.add_as("email", Configured::new([url], move |[url]| EmailSink::new(url, &from, &settings.email_to))?);
        }
        match (settings.webhook_url, settings.webhook_token) {
            (Some(url), None) => self.add_as("webhook", Configured::new([url], |[url]| WebhookSink::new(url))?),
            (Some(url), Some(token)) => {
                let build = |[url, token]: &[String; 2]| Ok(WebhookSink::new(url)?.bearer_token(token));
                self.add_as("webhook", Configured::new([url, token], build)?);
            }
            (None, _) => {}
        }
        Ok(self)
    }

    fn add_as(&mut self, name: &'static str, sink: impl AlertSink) {
        let same_named = self.0.iter().filter(|other| other.name == name).count();
        let mark = hex::encode(&Sha256::digest(format!("{name} {same_named}"))[..4]) + " ";
        let sink = Arc::new(sink);
        self.0.push(Sink { name, mark, send: Box::new(move |alerts| guarded(sink.clone(), alerts).boxed()) });
    }
}

async fn guarded(sink: Arc<impl AlertSink>, alerts: &[Alert]) -> Result<(), String> {
    match timeout(SEND_TIMEOUT, AssertUnwindSafe(async { sink.send(alerts).await }).catch_unwind()).await {
        Ok(Ok(sent)) => sent.map_err(|error| sanitize(&error.to_string())),
        Ok(Err(_)) => Err("the sink panicked".to_owned()),
        Err(_) => Err(format!("no answer within {SEND_TIMEOUT:?}")),
    }
}
