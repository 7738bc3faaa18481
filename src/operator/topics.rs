//! This module lists the topics and Kafka permissions that a consumer or a producer needs, and creates missing topics.
//!
//! It names and creates retry topics and DLTs with the same code as a consumer does, so the two always agree.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Operator;
use crate::kafka::Admin;
use crate::kafka::topology::{self, Stages};
use crate::model::names::check_topic_name;
use crate::model::retry::topics::{RetryTopics, Stage};
use crate::store::consumers::subscriptions;
use crate::{Result, TopicSettings};

/// What one consumer, or a producer's relay, needs from Kafka.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Needs {
    /// The consumer, which is also its group. A producer has none.
    pub consumer: Option<String>,
    /// Its topics, with a consumer's retry topics and DLTs.
    pub topics: Vec<String>,
    /// The permissions for it and for the relay that publishes its records.
    pub acls: Vec<Acl>,
    #[serde(skip)]
    stages: Stages,
}

/// Operations that must be allowed on one resource.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Acl {
    /// `group` or `topic`.
    pub resource: &'static str,
    /// The resource's name.
    pub name: String,
    /// By Kafka's names. Each implies `Describe`.
    pub operations: &'static [&'static str],
}

impl Needs {
    fn new(consumer: &str, stages: Stages) -> Self {
        let mut sorted: Vec<_> =
            stages.iter().map(|(topic, (source, _))| (source, **topic != **source, topic)).collect();
        sorted.sort();
        let topic_acl = |&(_, is_written, topic): &(_, bool, &std::sync::Arc<str>)| Acl {
            resource: "topic",
            name: topic.to_string(),
            operations: if is_written { &["Read", "Write"] } else { &["Read"] },
        };
        let group = Acl { resource: "group", name: consumer.to_owned(), operations: &["Read"] };
        let acls = [group].into_iter().chain(sorted.iter().map(topic_acl)).collect();
        Self {
            consumer: Some(consumer.to_owned()),
            topics: sorted.iter().map(|(.., topic)| topic.to_string()).collect(),
            acls,
            stages,
        }
    }
}

impl Operator {
    /// What a consumer of these topics needs, with the usual names and the retry delays of the settings.
    pub fn needs_of(&self, consumer: &str, topics: &[impl AsRef<str>]) -> Result<Needs> {
        check_topic_name("consumer name", consumer)?;
        let by_convention = |topic| {
            let delays = self.settings.0.consumer.of_topic(topic, &TopicSettings::new(), false).retry_delays;
            (topic, (RetryTopics::by_convention(topic, consumer, delays.len()), delays))
        };
        let sources: BTreeMap<_, _> = topics.iter().map(AsRef::as_ref).map(by_convention).collect();
        let sources = sources.iter().map(|(topic, (retries, delays))| (*topic, retries, &delays[..]));
        Ok(Needs::new(consumer, topology::stages(sources)?))
    }

    /// What a relay needs in order to publish to these topics.
    pub fn needs_of_producer(&self, topics: &[impl AsRef<str>]) -> Result<Needs> {
        let topics: BTreeSet<_> = topics.iter().map(|topic| topic.as_ref().to_owned()).collect();
        topics.iter().try_for_each(|topic| check_topic_name("topic", topic))?;
        let acls = topics.iter().map(|topic| Acl { resource: "topic", name: topic.clone(), operations: &["Write"] });
        let stages = topics.iter().map(|topic| (topic.as_str().into(), (topic.clone(), Stage::Source))).collect();
        Ok(Needs { consumer: None, acls: acls.collect(), stages, topics: topics.into_iter().collect() })
    }

    /// What each consumer needed when it last tried to start on this database.
    pub async fn known_needs(&self) -> Result<Vec<Needs>> {
        let mut consumers = BTreeMap::<String, Stages>::new();
        for known in self.database().transact(|db| Box::pin(subscriptions::list(db))).await? {
            let stage = if known.topic == known.source { Stage::Source } else { Stage::Dead };
            consumers.entry(known.consumer).or_default().insert(known.topic.into(), (known.source, stage));
        }
        Ok(consumers.into_iter().map(|(consumer, stages)| Needs::new(&consumer, stages)).collect())
    }

    /// Those of the topics that do not exist.
    pub async fn missing_topics(&self, needs: &Needs) -> Result<Vec<String>> {
        let existing = Admin::new(&self.settings)?.topics().await?;
        Ok(needs.topics.iter().filter(|topic| !existing.contains_key(*topic)).cloned().collect())
    }

    /// Creates the missing topics as [`Consumer::create_topics`](crate::Consumer::create_topics) does, and returns their names.
    pub async fn create_topics(&self, needs: &Needs, partitions: u16) -> Result<Vec<String>> {
        topology::create(&Admin::new(&self.settings)?, &needs.stages, partitions).await
    }
}
