//! Holds what a running consumer has for each topic that it handles: its routes, settings, breaker and metrics.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use foldhash::quality::FixedState;

use crate::consumer::routing::dispatch::Source;
use crate::model::breaker::{Breaker, Hashes};
use crate::model::queue::outcome::Rules;
use crate::model::retry::topics::RetryTopics;
use crate::monitor::meters::TopicMeters;
use crate::settings::EffectiveSettings;
use crate::{HoldKeys, Record};

/// What a consumer's code and its settings together say of one topic.
pub(crate) struct TopicPlan {
    pub name: String,
    pub settings: EffectiveSettings,
    pub retry_topics: RetryTopics,
}

pub(crate) struct Topic<C> {
    pub name: String,
    pub settings: EffectiveSettings,
    pub source: Source<C>,
    pub meters: TopicMeters,
    retry_topics: RetryTopics,
    breaker: Option<Mutex<Breaker>>,
    is_paused: AtomicBool,
}

impl<C> Topic<C> {
    pub(crate) fn new(
        consumer: &str,
        TopicPlan { name, settings, retry_topics }: TopicPlan,
        source: Source<C>,
    ) -> Self {
        Self {
            meters: TopicMeters::new(consumer, &name),
            breaker: settings.breaker.then(|| Mutex::new(Breaker::new(Instant::now()))),
            is_paused: AtomicBool::new(false),
            name,
            settings,
            source,
            retry_topics,
        }
    }

    pub(crate) fn queue_rules(&self) -> Rules<'_> {
        Rules {
            retry_delays: &self.settings.retry_delays,
            retry_topics: &self.retry_topics,
            dead_letter_holds_key: self.settings.hold_keys == HoldKeys::AfterDeadLetter,
        }
    }

    pub(crate) fn breaker(&self) -> Option<MutexGuard<'_, Breaker>> {
        self.breaker.as_ref().map(|breaker| breaker.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// A job of several messages ends early once this is so.
    pub(crate) fn is_paused(&self) -> bool {
        self.is_paused.load(Ordering::Relaxed)
    }

    /// Returns whether that is a change.
    pub(crate) fn set_paused(&self, is_paused: bool) -> bool {
        self.meters.is_paused.set(u8::from(is_paused));
        self.is_paused.swap(is_paused, Ordering::Relaxed) != is_paused
    }
}

/// A message as the breaker knows it.
pub(crate) fn hashes(message_id: &str, record: &Record) -> Hashes {
    let id = FixedState::default().hash_one(message_id);
    Hashes { id, key: record.key().map_or(id, |key| FixedState::default().hash_one(key)) }
}
