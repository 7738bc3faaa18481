//! Drains a key's queue at the speed of new records, for as long as its messages have never failed.
//!
//! Such messages are claimed as one [run](crate::store::runs), with no take for each. The first that
//! does anything but succeed ends the run, and takes the ordinary way from there.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::attempt::{Fault, Mishap, Run, Suspicion, abandon, commit};
use super::batch::{LONGEST_RUN, PATIENCE};
use super::dispatch::Dispatched;
use super::jobs::Memory;
use super::route::{Effect, Work};
use super::worker::{Then, Worker};
use crate::Result;
use crate::handler::message::Envelope;
use crate::store::Session;
use crate::store::link::in_time;
use crate::store::queue::Queued;
use crate::store::runs::{self, Claim};

/// After this long a key gives its worker to whoever is next.
const TIME_SLICE: Duration = Duration::from_millis(200);

/// How many messages to claim, so that they take about one time slice. With 1 there is no run.
#[derive(Clone, Copy)]
pub(super) struct RunLength(pub usize);

impl Default for RunLength {
    fn default() -> Self {
        Self(8)
    }
}

impl RunLength {
    pub(super) fn note(&mut self, finished: usize, took: Duration) {
        let fitting = TIME_SLICE.as_secs_f64() * finished as f64 / took.as_secs_f64();
        self.0 = (fitting as usize).min(self.0 * 4).clamp(1, runs::LONGEST);
    }
}

/// How one transaction of a run has ended.
enum Ending {
    Committed(usize),
    /// These many from its start may be tried together again. The next must go alone.
    FailedAt(usize),
    /// Nothing says which of these many is at fault, if any.
    Failed(usize),
    /// The next message is not for a run.
    Stop,
    Then(Then),
}

impl<C: Send + 'static> Worker<C> {
    /// `None` means that not even the first message could go this way.
    pub(super) async fn drain(&self, claim: &Claim, memory: &mut Memory) -> Result<Option<Then>> {
        let (began, mut finished) = (Instant::now(), 0);
        let then = self.run_claimed(claim, &mut finished, &mut memory.suspicion).await;
        memory.run_length.note(finished, began.elapsed());
        // The key has moved, so an outage now is a new one.
        memory.wait.take_if(|_| finished > 0);
        if let Some(Queued { seq, record, .. }) = claim.messages.last().filter(|_| finished < claim.messages.len()) {
            self.release(&record.topic, claim.take_of(*seq)).await;
        }
        Ok(then?.or((finished > 0).then_some(Then::Step)))
    }

    async fn run_claimed(
        &self,
        claim: &Claim,
        finished: &mut usize,
        suspicion: &mut Suspicion,
    ) -> Result<Option<Then>> {
        // Those in this range go one at a time.
        let (began, mut alone) = (Instant::now(), 0..0_usize);
        while *finished < claim.messages.len() && !self.stop.is_cancelled() {
            // A failure is followed up first, or the next run would meet it again.
            if began.elapsed() > 2 * TIME_SLICE && *finished > alone.start {
                break;
            }
            let most = match alone.start.checked_sub(*finished) {
                Some(before @ 1..) => before,
                _ if alone.contains(finished) => 1,
                _ => self.settings.batch_size as usize,
            };
            let rest = &claim.messages[*finished..];
            match self.run_together(claim, &rest[..most.min(rest.len())], suspicion).await? {
                Ending::Committed(count) => *finished += count,
                Ending::FailedAt(at) => alone = *finished + at..*finished + at + 1,
                Ending::Failed(count) => alone = *finished..*finished + count,
                Ending::Stop => break,
                Ending::Then(then) => return Ok(Some(then)),
            }
        }
        Ok(None)
    }

    async fn run_together(&self, claim: &Claim, messages: &[Queued], suspicion: &mut Suspicion) -> Result<Ending> {
        let mut effects = self.bind_queued(messages).await?;
        let messages @ [first, ..] = &messages[..effects.len()] else { return Ok(Ending::Stop) };
        let (topic, limit) = (&first.record.topic, self.settings.handler_timeout);
        let pass = self.gate.pass(false).await;
        let mut loan = self.lend().await?;
        if !in_time(runs::finish(loan.session(), &self.name, claim, messages, limit)).await? {
            // A rival or an operator has changed one, or the database has gone back.
            return Ok(Ending::Then(Then::Step));
        }
        let run_of = |message| self.run_of(message);
        if let Some(effect) = effects.pop_if(|_| messages.len() == 1) {
            let applied = self.apply(&run_of(first), loan, effect, suspicion).await;
            drop(pass);
            match applied {
                Ok(()) => *suspicion = Suspicion::default(),
                Err(Mishap::Setback(setback)) => {
                    return Ok(Ending::Then(self.count_failure(claim, first, &setback).await));
                }
                Err(Mishap::Outage(outage)) => return Err(outage),
            }
        } else {
            let began = Instant::now();
            for (at, (message, effect)) in messages.iter().zip(effects).enumerate() {
                let ran = match began.elapsed() < LONGEST_RUN {
                    true => self.run_effect(&run_of(message), &mut *loan, effect, limit.min(PATIENCE)).await,
                    false => Err(Fault::Timeout),
                };
                if let Err(fault) = ran {
                    abandon(loan, fault).await;
                    return Ok(Ending::FailedAt(at));
                }
                // The next handler's writes would commit by themselves. The commit below refuses this.
                if <dyn Session>::transaction_depth(loan.session()) != Some(1) {
                    break;
                }
            }
            if let Err(fault) = commit(&mut *loan).await {
                abandon(loan, fault).await;
                return Ok(Ending::Failed(messages.len()));
            }
        }
        self.measure(topic, |meters| meters.handled.increment(messages.len() as u64));
        Ok(Ending::Committed(messages.len()))
    }

    /// Decodes messages up to the first that needs more than a handler.
    async fn bind_queued(&self, messages: &[Queued]) -> Result<Vec<Effect<C>>> {
        let mut effects = Vec::with_capacity(messages.len());
        for Queued { message_id, record, redrive, .. } in messages {
            let Dispatched::Now(dispatch) = self.dispatch(record).await? else { break };
            let (consumer, id, record) = (self.name.clone(), message_id.clone(), Arc::clone(record));
            match self.bind(&dispatch, Envelope { consumer, id, record, attempt: 1, redrive: *redrive }) {
                Ok(Work::Direct(effect)) => effects.push(effect),
                Ok(Work::AfterCall(_)) | Err(_) => break,
            }
        }
        Ok(effects)
    }

    fn run_of<'a>(&'a self, Queued { message_id, record, .. }: &'a Queued) -> Run<'a> {
        Run::new(self.identity(record, message_id), record, &self.abort)
    }
}
