//! Lists the topics that a consumer needs, which are its source topics with their retry topics and DLTs, and checks
//! or creates them in Kafka. Each retry topic and DLT serves exactly one source topic.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::{Admin, End, OffsetsClient, inherit_offsets};
use crate::model::names::check_topic_name;
use crate::model::retry::topics::{RetryTopics, Stage};
use crate::runtime::backoff::Backoff;
use crate::{Error, ErrorKind, Result, Settings};

/// How long a new topic may take to show in every broker's metadata.
const PROPAGATION_TIMEOUT: Duration = Duration::from_secs(30);

/// For each subscribed topic, the source topic that it serves and how.
pub(crate) type Stages = HashMap<Arc<str>, (String, Stage)>;

/// Each source topic comes with its retry delays.
pub(crate) fn stages<'s>(sources: impl Iterator<Item = (&'s str, &'s RetryTopics, &'s [Duration])>) -> Result<Stages> {
    let mut stages = Stages::new();
    for (source, retry_topics, delays) in sources {
        for (topic, stage) in [(source, Stage::Source)].into_iter().chain(retry_topics.stages(delays)) {
            check_topic_name("topic", topic)?;
            if stages.insert(topic.into(), (source.to_owned(), stage)).is_some() {
                return Err(Error::settings(format!(
                    "the topic `{topic}` is named twice: each retry topic and DLT serves one topic"
                )));
            }
        }
    }
    Ok(stages)
}

fn missing<'s>(stages: &'s Stages, existing: &HashMap<String, usize>) -> Vec<&'s str> {
    let mut missing: Vec<&str> =
        stages.keys().map(|topic| &**topic).filter(|topic| !existing.contains_key(*topic)).collect();
    missing.sort_unstable();
    missing
}

/// Kafka lists only the topics that a client may see. A missing ACL is waited for, and a missing topic is not.
pub(crate) async fn check_access(admin: &Admin, settings: &Settings, stages: &Stages, group: &str) -> Result<()> {
    let unlisted: Vec<_> = missing(stages, &admin.topics().await?).into_iter().map(Arc::from).collect();
    if unlisted.is_empty() {
        return Ok(());
    }
    let errors = OffsetsClient::new(settings, group, End::Readable)?.logs(unlisted).await?.errors;
    if let Some(error) = errors.values().find(|error| error.is_temporary()) {
        return Err(error.copy());
    }
    // The admin client may log in as another user than the consumer does.
    if errors.is_empty() { Ok(()) } else { check(admin, stages).await }
}

async fn check(admin: &Admin, stages: &Stages) -> Result<()> {
    match &missing(stages, &admin.topics().await?)[..] {
        [] => Ok(()),
        missing => Err(Error::new(
            ErrorKind::Topic,
            format!(
                "these topics do not exist, or this client may not see them: {}; create them, for example with \
                 `Consumer::create_topics` or `oncebox topics --create`",
                missing.join(", ")
            ),
        )),
    }
}

/// Spring reads each retry topic as a group of its own, whose name has the topic's suffix. From the
/// start of such a topic, its old successes and dead letters would all run again.
pub(crate) async fn resume_from_spring(settings: &Settings, stages: &Stages, group: &str) -> Result<()> {
    for (topic, (source, stage)) in stages {
        if !matches!(stage, Stage::Retry { .. }) || topic.starts_with(&format!("{source}-{group}-retry-")) {
            continue;
        }
        let former = format!("{group}{}", topic.strip_prefix(source).unwrap_or_default());
        if let partitions @ 1.. = inherit_offsets(settings, topic, &former, group).await? {
            tracing::warn!(%topic, partitions, "no offset of the group {former} is known, so old retry records are all read");
        }
    }
    Ok(())
}

/// Returns the names of the topics that were missing.
pub(crate) async fn create(admin: &Admin, stages: &Stages, partitions: u16) -> Result<Vec<String>> {
    let existing = admin.topics().await?;
    let missing = missing(stages, &existing);
    let partitions_of = |topic| {
        let of_source = stages.get(topic).and_then(|(source, _)| existing.get(source));
        of_source.and_then(|&count| count.try_into().ok()).unwrap_or(partitions.into())
    };
    if !missing.is_empty() {
        admin.create(&missing.iter().map(|&topic| (topic, partitions_of(topic))).collect::<Vec<_>>()).await?;
        let (deadline, mut backoff) = (tokio::time::Instant::now() + PROPAGATION_TIMEOUT, Backoff::default());
        while let Err(error) = check(admin, stages).await {
            if tokio::time::Instant::now() > deadline {
                return Err(error);
            }
            tokio::time::sleep(backoff.next_wait()).await;
        }
    }
    Ok(missing.into_iter().map(str::to_owned).collect())
}
