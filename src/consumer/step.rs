//! Steps a key: runs the oldest of its queued messages, if that is due.
//!
//! The take commits before anything of the user's runs, so a crash leaves its token behind.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::arrival::key_of_one;
use super::attempt::{Mishap, Run, Suspicion};
use super::dispatch::{Dispatch, Dispatched};
use super::jobs::Memory;
use super::route::{Effect, Marking, Work};
use super::worker::{Then, Worker};
use crate::handler::message::Envelope;
use crate::retry;
use crate::retry::policy::{self, Next, Setback};
use crate::settings::HoldKeys;
use crate::store::Session;
use crate::store::alerts::{self, NewAlert};
use crate::store::inbox::Identity;
use crate::store::link::{self, in_time, transact};
use crate::store::pool::Loan;
use crate::store::queue::{self, Burial, Head, KeyId, Phase, Progress, Queued, Take};
use crate::store::runs::{self, Claim, Claimed};
use crate::store::transaction::{Durability, begin, hand_over, roll_back};
use crate::text::pattern;
use crate::{AlertKind, Cause, DeadLetter, Record, Result};

/// How long a take lasts beyond an outside call. While the handler runs, its transaction's lock on
/// the row keeps rivals away, so a dead process holds up the key for no longer than this.
const TAKE_LEASE: Duration = Duration::from_secs(15);
const TAKE_MARGIN: Duration = Duration::from_secs(5);

/// A head that this process has the right to run.
struct Taken<'a> {
    key: &'a KeyId,
    take: Take<'a>,
    identity: Identity<'a>,
    record: &'a Arc<Record>,
    redrive: bool,
    progress: Progress,
}

