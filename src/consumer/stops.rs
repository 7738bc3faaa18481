//! Stops and restarts whole topics, for their pauses and their circuit breakers, and tells the monitor of that.
//!
//! No job starts before the stored pauses are known. A rebuild moves a topic's positions while it is paused, so the
//! records that were read before its end are dropped.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::context::Context;
use super::intake::assignments::Assignments;
use super::schedule::turns::TopicId;
use super::workers::Workers;
use crate::driver::database::Database;
use crate::model::breaker::Activity;
use crate::monitor::StoppedTopics;
use crate::runtime::waits::Wait;
use crate::store::consumers::pauses::Pause;
use crate::store::queue::held_keys;
use crate::{Error, ErrorKind};

const ASK_OTHERS_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Stops {
    reports: StoppedTopics,
    pauses: Vec<(Pause, Wait)>,
    open_breakers: HashMap<TopicId, Wait>,
}

impl Stops {
    pub(super) fn new<C: Send + 'static>(cx: &Context<C>, workers: &mut Workers<C>, reports: StoppedTopics) -> Self {
        (0..cx.topics.len()).for_each(|topic| workers.schedule.turns.set_paused(topic, true));
        Self { reports, pauses: Vec::new(), open_breakers: HashMap::new() }
    }

    pub(super) fn note_pauses<C: Send + 'static>(
        &mut self,
        cx: &Context<C>,
        stored: Vec<Pause>,
        workers: &mut Workers<C>,
        assignments: &mut Assignments,
    ) {
        for (id, topic) in cx.topics.iter().enumerate() {
            let is_rebuild = |pause: &Pause| pause.is_rebuild && pause.covers(&topic.name);
            if self.pauses.iter().any(|(pause, _)| is_rebuild(pause)) && !stored.iter().any(is_rebuild) {
                assignments.read_again(&topic.name);
            }
            let is_paused = stored.iter().any(|pause| pause.covers(&topic.name));
            if topic.set_paused(is_paused) {
                tracing::info!(
                    consumer = &*cx.name,
                    topic = topic.name,
                    "{}",
                    if is_paused { "paused" } else { "resumed" }
                );
            }
            workers.set_paused(id, is_paused);
        }
        let with_report = |pause: Pause| {
            let mut wait = self.reports.by_pause.begin_on(pause.topic.as_deref().unwrap_or_default());
            let what = if pause.is_rebuild { "began a rebuild that has not ended" } else { "paused it" };
            let cause = format!("at {}, {} {what}", pause.since.format("%FT%TZ"), pause.actor);
            wait.note(
                &Error::new(ErrorKind::Unavailable, cause),
                Instant::now().checked_sub(pause.age).unwrap_or_else(Instant::now),
            );
            (pause, wait)
        };
        self.pauses = stored.into_iter().map(with_report).collect();
    }

    /// The tokens of the rebuilds whose topics have no job running.
    pub(super) fn ready_for<C: Send + 'static>(&self, cx: &Context<C>, workers: &Workers<C>) -> Vec<String> {
        let is_ready = |pause: &&Pause| {
            let topic = pause.topic.as_deref().and_then(|topic| cx.topic_id(topic));
            topic.is_none_or(|topic| !workers.schedule.turns.is_running(topic))
        };
        self.pauses.iter().map(|(pause, _)| pause).filter(is_ready).filter_map(|pause| pause.token.clone()).collect()
    }

    /// Call it several times a second.
    pub(super) fn review_breakers<C: Send + 'static>(&mut self, cx: &Context<C>, workers: &mut Workers<C>) {
        let (turns, now) = (&mut workers.schedule.turns, Instant::now());
        for (id, topic) in cx.topics.iter().enumerate() {
            let Some(mut breaker) = topic.breaker() else { continue };
            let activity = match (topic.is_paused(), turns.is_idle(id)) {
                (true, _) => Activity::Paused,
                (false, true) => Activity::Idle,
                (false, false) => Activity::Working,
            };
            breaker.review(activity, now);
            turns.set_breaker_open(id, breaker.is_open(), now);
            topic.meters.is_breaker_open.set(u8::from(breaker.is_open()));
            if breaker.is_open() {
                let cause = format!("most of its keys fail, the last with: {}", breaker.last_error());
                let wait =
                    self.open_breakers.entry(id).or_insert_with(|| self.reports.by_breaker.begin_on(&topic.name));
                wait.note(&Error::new(ErrorKind::Unavailable, cause), now);
            } else if self.open_breakers.remove(&id).is_some() {
                tracing::info!(consumer = &*cx.name, topic = topic.name, "the circuit breaker has closed");
            }
        }
    }
}

/// Lets a breaker that has seen few keys, all failing, count those of the other processes too. Never returns.
pub(super) async fn count_failures_of_others<C: Send + 'static>(cx: &Context<C>, mut database: Database) {
    if !cx.topics.iter().any(|topic| topic.settings.breaker) {
        return std::future::pending().await;
    }
    loop {
        sleep(ASK_OTHERS_INTERVAL).await;
        for topic in &cx.topics {
            let Some(time) = topic.breaker().and_then(|breaker| breaker.in_doubt_for(Instant::now())) else { continue };
            let counting =
                database.transact(|db| Box::pin(held_keys::count_newly_failing(db, &cx.name, &topic.name, time)));
            // Without an answer, the breaker goes by what it sees itself.
            if let Ok(keys) = counting.await
                && let Some(mut breaker) = topic.breaker()
            {
                breaker.note_failing_everywhere(keys as usize, Instant::now());
            }
        }
    }
}
