//! Admits several records in one transaction.
//!
//! A batch charges nobody. A message that does not plainly succeed in it is set apart for
//! [`Worker::admit`], where a failure can only be its own, and the later ones of its line wait for it.

use std::time::Duration;

use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::assignments::Admission;
use super::attempt::{Fault, Run, abandon, commit};
use super::route::{Complaint, Effect, Work};
use super::worker::Worker;
use crate::Result;
use crate::store::Session;
use crate::store::admission::{self, Standing};
use crate::store::link::in_time;
use crate::store::transaction::roll_back;

/// How long one message may keep its neighbours waiting, in its handler or for its inbox row.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);
/// After this long a batch commits what it has, since others may be waiting for its locks.
pub(super) const LONGEST_RUN: Duration = Duration::from_secs(2);

/// The next admissions of one line.
pub(super) struct Share {
    pub admissions: Vec<Admission>,
    /// How many of them, from the first, are still in the batch. At its end, those are durable.
    pub kept: usize,
}

/// A share's index, and an admission's within it.
type Place = (usize, usize);

enum Ending {
    Committed,
    /// Some messages are out, and the rest can be tried again.
    Shrunk,
    /// Nothing says which message is at fault, if any.
    Failed,
}

impl Share {
    pub(super) fn new(admissions: Vec<Admission>) -> Self {
        Self { kept: admissions.len(), admissions }
    }

    fn set_apart(&mut self, index: usize) {
        self.admissions[index].is_set_apart = true;
        self.kept = self.kept.min(index);
    }
}

fn keep_before(shares: &mut [Share], (share, index): Place) {
    shares[share].kept = index;
    shares[share + 1..].iter_mut().for_each(|later| later.kept = 0);
}

impl<C: Send + 'static> Worker<C> {
    /// After `hurry`, it commits what it has.
    pub(super) async fn admit_together(&self, shares: &mut [Share], hurry: &CancellationToken) {
        loop {
            match self.try_together(shares, hurry).await {
                Ok(Ending::Committed) => return,
                Ok(Ending::Shrunk) => {}
                // Alone, each message waits out an outage.
                Ok(Ending::Failed) | Err(_) => break,
            }
        }
        for share in shares {
            (0..share.kept).for_each(|index| share.set_apart(index));
        }
    }

    async fn try_together(&self, shares: &mut [Share], hurry: &CancellationToken) -> Result<Ending> {
        let (places, effects): (Vec<_>, Vec<_>) = self.bind_all(shares).await?.into_iter().unzip();
        if places.is_empty() {
            return Ok(Ending::Committed);
        }
        let admissions = places.iter().map(|&(share, index)| &shares[share].admissions[index]);
        let (arrivals, applicants): (Vec<_>, Vec<_>) =
            admissions.map(|it| (&it.arrival, self.applicant(&it.arrival, &it.ownership))).unzip();
        let limit = self.settings.handler_timeout;
        let _pass = self.gate.pass(false).await;
        let mut loan = self.lend().await?;
        let Ok(standings) = timeout(PATIENCE, admission::admit_all(loan.session(), &applicants, limit)).await else {
            abandon(loan, Fault::Timeout).await;
            return Ok(Ending::Failed);
        };
        let standings = standings?;
        if standings.contains(&Standing::OtherServer) {
            return in_time(roll_back(loan.session())).await.map(|()| Ending::Failed);
        }
        if standings.contains(&Standing::Held) {
            in_time(roll_back(loan.session())).await?;
            let held = places.iter().zip(&standings).filter(|(_, standing)| **standing == Standing::Held);
            held.for_each(|(&(share, index), _)| shares[share].set_apart(index));
            return Ok(Ending::Shrunk);
        }

        let (began, mut end) = (Instant::now(), places.len());
        for (at, effect) in effects.into_iter().enumerate().filter(|(at, _)| standings[*at] == Standing::Free) {
            if began.elapsed() > LONGEST_RUN || hurry.is_cancelled() {
                end = end.min(at);
                in_time(admission::withdraw(loan.session(), applicants[at].identity)).await?;
                continue;
            }
            let run = Run::new(applicants[at].identity, &arrivals[at].record, &self.abort);
            if let Err(fault) = self.run_effect(&run, &mut *loan, effect, limit.min(PATIENCE)).await {
                abandon(loan, fault).await;
                // Only the handlers that have just succeeded run again here, so none runs over and over.
                let (share, index) = places[at];
                shares[share].set_apart(index);
                keep_before(shares, places[at]);
                return Ok(Ending::Shrunk);
            }
            // The next handler's writes would commit by themselves. The commit below refuses this.
            if <dyn Session>::transaction_depth(loan.session()) != Some(1) {
                break;
            }
        }
        if let Err(fault) = commit(&mut *loan).await {
            if let Fault::Complaint(Complaint { error, .. }) = abandon(loan, fault).await {
                let ids: Vec<_> = arrivals.iter().map(|arrival| &arrival.id).collect();
                tracing::warn!(?ids, "a batch did not commit, and its messages run again alone: {error}");
            }
            return Ok(Ending::Failed);
        }
        for (arrival, standing) in arrivals.into_iter().zip(standings).take(end) {
            match standing {
                Standing::Duplicate => self.note_duplicate(arrival),
                _ => self.measure(&arrival.record.topic, |meters| meters.handled.increment(1)),
            }
        }
        if let Some(&first_left) = places.get(end) {
            keep_before(shares, first_left);
        }
        Ok(Ending::Committed)
    }

    /// Decodes the messages that are kept, and sets apart those that need more than a handler.
    async fn bind_all(&self, shares: &mut [Share]) -> Result<Vec<(Place, Effect<C>)>> {
        let mut bound = Vec::new();
        for (number, share) in shares.iter_mut().enumerate() {
            for index in 0..share.kept {
                let Admission { arrival, ownership, .. } = &share.admissions[index];
                let is_plain = !ownership.wanted.is_cancelled() && !ownership.is_recovering(self).await?;
                if is_plain && let Ok(Some(Work::Direct(effect))) = self.first_attempt(arrival).await {
                    bound.push(((number, index), effect));
                } else {
                    (index..share.kept).for_each(|index| share.set_apart(index));
                    break;
                }
            }
        }
        Ok(bound)
    }
}
