//! This sink posts alerts to Slack. It keeps to Slack's limits on the length and the rate of messages.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::RETRY_AFTER;
use tokio::time::{Instant, sleep_until};

use super::webhook::{Endpoint, accepted};
use super::{Alert, AlertSink, digest};
use crate::{BoxError, Result};

/// Slack asks for at most 4,000 characters in a message, and one message a second.
const MAX_CHARACTERS: usize = 4000;
const PACE: Duration = Duration::from_secs(1);
/// A longer Retry-After is waited out in the database, where the alerts are safe.
const LONGEST_WAIT: Duration = Duration::from_secs(15);
const LONGEST_RETRY_AFTER: u64 = 3600;

/// Posts alerts to a Slack channel through an incoming webhook, as one message with counts.
#[derive(Clone)]
pub struct SlackSink {
    endpoint: Endpoint,
    not_before: Arc<Mutex<Instant>>,
}

impl SlackSink {
    /// `url` is the webhook's. It is a secret, and is kept out of errors.
    pub fn new(url: &str) -> Result<Self> {
        Ok(Self { endpoint: Endpoint::new("Slack", url)?, not_before: Arc::new(Instant::now().into()) })
    }

    fn not_before(&self) -> std::sync::MutexGuard<'_, Instant> {
        self.not_before.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl AlertSink for SlackSink {
    async fn send(&self, alerts: &[Alert]) -> Result<(), BoxError> {
        let text = escape(&digest::text(alerts));
        let message = serde_json::json!({ "text": text, "mrkdwn": false, "parse": "none", "unfurl_links": false, "unfurl_media": false });
        let deadline = Instant::now() + LONGEST_WAIT;
        loop {
            let not_before = *self.not_before();
            if not_before > deadline {
                return Err(
                    format!("Slack asks for a pause of {} s more", (not_before - Instant::now()).as_secs()).into()
                );
            }
            sleep_until(not_before).await;
            let answer = self.endpoint.post(&message, None).await?;
            let asked =
                answer.headers().get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse::<u64>().ok());
            *self.not_before() =
                Instant::now() + PACE.max(Duration::from_secs(asked.unwrap_or(0).min(LONGEST_RETRY_AFTER)));
            if answer.status() != StatusCode::TOO_MANY_REQUESTS {
                return accepted(&self.endpoint, &answer);
            }
        }
    }
}

/// Slack reads every mention and link from between `<` and `>`.
fn escape(text: &str) -> String {
    let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    escaped.chars().take(MAX_CHARACTERS).collect()
}

impl fmt::Debug for SlackSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SlackSink").finish_non_exhaustive()
    }
}
