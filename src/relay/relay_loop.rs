//! The relay's main loop works in rounds, and each round makes at most one read of the outbox.
//!
//! During a read, the rows of earlier rounds are on their way to Kafka, and those before them are being settled on
//! another connection. A round first records what became of the rows that left the window unsent, so that its read
//! cannot let later rows of their keys overtake them. Leases are renewed between rounds.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::leases::{Activity, Leases};
use super::read::{MAIN, Poller};
use super::scheduled::Mover;
use super::send::{ReaderId, Sender, UnsentRows};
use super::settle::{Refusal, RefusalWriter};
use crate::driver::database::Database;
use crate::kafka::Statistics;
use crate::outbox::wake;
use crate::runtime::waits::Waits;
use crate::settings::OutboxSettings;
use crate::store::outbox::lanes;
use crate::{Result, Settings};

/// How long refusals may gather while the window is too full for a read.
const REFUSALS_INTERVAL: Duration = Duration::from_millis(100);
/// How often the rows that wait for Kafka are looked up. Another relay may have sent them, or an operator deleted them.
const LOOK_UP_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct RelayLoop {
    database: Database,
    waits: Waits,
    leases: Leases,
    sender: Sender,
    poller: Poller,
    refusal_writer: RefusalWriter,
    settings: OutboxSettings,
    enqueued: watch::Receiver<()>,
    last_round: Instant,
    next_look_up: Instant,
}

impl RelayLoop {
    pub(crate) fn new(database: &Database, settings: &Settings, statistics: Statistics, waits: Waits) -> Result<Self> {
        let (now, sender) = (Instant::now(), Sender::new(settings, statistics, &waits)?);
        Ok(Self {
            database: database.clone(),
            leases: Leases::new(settings.0.outbox.lease, sender.partitioner(), waits.begin()),
            poller: Poller::new(database.reporting_disconnects(), &settings.0.outbox),
            refusal_writer: RefusalWriter::new(&settings.0.outbox, sender.topic_wait()),
            settings: settings.0.outbox.clone(),
            sender,
            waits,
            enqueued: wake::subscribe(),
            last_round: now,
            next_look_up: now,
        })
    }

    /// After `stop`, Kafka has `grace` to answer for the rows in flight.
    pub(crate) async fn run(mut self, stop: CancellationToken, grace: Duration) {
        tracing::info!(relay = self.leases.id, "relay started");
        let (unsettled, drained) = (self.sender.unsettled.clone(), CancellationToken::new());
        let settling = unsettled.settle(self.database.clone(), self.waits.begin(), &drained);
        let mover = Mover::new(self.database.clone(), &self.settings).run(self.waits.begin());
        let moving = stop.run_until_cancelled(mover);
        let running = async {
            self.run_rounds(&stop).await;
            // Rows without an answer stay pending, for the next relay.
            timeout(grace, self.drain()).await.ok();
            drained.cancel();
        };
        let (settled, (), _) = tokio::join!(settling, running, moving);
        let left = if settled.is_ok() { self.leave().await } else { settled };
        match left {
            Ok(()) => tracing::info!(relay = self.leases.id, "relay stopped"),
            Err(error) => tracing::warn!(
                relay = self.leases.id,
                "relay stopped, and its lanes are free when their lease ends: {error}"
            ),
        }
    }

    async fn run_rounds(&mut self, stop: &CancellationToken) {
        let (mut wait, mut has_failed) = (self.waits.begin(), false);
        while stop.run_until_cancelled(self.until_round_is_due()).await.is_some() {
            let began = Instant::now();
            // A relay whose rounds keep failing lets its leases end, so that another can try.
            let keep_alive = self.leases.keep_alive(&self.database);
            let mut done = tokio::select! {
                biased;
                done = self.round() => done,
                never = keep_alive, if !has_failed => match never {},
            };
            if done.is_ok() && self.leases.due <= Instant::now() {
                done = self.renew_leases().await;
            }
            has_failed = done.is_err();
            match done {
                Ok(()) => wait.end(),
                Err(error) => {
                    // A database that crashed may have forgotten its last commits.
                    self.poller.readers.start_over();
                    wait.note(&error, began.into_std());
                    stop.run_until_cancelled(self.sender.send_during(wait.pause_after(&error))).await;
                }
            }
        }
    }

    /// The readers that may read, each with when it wants to.
    fn next_reads(&self) -> impl Iterator<Item = (ReaderId, Instant)> + use<> {
        let (readers, unsettled) = (&self.poller.readers, &self.sender.unsettled);
        let (all_may, main_may) = (unsettled.has_room(), readers.has_others() && unsettled.has_spare_room());
        let reads = if self.leases.lanes.is_empty() { Vec::new() } else { readers.next_reads(&self.sender.window) };
        reads.into_iter().filter(move |&(id, _)| all_may || main_may && id == MAIN).map(|(id, due)| (id, due.into()))
    }

