//! Admits a record: runs its handler at once, or puts it in the queue.
//!
//! Invariant: when this returns `Some`, the message is durable in the database as DONE, QUEUED
//! or DEAD. Only then may its offset be committed, and the next record of its key be admitted.

use std::time::Duration;

use super::arrival::Arrival;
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
use crate::store::queue::{self, Phase, Progress};
use crate::store::transaction::{Durability, roll_back};
use crate::store::{Session, horizon, positions};
use crate::text::pattern;
use crate::{AlertKind, Cause, Result};

#[derive(PartialEq, Eq)]
enum Appended {
    AsAsked,
    TooOld,
    Duplicate,
}

impl<C: Send + 'static> Worker<C> {
    /// `None` means that the partition is no longer ours.
    pub(super) async fn admit(&self, arrival: &Arrival, ownership: &Ownership) -> Option<Then> {
        let (mut suspicion, mut wait) = (Suspicion::default(), self.waits.begin_on(&arrival.record.topic));
        while !ownership.wanted.is_cancelled() {
            match self.admit_once(arrival, ownership, &mut suspicion).await {
                Ok(then) => return Some(then),
                Err(Mishap::Setback(setback)) => {
                    wait.end();
                    return self
                        .persist(&arrival.record.topic, &ownership.wanted, || {
                            self.queue_failed(arrival, ownership, &setback)
                        })
                        .await;
                }
                Err(Mishap::Outage(outage)) => drop(self.wait_out(&outage, &mut wait, &ownership.wanted).await),
            }
        }
        None
    }

    async fn admit_once(
        &self,
        arrival: &Arrival,
        ownership: &Ownership,
        suspicion: &mut Suspicion,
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
            if !self.queue_waiting(arrival, ownership).await? {
                return Ok(Then::Rest);
            }
            ownership.count_recovered();
            return Ok(Then::Step);
        }
        let record = &arrival.record;
        // An outside call needs the queue's lease: no transaction is open to keep rivals away.
        if let Some(Work::Direct(effect)) = self.first_attempt(arrival).await? {
            let _pass = self.gate.pass(suspicion.must_run_alone).await;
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
                    self.apply(&Run::new(applicant.identity, record), loan, effect, suspicion).await?;
                    self.measure(&record.topic, |meters| meters.handled.increment(1));
                    return Ok(Then::Rest);
                }
                Standing::Duplicate => {
                    self.note_duplicate(arrival);
                    return Ok(Then::Rest);
                }
                Standing::Held => {}
                Standing::OtherServer => return Err(ownership.lose_server().into()),
            }
        }
        // The key's head may just have left, so the key needs a step even if it was held.
        self.queue_waiting(arrival, ownership).await?;
        Ok(Then::StepHeld)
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
        Arrival { record, id, key, .. }: &'a Arrival,
        ownership: &Ownership,
    ) -> Applicant<'a> {
        Applicant {
            identity: self.identity(record, id),
            key,
            enqueued_at: record.enqueued_at(),
            server: ownership.server,
        }
    }

    /// Queues records of one line together. Returns `false` if their partition is no longer ours.
    pub(super) async fn queue_all(&self, arrivals: &[&Arrival], ownership: &Ownership) -> bool {
        let append_all = || {
            self.transact(Durability::Durable, |db| {
                Box::pin(async {
                    check_server(db, ownership).await?;
                    for arrival in arrivals {
                        self.append(db, arrival).await?;
                    }
                    Ok(())
                })
            })
        };
        !ownership.wanted.is_cancelled()
            && self.persist(&ownership.partition.topic, &ownership.wanted, append_all).await.is_some()
    }

    /// Queues a message that has not run here. Returns `false` for a duplicate.
    async fn queue_waiting(&self, arrival: &Arrival, ownership: &Ownership) -> Result<bool> {
        let appending = self.transact(Durability::Durable, |db| {
            Box::pin(async {
                check_server(db, ownership).await?;
                self.append(db, arrival).await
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
        self.append(db, arrival).await.map(drop)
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

    async fn append(&self, db: &mut dyn Session, arrival: &Arrival) -> Result<bool> {
        let progress = if arrival.stage == Stage::Dead {
            let error = headers::last_error(&arrival.record);
            failed(Cause::Foreign, error.unwrap_or_else(|| "another program wrote this record to the DLT".to_owned()))
        } else {
            Progress::default()
        };
        let appended = self.append_as(db, arrival, &progress, Duration::ZERO).await?;
        if appended == Appended::Duplicate {
            self.note_duplicate(arrival);
        }
        Ok(appended != Appended::Duplicate)
    }

    async fn append_as(
        &self,
        db: &mut dyn Session,
        arrival: &Arrival,
        progress: &Progress,
        wait: Duration,
    ) -> Result<Appended> {
        let Arrival { record, id, key, .. } = arrival;
        let identity = self.identity(record, id);
        if !queue::reserve(db, identity).await? {
            Ok(Appended::Duplicate)
        } else if horizon::hides(db, identity, record.enqueued_at()).await? {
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
                let is_queued = self.append_as(db, arrival, &progress, next.wait()).await? == Appended::AsAsked;
                if let Some(topic) = destination.filter(|_| is_queued) {
                    retry::forward(db, identity, record, &progress, topic, next.wait()).await?;
                }
                Ok(is_queued)
            })
        });
        if queued.await? {
            self.announce(identity, setback, next);
        }
        Ok(Then::Rest)
    }
}

async fn check_server(db: &mut dyn Session, ownership: &Ownership) -> Result<()> {
    if positions::server(db).await? == ownership.server { Ok(()) } else { Err(ownership.lose_server()) }
}

fn failed(cause: Cause, error: String) -> Progress {
    Progress { phase: Phase::Fail, cause: Some(cause), error: Some(error), ..Progress::default() }
}
