//! Counts Kafka's refusals against their rows.

use std::collections::HashMap;
use std::time::Duration;

use metrics::Counter;

use super::pace;
use super::window::{Reason, Refusal};
use crate::settings::OutboxSettings;
use crate::store::alerts;
use crate::store::link::Link;
use crate::store::pending::{self, Charge, IDS_PER_STATEMENT, Identity};
use crate::{AlertKind, Result};

/// A missing topic's rows skip the attempts before its last, but wait no longer than this for that, since it may appear.
const LONGEST_SKIP: Duration = Duration::from_secs(10);

/// Refusals that are kept until they are committed. Writing one twice is harmless.
pub(super) struct Charges {
    unwritten: Vec<Charge>,
    settings: OutboxSettings,
    /// How long the producer waits for a topic to appear. Its refusals are not asked for, so this is added to their backoff.
    topic_wait: Duration,
}

impl Charges {
    pub(super) fn new(settings: &OutboxSettings, topic_wait: Duration) -> Self {
        Self { unwritten: Vec::new(), settings: settings.clone(), topic_wait }
    }

    pub(super) fn add(&mut self, refusals: Vec<Refusal>) {
        let mut alike = HashMap::<_, Vec<_>>::new();
        for Refusal { row, attempts, reason } in refusals {
            alike.entry((attempts, reason)).or_default().push(row);
        }
        for ((attempts_before, reason), rows) in alike {
            let (error, attempts_after, fewest_wait) = match reason {
                Reason::Row(error) => (error, attempts_before.saturating_add(1), None),
                Reason::NoTopic { seconds_left } => {
                    let attempts = attempts_before.saturating_add(1).max(if seconds_left == 0 {
                        self.settings.max_retries
                    } else {
                        0
                    });
                    (
                        "the topic does not exist".to_owned(),
                        attempts,
                        Some(Duration::from_secs(seconds_left).min(LONGEST_SKIP)),
                    )
                }
            };
            let retry_in = pace::retry_wait(attempts_after, &self.settings)
                .map(|wait| fewest_wait.map_or(wait, |fewest| fewest.max(wait + self.topic_wait)));
            let charge = |rows: &[Identity]| Charge {
                rows: rows.to_vec(),
                attempts_before,
                attempts_after,
                error: error.clone(),
                retry_in,
            };
            self.unwritten.extend(rows.chunks(IDS_PER_STATEMENT).map(charge));
        }
    }

    /// Uses short transactions, so that a slow database still makes progress.
    pub(super) async fn write(&mut self, link: &mut Link, relay: &str, dead: &Counter) -> Result<()> {
        while let Some(charge) = self.unwritten.last() {
            let charged = link.transact(|db| {
                Box::pin(async {
                    let ids = pending::charge(db, relay, charge).await?;
                    if charge.retry_in.is_none() {
                        alerts::raise_for_outbox_rows(db, AlertKind::DeadOutboxRow.name(), ids.clone()).await?;
                    }
                    Ok(ids)
                })
            });
            if let ids @ [first, ..] = &charged.await?[..] {
                let refusals = charge.attempts_after;
                tracing::warn!(rows = ids.len(), first, refusals, "outbox rows were refused: {}", charge.error);
                dead.increment(if charge.retry_in.is_none() { ids.len() as u64 } else { 0 });
            }
            self.unwritten.pop();
        }
        Ok(())
    }
}
