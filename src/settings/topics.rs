//! Holds the settings that each topic of a consumer may have for itself, and decides which value counts.
//!
//! A value that the program gives wins over one under `consumer.topics`, and that over the consumer's own.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, NaiveDate, Utc};
use config::{Map, Value, ValueKind};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::values::{millis, millis_list, some_choice, some_whole};
use super::{ConsumerSettings, explain};

const PREFIX: &str = "consumer.topics.";
/// Of a topic that has a bulk handler, unless a batch size is set.
const BULK_BATCH_SIZE: u32 = 100;

/// The settings of one topic of a consumer, for [`Consumer::topic`](crate::Consumer::topic).
///
/// A value that is set here wins over the settings file and the environment. The others come from
/// `consumer.topics.<topic>`, and failing that from `consumer`.
///
/// ```
/// use std::time::Duration;
///
/// oncebox::TopicSettings::new().concurrency(4).rate_limit(50.0).handler_timeout(Duration::from_secs(5));
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct TopicSettings(pub(super) TopicKeys);

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct TopicKeys {
    #[serde(deserialize_with = "some_whole")]
    pub concurrency: Option<u32>,
    #[serde(deserialize_with = "some_rate")]
    pub rate_limit: Option<f64>,
    #[serde(rename = "retry-delays-ms", deserialize_with = "some_millis_list")]
    pub retry_delays: Option<Vec<Duration>>,
    #[serde(rename = "handler-timeout-ms", deserialize_with = "some_millis")]
    pub handler_timeout: Option<Duration>,
    #[serde(deserialize_with = "some_whole")]
    pub batch_size: Option<u32>,
    #[serde(deserialize_with = "some_choice")]
    pub hold_keys: Option<HoldKeys>,
    pub breaker: Option<bool>,
    pub start_from: Option<StartFrom>,
}

/// What counts for one topic.
#[derive(Debug, Clone)]
pub(crate) struct EffectiveSettings {
    pub concurrency: usize,
    /// In messages a second.
    pub rate_limit: Option<f64>,
    pub retry_delays: Vec<Duration>,
    pub handler_timeout: Duration,
    pub batch_size: usize,
    pub hold_keys: HoldKeys,
    pub breaker: bool,
    pub start_from: StartFrom,
}

/// What the later messages of a key do when one of its messages has failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum HoldKeys {
    /// They overtake it, which gives up order.
    Never,
    /// They wait until it succeeds or is a dead letter.
    WhileRetrying,
    /// They also wait behind its dead letter, as a ledger needs.
    AfterDeadLetter,
}

/// Where a consumer begins in a topic that it has never read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum StartFrom {
    /// The oldest record that Kafka still has.
    Earliest,
    /// Past the newest record, as of the consumer's first start.
    Latest,
    /// The first record of this time or later.
    Time(DateTime<Utc>),
}

impl TopicSettings {
    /// Sets nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many of the consumer's `consumer.concurrency` workers the topic may use at once.
    pub fn concurrency(self, workers: u32) -> Self {
        Self(TopicKeys { concurrency: Some(workers), ..self.0 })
    }

    /// How many messages a second each process hands to the topic's handlers, retries included. A message waits for
    /// its turn with no worker and no connection, and its timeout begins only then.
    pub fn rate_limit(self, per_second: f64) -> Self {
        Self(TopicKeys { rate_limit: Some(per_second), ..self.0 })
    }

    /// The waits between a message's attempts. Each has a retry topic.
    pub fn retry_delays(self, delays: impl IntoIterator<Item = Duration>) -> Self {
        Self(TopicKeys { retry_delays: Some(delays.into_iter().collect()), ..self.0 })
    }

    /// How long a handler, or a call to an outside service, may take.
    pub fn handler_timeout(self, timeout: Duration) -> Self {
        Self(TopicKeys { handler_timeout: Some(timeout), ..self.0 })
    }

    /// How many messages may share a transaction. With 1, none do.
    pub fn batch_size(self, messages: u32) -> Self {
        Self(TopicKeys { batch_size: Some(messages), ..self.0 })
    }

    /// What the later messages of a key do when one has failed.
    pub fn hold_keys(self, policy: HoldKeys) -> Self {
        Self(TopicKeys { hold_keys: Some(policy), ..self.0 })
    }

    /// Whether a circuit breaker stops the topic while most of its keys fail.
    pub fn breaker(self, is_on: bool) -> Self {
        Self(TopicKeys { breaker: Some(is_on), ..self.0 })
    }

    /// Where the consumer begins if it has never read the topic.
    pub fn start_from(self, start: StartFrom) -> Self {
        Self(TopicKeys { start_from: Some(start), ..self.0 })
    }

