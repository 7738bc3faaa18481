//! Admits a record: runs its handler at once, or puts it in the queue.
//!
//! Invariant: when this returns `Some`, the message is durable in the database as DONE, QUEUED
//! or DEAD. Only then may its offset be committed, and the next record of its key be admitted.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::arrival::Arrival;
use super::assignments::Admission;
use super::attempt::{Mishap, Run, Suspicion};
use super::dispatch::Dispatched;
use super::ownership::Ownership;
use super::route::Work;
use super::worker::{Then, Worker};
use crate::handler::message::Envelope;
use crate::retry::policy::{self, Setback};
use crate::retry::topics::Stage;
use crate::retry::{self, headers};
use crate::store::admission::{self, Applicant, Standing};
use crate::store::alerts::{self, NewAlert};
use crate::store::inbox::Identity;
use crate::store::link::in_time;
use crate::store::queue::{self, KeyId, Phase, Progress};
use crate::store::transaction::{Durability, roll_back};
use crate::store::{Session, bursts, horizon, positions};
use crate::text::pattern;
use crate::{AlertKind, Cause, Result};

#[derive(PartialEq, Eq)]
enum Appended {
    AsAsked,
    TooOld,
    Duplicate,
}

impl<C: Send + 'static> Worker<C> {
    /// `None` means that the partition is no longer ours. An error is an outage, after which it must be called again.
    pub(super) async fn admit(
        &self,
        Admission { arrival, ownership, .. }: &Admission,
        suspicion: &mut Suspicion,
        cancel: &CancellationToken,
    ) -> Result<Option<Then>> {
        if ownership.wanted.is_cancelled() {
            return Ok(None);
        }
        match self.admit_once(arrival, ownership, suspicion, cancel).await {
            Ok(then) => Ok(Some(then)),
            Err(Mishap::Setback(setback)) => {
                let queue = || self.queue_failed(arrival, ownership, &setback);
                Ok(self.persist(&arrival.record.topic, &ownership.wanted, queue).await)
            }
            Err(Mishap::Outage(_)) if ownership.wanted.is_cancelled() => Ok(None),
            Err(Mishap::Outage(outage)) => Err(outage),
        }
    }

    async fn admit_once(
        &self,
        arrival: &Arrival,
        ownership: &Ownership,
        suspicion: &mut Suspicion,
        cancel: &CancellationToken,
    ) -> Result<Then, Mishap> {
        if let Some(why) = &arrival.unreadable {
            self.bury_unreadable(arrival, why).await?;
            return Ok(Then::Rest);
        }
        // A retry or DLT record is usually queued already, and only says that its key is due.
        if arrival.stage != Stage::Source {
            self.transact(Durability::Durable, |db| Box::pin(self.append_copy(db, arrival))).await?;
            return Ok(Then::Step);
        }
        if ownership.is_recovering(self).await? {
            if !self.queue_waiting(arrival, &arrival.key, ownership).await? {
                return Ok(Then::Rest);
            }
            ownership.count_recovered();
            return Ok(Then::Step);
        }
        let record = &arrival.record;
        // An outside call needs the queue's lease: no transaction is open to keep rivals away.
        if let Some(Work::Direct(effect)) = self.first_attempt(arrival).await? {
            let pass = self.gate.pass(suspicion.must_run_alone).await;
            let mut loan = self.lend().await?;
            let (db, applicant) = (loan.session(), self.applicant(arrival, ownership));
            let standing = in_time(async {
                let standing = admission::admit(db, applicant, self.settings.handler_timeout).await?;
                if standing != Standing::Free {
                    roll_back(db).await?;
                }
                Ok(standing)
            });
            match standing.await? {
                Standing::Free => {
                    self.apply(&Run::new(applicant.identity, record, cancel), loan, effect, suspicion).await?;
                    self.measure(&record.topic, |meters| meters.handled.increment(1));
                    return Ok(Then::Rest);
                }
                Standing::Duplicate => {
                    self.note_duplicate(arrival);
                    return Ok(Then::Rest);
                }
                // The key's head may just have left, so the key needs a step even though it was held.
                Standing::Held => {
                    drop((loan, pass));
                    self.queue_waiting(arrival, &arrival.line, ownership).await?;
                    return Ok(Then::StepHeld);
                }
                Standing::OtherServer => return Err(ownership.lose_server().into()),
            }
        }
        self.queue_waiting(arrival, &arrival.key, ownership).await?;
        Ok(if arrival.key == arrival.line { Then::StepHeld } else { Then::Step })
    }

    /// `None` means that the message must wait in the queue for its schema.
    pub(super) async fn first_attempt(&self, Arrival { record, id, .. }: &Arrival) -> Result<Option<Work<C>>, Mishap> {
        let Dispatched::Now(dispatch) = self.dispatch(record).await? else { return Ok(None) };
        let envelope = Envelope {
            consumer: self.name.clone(),
            id: id.clone(),
            record: record.clone(),
            attempt: 1,
            redrive: false,
        };
        self.bind(&dispatch, envelope).map(Some).map_err(Mishap::Setback)
    }

    pub(super) fn applicant<'a>(
        &'a self,
        Arrival { record, id, line, .. }: &'a Arrival,
        ownership: &Ownership,
    ) -> Applicant<'a> {
        Applicant {
            identity: self.identity(record, id),
            key: line,
            enqueued_at: record.enqueued_at(),
            server: ownership.server,
        }
    }

    /// Queues records of one line together. Returns `false` if their partition is no longer ours.
    pub(super) async fn queue_all(&self, admissions: &[Admission]) -> bool {
        let [Admission { ownership, .. }, ..] = admissions else { return true };
        let append_all = || {
            self.transact(Durability::Durable, |db| {
                Box::pin(async {
                    check_server(db, ownership).await?;
                    self.append_all(db, admissions.iter().map(|admission| &admission.arrival).collect()).await
                })
            })
        };
        !ownership.wanted.is_cancelled()
            && self.persist(&ownership.partition.topic, &ownership.wanted, append_all).await.is_some()
    }

    async fn append_all(&self, db: &mut dyn Session, mut arrivals: Vec<&Arrival>) -> Result<()> {
        let mut new: BTreeSet<_> = arrivals.iter().map(|it| self.identity(&it.record, &it.id)).collect();
        bursts::reserve(db, &mut new).await?;
        let duplicates = arrivals.extract_if(.., |it| !new.remove(&self.identity(&it.record, &it.id)));
        duplicates.for_each(|arrival| self.note_duplicate(arrival));
        let oldest = arrivals.iter().filter_map(|arrival| arrival.record.enqueued_at()).min();
        let Some(Arrival { record, id, line, .. }) = arrivals.first() else { return Ok(()) };
        let are_small = arrivals.iter().all(|arrival| arrival.record.size() <= bursts::LARGEST_RECORD);
        if are_small && !horizon::hides(db, self.identity(record, id), oldest).await? {
            let messages: Vec<_> = arrivals.iter().map(|arrival| (&*arrival.id, &*arrival.record)).collect();
            return bursts::append(db, &self.name, line, &messages).await;
        }
        for arrival in &arrivals {
            self.append_reserved(db, arrival, line, &Progress::default(), Duration::ZERO).await?;
        }
        Ok(())
    }

    /// Queues a message that has not run here. Returns `false` for a duplicate.
    async fn queue_waiting(&self, arrival: &Arrival, key: &KeyId, ownership: &Ownership) -> Result<bool> {
        let appending = self.transact(Durability::Durable, |db| {
            Box::pin(async {
                check_server(db, ownership).await?;
                self.append(db, arrival, key).await
            })
        });
        appending.await
    }

    /// A retry or DLT record of ours may tell of a failure that the database has lost. It must not
    /// overtake its original, which comes again unless the stored position is past it.
    async fn append_copy(&self, db: &mut dyn Session, arrival @ Arrival { record, .. }: &Arrival) -> Result<()> {
        if headers::is_ours(record)
            && positions::offset(db, &self.name, &record.topic, record.partition).await? <= record.offset
        {
            return Ok(());
        }
        self.append(db, arrival, &arrival.key).await.map(drop)
    }

    async fn bury_unreadable(&self, Arrival { record, id, .. }: &Arrival, why: &str) -> Result<()> {
        let identity @ Identity { consumer, topic, message_id } = self.identity(record, id);
        let burying = self.transact(Durability::Durable, |db| {
            Box::pin(async move {
                let row_id =
                    queue::bury_unreadable(db, identity, record, (why, &pattern(why)), "the event cannot be read")
                        .await?;
                if row_id.is_some() {
                    let (kind, consumer, message_id) =
                        (AlertKind::UnmarkedDeadLetter.name(), Some(consumer), Some(message_id));
                    alerts::raise(db, NewAlert { kind, consumer, topic, message_id, key: None, row_id, detail: why })
                        .await?;
                }
                Ok(row_id.is_some())
            })
        });
        if burying.await? {
            self.measure(topic, |meters| meters.dead.increment(1));
        }
        Ok(())
    }

    async fn append(&self, db: &mut dyn Session, arrival: &Arrival, key: &KeyId) -> Result<bool> {
        let progress = if arrival.stage == Stage::Dead {
            let error = headers::last_error(&arrival.record);
            failed(Cause::Foreign, error.unwrap_or_else(|| "another program wrote this record to the DLT".to_owned()))
        } else {
            Progress::default()
        };
        let appended = self.append_as(db, arrival, key, &progress, Duration::ZERO).await?;
        if appended == Appended::Duplicate {
            self.note_duplicate(arrival);
        }
        Ok(appended != Appended::Duplicate)
    }

    async fn append_as(
        &self,
        db: &mut dyn Session,
        arrival: &Arrival,
        key: &KeyId,
        progress: &Progress,
        wait: Duration,
    ) -> Result<Appended> {
        match queue::reserve(db, self.identity(&arrival.record, &arrival.id)).await? {
            true => self.append_reserved(db, arrival, key, progress, wait).await,
            false => Ok(Appended::Duplicate),
        }
    }

    async fn append_reserved(
        &self,
        db: &mut dyn Session,
        Arrival { record, id, .. }: &Arrival,
        key: &KeyId,
        progress: &Progress,
        wait: Duration,
    ) -> Result<Appended> {
        let identity = self.identity(record, id);
        if horizon::hides(db, identity, record.enqueued_at()).await? {
            let too_old = failed(Cause::TooOld, horizon::EXPLANATION.to_owned());
            queue::append(db, identity, key, record, &too_old, Duration::ZERO).await.map(|()| Appended::TooOld)
        } else {
            queue::append(db, identity, key, record, progress, wait).await.map(|()| Appended::AsAsked)
        }
    }

    /// A retry or DLT record is expected to be known.
    pub(super) fn note_duplicate(&self, Arrival { record, id, stage, .. }: &Arrival) {
        if *stage == Stage::Source {
            tracing::debug!(topic = record.topic, id, "dropped a duplicate");
            self.measure(&record.topic, |meters| meters.duplicate.increment(1));
        }
    }

    async fn queue_failed(&self, arrival: &Arrival, ownership: &Ownership, setback: &Setback) -> Result<Then> {
        let Arrival { record, id, .. } = arrival;
        let (identity, mut progress) = (self.identity(record, id), Progress::default());
        let next = policy::after(setback, &mut progress, &self.settings.retry_delays);
        let destination = self.source(record)?.retry_topics.destination(next);
        let queued = self.transact(Durability::Durable, |db| {
            Box::pin(async {
                check_server(db, ownership).await?;
                let is_queued =
                    self.append_as(db, arrival, &arrival.key, &progress, next.wait()).await? == Appended::AsAsked;
                if let Some(topic) = destination.filter(|_| is_queued) {
                    retry::forward(db, identity, record, &progress, topic, next.wait()).await?;
                }
                Ok(is_queued)
            })
        });
        if queued.await? {
            self.announce(identity, setback, next);
        }
        Ok(Then::after(setback, next))
    }
}

async fn check_server(db: &mut dyn Session, ownership: &Ownership) -> Result<()> {
    if positions::server(db).await? == ownership.server { Ok(()) } else { Err(ownership.lose_server()) }
}

fn failed(cause: Cause, error: String) -> Progress {
    Progress { phase: Phase::Fail, cause: Some(cause), error: Some(error), ..Progress::default() }
}