    /// The earliest time at which a round has something to do.
    fn round_is_due(&mut self) -> Instant {
        let read = self.next_reads().map(|(_, due)| due).min();
        let sweep = read.and(self.poller.sweep.next_step()).map(|(_, due)| due.into());
        let crowded = self.poller.readers.crowded_at(&self.sender.window, Instant::now().into_std()).map(Into::into);
        let refusals = self.sender.window.has_refusals().then_some(self.last_round + REFUSALS_INTERVAL);
        let look_up = self.sender.is_waiting().then_some(self.next_look_up);
        [read, sweep, crowded, refusals, look_up].into_iter().flatten().fold(self.leases.due, Instant::min)
    }

    async fn until_round_is_due(&mut self) {
        let unsettled = self.sender.unsettled.clone();
        loop {
            let due = self.round_is_due();
            if due <= Instant::now() {
                return;
            }
            tokio::select! {
                () = sleep_until(due) => {}
                () = self.sender.advance() => {}
                () = unsettled.until_room(), if !unsettled.has_room() => {}
                _ = self.enqueued.changed(), if self.poller.readers.awaits_enqueue() => {
                    self.poller.readers.note_enqueue(Instant::now().into_std());
                }
            }
        }
    }

    /// Makes at most one read. Before it, the refusals are written and the floors fall to the dropped rows, or the
    /// read could let later rows of their keys overtake them.
    async fn round(&mut self) -> Result<()> {
        // The sweep goes first, since a read takes the room that rows need in order to be brought back.
        let step = self.next_reads().next().and(self.poller.sweep.next_step());
        if let Some((step, _)) = step.filter(|&(_, due)| due <= Instant::now().into_std()) {
            self.poller.bring_back(step, &self.leases.lanes, &mut self.sender).await?;
        }
        let (UnsentRows { refusals, dropped }, now) = (self.sender.window.start_round(), Instant::now());
        self.poller.readers.lower_floors_to_dropped(&dropped);
        self.poller.readers.split_off_stuck_topics(&mut self.sender.window, now.into_std());
        let next_read = self.next_reads().find(|&(_, due)| due <= now);
        let next_read = next_read.map(|(reader, _)| (reader, self.sender.in_memory()));
        self.write_refusals(refusals).await?;

        let Self { poller, sender, leases: Leases { lanes, .. }, .. } = self;
        if let Some((reader, in_memory)) = next_read {
            poller.recheck_below_floors(&in_memory, lanes, sender).await?;
            poller.read(reader, in_memory, lanes, sender).await?;
            poller.prove_floors(sender).await;
        }
        if sender.is_waiting() && self.next_look_up <= now {
            let rows = sender.window.entries().map(|entry| entry.row.identity).collect();
            poller.forget_missing(rows, sender).await?;
            self.next_look_up = Instant::now() + LOOK_UP_INTERVAL;
        }
        self.last_round = Instant::now();
        Ok(())
    }

    async fn write_refusals(&mut self, refusals: Vec<Refusal>) -> Result<()> {
        self.refusal_writer.add(refusals);
        let dead = self.sender.meters.dead.clone();
        self.sender.send_during(self.refusal_writer.write(&mut self.poller.database, &self.leases.id, &dead)).await
    }

    async fn renew_leases(&mut self) -> Result<()> {
        let Sender { window, unsettled, published, .. } = &self.sender;
        let before = self.leases.lanes.clone();
        let activity = Activity {
            in_flight: window.in_flight() as u32,
            published: *published,
            busy_lanes: window.busy_lanes().chain(unsettled.each(|receipt| receipt.row.lane)).collect(),
            stalled: self.sender.is_stalled() || unsettled.stalled_for() > self.leases.lease,
        };
        self.sender.send_during(self.leases.renew(&self.database, activity)).await?;
        if self.leases.lanes != before {
            tracing::debug!(relay = self.leases.id, lanes = self.leases.lanes.len(), "lanes changed");
            self.sender.window.keep_lanes(&self.leases.lanes);
            if self.leases.lanes.iter().any(|lane| !before.contains(lane)) {
                self.poller.readers.lower_floors(0);
            }
            self.poller.readers.read_at_once();
        }
        Ok(())
    }

    /// Sends no further rows, and waits for the answers to those in flight.
    async fn drain(&mut self) {
        self.sender.window.keep_lanes(&[]);
        while self.sender.window.in_flight() > 0 {
            self.sender.advance().await;
        }
    }

    /// Writes the last refusals, and frees the lanes.
    async fn leave(&mut self) -> Result<()> {
        // No read follows, so it no longer matters whether a connection has been lost.
        self.poller.database = self.database.clone();
        let refusals = self.sender.window.start_round().refusals;
        self.write_refusals(refusals).await?;
        self.poller.database.transact(|db| Box::pin(lanes::leave(db, &self.leases.id))).await
    }
}
