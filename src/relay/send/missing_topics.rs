//! Remembers the topics that Kafka has said do not exist, so that the relay can refuse their rows without waiting for
//! the producer to give up on each.
//!
//! Invariant: a row is refused only on an answer from the last second, so an outage costs no attempt.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use crate::kafka::Producer;
use crate::relay::settle::RefusalReason;

const ANSWER_LASTS: Duration = Duration::from_secs(1);
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(400);
/// Longer than the waits between a row's attempts at default settings.
const FORGET_UNUSED_AFTER: Duration = Duration::from_secs(15);
/// The rows of further topics go to the producer, as if nothing were known.
const MOST_TOPICS: usize = 16;

struct MissingTopic {
    since: Instant,
    confirmed_at: Instant,
    last_used: Instant,
    is_being_asked: bool,
}

pub(super) struct MissingTopics {
    topics: HashMap<String, MissingTopic>,
    answers: FuturesUnordered<BoxFuture<'static, (String, bool)>>,
    /// How long all attempts of one row take.
    time_of_all_attempts: Duration,
}

impl MissingTopics {
    pub(super) fn new(time_of_all_attempts: Duration) -> Self {
        Self { topics: HashMap::default(), answers: FuturesUnordered::new(), time_of_all_attempts }
    }

    pub(super) fn contains(&self, topic: &str) -> bool {
        self.topics.contains_key(topic)
    }

    /// Why the topic's rows are refused now, if they are.
    pub(super) fn refusal(&mut self, topic: &str, now: Instant) -> Option<RefusalReason> {
        let missing = self.topics.get_mut(topic).filter(|missing| now - missing.confirmed_at < ANSWER_LASTS)?;
        missing.last_used = now;
        Some(RefusalReason::NoTopic {
            seconds_left: self.time_of_all_attempts.saturating_sub(now - missing.since).as_secs_f64().ceil() as u64,
        })
    }

    /// Notes that the producer has refused a row because its topic is missing.
    pub(super) fn note(&mut self, topic: &str, now: Instant) -> RefusalReason {
        if let Some(missing) = self.topics.get_mut(topic) {
            missing.confirmed_at = now;
        } else if self.topics.len() < MOST_TOPICS {
            let missing = MissingTopic { since: now, confirmed_at: now, last_used: now, is_being_asked: false };
            self.topics.insert(topic.to_owned(), missing);
        }
        self.refusal(topic, now).unwrap_or(RefusalReason::NoTopic { seconds_left: 1 })
    }

    /// Asks a broker about each topic whose last answer is getting old. Call it several times a second.
    pub(super) fn ask_again(&mut self, producer: &Producer, now: Instant) {
        self.topics.retain(|_, missing| now - missing.last_used < FORGET_UNUSED_AFTER);
        for (topic, missing) in &mut self.topics {
            if now - missing.confirmed_at >= ASK_AGAIN_AFTER && !std::mem::replace(&mut missing.is_being_asked, true) {
                let name = topic.clone();
                self.answers.push(producer.lacks_topic(topic).map(|is_missing| (name, is_missing)).boxed());
            }
        }
    }

    /// Waits for one answer and notes it, or returns `None` if none is awaited. Safe to cancel.
    pub(super) async fn next_answer(&mut self) -> Option<()> {
        let (topic, is_missing) = self.answers.next().await?;
        match self.topics.get_mut(&topic) {
            Some(missing) if is_missing => (missing.confirmed_at, missing.is_being_asked) = (Instant::now(), false),
            _ => drop(self.topics.remove(&topic)),
        }
        Some(())
    }
}
