//! The last hour's figures, for the charts. They start with the server.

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
pub struct History(Mutex<VecDeque<Sample>>);

impl History {
    pub async fn samples(&self) -> VecDeque<Sample> {
        self.0.lock().await.clone()
    }

    /// Runs for ever. The page reports a database that is away.
    pub async fn record(&self, operator: &Operator) {
        let mut last: Option<Status> = None;
        loop {
            if let Ok(status) = operator.status().await {
                let mut samples = self.0.lock().await;
                if samples.len() == MAX_SAMPLES {
                    samples.pop_front();
                }
                samples.push_back(sample(last.as_ref().unwrap_or(&status), &status));
                last = Some(status);
            }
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
