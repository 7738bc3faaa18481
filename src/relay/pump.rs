//! The relay's loop. Each round reads in one short statement, while the rows of earlier rounds are
//! on their way to Kafka and those before them are being settled.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::charges::Charges;
use super::leases::{Leases, Load};
use super::readers::MAIN;
use super::reading::Reading;
use super::sender::Sender;
use super::window::{ReaderId, Refusal, Round};
use crate::kafka::Statistics;
use crate::outbox::wake;
use crate::store::lanes;
use crate::store::link::Link;
use crate::store::pool::SharedConnector;
use crate::waits::Waits;
use crate::{Result, Settings};

/// How long refusals may gather while the window is too full for a read.
const CHARGE_INTERVAL: Duration = Duration::from_millis(100);
/// How often the rows that wait for Kafka are looked up. Another relay may have sent them, or an operator deleted them.
const LOOK_UP_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct Pump {
    connector: SharedConnector,
    waits: Waits,
    leases: Leases,
    sender: Sender,
    reading: Reading,
    charges: Charges,
    enqueued: watch::Receiver<()>,
    last_round: Instant,
    next_look_up: Instant,
}

impl Pump {
    pub(crate) fn new(
        connector: &SharedConnector,
        settings: &Settings,
        statistics: Statistics,
        waits: Waits,
    ) -> Result<Self> {
        let (now, sender) = (Instant::now(), Sender::new(settings, statistics, &waits)?);
        Ok(Self {
            connector: connector.clone(),
            leases: Leases::new(settings.0.outbox.lease, sender.partitioner(), waits.begin()),
            reading: Reading::new(Link::new(connector), &settings.0.outbox),
            charges: Charges::new(&settings.0.outbox, sender.topic_wait()),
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
        let (unsettled, landed) = (self.sender.unsettled.clone(), CancellationToken::new());
        let settling = unsettled.settle(Link::new(&self.connector), self.waits.begin(), &landed);
        let pumping = async {
            self.pump(&stop).await;
            // Rows without an answer stay pending, for the next relay.
            timeout(grace, self.land()).await.ok();
            landed.cancel();
        };
        let (settled, ()) = tokio::join!(settling, pumping);
        let left = if settled.is_ok() { self.leave().await } else { settled };
        match left {
            Ok(()) => tracing::info!(relay = self.leases.id, "relay stopped"),
            Err(error) => tracing::warn!(
                relay = self.leases.id,
                "relay stopped, and its lanes are free when their lease ends: {error}"
            ),
        }
    }

    async fn pump(&mut self, stop: &CancellationToken) {
        let (mut wait, mut has_failed) = (self.waits.begin(), false);
        while stop.run_until_cancelled(self.until_round_is_due()).await.is_some() {
            let began = Instant::now();
            // A relay whose rounds keep failing lets its leases end, so that another can try.
            let keep_alive = self.leases.keep_alive(&self.connector);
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
                    self.reading.readers.start_over();
                    wait.note(&error, began.into_std());
                    stop.run_until_cancelled(self.sender.beside(wait.pause_after(&error))).await;
                }
            }
        }
    }

    /// The readers that may read, each with when it wants to.
    fn turns(&self) -> impl Iterator<Item = (ReaderId, Instant)> + use<> {
        let (readers, unsettled) = (&self.reading.readers, &self.sender.unsettled);
        let (all_may, main_may) = (unsettled.has_room(), readers.has_others() && unsettled.has_spare_room());
        let turns = if self.leases.lanes.is_empty() { Vec::new() } else { readers.turns(&self.sender.window) };
        turns.into_iter().filter(move |&(id, _)| all_may || main_may && id == MAIN).map(|(id, due)| (id, due.into()))
    }

