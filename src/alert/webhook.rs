//! This sink posts alerts as JSON, through an HTTP endpoint type that it shares with the Slack sink. An endpoint's URL
//! may hold a secret, so it is kept out of errors.

use std::fmt;
use std::time::Duration;

use reqwest::{Client, Response, Url};
use serde_json::{Value, json};

use super::{Alert, AlertSink, digest};
use crate::model::error::describe;
use crate::{BoxError, Error, Result};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_LISTED: usize = 100;

/// Posts alerts as JSON. `docs/alerts.md` gives the form.
#[derive(Clone)]
pub struct WebhookSink {
    endpoint: Endpoint,
    token: Option<String>,
}

impl WebhookSink {
    /// `url` may hold a secret, and is kept out of errors.
    pub fn new(url: &str) -> Result<Self> {
        Ok(Self { endpoint: Endpoint::new("the webhook", url)?, token: None })
    }

    /// Sends `Authorization: Bearer` with this token.
    #[must_use]
    pub fn bearer_token(self, token: &str) -> Self {
        Self { token: Some(token.to_owned()), ..self }
    }
}

impl AlertSink for WebhookSink {
    async fn send(&self, alerts: &[Alert]) -> Result<(), BoxError> {
        let group = |group: &digest::Group<'_>| {
            let Alert { kind, consumer, topic, .. } = group.first;
            json!({ "kind": kind.name(), "consumer": consumer, "topic": topic, "count": group.count, "remedy": group.remedy() })
        };
        let one = |alert: &Alert| {
            let Alert { id, kind, consumer, topic, message_id, detail, payload, .. } = alert;
            json!({
                "id": id, "kind": kind.name(), "consumer": consumer, "topic": topic, "message_id": message_id,
                "detail": detail, "remedy": alert.remedy(), "payload": payload,
            })
        };
        let body = json!({
            "text": digest::text(alerts),
            "count": alerts.len(),
            "groups": digest::groups(alerts).iter().take(MAX_LISTED).map(group).collect::<Value>(),
            "alerts": alerts.iter().take(MAX_LISTED).map(one).collect::<Value>(),
        });
        accepted(&self.endpoint, &self.endpoint.post(&body, self.token.as_deref()).await?)
    }
}

impl fmt::Debug for WebhookSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebhookSink").finish_non_exhaustive()
    }
}

#[derive(Clone)]
pub(super) struct Endpoint {
    name: &'static str,
    url: Url,
    client: Client,
}

impl Endpoint {
    pub(super) fn new(name: &'static str, url: &str) -> Result<Self> {
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or_else(|| Error::settings(format!("the URL of {name} is not like https://host/path")))?;
        // A redirect would turn the POST into a GET, whose success would lose the alerts.
        let client = Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none()).build();
        let client = client
            .map_err(|error| Error::settings(format!("cannot make a client for {name}: {}", describe(&error))))?;
        Ok(Self { name, url, client })
    }

    pub(super) async fn post(&self, body: &Value, token: Option<&str>) -> Result<Response, String> {
        let request = token
            .into_iter()
            .fold(self.client.post(self.url.clone()).json(body), |request, token| request.bearer_auth(token));
        request.send().await.map_err(|error| format!("cannot reach {}: {}", self.name, describe(&error.without_url())))
    }
}

pub(super) fn accepted(endpoint: &Endpoint, answer: &Response) -> Result<(), BoxError> {
    if answer.status().is_success() {
        Ok(())
    } else {
        Err(format!("{} answered {}", endpoint.name, answer.status()).into())
    }
}
