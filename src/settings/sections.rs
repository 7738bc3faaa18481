//! Lists every key of the settings with its default, in one struct for each section. Users' files and environments
//! rely on these names, so they must not change.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use super::secrets::{Credential, Secret};
use super::topics::{HoldKeys, StartFrom, TopicKeys, by_topic};
use super::values::{Properties, brokers, choice, comma_list, millis, millis_list, section, some_whole, urls, whole};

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
    #[serde(deserialize_with = "section")]
    pub inbox: InboxSettings,
    #[serde(deserialize_with = "section")]
    pub history: HistorySettings,
    #[serde(deserialize_with = "section")]
    pub alerts: AlertSettings,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct DatabaseSettings {
    pub url: Option<Secret>,
    pub password: Option<Credential>,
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
    /// Once the settings are built, this also stands for `oauth`.
    pub token: Option<Credential>,
    pub oauth: Option<OAuthSettings>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct RegistrySettings {
    #[serde(deserialize_with = "urls")]
    pub url: Option<Secret>,
    pub username: Option<Secret>,
    pub password: Option<Credential>,
    pub token: Option<Credential>,
    pub oauth: Option<OAuthSettings>,
    #[serde(deserialize_with = "section")]
    pub headers: BTreeMap<String, Secret>,
    pub ca_file: Option<PathBuf>,
    pub certificate_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub auto_register: bool,
    #[serde(deserialize_with = "choice")]
    pub subject_strategy: SubjectStrategy,
    #[serde(deserialize_with = "choice")]
    pub schema_id_in: SchemaIdPlace,
    #[serde(rename = "timeout-ms", deserialize_with = "millis")]
    pub timeout: Duration,
    #[serde(rename = "unknown-id-wait-ms", deserialize_with = "millis")]
    pub unknown_id_wait: Duration,
}

impl Default for RegistrySettings {
    fn default() -> Self {
        Self {
            url: None,
            username: None,
            password: None,
            token: None,
            oauth: None,
            headers: BTreeMap::new(),
            ca_file: None,
            certificate_file: None,
            key_file: None,
            auto_register: true,
            subject_strategy: SubjectStrategy::Topic,
            schema_id_in: SchemaIdPlace::Prefix,
            timeout: Duration::from_secs(10),
            unknown_id_wait: Duration::from_secs(30),
        }
    }
}

/// A client of OAuth's client credentials grant.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct OAuthSettings {
    pub token_url: Secret,
    pub client_id: Secret,
    pub client_secret: Secret,
    pub scope: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum SchemaIdPlace {
    Prefix,
    Header,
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
    #[serde(rename = "busy-poll-interval-ms", deserialize_with = "millis")]
    pub busy_poll_interval: Duration,
    #[serde(deserialize_with = "whole")]
    pub batch_size: u32,
    #[serde(deserialize_with = "whole")]
    pub batch_bytes: u32,
    #[serde(deserialize_with = "whole")]
    pub max_in_flight_per_key: u32,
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
    pub cleanup_time_zone: String,
}

impl Default for OutboxSettings {
    fn default() -> Self {
        Self {
            poll_interval: Duration::from_millis(500),
            busy_poll_interval: Duration::from_millis(6),
            batch_size: 2000,
            batch_bytes: 8 << 20,
            max_in_flight_per_key: 2000,
            max_retries: 3,
            retry_backoff: Duration::from_secs(1),
            hold_key_behind_dead: true,
            lease: Duration::from_secs(10),
            shutdown_timeout: Duration::from_secs(5),
            cleanup_retention_days: 30,
            cleanup_cron: "0 0 3 * * *".to_owned(),
            cleanup_time_zone: "UTC".to_owned(),
        }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct ConsumerSettings {
    #[serde(deserialize_with = "whole")]
    pub concurrency: u32,
    #[serde(deserialize_with = "some_whole")]
    pub batch_size: Option<u32>,
    #[serde(deserialize_with = "whole")]
    pub buffer_bytes: u32,
    #[serde(rename = "retry-delays-ms", deserialize_with = "millis_list")]
    pub retry_delays: Vec<Duration>,
    #[serde(rename = "handler-timeout-ms", deserialize_with = "millis")]
    pub handler_timeout: Duration,
    #[serde(deserialize_with = "whole")]
    pub max_crashes: u32,
    #[serde(deserialize_with = "choice")]
    pub hold_keys: HoldKeys,
    pub breaker: bool,
    pub start_from: StartFrom,
    #[serde(deserialize_with = "by_topic")]
    pub topics: BTreeMap<String, TopicKeys>,
    #[serde(deserialize_with = "choice")]
    pub unknown_events: UnknownEvents,
    pub event_type_header: String,
    #[serde(rename = "sweep-interval-ms", deserialize_with = "millis")]
    pub sweep_interval: Duration,
    pub embedded_relay: bool,
    pub chain_transactions: bool,
    #[serde(rename = "shutdown-timeout-ms", deserialize_with = "millis")]
    pub shutdown_timeout: Duration,
}

impl Default for ConsumerSettings {
    fn default() -> Self {
        Self {
            concurrency: 16,
            batch_size: None,
            buffer_bytes: 16 << 20,
            retry_delays: [1, 2, 4].map(Duration::from_secs).into(),
            handler_timeout: Duration::from_secs(30),
            max_crashes: 5,
            hold_keys: HoldKeys::WhileRetrying,
            breaker: false,
            start_from: StartFrom::Earliest,
            topics: BTreeMap::new(),
            unknown_events: UnknownEvents::DeadLetter,
            event_type_header: crate::model::header::EVENT_TYPE.to_owned(),
            sweep_interval: Duration::from_secs(5),
            embedded_relay: true,
            chain_transactions: true,
            shutdown_timeout: Duration::from_secs(10),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum UnknownEvents {
    DeadLetter,
    Skip,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct InboxSettings {
    #[serde(deserialize_with = "whole")]
    pub cleanup_retention_days: u32,
}

impl Default for InboxSettings {
    fn default() -> Self {
        Self { cleanup_retention_days: 30 }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct HistorySettings {
    #[serde(deserialize_with = "whole")]
    pub cleanup_retention_days: u32,
}

impl Default for HistorySettings {
    fn default() -> Self {
        Self { cleanup_retention_days: 30 }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct AlertSettings {
    pub slack_url: Option<Secret>,
    pub webhook_url: Option<Secret>,
    pub webhook_token: Option<Secret>,
    pub smtp_url: Option<Secret>,
    pub email_from: Option<String>,
    #[serde(deserialize_with = "comma_list")]
    pub email_to: Vec<String>,
    pub include_payload: bool,
    #[serde(rename = "backlog-age-ms", deserialize_with = "millis")]
    pub backlog_age: Duration,
    #[serde(rename = "held-key-age-ms", deserialize_with = "millis")]
    pub held_key_age: Duration,
    #[serde(rename = "pause-age-ms", deserialize_with = "millis")]
    pub pause_age: Duration,
    #[serde(rename = "stall-age-ms", deserialize_with = "millis")]
    pub stall_age: Duration,
    #[serde(rename = "check-interval-ms", deserialize_with = "millis")]
    pub check_interval: Duration,
    #[serde(rename = "max-delay-ms", deserialize_with = "millis")]
    pub max_delay: Duration,
}

impl AlertSettings {
    /// How long an instance or a stall counts as present after the process last said so, which it does each second.
    pub(crate) fn liveness_lease(&self) -> Duration {
        (self.stall_age / 3).clamp(Duration::from_secs(3), Duration::from_secs(10))
    }
}

impl Default for AlertSettings {
    fn default() -> Self {
        Self {
            slack_url: None,
            webhook_url: None,
            webhook_token: None,
            smtp_url: None,
            email_from: None,
            email_to: Vec::new(),
            include_payload: false,
            backlog_age: Duration::from_secs(300),
            held_key_age: Duration::from_secs(900),
            pause_age: Duration::from_secs(3600),
            stall_age: Duration::from_secs(30),
            check_interval: Duration::from_secs(10),
            max_delay: Duration::from_secs(60),
        }
    }
}
