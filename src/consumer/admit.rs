//! Admits a record: runs its handler at once, or puts it in the queue.
//!
//! Invariant: when this returns `Some`, the message is durable in the database as DONE, QUEUED
//! or DEAD. Only then may its offset be committed, and the next record of its key be admitted.

use std::time::Duration;

use super::arrival::Arrival;
use super::attempt::{Mishap, Run, Suspicion};
use super::ownership::Ownership;
use super::route::Work;
use super::worker::{Then, Worker};
use crate::handler::message::Envelope;
use crate::retry::policy::{self, Setback};
use crate::retry::topics::Stage;
use crate::retry::{self, headers};
use crate::store::admission::{self, Applicant, Standing};
use crate::store::link::in_time;
use crate::store::queue::{self, Phase, Progress};
use crate::store::transaction::{Durability, roll_back};
use crate::store::{Session, horizon};
use crate::{Cause, Result};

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
                        .persist(&arrival.record.topic, &ownership.wanted, || self.queue_failed(arrival, &setback))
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
        // A retry or DLT record is usually queued already, and only says that its key is due.
        if arrival.stage != Stage::Source {
            self.queue_waiting(arrival).await?;
            return Ok(Then::Step);
        }
        if ownership.is_recovering(self).await? {
            if !self.queue_waiting(arrival).await? {
                return Ok(Then::Rest);
            }
            ownership.count_recovered();
            return Ok(Then::Step);
        }
        let record = &arrival.record;
        // An outside call needs the queue's lease: no transaction is open to keep rivals away.
        if let Work::Direct(effect) = self.first_attempt(arrival).await? {
            let _pass = self.gate.pass(suspicion.must_run_alone).await;
            let mut loan = self.lend().await?;
            let (db, applicant) = (loan.session(), self.applicant(arrival));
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
            }
        }
        // The key's head may just have left, so the key needs a step even if it was held.
        self.queue_waiting(arrival).await?;
        Ok(Then::StepHeld)
    }

    pub(super) async fn first_attempt(&self, Arrival { record, id, .. }: &Arrival) -> Result<Work<C>, Mishap> {
        let (consumer, dispatch) = (self.name.clone(), self.dispatch(record).await?);
        let envelope = Envelope { consumer, id: id.clone(), record: record.clone(), attempt: 1, redrive: false };
        self.bind(&dispatch, envelope).map_err(Mishap::Setback)
    }

    pub(super) fn applicant<'a>(&'a self, Arrival { record, id, key, .. }: &'a Arrival) -> Applicant<'a> {
        Applicant { identity: self.identity(record, id), key, enqueued_at: record.enqueued_at() }
    }

    /// Queues records of one line together. Returns `false` if their partition is no longer ours.
    pub(super) async fn queue_all(&self, arrivals: &[&Arrival], ownership: &Ownership) -> bool {
        let append_all = || {
            self.transact(Durability::Durable, |db| {
                Box::pin(async {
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
    async fn queue_waiting(&self, arrival: &Arrival) -> Result<bool> {
        self.transact(Durability::Durable, |db| Box::pin(self.append(db, arrival))).await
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

    async fn queue_failed(&self, arrival: &Arrival, setback: &Setback) -> Result<Then> {
        let Arrival { record, id, .. } = arrival;
        let (identity, mut progress) = (self.identity(record, id), Progress::default());
        let next = policy::after(setback, &mut progress, &self.settings.retry_delays);
        let destination = self.source(record)?.retry_topics.destination(next);
        let queued = self.transact(Durability::Durable, |db| {
            Box::pin(async {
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

fn failed(cause: Cause, error: String) -> Progress {
    Progress { phase: Phase::Fail, cause: Some(cause), error: Some(error), ..Progress::default() }
}
