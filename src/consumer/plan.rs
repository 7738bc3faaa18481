//! Works out what counts for each topic of a consumer, from its code and its settings, and finds the mistakes in them.

use super::Consumer;
use super::context::topic::TopicPlan;
use super::routing::dispatch::Source;
use super::routing::route::Shape;
use crate::kafka::topology::{self, Stages};
use crate::model::retry::topics::RetryTopics;
use crate::settings::topic_key;
use crate::{Error, Result};

/// One for each of the consumer's sources, in their order.
pub(super) fn topics<C>(consumer: &Consumer<C>) -> Result<Vec<TopicPlan>> {
    check(consumer)?;
    let plan = |(topic, source): (&String, &Source<C>)| {
        let in_code = consumer.topic_settings.get(topic).cloned().unwrap_or_default();
        let has_bulk_handler = source.routes().any(|route| route.shape == Shape::Bulk);
        let mut settings = consumer.settings.0.consumer.of_topic(topic, &in_code, has_bulk_handler);
        if consumer.forbids_batches {
            settings.batch_size = 1;
        }
        let by_convention = || RetryTopics::by_convention(topic, &consumer.name, settings.retry_delays.len());
        TopicPlan {
            name: topic.clone(),
            retry_topics: source.retry_topics.clone().unwrap_or_else(by_convention),
            settings,
        }
    };
    Ok(consumer.sources.iter().map(plan).collect())
}

pub(super) fn stages(plans: &[TopicPlan]) -> Result<Stages> {
    topology::stages(plans.iter().map(|plan| (&*plan.name, &plan.retry_topics, &plan.settings.retry_delays[..])))
}

fn check<C>(Consumer { mistake, sources, topic_settings, settings, .. }: &Consumer<C>) -> Result<()> {
    if let Some(mistake) = mistake {
        return Err(mistake.copy());
    }
    if sources.is_empty() {
        return Err(Error::settings("the consumer has no handler: call `on` first"));
    }
    if let Some(topic) = topic_settings.keys().find(|topic| !sources.contains_key(*topic)) {
        return Err(Error::settings(format!("`topic` was called for `{topic}`, which has no handler")));
    }
    for key in settings.0.consumer.topics.keys() {
        if let [first, second, ..] = sources.keys().filter(|topic| topic_key(topic) == *key).collect::<Vec<_>>()[..] {
            return Err(Error::settings(format!(
                "`consumer.topics.{key}` may mean `{first}` or `{second}`: set their values with `Consumer::topic`"
            )));
        }
    }
    Ok(())
}

/// That is no error, since several consumers may share their settings.
pub(super) fn warn_of_unused_settings<C>(Consumer { name, sources, settings, .. }: &Consumer<C>) {
    for key in settings.0.consumer.topics.keys().filter(|key| !sources.keys().any(|topic| topic_key(topic) == **key)) {
        tracing::warn!(consumer = &**name, "`consumer.topics.{key}` names no topic of this consumer");
    }
}
