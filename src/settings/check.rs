//! Checks the settings once they are loaded: ranges, server URLs, and Kafka properties that would break a guarantee.
//! An error names the key, and never repeats a value that may be a secret.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::topics::TopicKeys;
use super::{OutboxSettings, RegistrySettings, Secret, Sections};
use crate::model::names::check_topic_name;
use crate::{Error, Result};

const HOUR_MS: u128 = 3_600_000;
const DAY_MS: u128 = 24 * HOUR_MS;
const CONCURRENCY: RangeInclusive<u128> = 1..=1000;
const BATCH_SIZE: RangeInclusive<u128> = 1..=1000;
const RETRY_DELAY_MS: RangeInclusive<u128> = 0..=30 * DAY_MS;
const HANDLER_TIMEOUT_MS: RangeInclusive<u128> = 1..=DAY_MS;
const RATE_LIMIT: RangeInclusive<f64> = 0.001..=1_000_000.0;

/// librdkafka properties that the promises rest on, with the values that keep them.
const FIXED_PROPERTIES: &[(&str, &[&str], &str)] = &[
    ("acks", &["all", "-1"], "an acknowledged event could be lost"),
    ("request.required.acks", &["all", "-1"], "an acknowledged event could be lost"),
    ("delivery.report.only.error", &["false"], "the relay needs every acknowledgement"),
    (
        "partitioner",
        &["murmur2_random", "murmur2", "consistent_random", "consistent", "fnv1a_random", "fnv1a"],
        "a key must stay in one partition",
    ),
    ("transactional.id", &[], "the relay does not use Kafka transactions"),
    ("enable.auto.offset.store", &["false"], "an unfinished message could be skipped"),
    ("enable.auto.commit", &["true"], "finished offsets would never be committed"),
    (
        "auto.offset.reset",
        &["earliest", "smallest", "beginning"],
        "records written before the first start would be skipped",
    ),
    ("statistics.interval.ms", &[], "the probes and the alerts rest on the client's statistics"),
    ("group.id", &[], "the group is the consumer's name"),
    ("bootstrap.servers", &[], "it comes from `kafka.brokers`"),
    ("metadata.broker.list", &[], "it comes from `kafka.brokers`"),
];

pub(super) fn check(settings: &Sections) -> Result<()> {
    let Sections { database, registry, outbox, consumer, inbox, history, alerts, .. } = settings;
    let delays = consumer.retry_delays.iter().map(Duration::as_millis);
    let ranges = [
        ("database.pool-size", database.pool_size.unwrap_or(1).into(), 1..=10_000),
        ("registry.timeout-ms", registry.timeout.as_millis(), 1..=HOUR_MS),
        ("registry.unknown-id-wait-ms", registry.unknown_id_wait.as_millis(), 0..=DAY_MS),
        ("outbox.poll-interval-ms", outbox.poll_interval.as_millis(), 1..=HOUR_MS),
        ("outbox.busy-poll-interval-ms", outbox.busy_poll_interval.as_millis(), 1..=HOUR_MS),
        ("outbox.batch-size", outbox.batch_size.into(), 1..=50_000),
        ("outbox.batch-bytes", outbox.batch_bytes.into(), 1024..=256 << 20),
        ("outbox.max-in-flight-per-key", outbox.max_in_flight_per_key.into(), 1..=50_000),
        ("outbox.max-retries", outbox.max_retries.into(), 0..=1_000_000),
        ("outbox.retry-backoff-ms", outbox.retry_backoff.as_millis(), 1..=HOUR_MS),
        ("outbox.lease-ms", outbox.lease.as_millis(), 500..=HOUR_MS),
        ("outbox.shutdown-timeout-ms", outbox.shutdown_timeout.as_millis(), 100..=HOUR_MS),
        ("outbox.cleanup-retention-days", outbox.cleanup_retention_days.into(), 0..=36_500),
        ("consumer.concurrency", consumer.concurrency.into(), CONCURRENCY),
        ("consumer.batch-size", consumer.batch_size.unwrap_or(1).into(), BATCH_SIZE),
        ("consumer.buffer-bytes", consumer.buffer_bytes.into(), 1024..=1 << 30),
        ("consumer.retry-delays-ms", delays.max().unwrap_or(0), RETRY_DELAY_MS),
        ("consumer.handler-timeout-ms", consumer.handler_timeout.as_millis(), HANDLER_TIMEOUT_MS),
        ("consumer.max-crashes", consumer.max_crashes.into(), 2..=1000),
        ("consumer.sweep-interval-ms", consumer.sweep_interval.as_millis(), 10..=HOUR_MS),
        ("consumer.shutdown-timeout-ms", consumer.shutdown_timeout.as_millis(), 100..=HOUR_MS),
        ("inbox.cleanup-retention-days", inbox.cleanup_retention_days.into(), 1..=36_500),
        ("history.cleanup-retention-days", history.cleanup_retention_days.into(), 1..=36_500),
        ("alerts.backlog-age-ms", alerts.backlog_age.as_millis(), 1..=365 * DAY_MS),
        ("alerts.held-key-age-ms", alerts.held_key_age.as_millis(), 1..=365 * DAY_MS),
        ("alerts.pause-age-ms", alerts.pause_age.as_millis(), 1..=365 * DAY_MS),
        ("alerts.stall-age-ms", alerts.stall_age.as_millis(), 300..=DAY_MS),
        ("alerts.check-interval-ms", alerts.check_interval.as_millis(), 10..=HOUR_MS),
        ("alerts.max-delay-ms", alerts.max_delay.as_millis(), 0..=HOUR_MS),
    ];
    ranges.into_iter().try_for_each(|(key, value, range)| check_range(key, value, range))?;
    consumer.topics.iter().try_for_each(|(topic, keys)| check_topic(topic, keys))?;
    if outbox.cleanup_schedule()?.0.find_next_occurrence(&chrono::Utc::now(), false).is_err() {
        return Err(Error::settings("`outbox.cleanup-cron` names no time that will ever come"));
    }
    let email = [alerts.smtp_url.is_some(), alerts.email_from.is_some(), !alerts.email_to.is_empty()];
    if email.contains(&true) && email.contains(&false) {
        return Err(Error::settings("email needs all of `alerts.smtp-url`, `alerts.email-from` and `alerts.email-to`"));
    }
    check_servers(settings)?;
    check_properties(settings)
}

