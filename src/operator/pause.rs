//! This module pauses and resumes a consumer, or one of its topics.
//!
//! A pause is a row, which each of the consumer's processes reads with its heartbeat and before its first job.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Operator;
use crate::driver::Session;
use crate::model::text::sanitize;
use crate::store::admin::audit::Recorder;
use crate::store::consumers::pauses::{self, Pause};
use crate::store::consumers::subscriptions;
use crate::{Error, ErrorKind, Result};

impl Operator {
    /// Stops a consumer's work on one topic, or with `None` on all, until [`resume`](Self::resume). Returns `false` if
    /// that is paused already.
    ///
    /// Every process follows within 2 s, and lets its running handlers end. Retries and DLT handlers wait too, and no
    /// attempt is used.
    pub async fn pause(&self, consumer: &str, topic: Option<&str>, actor: &str) -> Result<bool> {
        let (consumer, topic, mut database) = (sanitize(consumer), topic.map(sanitize), self.database());
        let (consumer, topic) = (&*consumer, topic.as_deref());
        let pausing = database.transact_durably(|db| {
            Box::pin(async move {
                subscriptions::lock(db, consumer).await?;
                check_known(&topics_of(db, consumer).await?, consumer, topic)?;
                let has_it =
                    |pause: &Pause| !pause.is_rebuild && (pause.topic.is_none() || pause.topic.as_deref() == topic);
                if pauses::of_consumer(db, consumer).await?.iter().any(has_it) {
                    return Ok(false);
                }
                pauses::add(db, consumer, topic, &sanitize(actor), Duration::ZERO).await?;
                recorder(actor, "pause", consumer, topic).add(db, 1).await.map(|()| true)
            })
        });
        pausing.await
    }

    /// Lets a consumer go on with one topic, or with `None` with all. Returns `false` if that was not paused.
    ///
    /// It fails for a topic that a [`rebuild`](Self::rebuild) holds, after it has lifted the other pauses.
    pub async fn resume(&self, consumer: &str, topic: Option<&str>, actor: &str) -> Result<bool> {
        let (consumer, topic, mut database) = (sanitize(consumer), topic.map(sanitize), self.database());
        let (consumer, topic) = (&*consumer, topic.as_deref());
        let resuming = database.transact_durably(|db| {
            Box::pin(async move {
                subscriptions::lock(db, consumer).await?;
                let (known, mut found) = (topics_of(db, consumer).await?, pauses::of_consumer(db, consumer).await?);
                // A pause of a topic that the consumer no longer has can be lifted too.
                if !found.iter().any(|pause| topic.is_none() || pause.topic.as_deref() == topic) {
                    check_known(&known, consumer, topic)?;
                }
                found.retain(|pause| topic.is_none_or(|topic| pause.covers(topic)));
                let (rebuilds, lifted): (Vec<_>, Vec<_>) = found.into_iter().partition(|pause| pause.is_rebuild);
                for pause in &lifted {
                    pauses::remove(db, consumer, pause.topic.as_deref()).await?;
                    let stay_paused =
                        |other: &&String| pause.topic.is_none() && topic.is_some_and(|topic| topic != *other);
                    for other in known.iter().filter(stay_paused) {
                        pauses::add(db, consumer, Some(other), &pause.actor, pause.age).await?;
                    }
                }
                recorder(actor, "resume", consumer, topic).add(db, lifted.len()).await?;
                Ok((!lifted.is_empty(), rebuilds.into_iter().find_map(|pause| pause.topic)))
            })
        });
        match resuming.await? {
            (was_paused, None) => Ok(was_paused),
            (_, Some(topic)) => Err(Error::new(
                ErrorKind::Refused,
                format!(
                    "topic {topic} stays paused for a rebuild: if that was interrupted, run \
                     `oncebox rebuild --consumer={consumer} --topic={topic}` again"
                ),
            )),
        }
    }
}

pub(super) fn recorder(actor: &str, action: &'static str, consumer: &str, topic: Option<&str>) -> Recorder {
    let topic = topic.map_or(String::new(), |topic| format!(" topic={topic}"));
    Recorder::new(actor, action, format!("consumer={consumer}{topic}"))
}

async fn topics_of(db: &mut dyn Session, consumer: &str) -> Result<BTreeSet<String>> {
    let subscribed = subscriptions::list(db).await?;
    Ok(subscribed.into_iter().filter(|known| known.consumer == consumer).map(|known| known.source).collect())
}

fn check_known(topics: &BTreeSet<String>, consumer: &str, topic: Option<&str>) -> Result<()> {
    let message = match topic {
        _ if topics.is_empty() => format!("this database knows no consumer `{consumer}`: see `oncebox status`"),
        Some(topic) if !topics.contains(topic) => {
            format!(
                "{consumer} has no handler for topic `{topic}`, only for {}",
                Vec::from_iter(topics.clone()).join(", ")
            )
        }
        Some(_) | None => return Ok(()),
    };
    Err(Error::new(ErrorKind::NotFound, message))
}
