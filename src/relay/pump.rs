//! The relay's loop. Each round reads in one short statement, while the rows of earlier rounds are
//! on their way to Kafka and those before them are being settled.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::charges::Charges;
use super::floor::Floor;
use super::leases::{Leases, Load};
use super::left_out::{LeftOut, Missing};
use super::pace;
use super::sender::Sender;
use super::window::{Refusal, Round};
use crate::kafka::Statistics;
use crate::outbox::wake;
use crate::settings::OutboxSettings;
use crate::store::link::Link;
use crate::store::pending::Identity;
use crate::store::pool::SharedConnector;
use crate::store::{lanes, pending};
use crate::waits::Waits;
use crate::{Result, Settings};

/// How long refusals may gather while the window is too full for a read.
const CHARGE_INTERVAL: Duration = Duration::from_millis(100);
/// A proof for the floor reads all of the server's locks.
const PROOF_INTERVAL: Duration = Duration::from_millis(50);
/// A read from the head finds the rows that no proof foresees, such as restored ones.
const RESCAN_INTERVAL: Duration = Duration::from_secs(60);
/// How often the rows that wait for Kafka are looked up. Another relay may have sent them, or an operator deleted them.
const LOOK_UP_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct Pump {
    settings: OutboxSettings,
    connector: SharedConnector,
    link: Link,
    waits: Waits,
    leases: Leases,
    sender: Sender,
    charges: Charges,
    floor: Floor,
    enqueued: watch::Receiver<()>,
    last_round: Instant,
    last_activity: Instant,
    next_proof: Instant,
    next_rescan: Instant,
    next_look_up: Instant,
    backlog: bool,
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
            settings: settings.0.outbox.clone(),
            connector: connector.clone(),
            link: Link::new(connector),
            leases: Leases::new(settings.0.outbox.lease, sender.partitioner(), waits.begin()),
            sender,
            waits,
            charges: Charges::default(),
            floor: Floor::default(),
            enqueued: wake::subscribe(),
            last_round: now,
            last_activity: now,
            next_proof: now,
            next_rescan: now + RESCAN_INTERVAL,
            next_look_up: now,
            backlog: false,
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
        let mut wait = self.waits.begin();
        while stop.run_until_cancelled(self.until_round_is_due()).await.is_some() {
            let began = Instant::now();
            match self.round().await {
                Ok(()) => wait.end(),
                Err(error) => {
                    // A database that crashed may have forgotten its last commits.
                    self.floor = Floor::default();
                    wait.note(&error, began.into_std());
                    stop.run_until_cancelled(self.sender.beside(wait.pause_after(&error))).await;
                }
            }
        }
    }

    fn can_read(&self) -> bool {
        self.sender.has_room() && self.sender.unsettled.has_room() && !self.leases.lanes.is_empty()
    }

    fn round_is_due(&self) -> Instant {
        let quiet_for = self.last_round.saturating_duration_since(self.last_activity);
        let read = self
            .can_read()
            .then(|| if self.backlog { Duration::ZERO } else { pace::poll_wait(quiet_for, &self.settings) });
        let charge = self.sender.window.has_refusals().then_some(CHARGE_INTERVAL);
        let look_up = self.sender.is_waiting().then_some(self.next_look_up);
        let after_last_round = read.into_iter().chain(charge).map(|wait| self.last_round + wait);
        after_last_round.chain(look_up).fold(self.leases.due, Instant::min)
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
                // Once for each round is enough, however fast the service enqueues.
                _ = self.enqueued.changed(), if self.last_activity <= self.last_round => self.last_activity = Instant::now(),
            }
        }
    }

    async fn round(&mut self) -> Result<()> {
        let can_read = self.can_read();
        let Round { refusals, mut loaded, left_out_topics, must_look_back } = self.sender.window.start_round();
        if must_look_back || self.next_rescan <= Instant::now() {
            self.floor.rewind();
            self.next_rescan = Instant::now() + RESCAN_INTERVAL;
        }
        self.write_charges(refusals).await?;
        if can_read {
            loaded.extend(self.sender.unsettled.each(|receipt| (receipt.row.clone(), receipt.size)));
            self.read(loaded, left_out_topics).await?;
        }
        self.last_round = Instant::now();
        if self.floor.wants_proof() && self.next_proof <= self.last_round {
            self.prove_floor().await;
        }
        if self.sender.is_waiting() && self.next_look_up <= self.last_round {
            let rows = self.sender.window.slots().map(|slot| slot.row.identity.clone()).collect();
            self.forget_missing(rows).await?;
            self.next_look_up = Instant::now() + LOOK_UP_INTERVAL;
        }
        if self.leases.due <= Instant::now() { self.renew_leases().await } else { Ok(()) }
    }

    async fn write_charges(&mut self, refusals: Vec<Refusal>) -> Result<()> {
        self.charges.add(refusals);
        let dead = self.sender.meters.dead.clone();
        self.sender.beside(self.charges.write(&mut self.link, &self.leases.id, &self.settings, &dead)).await
    }

    async fn read(&mut self, loaded: Vec<(Identity, i64)>, left_out_topics: Vec<String>) -> Result<()> {
        let floor = self.floor.id();
        let left_out = LeftOut::new(loaded.into_iter().filter(|(row, _)| row.id > floor));
        let (more_rows, more_bytes) = left_out.allowance();
        let (max_rows, max_bytes) = (self.settings.batch_size + more_rows, self.settings.batch_bytes + more_bytes);
        let read = pending::Read {
            floor,
            lanes: &self.leases.lanes,
            loaded: left_out.ids(),
            left_out_topics,
            max_rows,
            max_bytes,
            hold_key_behind_dead: self.settings.hold_key_behind_dead,
        };
        let (mut rows, survey) = self.sender.beside(self.link.look(|db| Box::pin(pending::read(db, read)))).await?;
        let bytes: i64 = rows.iter().map(|row| row.size).sum();
        self.backlog = rows.len() == max_rows as usize || bytes >= max_bytes.into();
        let cut_at = rows.last().map(|row| row.identity.id).filter(|_| self.backlog);
        let unconfirmed = left_out.into_unconfirmed(&mut rows);
        let first = rows.first().map(|row| row.identity.id);
        let mut is_whole = survey.is_none_or(|survey| self.floor.note_read(survey, first, cut_at));
        // An event that the read has missed must be neither overtaken nor left below the floor.
        if is_whole && (!rows.is_empty() || self.floor.id() > floor) {
            is_whole = !self.forget_missing(unconfirmed).await?;
        }
        if !is_whole {
            self.backlog = true;
        } else if !rows.is_empty() {
            self.last_activity = Instant::now();
            self.sender.load(rows);
        }
        Ok(())
    }

    /// Forgets those of the rows that the outbox no longer has. Returns whether another event has the id of one.
    async fn forget_missing(&mut self, rows: Vec<Identity>) -> Result<bool> {
        if rows.is_empty() {
            return Ok(false);
        }
        let found = self.sender.beside(self.link.transact(|db| Box::pin(pending::look_up(db, &rows)))).await?;
        let missing = Missing::new(rows, found);
        self.sender.forget(&missing.rows);
        if missing.is_any_id_reused {
            tracing::warn!("new outbox rows have the ids of earlier ones, as after a failover or a restore");
            self.floor = Floor::default();
        }
        Ok(missing.is_any_id_reused)
    }

    /// A relay works without a proof too, only more slowly.
    async fn prove_floor(&mut self) {
        match self.sender.beside(self.link.look(|db| Box::pin(pending::writers(db)))).await {
            Ok(writers) => {
                self.floor.note_writers(writers);
                self.next_proof = Instant::now() + PROOF_INTERVAL;
            }
            Err(error) => {
                tracing::warn!("cannot read pg_locks, so polls start at the head of the outbox for now: {error}");
                (self.floor, self.next_proof) = (Floor::default(), Instant::now() + RESCAN_INTERVAL);
            }
        }
    }

    async fn renew_leases(&mut self) -> Result<()> {
        let Sender { window, unsettled, published, .. } = &self.sender;
        let before = self.leases.lanes.clone();
        let load = Load {
            in_flight: window.in_flight() as u32,
            published: *published,
            busy_lanes: window.busy_lanes().chain(unsettled.each(|receipt| receipt.lane)).collect(),
            stalled: self.sender.is_stalled() || unsettled.stalled_for() > self.settings.lease,
        };
        self.sender.beside(self.leases.renew(&mut self.link, load)).await?;
        if self.leases.lanes != before {
            tracing::debug!(relay = self.leases.id, lanes = self.leases.lanes.len(), "lanes changed");
            self.sender.window.keep_lanes(&self.leases.lanes);
            self.backlog = true;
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
        self.link.transact(|db| Box::pin(lanes::leave(db, &self.leases.id))).await
    }
}
