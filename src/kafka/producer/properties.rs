//! Sets the librdkafka properties of the producer's clients, and derives the timeouts from them. librdkafka's own
//! message timeout is off unless the user sets it, since it gives up on records that a throttling broker then stores.

use std::time::Duration;

use rdkafka::ClientConfig;

use super::unanswered::Timeouts;
use crate::kafka::{client, statistics};
use crate::{Result, Settings};

/// Room for what the relay and Kafka add to a row's own bytes.
const RECORD_OVERHEAD_BYTES: u32 = 4096;
/// Java's partitioner, so that other producers put a key where we do.
const DEFAULT_PARTITIONER: &str = "murmur2_random";
const DEFAULT_SOCKET_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Properties {
    pub config: ClientConfig,
    pub partitioner: String,
    pub timeouts: Timeouts,
    /// The user has set `message.timeout.ms`, which then decides alone, except in a pipeline.
    pub has_message_timeout: bool,
    /// How long a missing topic is waited for.
    pub topic_wait: Duration,
    /// After this long, librdkafka sends a request again on a new connection.
    pub socket_timeout: Duration,
}

impl Properties {
    pub(super) fn new(settings: &Settings) -> Result<Self> {
        let max_bytes = (settings.0.outbox.batch_bytes + RECORD_OVERHEAD_BYTES).to_string();
        let defaults = [
            ("enable.idempotence", "true"),
            ("acks", "all"),
            statistics::INTERVAL,
            // A key waits for each acknowledgement, and would pay any linger every time.
            ("linger.ms", "0"),
            // How long a missing topic is waited for before its rows are refused.
            ("topic.metadata.propagation.max.ms", "3000"),
            // The topic's limit decides, and the relay's window bounds the queue.
            ("message.max.bytes", &max_bytes),
            ("queue.buffering.max.messages", "0"),
        ];
        let mut config = client::config(settings, &defaults, &settings.0.kafka.producer)?;
        let partitioner = take(&mut config, "partitioner").unwrap_or_else(|| DEFAULT_PARTITIONER.to_owned());
        let message_timeout = take(&mut config, "delivery.timeout.ms").or(take(&mut config, "message.timeout.ms"));
        // librdkafka's timeout runs on during a throttle, and gives up on records that the broker then stores.
        config.set("partitioner", &partitioner).set("message.timeout.ms", message_timeout.as_deref().unwrap_or("0"));
        let millis = |name| config.get(name)?.parse().ok().map(Duration::from_millis);
        let propagation = millis("topic.metadata.propagation.max.ms").unwrap_or_default();
        let timeouts = Timeouts::new(millis("request.timeout.ms"), propagation);
        let socket_timeout = millis("socket.timeout.ms").unwrap_or(DEFAULT_SOCKET_TIMEOUT);
        Ok(Self {
            config,
            partitioner,
            timeouts,
            has_message_timeout: message_timeout.is_some(),
            topic_wait: propagation,
            socket_timeout,
        })
    }

    /// Whether the user has left on the sequence numbers that a pipeline rests on.
    pub(super) fn is_idempotent(&self) -> bool {
        let native = client::with_secrets(&self.config).ok().and_then(|config| config.create_native_config().ok());
        native.is_some_and(|native| native.get("enable.idempotence").is_ok_and(|on| on == "true"))
    }

    /// For a client that has several records of one key in flight. It ends at its first failure, where
    /// another would renumber the later records and send them on. That covers neither a timeout of its own
    /// nor retries that run out, which by default they do not.
    pub(super) fn for_pipelines(&self) -> ClientConfig {
        let mut config = self.config.clone();
        config.set("enable.gapless.guarantee", "true").set("message.timeout.ms", "0");
        config.remove("retries").remove("message.send.max.retries");
        config
    }

    /// For a client that sends each record in a batch of its own.
    pub(super) fn for_single_records(&self) -> ClientConfig {
        let mut config = self.config.clone();
        // With idempotence, each refusal would stall the other records of its partition.
        config.set("batch.num.messages", "1").set("enable.idempotence", "false").remove("enable.gapless.guarantee");
        config
    }
}

/// Removes a topic property, which librdkafka also takes with a prefix, and returns its value.
fn take(config: &mut ClientConfig, name: &str) -> Option<String> {
    let prefixed = format!("topic.{name}");
    let value = config.get(name).or(config.get(&prefixed)).map(str::to_owned);
    config.remove(name).remove(&prefixed);
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_time_out_in_librdkafka_only_if_the_user_says_so_under_any_name() {
        let settings = || Settings::builder().set("kafka.brokers", "localhost:9092");
        let timeout = |settings: crate::SettingsBuilder| {
            let Properties { config, has_message_timeout, .. } = Properties::new(&settings.build().unwrap()).unwrap();
            (config.get("message.timeout.ms").unwrap().to_owned(), !has_message_timeout)
        };
        assert_eq!(timeout(settings()), ("0".to_owned(), true));
        for name in
            ["producer.message-timeout-ms", "properties.delivery-timeout-ms", "producer.topic-message-timeout-ms"]
        {
            assert_eq!(timeout(settings().set(&format!("kafka.{name}"), 90_000)), ("90000".to_owned(), false));
        }
    }
}
