//! Lists, describes and creates topics. Listing never creates a topic, and creating leaves one that exists as it is.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::DeliveryResult;
use rdkafka::producer::{Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};

use super::Statistics;
use super::client::{self, Context, Detached, common_callbacks};
use crate::model::text::sanitize;
use crate::{Error, ErrorKind, Result, Settings};

const TIMEOUT: Duration = Duration::from_secs(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const BROKER_DEFAULT: i32 = -1;

/// Lists, describes and creates topics.
pub(crate) struct Admin {
    /// rdkafka's admin client serves no callback, so it learns no error and gets no token.
    metadata_client: Detached<Arc<ThreadedProducer<Listener>>>,
    config: ClientConfig,
    listener: Listener,
    brokers: String,
    has_token_hook: bool,
}

/// How long a topic keeps its records.
pub(crate) enum Retention {
    For(Duration),
    Unlimited,
}

/// Callers get the cause of a failure in their error, so nothing is logged twice.
#[derive(Clone)]
struct Listener {
    context: Context,
    last_error: Arc<Mutex<Option<String>>>,
}

impl ClientContext for Listener {
    common_callbacks!(without log);

    fn log(&self, _: RDKafkaLogLevel, facility: &str, line: &str) {
        tracing::debug!(target: "librdkafka", facility, "{}", sanitize(line));
    }

    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            *self.last_error.lock().unwrap_or_else(PoisonError::into_inner) = Some(sanitize(reason));
        }
    }
}

impl ProducerContext for Listener {
    type DeliveryOpaque = ();

    fn delivery(&self, _: &DeliveryResult<'_>, (): ()) {}
}

impl Admin {
    pub(crate) fn new(settings: &Settings) -> Result<Self> {
        let config = client::config(settings, &[], &client::login(settings))?;
        let listener =
            Listener { context: Context::new(settings, &Statistics::default())?, last_error: Arc::default() };
        let metadata_client = config.create_with_context(listener.clone()).map_err(client::creation_error)?;
        let (brokers, has_token_hook) = (settings.kafka_brokers()?.to_owned(), settings.0.kafka.token.is_some());
        Ok(Self {
            metadata_client: Detached::new(Arc::new(metadata_client)),
            config,
            listener,
            brokers,
            has_token_hook,
        })
    }

    /// The partition count of every topic that this client may see. It never creates one.
    pub(crate) async fn topics(&self) -> Result<HashMap<String, usize>> {
        let metadata_client = Arc::clone(&self.metadata_client);
        let fetched = client::on_own_thread(move || {
            metadata_client.client().fetch_metadata(None, TIMEOUT).map(|metadata| {
                metadata.topics().iter().map(|topic| (topic.name().to_owned(), topic.partitions().len())).collect()
            })
        });
        fetched.await.map_err(|error| self.unreachable(&error))?.map_err(|error| self.unreachable(&error))
    }

    /// Creates topics with the broker's default replication. One that exists is left as it is.
    pub(crate) async fn create(&self, topics: &[(&str, i32)]) -> Result<()> {
        let new = |&(name, partitions)| NewTopic::new(name, partitions, TopicReplication::Fixed(BROKER_DEFAULT));
        let topics: Vec<_> = topics.iter().map(new).collect();
        let (client, options) = self.admin_client()?;
        let results = client.create_topics(&topics, &options).await.map_err(|error| self.unreachable(&error))?;
        match results
            .into_iter()
            .filter_map(Result::err)
            .find(|(_, code)| *code != RDKafkaErrorCode::TopicAlreadyExists)
        {
            Some((topic, code)) => {
                Err(Error::new(ErrorKind::Topic, format!("Kafka refused to create the topic `{topic}`: {code}")))
            }
            None => Ok(()),
        }
    }

    pub(crate) async fn retention(&self, topic: &str) -> Result<Retention> {
        let (client, options) = self.admin_client()?;
        let answers = client.describe_configs([&ResourceSpecifier::Topic(topic)], &options).await;
        let answer = answers.map_err(|error| self.unreachable(&error))?.pop().and_then(Result::ok);
        let value = |name| answer.as_ref()?.get(name)?.value.as_deref();
        let (Some(policy), Some(millis)) = (value("cleanup.policy"), value("retention.ms")) else {
            let message =
                format!("Kafka does not show the settings of `{topic}`, which needs the DescribeConfigs permission");
            return Err(Error::new(ErrorKind::Topic, message));
        };
        // No limit is written as -1.
        let limit = millis.parse().ok().filter(|_| policy.contains("delete"));
        Ok(limit.map_or(Retention::Unlimited, |millis| Retention::For(Duration::from_millis(millis))))
    }

    /// Whether a broker creates a topic that a producer names. `None` if it does not show its settings.
    pub(crate) async fn creates_topics_unasked(&self) -> Option<bool> {
        let metadata_client = Arc::clone(&self.metadata_client);
        let first_broker =
            move || Some(metadata_client.client().fetch_metadata(None, TIMEOUT).ok()?.brokers().first()?.id());
        let broker = ResourceSpecifier::Broker(client::on_own_thread(first_broker).await.ok()??);
        let (client, options) = self.admin_client().ok()?;
        let answer =
            client.describe_configs([&broker], &options.request_timeout(Some(TIMEOUT))).await.ok()?.pop()?.ok()?;
        answer.get("auto.create.topics.enable")?.value.as_ref()?.parse().ok()
    }

    fn admin_client(&self) -> Result<(Detached<AdminClient<Listener>>, AdminOptions)> {
        if self.has_token_hook {
            return Err(Error::settings(
                "rdkafka's admin client cannot use a token hook: create and describe topics with other credentials",
            ));
        }
        let client = self.config.create_with_context(self.listener.clone()).map_err(client::creation_error)?;
        Ok((Detached::new(client), AdminOptions::new().request_timeout(Some(REQUEST_TIMEOUT))))
    }

    fn unreachable(&self, error: &dyn std::fmt::Display) -> Error {
        let reason = self.listener.last_error.lock().unwrap_or_else(PoisonError::into_inner).clone();
        Error::new(
            ErrorKind::Unavailable,
            client::unreachable(&self.brokers, &reason.unwrap_or_else(|| error.to_string())),
        )
    }
}
