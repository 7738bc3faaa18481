use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use tokio::sync::oneshot;

use super::client::{self, ClientLog, Detached};
use crate::settings::Properties;
use crate::text::tame;
use crate::{Error, ErrorKind, Result, Settings};

const TIMEOUT: Duration = Duration::from_secs(5);
const CREATE_TIMEOUT: Duration = Duration::from_secs(30);
const BROKER_DEFAULT: i32 = -1;

/// Lists and creates topics.
pub(crate) struct Admin {
    client: Detached<Arc<AdminClient<Quiet>>>,
    brokers: String,
}

/// Callers get the cause of a failure in their error, so nothing is logged twice.
#[derive(Default)]
struct Quiet(Mutex<Option<String>>);

impl ClientContext for Quiet {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        ClientLog::line(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(tame(reason));
        }
    }
}

impl Admin {
    pub(crate) fn new(settings: &Settings) -> Result<Self> {
        let config = client::config(settings, &[], &Properties::default())?;
        let client = config.create_with_context(Quiet::default()).map_err(client::creation_error)?;
        Ok(Self { client: Detached::new(Arc::new(client)), brokers: settings.kafka_brokers()?.to_owned() })
    }

    /// The partition count of every topic that this client may see. It never creates one.
    pub(crate) async fn topics(&self) -> Result<HashMap<String, usize>> {
        let (client, (answer, answered)) = (Arc::clone(&self.client), oneshot::channel());
        let fetch = move || {
            let topics = client.inner().fetch_metadata(None, TIMEOUT).map(|metadata| {
                metadata.topics().iter().map(|topic| (topic.name().to_owned(), topic.partitions().len())).collect()
            });
            answer.send(topics).ok();
        };
        // Not a blocking task, which a runtime would wait for when it shuts down.
        std::thread::Builder::new()
            .name("oncebox-topics".into())
            .spawn(fetch)
            .map_err(|error| self.unreachable(&error))?;
        answered.await.map_err(|error| self.unreachable(&error))?.map_err(|error| self.unreachable(&error))
    }

    /// Creates topics with the broker's default replication. One that exists is left as it is.
    pub(crate) async fn create(&self, topics: &[(&str, i32)]) -> Result<()> {
        let new = |&(name, partitions)| NewTopic::new(name, partitions, TopicReplication::Fixed(BROKER_DEFAULT));
        let topics: Vec<_> = topics.iter().map(new).collect();
        let options = AdminOptions::new().request_timeout(Some(CREATE_TIMEOUT));
        let results = self.client.create_topics(&topics, &options).await.map_err(|error| self.unreachable(&error))?;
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

    fn unreachable(&self, error: &dyn std::fmt::Display) -> Error {
        let reason = self.client.inner().context().0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        Error::new(
            ErrorKind::Unavailable,
            client::unreachable(&self.brokers, &reason.unwrap_or_else(|| error.to_string())),
        )
    }
}