    pub(crate) fn check(&self, topic: &str) -> crate::Result<()> {
        super::check::check_topic(topic, &self.0)
    }
}

impl ConsumerSettings {
    pub(crate) fn of_topic(&self, topic: &str, in_code: &TopicSettings, has_bulk_handler: bool) -> EffectiveSettings {
        let (first, second) = (in_code.0.clone(), self.topics.get(&topic_key(topic)).cloned().unwrap_or_default());
        let usual_batch_size = if has_bulk_handler { BULK_BATCH_SIZE } else { 1 };
        EffectiveSettings {
            concurrency: first.concurrency.or(second.concurrency).unwrap_or(self.concurrency) as usize,
            rate_limit: first.rate_limit.or(second.rate_limit),
            retry_delays: first.retry_delays.or(second.retry_delays).unwrap_or_else(|| self.retry_delays.clone()),
            handler_timeout: first.handler_timeout.or(second.handler_timeout).unwrap_or(self.handler_timeout),
            batch_size: first.batch_size.or(second.batch_size).or(self.batch_size).unwrap_or(usual_batch_size) as usize,
            hold_keys: first.hold_keys.or(second.hold_keys).unwrap_or(self.hold_keys),
            breaker: first.breaker.or(second.breaker).unwrap_or(self.breaker),
            start_from: first.start_from.or(second.start_from).unwrap_or(self.start_from),
        }
    }
}

/// A topic's name as the name of a variable can spell it, which knows no case and only one separator.
pub(crate) fn topic_key(topic: &str) -> String {
    topic.to_lowercase().replace(['.', '_'], "-")
}

/// Respells the topic in a key under `consumer.topics`, so that the last source to set that key wins.
pub(super) fn with_topic_key(key: String) -> String {
    match key.strip_prefix(PREFIX).and_then(|rest| rest.rsplit_once('.')) {
        Some((topic, name)) => format!("{PREFIX}{}.{name}", topic_key(topic)),
        None => key,
    }
}

/// Reads `consumer.topics`, by [`topic_key`].
pub(super) fn by_topic<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, TopicKeys>, D::Error> {
    let mut values = Vec::new();
    flatten(String::new(), Value::deserialize(deserializer)?, &mut values);
    let mut by_spelling = Vec::new();
    for (path, value) in values {
        let misplaced = || D::Error::custom("expected topics, each with its keys, as in `orders: {concurrency: 4}`");
        let (topic, name) = path.rsplit_once('.').ok_or_else(misplaced)?;
        by_spelling.push((topic.to_owned(), name.to_owned(), value));
    }
    // Only the file keeps a topic's own spelling, and the other sources must win over it.
    by_spelling.sort_by_key(|(topic, ..)| *topic == topic_key(topic));
    let mut tables = BTreeMap::<String, Map<String, Value>>::new();
    for (topic, name, value) in by_spelling {
        tables.entry(topic_key(&topic)).or_default().insert(name, value);
    }
    let read = |(topic, table): (String, Map<String, Value>)| match Value::new(None, table).try_deserialize() {
        Ok(keys) => Ok((topic, keys)),
        Err(error) => Err(D::Error::custom(format!("topic `{topic}`: {}", explain::cause(&error)))),
    };
    tables.into_iter().map(read).collect()
}

/// TOML reads an unquoted `shop.orders` as a nested table.
fn flatten(path: String, value: Value, values: &mut Vec<(String, Value)>) {
    match value.kind {
        ValueKind::Nil => {}
        ValueKind::Table(table) => {
            for (part, value) in table {
                flatten(if path.is_empty() { part } else { format!("{path}.{part}") }, value, values);
            }
        }
        _ => values.push((path, value)),
    }
}

impl<'de> Deserialize<'de> for StartFrom {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let midnight = || Some(text.trim().parse::<NaiveDate>().ok()?.and_hms_opt(0, 0, 0)?.and_utc());
        match text.trim() {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            time => time.parse().ok().or_else(midnight).map(Self::Time).ok_or_else(|| {
                let times = "a time with its zone (2026-01-31T09:00:00Z) or a date in UTC (2026-01-31)";
                D::Error::custom(format!("expected earliest, latest, {times}"))
            }),
        }
    }
}

/// The `config` crate would read `off` as 0, and `on` as 1.
fn some_rate<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    let digits = Value::deserialize(deserializer)?.to_string().trim().replace('_', "");
    digits.parse().map(Some).map_err(|_| D::Error::custom("expected a number of messages a second, with no unit"))
}

fn some_millis<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    millis(deserializer).map(Some)
}

fn some_millis_list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<Duration>>, D::Error> {
    millis_list(deserializer).map(Some)
}
