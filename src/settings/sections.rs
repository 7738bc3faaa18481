use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use config::{Value, ValueKind};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::ServerUrl;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Sections {
    #[serde(deserialize_with = "section")]
    pub database: DatabaseSettings,
    #[serde(deserialize_with = "section")]
    pub kafka: KafkaSettings,
    #[serde(deserialize_with = "section")]
    pub registry: RegistrySettings,
    #[serde(deserialize_with = "section")]
    pub outbox: OutboxSettings,
    #[serde(deserialize_with = "section")]
    pub consumer: ConsumerSettings,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct DatabaseSettings {
    pub url: Option<ServerUrl>,
    #[serde(deserialize_with = "some_whole")]
    pub pool_size: Option<u32>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct KafkaSettings {
    #[serde(deserialize_with = "brokers")]
    pub brokers: Option<String>,
    pub properties: Properties,
    pub producer: Properties,
    pub consumer: Properties,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct RegistrySettings {
    pub url: Option<ServerUrl>,
    pub auto_register: bool,
    pub subject_strategy: SubjectStrategy,
    #[serde(rename = "timeout-ms", deserialize_with = "millis")]
    pub timeout: Duration,
}

impl Default for RegistrySettings {
    fn default() -> Self {
        Self {
            url: None,
            auto_register: true,
            subject_strategy: SubjectStrategy::Topic,
            timeout: Duration::from_secs(10),
        }
    }
}

/// How the registry's subject for an event type is named.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum SubjectStrategy {
    /// `<topic>-value`: one event type on the topic.
    Topic,
    /// `<record's full name>`: several types on a topic, each evolving alike on all topics.
    Record,
    /// `<topic>-<record's full name>`: several types on a topic, each evolving per topic.
    TopicRecord,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct OutboxSettings {
    #[serde(rename = "poll-interval-ms", deserialize_with = "millis")]
    pub poll_interval: Duration,
    #[serde(deserialize_with = "whole")]
    pub batch_size: u32,
    #[serde(deserialize_with = "whole")]
    pub batch_bytes: u32,
    #[serde(deserialize_with = "whole")]
    pub max_retries: u32,
    #[serde(rename = "retry-backoff-ms", deserialize_with = "millis")]
    pub retry_backoff: Duration,
    pub hold_key_behind_dead: bool,
    #[serde(rename = "lease-ms", deserialize_with = "millis")]
    pub lease: Duration,
    #[serde(rename = "shutdown-timeout-ms", deserialize_with = "millis")]
    pub shutdown_timeout: Duration,
    #[serde(deserialize_with = "whole")]
    pub cleanup_retention_days: u32,
    pub cleanup_cron: String,
}

impl Default for OutboxSettings {
    fn default() -> Self {
        Self {
            poll_interval: Duration::from_millis(500),
            batch_size: 2000,
            batch_bytes: 8 << 20,
            max_retries: 3,
            retry_backoff: Duration::from_secs(1),
            hold_key_behind_dead: true,
            lease: Duration::from_secs(10),
            shutdown_timeout: Duration::from_secs(5),
            cleanup_retention_days: 30,
            cleanup_cron: "0 0 3 * * *".to_owned(),
        }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct ConsumerSettings {
    #[serde(deserialize_with = "whole")]
    pub concurrency: u32,
    #[serde(rename = "retry-delays-ms", deserialize_with = "millis_list")]
    pub retry_delays: Vec<Duration>,
    #[serde(rename = "handler-timeout-ms", deserialize_with = "millis")]
    pub handler_timeout: Duration,
    #[serde(deserialize_with = "whole")]
    pub max_crashes: u32,
    pub hold_keys: HoldKeys,
    pub unknown_events: UnknownEvents,
    #[serde(rename = "sweep-interval-ms", deserialize_with = "millis")]
    pub sweep_interval: Duration,
    pub embedded_relay: bool,
    #[serde(rename = "shutdown-timeout-ms", deserialize_with = "millis")]
    pub shutdown_timeout: Duration,
}

impl Default for ConsumerSettings {
    fn default() -> Self {
        Self {
            concurrency: 16,
            retry_delays: [1, 2, 4].map(Duration::from_secs).into(),
            handler_timeout: Duration::from_secs(30),
            max_crashes: 5,
            hold_keys: HoldKeys::WhileRetrying,
            unknown_events: UnknownEvents::DeadLetter,
            sweep_interval: Duration::from_secs(5),
            embedded_relay: true,
            shutdown_timeout: Duration::from_secs(10),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum HoldKeys {
    Never,
    WhileRetrying,
    AfterDeadLetter,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum UnknownEvents {
    DeadLetter,
    Skip,
}

/// librdkafka properties. Their values may be secrets, so `Debug` shows the names alone.
#[derive(Clone, Default)]
pub(crate) struct Properties(pub BTreeMap<String, String>);

impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl<'de> Deserialize<'de> for Properties {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut entries = Vec::new();
        flatten(String::new(), Value::deserialize(deserializer)?, &mut entries);
        if entries.iter().any(|(name, _)| name.is_empty()) {
            return Err(D::Error::custom("expected librdkafka property names with their values"));
        }
        // The environment spells `linger.ms` as `linger-ms`, and must win over the file.
        entries.sort_by_key(|(name, _)| name.contains('-'));
        Ok(Self(entries.into_iter().map(|(name, value)| (name.replace('-', "."), value)).collect()))
    }
}

/// TOML reads an unquoted `linger.ms = 5` as a nested table.
fn flatten(name: String, value: Value, entries: &mut Vec<(String, String)>) {
    match value.kind {
        // `{name:value}` is a key with no value, and is kept so that the check can refuse it.
        ValueKind::Nil if !name.contains([':', '=']) => {}
        ValueKind::Table(table) => {
            for (part, value) in table {
                flatten(if name.is_empty() { part } else { format!("{name}.{part}") }, value, entries);
            }
        }
        _ => entries.push((name, list(value).join(","))),
    }
}

fn list(value: Value) -> Vec<String> {
    match value.kind {
        ValueKind::Nil => Vec::new(),
        ValueKind::Array(items) => items.iter().map(Value::to_string).collect(),
        _ => vec![value.to_string()],
    }
}

/// A list, or one text with commas as the environment must give it.
fn comma_list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let text = list(Value::deserialize(deserializer)?).join(",");
    let items = text.trim_matches(['[', ']']).split(',').map(str::trim);
    Ok(items.filter(|item| !item.is_empty()).map(str::to_owned).collect())
}

fn brokers<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Some(comma_list(deserializer)?.join(",")).filter(|brokers| !brokers.is_empty()))
}

/// A YAML section whose keys are all commented out is null.
fn section<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// The `config` crate would read `off` as 0, which for a retention means the opposite.
fn whole<'de, D: Deserializer<'de>, T: FromStr>(deserializer: D) -> Result<T, D::Error> {
    let digits = Value::deserialize(deserializer)?.to_string().trim().replace('_', "");
    digits.parse().map_err(|_| D::Error::custom("expected a whole number within range, with no unit"))
}

fn some_whole<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u32>, D::Error> {
    whole(deserializer).map(Some)
}

fn millis<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    whole(deserializer).map(Duration::from_millis)
}

fn millis_list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Duration>, D::Error> {
    let parse = |item: &String| {
        let not_millis = |_| D::Error::custom(format!("`{item}` is not a number of milliseconds"));
        item.parse().map(Duration::from_millis).map_err(not_millis)
    };
    comma_list(deserializer)?.iter().map(parse).collect()
}
