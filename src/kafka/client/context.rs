//! Serves librdkafka's callbacks in the same way for every client: log lines, errors, statistics and OAuth tokens. An
//! error that keeps coming is logged as an error only once a minute.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use rdkafka::client::OAuthToken;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;

use super::errors::unreachable;
use crate::kafka::Statistics;
use crate::model::text::sanitize;
use crate::runtime::backoff::OncePerMinute;
use crate::settings::Credential;
use crate::{Result, Settings};

pub(in crate::kafka) fn log(level: RDKafkaLogLevel, facility: &str, line: &str) {
    use RDKafkaLogLevel::*;
    match level {
        Emerg | Alert | Critical | Error => tracing::error!(target: "librdkafka", facility, "{}", sanitize(line)),
        Warning => tracing::warn!(target: "librdkafka", facility, "{}", sanitize(line)),
        Notice | Info | Debug => tracing::debug!(target: "librdkafka", facility, "{}", sanitize(line)),
    }
}

/// What every client's context does: it logs an outage once, keeps the statistics and fetches tokens.
#[derive(Clone)]
pub(in crate::kafka) struct Context {
    brokers: Arc<str>,
    errors_logged: Arc<Mutex<HashMap<Option<i32>, OncePerMinute>>>,
    statistics: Statistics,
    token: Option<Credential>,
}

impl Context {
    pub(in crate::kafka) fn new(settings: &Settings, statistics: &Statistics) -> Result<Self> {
        Ok(Self {
            brokers: settings.kafka_brokers()?.into(),
            errors_logged: Arc::default(),
            statistics: statistics.clone(),
            token: settings.0.kafka.token.clone(),
        })
    }

    /// The same error is logged once a minute, since a client that keeps trying keeps meeting it.
    pub(in crate::kafka) fn error(&self, error: &KafkaError, reason: &str) {
        let (cause, code) = (self.note_error(error, reason), error.rdkafka_error_code().map(|code| code as i32));
        let mut logged = self.errors_logged.lock().unwrap_or_else(PoisonError::into_inner);
        if logged.entry(code).or_default().is_due() {
            tracing::error!(target: "librdkafka", "{cause}");
        } else {
            tracing::debug!(target: "librdkafka", "{cause}");
        }
    }

    /// Keeps the error for whoever reports the wait that it causes, and returns it in words.
    pub(in crate::kafka) fn note_error(&self, error: &KafkaError, reason: &str) -> String {
        use rdkafka::error::RDKafkaErrorCode::*;
        let reason = sanitize(reason);
        let cause = match error.rdkafka_error_code() {
            Some(BrokerTransportFailure | AllBrokersDown | Resolve | Authentication | SSL) => {
                unreachable(&self.brokers, &reason)
            }
            _ => format!("Kafka reports {error}: {reason}"),
        };
        // That all brokers are down follows from an earlier error, which says why.
        if error.rdkafka_error_code() != Some(AllBrokersDown) {
            self.statistics.note_error(cause.clone());
        }
        cause
    }

    pub(in crate::kafka) fn note_statistics(&self, json: &[u8]) {
        self.statistics.update(json);
    }

    pub(in crate::kafka) fn token(&self) -> Result<OAuthToken, Box<dyn std::error::Error>> {
        let credential = self.token.as_ref().ok_or("OAUTHBEARER needs `kafka.token` or `kafka.oauth`")?;
        // A group member asks from async code. After an error librdkafka asks again in 10 s.
        let is_async = tokio::runtime::Handle::try_current().is_ok();
        let (token, expires) = credential.token_within(Duration::from_secs(if is_async { 1 } else { 25 }))?;
        let lifetime_ms = expires.duration_since(SystemTime::UNIX_EPOCH)?.as_millis().try_into()?;
        // The broker takes the principal from the token.
        Ok(OAuthToken { token, principal_name: "oncebox".to_owned(), lifetime_ms })
    }
}

/// The callbacks of `ClientContext` but `error`, for a type with a [`Context`] in its field `context`.
macro_rules! common_callbacks {
    () => {
        fn log(&self, level: rdkafka::config::RDKafkaLogLevel, facility: &str, line: &str) {
            $crate::kafka::client::log(level, facility, line);
        }

        common_callbacks!(without log);
    };
    (without log) => {
        const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

        fn stats_raw(&self, json: &[u8]) {
            self.context.note_statistics(json);
        }

        fn generate_oauth_token(&self, _: Option<&str>) -> Result<rdkafka::client::OAuthToken, Box<dyn std::error::Error>> {
            self.context.token()
        }
    };
}
pub(in crate::kafka) use common_callbacks;
