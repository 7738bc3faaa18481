//! Counts an attempt for each outbox row that was refused. The row is set aside until its backoff is over, or after
//! its last attempt becomes DEAD, with an alert in the same transaction.
//!
//! Refusals must be written before the next read, which then finds the later rows of their keys held.

use std::collections::HashMap;
use std::time::Duration;

use metrics::Counter;

use super::backoff::retry_wait;
use crate::driver::database::Database;
use crate::settings::OutboxSettings;
use crate::store::monitor::alerts;
use crate::store::outbox::pending::{self, IDS_PER_STATEMENT, RefusedRows, RowIdentity};
use crate::{AlertKind, Result};

/// A row of a missing topic backs off until its last attempt is due, but for no longer than this, since the topic may
/// appear.
const LONGEST_WAIT_FOR_TOPIC: Duration = Duration::from_secs(10);

/// A row that Kafka, or the relay itself, will not publish as it is.
#[derive(Debug, Clone)]
pub(crate) struct Refusal {
    pub row: RowIdentity,
    /// The attempts that were counted before this one.
    pub attempts: u32,
    pub reason: RefusalReason,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum RefusalReason {
    /// Something is wrong with the row, as this error says.
    Row(String),
    /// The row's topic does not exist. After these seconds, it will have been missing for as long as all of a row's
    /// attempts take.
    NoTopic { seconds_left: u64 },
}

/// Keeps refusals until they are committed. Writing one twice is harmless.
pub(crate) struct RefusalWriter {
    unwritten: Vec<RefusedRows>,
    settings: OutboxSettings,
    /// How long the producer waits for a topic to appear. The relay refuses such rows without asking the producer, and
    /// so adds this time to their backoff.
    topic_wait: Duration,
}

impl RefusalWriter {
    pub(crate) fn new(settings: &OutboxSettings, topic_wait: Duration) -> Self {
        Self { unwritten: Vec::new(), settings: settings.clone(), topic_wait }
    }

    pub(crate) fn add(&mut self, refusals: Vec<Refusal>) {
        let mut alike = HashMap::<_, Vec<_>>::new();
        for Refusal { row, attempts, reason } in refusals {
            alike.entry((attempts, reason)).or_default().push(row);
        }
        for ((attempts_before, reason), rows) in alike {
            let (error, attempts_after, shortest_wait) = match reason {
                RefusalReason::Row(error) => (error, attempts_before.saturating_add(1), None),
                RefusalReason::NoTopic { seconds_left } => {
                    let attempts = attempts_before.saturating_add(1).max(if seconds_left == 0 {
                        self.settings.max_retries
                    } else {
                        0
                    });
                    (
                        "the topic does not exist".to_owned(),
                        attempts,
                        Some(Duration::from_secs(seconds_left).min(LONGEST_WAIT_FOR_TOPIC)),
                    )
                }
            };
            let retry_in = retry_wait(attempts_after, &self.settings)
                .map(|wait| shortest_wait.map_or(wait, |shortest| shortest.max(wait + self.topic_wait)));
            let refused = |rows: &[RowIdentity]| RefusedRows {
                rows: rows.to_vec(),
                attempts_before,
                attempts_after,
                error: error.clone(),
                retry_in,
            };
            self.unwritten.extend(rows.chunks(IDS_PER_STATEMENT).map(refused));
        }
    }

    /// Uses short transactions, so that a slow database still makes progress.
    pub(crate) async fn write(&mut self, database: &mut Database, relay: &str, dead: &Counter) -> Result<()> {
        while let Some(refused) = self.unwritten.last() {
            let counted = database.transact(|db| {
                Box::pin(async {
                    let ids = pending::count_attempts(db, relay, refused).await?;
                    if refused.retry_in.is_none() {
                        alerts::raise_for_outbox_rows(db, AlertKind::DeadOutboxRow.name(), ids.clone()).await?;
                    }
                    Ok(ids)
                })
            });
            if let ids @ [first, ..] = &counted.await?[..] {
                let refusals = refused.attempts_after;
                tracing::warn!(rows = ids.len(), first, refusals, "outbox rows were refused: {}", refused.error);
                dead.increment(if refused.retry_in.is_none() { ids.len() as u64 } else { 0 });
            }
            self.unwritten.pop();
        }
        Ok(())
    }
}
