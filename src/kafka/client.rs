//! What every Kafka client here has in common: its properties, its log and its way of closing.

use std::ops::Deref;
use std::sync::Arc;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use tokio::sync::oneshot;

use crate::outage::OutageLog;
use crate::settings::Properties;
use crate::text::tame;
use crate::{Error, Result, Settings};

/// Later sources win: our defaults, the user's common properties, then those for this role.
pub(super) fn config(settings: &Settings, defaults: &[(&str, &str)], role: &Properties) -> Result<ClientConfig> {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", settings.kafka_brokers()?);
    let common = [("client.id", "oncebox"), ("reconnect.backoff.max.ms", "2000"), ("socket.keepalive.enable", "true")];
    let users = settings.0.kafka.properties.0.iter().chain(&role.0).map(|(name, value)| (&**name, &**value));
    for (name, value) in common.into_iter().chain(defaults.iter().copied()).chain(users) {
        config.set(canonical_name(name), value);
    }
    Ok(config)
}

/// rdkafka applies properties in no order, so a default and its override must have one name.
fn canonical_name(name: &str) -> &str {
    match name {
        "queue.buffering.max.ms" => "linger.ms",
        "delivery.timeout.ms" => "message.timeout.ms",
        "fetch.message.max.bytes" => "max.partition.fetch.bytes",
        name => name,
    }
}

pub(super) fn creation_error(error: KafkaError) -> Error {
    // The `Display` of this variant adds the value, which may be a password under a mistyped name.
    let cause = match error {
        KafkaError::ClientConfig(_, description, ..) => description,
        other => other.to_string(),
    };
    Error::settings(format!("the Kafka settings are refused: {}", tame(&cause)))
}

pub(super) fn unreachable(brokers: &str, cause: &dyn std::fmt::Display) -> String {
    format!(
        "cannot reach Kafka at {brokers}: {cause}; check KAFKA_BROKERS, the TLS and SASL properties, and that a broker is running"
    )
}

/// Turns librdkafka's flood of lines about an outage into one warning.
#[derive(Clone)]
pub(super) struct ClientLog {
    brokers: Arc<str>,
    outage: Arc<OutageLog>,
}

impl ClientLog {
    pub(super) fn new(settings: &Settings) -> Result<Self> {
        Ok(Self { brokers: settings.kafka_brokers()?.into(), outage: Arc::default() })
    }

    pub(super) fn line(level: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(target: "librdkafka", ?level, facility, "{message}");
    }

    pub(super) fn error(&self, error: &KafkaError, reason: &str) {
        use rdkafka::error::RDKafkaErrorCode::*;
        let reason = tame(reason);
        match error.rdkafka_error_code() {
            Some(BrokerTransportFailure | AllBrokersDown | Resolve | Authentication | SSL) => {
                self.outage.report(&unreachable(&self.brokers, &reason));
            }
            _ => self.outage.report(&format_args!("Kafka reports {error}: {reason}")),
        }
    }
}

/// Closes a client on a thread of its own. With the broker away that can block for 45 s, and a
/// runtime would wait for a blocking task when it shuts down.
pub(super) struct Detached<T: Send + 'static>(Vec<T>);

impl<T: Send + 'static> Detached<T> {
    pub(super) fn new(client: T) -> Self {
        Self(vec![client])
    }

    pub(super) async fn close(mut self) {
        self.start_closing().await.ok();
    }

    fn start_closing(&mut self) -> oneshot::Receiver<()> {
        let (done, closed) = oneshot::channel();
        if let Some(client) = self.0.pop() {
            let close = move || {
                drop(client);
                done.send(()).ok();
            };
            // If no thread can be had, the closure is dropped here, and so is the client.
            std::thread::Builder::new().name("oncebox-close".into()).spawn(close).ok();
        }
        closed
    }
}

impl<T: Send + 'static> Deref for Detached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // Emptied only by `close` and `drop`, which both end its life.
        &self.0[0]
    }
}

impl<T: Send + 'static> Drop for Detached<T> {
    fn drop(&mut self) {
        drop(self.start_closing());
    }
}