    fn round_is_due(&mut self) -> Instant {
        let read = self.turns().map(|(_, due)| due).min();
        let sweep = read.and(self.reading.sweep.next_look()).map(|(_, due)| due.into());
        let crowded = self.reading.readers.crowded_at(&self.sender.window, Instant::now().into_std()).map(Into::into);
        let charge = self.sender.window.has_refusals().then_some(self.last_round + CHARGE_INTERVAL);
        let look_up = self.sender.is_waiting().then_some(self.next_look_up);
        [read, sweep, crowded, charge, look_up].into_iter().flatten().fold(self.leases.due, Instant::min)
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
                _ = self.enqueued.changed(), if self.reading.readers.awaits_enqueue() => {
                    self.reading.readers.note_enqueue(Instant::now().into_std());
                }
            }
        }
    }

    /// Has at most one read, which needs all that the window has refused or dropped before it.
    async fn round(&mut self) -> Result<()> {
        // First, since a read takes the room that rows need in order to be brought back.
        let look = self.turns().next().and(self.reading.sweep.next_look());
        if let Some((look, _)) = look.filter(|&(_, due)| due <= Instant::now().into_std()) {
            self.reading.bring_back(look, &self.leases.lanes, &mut self.sender).await?;
        }
        let (Round { refusals, dropped }, now) = (self.sender.window.start_round(), Instant::now());
        self.reading.readers.look_back(&dropped);
        self.reading.readers.follow(&mut self.sender.window, now.into_std());
        let turn = self.turns().find(|&(_, due)| due <= now);
        let turn = turn.map(|(reader, _)| (reader, self.sender.in_memory()));
        self.write_charges(refusals).await?;

        let Self { reading, sender, leases: Leases { lanes, .. }, .. } = self;
        if let Some((reader, in_memory)) = turn {
            reading.recheck_below_floors(&in_memory, lanes, sender).await?;
            reading.read(reader, in_memory, lanes, sender).await?;
            reading.prove_floors(sender).await;
        }
        if sender.is_waiting() && self.next_look_up <= now {
            let rows = sender.window.slots().map(|slot| slot.row.identity.clone()).collect();
            reading.forget_missing(rows, sender).await?;
            self.next_look_up = Instant::now() + LOOK_UP_INTERVAL;
        }
        self.last_round = Instant::now();
        Ok(())
    }

    async fn write_charges(&mut self, refusals: Vec<Refusal>) -> Result<()> {
        self.charges.add(refusals);
        let dead = self.sender.meters.dead.clone();
        self.sender.beside(self.charges.write(&mut self.reading.link, &self.leases.id, &dead)).await
    }

    async fn renew_leases(&mut self) -> Result<()> {
        let Sender { window, unsettled, published, .. } = &self.sender;
        let before = self.leases.lanes.clone();
        let load = Load {
            in_flight: window.in_flight() as u32,
            published: *published,
            busy_lanes: window.busy_lanes().chain(unsettled.each(|receipt| receipt.row.lane)).collect(),
            stalled: self.sender.is_stalled() || unsettled.stalled_for() > self.leases.lease,
        };
        self.sender.beside(self.leases.renew(&mut self.reading.link, load)).await?;
        if self.leases.lanes != before {
            tracing::debug!(relay = self.leases.id, lanes = self.leases.lanes.len(), "lanes changed");
            self.sender.window.keep_lanes(&self.leases.lanes);
            if self.leases.lanes.iter().any(|lane| !before.contains(lane)) {
                self.reading.readers.lower_floors(0);
            }
            self.reading.readers.read_at_once();
        }
        Ok(())
    }

    async fn land(&mut self) {
        self.sender.window.keep_lanes(&[]);
        while self.sender.window.in_flight() > 0 {
            self.sender.advance().await;
        }
    }

    async fn leave(&mut self) -> Result<()> {
        let refusals = self.sender.window.start_round().refusals;
        self.write_charges(refusals).await?;
        self.reading.link.transact(|db| Box::pin(lanes::leave(db, &self.leases.id))).await
    }
}
