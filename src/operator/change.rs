//! This module makes an operator's changes in two steps: a plan finds the rows, and applying it changes those rows.
//!
//! So a change never touches a row that came after the operator saw the count. Only `Forget` searches again, until
//! nothing of its key is left.

use std::collections::HashSet;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{Operator, Selection};
use crate::driver::Session;
use crate::driver::database::Database;
use crate::model::queue::Phase;
use crate::store::admin::audit::Recorder;
use crate::store::admin::search::{Order, Rows};
use crate::store::admin::{change, dead_letters, events, held, losses, scheduled};
use crate::store::history;
use crate::{Error, ErrorKind, Result};

/// Small enough for one short transaction, even if every row has a megabyte.
const BATCH_SIZE: usize = 200;

/// What to do with the selected rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Runs dead letters again with fresh attempts, in their own consumer only. Later messages of
    /// their keys may have taken effect, unless `consumer.hold-keys` is `after-dead-letter`.
    ///
    /// A letter with the cause `too-old` may have taken effect already. This action and the next
    /// leave it out, unless the selection names it by id, message id or cause.
    Redrive,
    /// Runs the DLT handler again for dead letters that have no FAIL mark.
    MarkAgain,
    /// Deletes dead letters. Their messages never take effect.
    DiscardDeadLetters,
    /// Makes the heads of held keys due now. A failure uses up an attempt as usual.
    RetryHeld,
    /// Makes the heads of held keys dead letters, so that their keys go on.
    GiveUpHeld,
    /// Gives refused outbox rows fresh attempts.
    RetryOutbox,
    /// Deletes refused outbox rows. They are never published, and their keys go on.
    DiscardOutbox,
    /// Publishes SENT events again with their ids. Consumers that know them drop them.
    Replay,
    /// Erases the key, payload, headers and error texts of one key's stored records and history, and keeps their
    /// ids. The selection must be that key alone. It is refused while the key has scheduled, unsent or
    /// queued rows.
    Forget,
    /// Says that losses have been dealt with, so that checks pass again. It brings no message back.
    AcknowledgeLosses,
    /// Deletes scheduled events. They are never published.
    CancelScheduled,
}

/// Changes the rows with these ids, for the selection and the actor that follow.
type Change = for<'a> fn(&'a mut dyn Session, &'a [i64], &'a Selection, &'a str) -> BoxFuture<'a, Result<usize>>;

impl Action {
    /// Its name in the audit log, and the rows that it changes with how it changes them.
    fn definition(self, selection: &Selection) -> (&'static str, Vec<(Rows, Change)>) {
        let one = |name, rows, change: Change| (name, vec![(rows, change)]);
        let Selection { ids, message_ids, cause, .. } = selection;
        let (redrivable, unmarked) = match ids.is_empty() && message_ids.is_empty() && cause.is_none() {
            true => (dead_letters::REDRIVABLE_IN_BULK, dead_letters::UNMARKED_IN_BULK),
            false => (dead_letters::REDRIVABLE, dead_letters::UNMARKED),
        };
        match self {
            Self::Redrive => one("dead-letters redrive", redrivable, |db, ids, _, actor| {
                change::dead_letters::requeue(db, ids, Phase::Handler, actor).boxed()
            }),
            Self::MarkAgain => one("dead-letters redrive --mark-only", unmarked, |db, ids, _, actor| {
                change::dead_letters::requeue(db, ids, Phase::DltHandler, actor).boxed()
            }),
            Self::DiscardDeadLetters => one("dead-letters discard", dead_letters::ALL, |db, ids, _, actor| {
                change::dead_letters::discard(db, ids, actor).boxed()
            }),
            Self::RetryHeld => one("held retry", held::WAITING_HEADS, |db, ids, _, actor| {
                change::held::make_due(db, ids, actor).boxed()
            }),
            Self::GiveUpHeld => one("held give-up", held::RETRYING_HEADS, |db, ids, _, actor| {
                change::held::give_up(db, ids, actor).boxed()
            }),
            Self::RetryOutbox => {
                one("outbox retry", events::STUCK, |db, ids, _, actor| change::events::retry(db, ids, actor).boxed())
            }
            Self::DiscardOutbox => one("outbox discard", events::STUCK, |db, ids, _, actor| {
                change::events::discard(db, ids, actor).boxed()
            }),
            Self::Replay => one("outbox replay", events::REPLAYABLE, |db, ids, _, actor| {
                change::events::replay(db, ids, actor).boxed()
            }),
            Self::AcknowledgeLosses => one("losses acknowledge", losses::UNACKNOWLEDGED, |db, ids, _, _| {
                change::losses::acknowledge(db, ids).boxed()
            }),
            Self::CancelScheduled => one("scheduled cancel", scheduled::ALL, |db, ids, selection, actor| {
                change::events::cancel(db, ids, selection, actor).boxed()
            }),
            Self::Forget => (
                "forget",
                vec![
                    (dead_letters::ALL, |db, ids, _, _| change::dead_letters::erase(db, ids).boxed()),
                    (events::SENT, |db, ids, _, _| change::events::erase(db, ids).boxed()),
                    (change::alerts::ALL, |db, ids, _, _| change::alerts::erase(db, ids).boxed()),
                    (history::ALL, |db, ids, _, _| history::erase(db, ids).boxed()),
                ],
            ),
        }
    }