pub(super) fn check_topic(topic: &str, keys: &TopicKeys) -> Result<()> {
    check_topic_name("topic", topic)?;
    let key = |name| format!("consumer.topics.{topic}.{name}");
    let ranges = [
        ("concurrency", keys.concurrency.map(u128::from), CONCURRENCY),
        ("batch-size", keys.batch_size.map(u128::from), BATCH_SIZE),
        ("retry-delays-ms", keys.retry_delays.iter().flatten().map(Duration::as_millis).max(), RETRY_DELAY_MS),
        ("handler-timeout-ms", keys.handler_timeout.as_ref().map(Duration::as_millis), HANDLER_TIMEOUT_MS),
    ];
    for (name, value, range) in ranges {
        value.map_or(Ok(()), |value| check_range(&key(name), value, range))?;
    }
    keys.rate_limit.map_or(Ok(()), |rate| check_range(&key("rate-limit"), rate, RATE_LIMIT))
}

impl OutboxSettings {
    pub(crate) fn cleanup_schedule(&self) -> Result<(croner::Cron, chrono_tz::Tz)> {
        let cron = self.cleanup_cron.parse().map_err(|error| {
            Error::settings(format!(r#"`outbox.cleanup-cron` is not a cron expression like "0 0 3 * * *": {error}"#))
        })?;
        let unknown = |_| Error::settings("`outbox.cleanup-time-zone` is not a name like UTC or Europe/Berlin");
        Ok((cron, self.cleanup_time_zone.trim().parse().map_err(unknown)?))
    }
}

fn check_range<T: PartialOrd + Display>(key: &str, value: T, range: RangeInclusive<T>) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(Error::settings(format!("`{key}` is {value}, but must be from {} to {}", range.start(), range.end())))
}

fn check_servers(settings: &Sections) -> Result<()> {
    check_registry(&settings.registry)?;
    if settings.kafka.token.is_some() && settings.kafka.oauth.is_some() {
        return Err(Error::settings("set only one of `kafka.token` and `kafka.oauth`"));
    }
    let is_address = |broker: &str| {
        let address = broker.split_once("://").map_or(broker, |(_protocol, address)| address);
        let url = url::Url::parse(&format!("kafka://{address}"));
        !address.contains(['@', '/']) && url.is_ok_and(|url| url.has_host())
    };
    if settings.kafka.brokers.as_ref().is_some_and(|brokers| !brokers.split(',').all(is_address)) {
        return Err(Error::settings(
            "KAFKA_BROKERS (`kafka.brokers`) is not a list like host1:9092,host2:9092; \
             credentials go under `kafka.properties`",
        ));
    }
    Ok(())
}

fn check_registry(registry: &RegistrySettings) -> Result<()> {
    // A file is read only by a process that uses the registry.
    if let Some(Secret::Text(_)) = registry.url {
        registry.servers()?;
    }
    let logins = [registry.password.is_some(), registry.token.is_some(), registry.oauth.is_some()];
    let mistake = if logins.into_iter().filter(|&is_set| is_set).count() > 1 {
        "set only one of `registry.password`, `registry.token` and `registry.oauth`"
    } else if registry.username.is_some() != registry.password.is_some() {
        "set both `registry.username` and `registry.password`"
    } else if registry.certificate_file.is_some() != registry.key_file.is_some() {
        "set both `registry.certificate-file` and `registry.key-file`"
    } else {
        return Ok(());
    };
    Err(Error::settings(mistake))
}

fn check_properties(settings: &Sections) -> Result<()> {
    let kafka = &settings.kafka;
    for (name, value) in
        [&kafka.properties, &kafka.producer, &kafka.consumer].into_iter().flat_map(|properties| &properties.0)
    {
        if name.contains([':', '=']) {
            let name = key_alone(name);
            return Err(Error::settings(format!(
                "the Kafka property `{name}` has run into its value: write `name: value`"
            )));
        }
        // librdkafka also takes a topic property with this prefix.
        let bare = name.strip_prefix("topic.").unwrap_or(name);
        if let Some((_, allowed, why)) = FIXED_PROPERTIES.iter().find(|(fixed, ..)| *fixed == bare)
            && !allowed.iter().any(|allowed| value.eq_ignore_ascii_case(allowed))
        {
            return Err(Error::settings(format!("remove the Kafka property `{name}={value}`: {why}")));
        }
    }
    Ok(())
}

/// A key that lacks the space after its colon has taken in its value, which may be a password.
pub(super) fn key_alone(key: &str) -> String {
    key.find([':', '=']).map_or_else(|| key.to_owned(), |at| format!("{}...", &key[..=at]))
}
