//! Writes Kafka's verdicts to the outbox. A row counts as sent only here.

use std::collections::HashMap;

use metrics::Counter;

use super::pace;
use super::window::{Refusal, Verdicts};
use crate::settings::OutboxSettings;
use crate::store::alerts;
use crate::store::link::Link;
use crate::store::pending::{self, Charge, IDS_PER_STATEMENT, Receipt};
use crate::{AlertKind, Result};

/// Verdicts that are kept until they are committed. Writing one twice is harmless.
#[derive(Default)]
pub(super) struct Unsettled {
    receipts: Vec<Receipt>,
    charges: Vec<Charge>,
}

impl Unsettled {
    pub(super) fn add(&mut self, verdicts: Verdicts) {
        self.receipts.extend(verdicts.receipts);
        let mut alike = HashMap::<_, Vec<_>>::new();
        for Refusal { id, attempts, error } in verdicts.refusals {
            alike.entry((attempts, error)).or_default().push(id);
        }
        for ((attempts, error), ids) in alike {
            let charge = |ids: &[i64]| Charge { ids: ids.to_vec(), attempts, error: error.clone() };
            self.charges.extend(ids.chunks(IDS_PER_STATEMENT).map(charge));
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
        match (&self.receipts[..], settings.cleanup_retention_days) {
            ([], _) => {}
            (receipts, 0) => link.transact(|db| Box::pin(pending::delete(db, receipts))).await?,
            (receipts, _) => link.transact(|db| Box::pin(pending::archive(db, receipts))).await?,
        }
        self.receipts.clear();
        while let Some(charge) = self.charges.last() {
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
            self.charges.pop();
        }
        Ok(())
    }
}