    /// The rows to which it may do more harm than to others, and what a warning says of them.
    fn risk(self) -> Option<(Rows, &'static str)> {
        match self {
            Self::Redrive => Some((
                dead_letters::TOO_OLD,
                "the cause is too-old: the message may have taken effect long ago, and a redrive would repeat that effect",
            )),
            Self::MarkAgain => Some((
                dead_letters::TOO_OLD,
                "the cause is too-old: the message may have taken effect long ago, and its record would be marked FAIL",
            )),
            Self::RetryHeld => Some((
                held::AT_LAST_ATTEMPT,
                "this is the last attempt: if it fails, the message becomes a dead letter and its record is marked FAIL",
            )),
            _ => None,
        }
    }
}

/// The rows that a change is for. Making one changes nothing, so it is the dry run.
#[derive(Debug, Clone)]
#[must_use = "a plan changes nothing until it is applied"]
pub struct Plan {
    action: Action,
    selection: Selection,
    /// For each part of the action's definition.
    ids: Vec<Vec<i64>>,
    warning: Option<String>,
}

impl Plan {
    /// How many rows it is for.
    pub fn matched(&self) -> usize {
        self.ids.iter().map(Vec::len).sum()
    }

    /// What to tell an operator first, if the change may do harm to some of these rows.
    pub fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }
}

impl Operator {
    /// Finds the rows that `action` can change. Rows that come later are not part of the plan.
    pub async fn plan(&self, action: Action, selection: &Selection) -> Result<Plan> {
        let (mut database, mut ids) = (self.database(), Vec::new());
        let selection = &self.with_encoded_keys(selection).await?;
        check_forget(&mut database, action, selection).await?;
        for (rows, _) in action.definition(selection).1 {
            ids.push(rows.find(&mut database, selection, Order::OldestAfter(0), usize::MAX).await?);
        }
        let mut plan = Plan { action, selection: selection.clone(), ids, warning: None };
        if let Some((rows, risk)) = action.risk() {
            let planned: HashSet<_> = plan.ids.iter().flatten().collect();
            let at_risk = rows.find(&mut database, selection, Order::OldestAfter(0), usize::MAX).await?;
            let count = at_risk.iter().filter(|id| planned.contains(id)).count();
            plan.warning = (count > 0).then(|| format!("For {count} of {}, {risk}.", plan.matched()));
        }
        Ok(plan)
    }

    /// Makes the change in short transactions, records it under `actor`'s name, and returns how many
    /// rows it changed. A row that has moved on, or is being worked on, is left out.
    ///
    /// `progress` gets the size of each batch. After an error the batches so far stand.
    pub async fn apply(&self, plan: &Plan, actor: &str, mut progress: impl FnMut(usize) + Send) -> Result<usize> {
        let (name, mut database) = (plan.action.definition(&plan.selection).0, self.database());
        let mut recorder = Recorder::new(actor, name, plan.selection.to_string());
        check_forget(&mut database, plan.action, &plan.selection).await?;
        let mut changed = plan.apply_in_batches(&mut database, &mut recorder, &mut progress).await?;
        // A record that has moved on meanwhile, as by a redrive, has taken its payload along.
        if plan.action == Action::Forget {
            while let rest = self.plan(Action::Forget, &plan.selection).await?
                && rest.matched() > 0
            {
                changed += rest.apply_in_batches(&mut database, &mut recorder, &mut progress).await?;
            }
        }
        crate::outbox::wake::signal();
        Ok(changed)
    }
}

impl Plan {
    async fn apply_in_batches(
        &self,
        database: &mut Database,
        recorder: &mut Recorder,
        progress: &mut (impl FnMut(usize) + Send),
    ) -> Result<usize> {
        let (parts, mut changed) = (self.action.definition(&self.selection).1, 0);
        for (part, ids) in self.ids.iter().enumerate() {
            let change = parts[part].1;
            for batch in ids.chunks(BATCH_SIZE) {
                let apply = database.transact_durably(|db| {
                    Box::pin(async {
                        let changed = change(db, batch, &self.selection, recorder.actor()).await?;
                        recorder.add(db, changed).await.map(|()| changed)
                    })
                });
                changed += apply.await?;
                progress(batch.len());
            }
        }
        Ok(changed)
    }
}

/// Refuses to forget anything but one key with no scheduled, unsent or queued rows. Every other action passes.
async fn check_forget(database: &mut Database, action: Action, selection: &Selection) -> Result<()> {
    if action != Action::Forget {
        return Ok(());
    }
    let refuse = |why| Err(Error::new(ErrorKind::Refused, why));
    let Selection { key, is_key_typed, encoded_keys, .. } = selection.clone();
    if key.is_none() || *selection != (Selection { key, is_key_typed, encoded_keys, ..Selection::all() }) {
        return refuse("forgetting needs a key, and no other condition");
    }
    // In the order in which a message passes them, so that none is missed on its way.
    for (rows, refusal) in [
        (
            scheduled::ALL,
            "the key has scheduled events: wait until they are published, or run `oncebox scheduled cancel --key KEY`",
        ),
        (
            events::UNSENT,
            "the key has unsent rows: wait until they are published, or see `oncebox outbox list --state unsent --key KEY`",
        ),
        (held::QUEUED, "the key has queued messages: `oncebox trace KEY` says what they wait for"),
    ] {
        if !rows.find(database, selection, Order::OldestAfter(0), 1).await?.is_empty() {
            return refuse(refusal);
        }
    }
    Ok(())
}
