//! Counts Kafka's refusals against their rows.

use std::collections::HashMap;

use metrics::Counter;

use super::pace;
use super::window::Refusal;
use crate::settings::OutboxSettings;
use crate::store::alerts;
use crate::store::link::Link;
use crate::store::pending::{self, Charge, IDS_PER_STATEMENT, Identity};
use crate::{AlertKind, Result};

/// Refusals that are kept until they are committed. Writing one twice is harmless.
#[derive(Default)]
pub(super) struct Charges(Vec<Charge>);

impl Charges {
    pub(super) fn add(&mut self, refusals: Vec<Refusal>) {
        let mut alike = HashMap::<_, Vec<_>>::new();
        for Refusal { row, attempts, error } in refusals {
            alike.entry((attempts, error)).or_default().push(row);
        }
        for ((attempts, error), rows) in alike {
            let charge = |rows: &[Identity]| Charge { rows: rows.to_vec(), attempts, error: error.clone() };
            self.0.extend(rows.chunks(IDS_PER_STATEMENT).map(charge));
        }
    }

    /// Uses short transactions, so that a slow database still makes progress.
    pub(super) async fn write(
        &mut self,
        link: &mut Link,
        relay: &str,
        settings: &OutboxSettings,
        dead: &Counter,
    ) -> Result<()> {
        while let Some(charge) = self.0.last() {
            let refusals = charge.attempts + 1;
            let retry_in = pace::retry_wait(refusals, settings);
            let charged = link.transact(|db| {
                Box::pin(async {
                    let ids = pending::charge(db, relay, charge, retry_in).await?;
                    if retry_in.is_none() {
                        alerts::raise_for_outbox_rows(db, AlertKind::DeadOutboxRow.name(), ids.clone()).await?;
                    }
                    Ok(ids)
                })
            });
            if let ids @ [first, ..] = &charged.await?[..] {
                tracing::warn!(rows = ids.len(), first, refusals, "outbox rows were refused: {}", charge.error);
                dead.increment(if retry_in.is_none() { ids.len() as u64 } else { 0 });
            }
            self.0.pop();
        }
        Ok(())
    }
}
