//! Lists, describes and creates topics. Listing never creates a topic, and creating leaves one that exists as it is.

mod protocol;
mod token_client;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::DeliveryResult;
use rdkafka::metadata::Metadata;
use rdkafka::producer::{Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};

use self::protocol::Resource;
use self::token_client::TokenClient;
use super::Statistics;
use super::client::{self, Context, Detached, SecretWatch, common_callbacks};
use crate::model::text::sanitize;
use crate::settings::Credential;
use crate::{BoxError, Error, ErrorKind, Result, Settings};

const TIMEOUT: Duration = Duration::from_secs(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const BROKER_DEFAULT: i32 = -1;

/// Lists, describes and creates topics.
pub(crate) struct Admin {
    /// rdkafka's admin client serves no callback, so it learns no error and gets no token.
    metadata_client: Mutex<(MetadataClient, SecretWatch)>,
    config: ClientConfig,
    listener: Listener,
    brokers: String,
    /// If the login needs it.
    token: Option<Credential>,
}

type MetadataClient = Arc<Detached<ThreadedProducer<Listener>>>;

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
        let secrets = SecretWatch::new(settings);
        let metadata_client = Arc::new(Detached::new(client::create(&config, listener.clone())?));
        let takes_token = client::takes_token(&config);
        Ok(Self {
            metadata_client: Mutex::new((metadata_client, secrets)),
            config,
            listener,
            brokers: settings.kafka_brokers()?.to_owned(),
            token: settings.0.kafka.token.clone().filter(|_| takes_token),
        })
    }

    /// The partition count of every topic that this client may see. It never creates one.
    pub(crate) async fn topics(&self) -> Result<HashMap<String, usize>> {
        self.metadata(|all| all.topics().iter().map(|it| (it.name().to_owned(), it.partitions().len())).collect()).await
    }

    /// Creates topics with the broker's default replication. One that exists is left as it is.
    pub(crate) async fn create(&self, topics: &[(&str, i32)]) -> Result<()> {
        let refused = if self.token.is_some() {
            let topics: Vec<_> = topics.iter().map(|&(name, partitions)| (name.to_owned(), partitions)).collect();
            // Only with ZooKeeper does a broker not pass this on to the controller.
            let create = move |client: &mut TokenClient| match client.create(&topics)? {
                refused if refused.iter().any(|(_, code)| *code == RDKafkaErrorCode::NotController) => {
                    Err("no broker is the controller".into())
                }
                refused => Ok(refused),
            };
            self.ask_with_token(REQUEST_TIMEOUT, create).await?
        } else {
            let new = |&(name, partitions)| NewTopic::new(name, partitions, TopicReplication::Fixed(BROKER_DEFAULT));
            let topics: Vec<_> = topics.iter().map(new).collect();
            let (client, options) = self.admin_client(REQUEST_TIMEOUT)?;
            let results = client.create_topics(&topics, &options).await.map_err(|error| self.unreachable(&error))?;
            results.into_iter().filter_map(Result::err).collect()
        };
        match refused.into_iter().find(|(_, code)| *code != RDKafkaErrorCode::TopicAlreadyExists) {
            Some((topic, code)) => {
                Err(Error::new(ErrorKind::Topic, format!("Kafka refused to create the topic `{topic}`: {code}")))
            }
            None => Ok(()),
        }
    }

    pub(crate) async fn retention(&self, topic: &str) -> Result<Retention> {
        let settings = self.settings(Resource::Topic(topic.to_owned()), REQUEST_TIMEOUT).await?;
        let (Some(policy), Some(millis)) = (settings.get("cleanup.policy"), settings.get("retention.ms")) else {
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
        let broker = self.metadata(|all| all.brokers().first().map(|broker| broker.id())).await.ok()??;
        self.settings(Resource::Broker(broker), TIMEOUT).await.ok()?.get("auto.create.topics.enable")?.parse().ok()
    }

    /// Empty if Kafka does not show them.
    async fn settings(&self, resource: Resource, timeout: Duration) -> Result<HashMap<String, String>> {
        if self.token.is_some() {
            return self.ask_with_token(timeout, move |client| client.settings(&resource)).await;
        }
        let resource = match &resource {
            Resource::Topic(name) => ResourceSpecifier::Topic(name),
            Resource::Broker(id) => ResourceSpecifier::Broker(*id),
        };
        let (client, options) = self.admin_client(timeout)?;
        let answers = client.describe_configs([&resource], &options).await.map_err(|error| self.unreachable(&error))?;
        let entries = answers.into_iter().flatten().flat_map(|answer| answer.entries);
        Ok(entries.filter_map(|entry| Some((entry.name, entry.value?))).collect())
    }

    async fn metadata<T: Send + 'static>(&self, read: fn(&Metadata) -> T) -> Result<T> {
        // A slow command would otherwise use up the request's time.
        self.token_text().await?;
        let client = {
            let (client, secrets) = &mut *self.metadata_client.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(renewed) = secrets.renew(|| client::create(&self.config, self.listener.clone())) {
                *client = Arc::new(Detached::new(renewed));
            }
            client.clone()
        };
        let fetched = client::on_own_thread(move || client.client().fetch_metadata(None, TIMEOUT).map(|it| read(&it)));
        fetched.await.map_err(|error| self.unreachable(&error))?.map_err(|error| self.unreachable(&error))
    }

    async fn token_text(&self) -> Result<String> {
        let Some(token) = &self.token else { return Ok(String::new()) };
        token.text().await.map_err(|error| error.about("`kafka.token`"))
    }

    /// Asks one broker after another, until one answers.
    async fn ask_with_token<T: Send + 'static>(
        &self,
        timeout: Duration,
        ask: impl Fn(&mut TokenClient) -> Result<T, BoxError> + Send + 'static,
    ) -> Result<T> {
        let addresses =
            |all: &Metadata| all.brokers().iter().map(|it| (it.host().to_owned(), it.port() as u16)).collect();
        let brokers: Vec<_> = self.metadata(addresses).await?;
        let (config, token) = (client::with_secrets(&self.config)?, self.token_text().await?);
        let answer = client::on_own_thread(move || {
            let mut answer = Err(BoxError::from("it lists no broker"));
            for (host, port) in &brokers {
                answer = answer.or_else(|_| ask(&mut TokenClient::log_in((host, *port), &config, &token, timeout)?));
            }
            answer
        });
        answer.await.unwrap_or_else(|error| Err(error.into())).map_err(|error| {
            Error::new(ErrorKind::Unavailable, client::unreachable(&self.brokers, &sanitize(&error.to_string())))
        })
    }

    fn admin_client(&self, timeout: Duration) -> Result<(Detached<AdminClient<Listener>>, AdminOptions)> {
        let client = client::create(&self.config, self.listener.clone())?;
        Ok((Detached::new(client), AdminOptions::new().request_timeout(Some(timeout))))
    }

    fn unreachable(&self, error: &dyn std::fmt::Display) -> Error {
        let reason = self.listener.last_error.lock().unwrap_or_else(PoisonError::into_inner).clone();
        Error::new(
            ErrorKind::Unavailable,
            client::unreachable(&self.brokers, &reason.unwrap_or_else(|| error.to_string())),
        )
    }
}
