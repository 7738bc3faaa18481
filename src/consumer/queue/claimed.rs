//! Stores the outcome of a queued message that this process has claimed.
//!
//! Every write needs the claim's fencing token. If another worker has claimed the row since, nothing is stored.

use std::sync::Arc;
use std::time::Duration;

use crate::consumer::context::job::JobContext;
use crate::consumer::intake::arrival::key_of_one;
use crate::driver::Session;
use crate::driver::transaction::Commit;
use crate::model::pattern::pattern;
use crate::model::queue::outcome::{self, Change, Decision, NextStep, Outcome, Rules};
use crate::model::queue::{KeyId, Progress};
use crate::model::retry::policy::{AfterFailure, StoredFailure};
use crate::settings::{EffectiveSettings, HoldKeys};
use crate::store::inbox::Identity;
use crate::store::monitor::alerts::{self, NewAlert};
use crate::store::queue::claims::{self, Claim};
use crate::store::queue::dead_letters::{self, NewDeadLetter};
use crate::store::queue::failures;
use crate::{AlertKind, Cause, Record, Result};

const LONGEST_LEASE: Duration = Duration::from_secs(15);
const LEASE_MARGIN: Duration = Duration::from_secs(5);

/// How long a claim lasts beyond an outside call. While the handler runs, its transaction's lock on the row keeps other
/// workers away. So the lease can be short, and a dead process holds up the key for no longer than this.
pub(super) fn lease(settings: &EffectiveSettings) -> Duration {
    LONGEST_LEASE.min(settings.handler_timeout + LEASE_MARGIN)
}

/// If keys are not held, a message that was queued in bulk under `key` moves to the returned key before it waits.
pub(super) fn own_key(settings: &EffectiveSettings, key: &KeyId, identity: Identity<'_>) -> Option<KeyId> {
    (settings.hold_keys == HoldKeys::Never)
        .then(|| key_of_one(identity.consumer, identity.topic, identity.message_id))
        .filter(|own| own != key)
}

/// Ends a claim under which no attempt has ended.
pub(super) async fn release<C: Send + 'static>(cx: &JobContext<C>, topic: &str, claim: Claim<'_>) {
    let release = || cx.transact(Commit::Asynchronous, |db| Box::pin(claims::release(db, claim)));
    cx.retry_through_outages(topic, &cx.abort, release).await;
}

/// A queued message that this process has the right to run.
pub(super) struct ClaimedMessage<'a> {
    pub key: &'a KeyId,
    pub claim: Claim<'a>,
    pub identity: Identity<'a>,
    pub record: &'a Arc<Record>,
    pub redrive: bool,
    pub progress: Progress,
    pub rules: Rules<'a>,
}

impl<'a> ClaimedMessage<'a> {
    pub(super) fn decide(&self, outcome: Outcome<'a>) -> Decision<'a> {
        outcome::decide(outcome, &self.progress, self.rules)
    }

    /// Stores a failure in a transaction of its own, and reports it.
    pub(super) async fn store_failure<C: Send + 'static>(
        &self,
        cx: &JobContext<C>,
        failure: &StoredFailure,
    ) -> Result<NextStep> {
        let own_key = own_key(&cx.topic().settings, self.key, self.identity);
        let Decision { change, next_step } = self.decide(Outcome::Failed { failure, own_key });
        if cx.transact(Commit::Synchronous, |db| Box::pin(self.write(db, &change))).await? {
            let after = if let Change::Reschedule { retry, .. } = &change { retry.after } else { AfterFailure::GiveUp };
            cx.report_failure(self.identity, failure, after);
        }
        Ok(next_step)
    }

    /// Waits until the outage is over, and ends the claim.
    pub(super) async fn store_outage<C: Send + 'static>(&self, cx: &JobContext<C>) {
        let Decision { change, .. } = self.decide(Outcome::Outage);
        let write = || cx.transact(Commit::Asynchronous, |db| Box::pin(self.write(db, &change)));
        cx.retry_through_outages(self.identity.topic, &cx.abort, write).await;
    }

    /// Returns `false` if the claim is lost. After a [`Change::Finish`] the caller must then roll back.
    pub(super) async fn write(&self, db: &mut dyn Session, change: &Change<'_>) -> Result<bool> {
        let Self { claim, identity, record, .. } = *self;
        match change {
            Change::Finish => claims::finish(db, identity, claim).await,
            Change::Release => claims::release(db, claim).await,
            Change::DeadLetter { mark_error, holds_key } => self.write_dead_letter(db, *mark_error, *holds_key).await,
            Change::Reschedule { retry, move_to } => {
                if !claims::reschedule(db, claim, &retry.progress, retry.after.wait()).await? {
                    return Ok(false);
                }
                if let Some(key) = move_to {
                    claims::move_to(db, claim.seq, key).await?;
                }
                failures::store(db, identity, record, retry).await.map(|()| true)
            }
        }
    }

    /// Stores the dead letter and its alert.
    async fn write_dead_letter(&self, db: &mut dyn Session, mark_error: Option<&str>, holds_key: bool) -> Result<bool> {
        let Self { claim, identity, record, .. } = *self;
        let (cause, error) = self.progress.last_failure();
        let letter = NewDeadLetter { mark_error, pattern: &pattern(error), holds_key };
        let row_id @ Some(_) = dead_letters::insert(db, identity, claim, letter).await? else { return Ok(false) };
        let (kind, detail) = match mark_error {
            None => (AlertKind::DeadLetter, cause.explain(error)),
            Some(_) if cause == Cause::TooOld => (AlertKind::PossibleDuplicate, error.to_owned()),
            Some(why) => (AlertKind::UnmarkedDeadLetter, format!("{} (not marked: {why})", cause.explain(error))),
        };
        let alert = NewAlert {
            kind: kind.name(),
            consumer: Some(identity.consumer),
            topic: identity.topic,
            message_id: Some(identity.message_id),
            key: record.key(),
            row_id,
            detail: &detail,
        };
        alerts::raise(db, alert).await.map(|()| true)
    }
}
