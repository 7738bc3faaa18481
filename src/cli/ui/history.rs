//! This module samples the status every few seconds for the page's charts, and keeps the result of the last check.
//!
//! It keeps the last hour in memory, so the charts start when the server does.

use std::collections::VecDeque;
use std::time::Duration;

use chrono::{DateTime, Utc};
use oncebox::operator::{ConsumerStatus, Operator, RelayStatus, Status};
use serde::Serialize;
use tokio::sync::Mutex;

const INTERVAL: Duration = Duration::from_secs(5);
const MAX_SAMPLES: usize = 720;

#[derive(Clone, Serialize)]
pub struct Sample {
    at: DateTime<Utc>,
    pending: u64,
    published_per_second: f64,
    held_keys: u64,
    dead_letters: u64,
}

#[derive(Default)]
pub struct History {
    samples: Mutex<VecDeque<Sample>>,
    last_check: Mutex<Option<Status>>,
}

impl History {
    pub async fn samples(&self) -> VecDeque<Sample> {
        self.samples.lock().await.clone()
    }

    /// Adds what only a check finds. That may wait for Kafka, which the page must not.
    pub async fn add_last_check(&self, mut status: Status) -> Status {
        let Some(Status { stalls, consumers, .. }) = self.last_check.lock().await.clone() else { return status };
        for stall in stalls {
            if !status
                .stalls
                .iter()
                .any(|it| (&it.kind, &it.consumer, &it.topic) == (&stall.kind, &stall.consumer, &stall.topic))
            {
                status.stalls.push(stall);
            }
        }
        for checked in consumers.into_iter().filter(|consumer| consumer.instances.is_empty()) {
            if let Some(shown) =
                status.consumers.iter_mut().find(|it| it.name == checked.name && it.instances.is_empty())
            {
                shown.partitions = checked.partitions;
            }
        }
        status
    }

    /// Runs for ever. The page reports a database that is away.
    pub async fn record(&self, operator: &Operator) {
        tokio::join!(self.keep_sampling(operator), self.keep_checking(operator));
    }

    async fn keep_sampling(&self, operator: &Operator) {
        let mut last = None;
        loop {
            if let Ok(status) = operator.status().await {
                let mut samples = self.samples.lock().await;
                if samples.len() == MAX_SAMPLES {
                    samples.pop_front();
                }
                samples.push_back(sample(last.as_ref().unwrap_or(&status), &status));
                last = Some(status);
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }

    async fn keep_checking(&self, operator: &Operator) {
        loop {
            let checked = operator.check_status().await.ok();
            *self.last_check.lock().await = checked;
            tokio::time::sleep(INTERVAL).await;
        }
    }
}

fn sample(before: &Status, now: &Status) -> Sample {
    let since_before = |relay: &RelayStatus| {
        let earlier = before.relays.iter().find(|earlier| earlier.id == relay.id);
        relay.published.saturating_sub(earlier.map_or(0, |earlier| earlier.published))
    };
    let published: u64 = now.relays.iter().map(since_before).sum();
    let total = |count: fn(&ConsumerStatus) -> u64| now.consumers.iter().map(count).sum();
    Sample {
        at: now.now,
        pending: now.outbox.pending + now.outbox.processing,
        published_per_second: published as f64 / (now.now - before.now).as_seconds_f64().max(1.0),
        held_keys: total(|consumer| consumer.held_keys),
        dead_letters: total(|consumer| consumer.dead_letters),
    }
}