impl<C: Send + 'static> Worker<C> {
    /// An error is an outage, after which it must be called again.
    pub(super) async fn step(&self, key: &KeyId, memory: &mut Memory) -> Result<Then> {
        // A message that an earlier run has left in doubt goes by itself.
        let (began, longest_run) =
            (Instant::now(), if memory.suspicion == Suspicion::default() { memory.run_length.0 } else { 1 });
        let looking = self.transact(Durability::Repeatable, |db| {
            Box::pin(async {
                let head = queue::head(db, key).await?;
                let is_for_run =
                    |record| self.source(record).is_ok_and(|source| source.routes().any(|route| !route.calls_out));
                match &head {
                    Head::Due { message, is_untried: true, .. } if is_for_run(&message.record) => {
                        Ok((runs::claim(db, key, longest_run, self.take_lease()).await?, head))
                    }
                    _ => Ok((Claimed::Nothing, head)),
                }
            })
        });
        let (message, has_crashed) = match looking.await? {
            (_, Head::Nothing) => return Ok(Then::Rest),
            (Claimed::ByRival(wait), _) | (_, Head::DueIn(wait)) => return Ok(Then::StepIn(wait)),
            (claimed, Head::Due { message, has_crashed, .. }) => {
                if let Claimed::Run(claim) = claimed
                    && let Some(then) = self.drain(&claim, memory).await?
                {
                    return Ok(then);
                }
                (message, has_crashed)
            }
        };
        let then = self.take_and_run(key, message, has_crashed, &mut memory.suspicion).await?;
        if longest_run == 1 {
            memory.run_length.note(1, began.elapsed());
        }
        Ok(then)
    }

    /// If keys are not held, a message that was queued in its line with a burst moves to this key before it waits.
    fn key_apart(&self, key: &KeyId, Identity { consumer, topic, message_id }: Identity<'_>) -> Option<KeyId> {
        (self.settings.hold_keys == HoldKeys::Never)
            .then(|| key_of_one(consumer, topic, message_id))
            .filter(|own| own != key)
    }

    fn take_lease(&self) -> Duration {
        TAKE_LEASE.min(self.settings.handler_timeout + TAKE_MARGIN)
    }

    async fn take_and_run(
        &self,
        key: &KeyId,
        message: Queued,
        has_crashed: bool,
        suspicion: &mut Suspicion,
    ) -> Result<Then> {
        if self.stop.is_cancelled() {
            return Ok(Then::Rest);
        }
        let (Queued { seq, redrive, message_id, record }, token) = (message, uuid::Uuid::now_v7().to_string());
        let take = Take { seq, token: &token };
        let dispatch = match self.dispatch(&record).await? {
            Dispatched::Now(dispatch) => dispatch,
            Dispatched::Later(wait, _) => {
                let Some(own_key) = self.key_apart(key, self.identity(&record, &message_id)) else {
                    return Ok(Then::StepIn(wait));
                };
                self.transact(Durability::Repeatable, |db| Box::pin(queue::move_to(db, seq, &own_key))).await?;
                return Ok(Then::Step);
            }
        };
        let expires_in = self.settings.handler_timeout * dispatch.route.calls_out.into() + self.take_lease();

        let pass = self.gate.pass(has_crashed || suspicion.must_run_alone).await;
        let mut loan = self.lend().await?;
        let taking = transact(loan.session(), Durability::Repeatable, |db| Box::pin(queue::take(db, take, expires_in)));
        let progress = match taking.await {
            Ok(Some(progress)) => progress,
            // A rival has it, and goes on with the key.
            Ok(None) => return Ok(Then::Rest),
            Err(outage) => {
                drop((loan, pass));
                // The take may have committed with its answer lost.
                self.release(&record.topic, take).await;
                return Err(outage);
            }
        };
        let taken =
            Taken { key, take, identity: self.identity(&record, &message_id), record: &record, redrive, progress };
        let ran = self.run_taken(loan, &taken, &dispatch, suspicion).await;
        drop(pass);
        match ran {
            Ok(()) => Ok(Then::Step),
            Err(Mishap::Setback(setback)) => Ok(self
                .persist(&record.topic, &self.abort, || self.reschedule(&taken, &setback))
                .await
                .unwrap_or(Then::Rest)),
            Err(Mishap::Outage(outage)) => {
                self.release(&record.topic, take).await;
                Err(outage)
            }
        }
    }

    /// For a message of a run, which has failed with no take of its own.
    pub(super) async fn count_failure(&self, claim: &Claim, message: &Queued, setback: &Setback) -> Then {
        let Queued { seq, redrive, ref message_id, ref record } = *message;
        let (take, identity) = (claim.take_of(seq), self.identity(record, message_id));
        let count = || async {
            let taking = self
                .transact(Durability::Repeatable, |db| Box::pin(runs::take_failed(db, claim, seq, self.take_lease())));
            let Some(progress) = taking.await? else { return Ok(Then::Rest) };
            // The failure is counted already, by a commit whose answer was lost or by a rival.
            if progress != Progress::default() {
                self.release(&record.topic, take).await;
                return Ok(Then::Step);
            }
            self.reschedule(&Taken { key: &claim.key, take, identity, record, redrive, progress }, setback).await
        };
        self.persist(&record.topic, &self.abort, count).await.unwrap_or(Then::Rest)
    }

    pub(super) async fn release(&self, topic: &str, take: Take<'_>) {
        let release = || self.transact(Durability::Repeatable, |db| Box::pin(queue::release(db, take)));
        self.persist(topic, &self.abort, release).await;
    }

    async fn run_taken(
        &self,
        loan: Box<dyn Loan<C>>,
        taken: &Taken<'_>,
        dispatch: &Dispatch<'_, C>,
        suspicion: &mut Suspicion,
    ) -> Result<(), Mishap> {
        let Taken { take, identity, record, redrive, ref progress, .. } = *taken;
        policy::may_run(progress, self.settings.max_crashes).map_err(Mishap::Setback)?;
        let run = Run::new(identity, record, &self.abort);
        let (id, record) = (identity.message_id.to_owned(), record.clone());
        if progress.phase == Phase::Run {
            let envelope =
                Envelope { consumer: self.name.clone(), id, record, attempt: progress.attempts + 1, redrive };
            let effect = match self.bind(dispatch, envelope).map_err(Mishap::Setback)? {
                Work::Direct(effect) => effect,
                Work::AfterCall(call) => self.call(&run, call).await?,
            };
            if self.conclude(&run, loan, |db| Box::pin(queue::finish(db, identity, take)), effect, suspicion).await? {
                self.measure(identity.topic, |meters| meters.handled.increment(1));
            }
            return Ok(());
        }
        let (cause, error) = progress.last_failure();
        let unmarked = |why: &str| Mishap::Setback(Setback::Final { cause: Cause::Other, error: why.to_owned() });
        if cause == Cause::TooOld && !redrive {
            return Err(unmarked("its business record may be a success"));
        }
        let marking =
            dispatch.route.marking.as_ref().ok_or_else(|| unmarked("there is no DLT handler for this event type"))?;
        let letter =
            DeadLetter { event: None, id, record, cause, error: error.to_owned(), attempts: progress.attempts };
        let Marking { effect, is_readable } = marking(dispatch.writer.as_deref(), letter);
        let mark_error = (!is_readable).then_some("the event cannot be read");
        if self.conclude(&run, loan, |db| Box::pin(self.bury(db, taken, mark_error)), effect, suspicion).await? {
            self.measure(identity.topic, |meters| meters.dead.increment(1));
        }
        Ok(())
    }

    /// Commits our `books` and the user's `effect` together. Returns `false` if `books` finds the take lost.
    async fn conclude<'a>(
        &self,
        run: &Run<'_>,
        mut loan: Box<dyn Loan<C>>,
        books: impl link::Work<'a, bool>,
        effect: Effect<C>,
        suspicion: &mut Suspicion,
    ) -> Result<bool, Mishap> {
        let db = loan.session();
        let still_ours = in_time(async {
            begin(db, Durability::Durable).await?;
            let still_ours = books(db).await?;
            match still_ours {
                true => hand_over(db, self.settings.handler_timeout).await?,
                false => roll_back(db).await?,
            }
            Ok(still_ours)
        });
        if still_ours.await? { self.apply(run, loan, effect, suspicion).await.map(|()| true) } else { Ok(false) }
    }

    /// Stores the dead letter and its alert. Returns `false` if the take is lost.
    async fn bury(&self, db: &mut dyn Session, taken: &Taken<'_>, mark_error: Option<&str>) -> Result<bool> {
        let Taken { take, identity, record, ref progress, .. } = *taken;
        let keep_key_held = self.settings.hold_keys == HoldKeys::AfterDeadLetter;
        let (cause, error) = progress.last_failure();
        let burial = Burial { mark_error, pattern: &pattern(error), keep_key_held };
        let row_id @ Some(_) = queue::bury(db, identity, take, burial).await? else { return Ok(false) };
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

    async fn reschedule(&self, taken: &Taken<'_>, setback: &Setback) -> Result<Then> {
        let Taken { key, take, identity, record, .. } = *taken;
        let own_key = self.key_apart(key, identity);
        let mut progress = taken.progress.clone();
        let next = policy::after(setback, &mut progress, &self.settings.retry_delays);
        let destination = self.source(record)?.retry_topics.destination(next);
        let still_ours = self.transact(Durability::Durable, |db| {
            Box::pin(async {
                if next == Next::GiveUp {
                    return self.bury(db, taken, Some(setback.error())).await;
                }
                let still_ours = queue::reschedule(db, take, &progress, next.wait()).await?;
                if let Some(own_key) = own_key.filter(|_| still_ours) {
                    queue::move_to(db, take.seq, &own_key).await?;
                }
                if let Some(topic) = destination.filter(|_| still_ours) {
                    retry::forward(db, identity, record, &progress, topic, next.wait()).await?;
                }
                Ok(still_ours)
            })
        });
        if still_ours.await? {
            self.announce(identity, setback, next);
        }
        Ok(if destination.is_some() && own_key.is_none() { Then::after(setback, next) } else { Then::Step })
    }
}
