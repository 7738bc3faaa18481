//! The relay's loop. Each round settles and reads in short transactions, while the rows of
//! earlier rounds are on their way to Kafka.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::leases::{Leases, Load};
use super::pace;
use super::sender::Sender;
use super::settle::Unsettled;
use crate::kafka::Statistics;
use crate::outage::{Backoff, OutageLog};
use crate::outbox::wake;
use crate::settings::OutboxSettings;
use crate::store::link::Link;
use crate::store::pool::SharedConnector;
use crate::store::{lanes, pending};
use crate::{Result, Settings};

/// How long verdicts may gather while the window is too full for a read.
const SETTLE_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Pump {
    settings: OutboxSettings,
    link: Link,
    leases: Leases,
    sender: Sender,
    unsettled: Unsettled,
    enqueued: watch::Receiver<()>,
    last_round: Instant,
    last_activity: Instant,
    backlog: bool,
}

impl Pump {
    pub(crate) fn new(connector: &SharedConnector, settings: &Settings, statistics: Statistics) -> Result<Self> {
        Ok(Self {
            settings: settings.0.outbox.clone(),
            link: Link::new(connector),
            leases: Leases::new(settings.0.outbox.lease),
            sender: Sender::new(settings, statistics)?,
            unsettled: Unsettled::default(),
            enqueued: wake::subscribe(),
            last_round: Instant::now(),
            last_activity: Instant::now(),
            backlog: false,
        })
    }

    /// After `stop`, Kafka has `grace` to answer for the rows in flight.
    pub(crate) async fn run(mut self, stop: CancellationToken, grace: Duration) {
        let (log, mut backoff) = (OutageLog::default(), Backoff::default());
        tracing::info!(relay = self.leases.id, "relay started");
        while stop.run_until_cancelled(self.until_round_is_due()).await.is_some() {
            match self.round().await {
                Ok(()) => backoff.reset(),
                Err(error) => {
                    log.report(&error);
                    stop.run_until_cancelled(self.sender.beside(sleep(backoff.next_wait()))).await;
                }
            }
        }
        match self.leave(grace).await {
            Ok(()) => tracing::info!(relay = self.leases.id, "relay stopped"),
            Err(error) => tracing::warn!(
                relay = self.leases.id,
                "relay stopped, and its lanes are free when their lease ends: {error}"
            ),
        }
    }

    fn can_read(&self) -> bool {
        self.sender.has_room() && !self.leases.lanes.is_empty()
    }

    fn round_is_due(&self) -> Instant {
        let quiet_for = self.last_round.saturating_duration_since(self.last_activity);
        let read = self
            .can_read()
            .then(|| if self.backlog { Duration::ZERO } else { pace::poll_wait(quiet_for, &self.settings) });
        let settle = self.sender.window.has_verdicts().then_some(SETTLE_INTERVAL);
        read.into_iter().chain(settle).map(|wait| self.last_round + wait).fold(self.leases.due, Instant::min)
    }

    async fn until_round_is_due(&mut self) {
        loop {
            let due = self.round_is_due();
            if due <= Instant::now() {
                return;
            }
            tokio::select! {
                () = sleep_until(due) => {}
                () = self.sender.advance() => {}
                // Once for each round is enough, however fast the service enqueues.
                _ = self.enqueued.changed(), if self.last_activity <= self.last_round => self.last_activity = Instant::now(),
            }
        }
    }

    async fn round(&mut self) -> Result<()> {
        let busy_lanes = (self.leases.due <= Instant::now()).then(|| self.sender.window.busy_lanes());
        let can_read = self.can_read();
        let (verdicts, loaded) = self.sender.window.start_round();
        self.unsettled.add(verdicts);
        let Self { settings, link, leases, sender, unsettled, .. } = self;
        let read = pending::Read {
            lanes: &leases.lanes,
            loaded,
            left_out_topics: sender.window.sidelined_topics(),
            max_rows: settings.batch_size,
            max_bytes: settings.batch_bytes,
            hold_key_behind_dead: settings.hold_key_behind_dead,
        };
        let dead = sender.meters.dead.clone();
        let exchange = async {
            // Apart, since a relay that froze while a large answer was on its way would keep its locks.
            unsettled.write(link, &leases.id, settings, &dead).await?;
            if can_read { link.transact(|db| Box::pin(pending::read(db, read))).await } else { Ok(Vec::new()) }
        };
        let rows = sender.beside(exchange).await?;

        self.last_round = Instant::now();
        if can_read {
            let bytes: i64 = rows.iter().map(|row| row.size).sum();
            self.backlog = rows.len() == self.settings.batch_size as usize || bytes >= self.settings.batch_bytes.into();
        }
        if !rows.is_empty() {
            self.last_activity = self.last_round;
        }
        self.sender.load(rows);
        match busy_lanes {
            Some(busy_lanes) => self.renew_leases(busy_lanes).await,
            None => Ok(()),
        }
    }

    /// `busy_lanes` had unsettled rows before the last round; it may have loaded more.
    async fn renew_leases(&mut self, mut busy_lanes: Vec<lanes::Lane>) -> Result<()> {
        let before = self.leases.lanes.clone();
        busy_lanes.extend(self.sender.window.busy_lanes());
        let load = Load {
            in_flight: self.sender.window.in_flight() as u32,
            published: self.sender.published,
            busy_lanes,
            stalled: self.sender.stalled_for() > self.settings.lease,
        };
        self.sender.beside(self.leases.renew(&mut self.link, load)).await?;
        if self.leases.lanes != before {
            tracing::debug!(relay = self.leases.id, lanes = self.leases.lanes.len(), "lanes changed");
            self.sender.window.keep_lanes(&self.leases.lanes);
            self.backlog = true;
        }
        Ok(())
    }

    async fn leave(&mut self, grace: Duration) -> Result<()> {
        self.sender.window.keep_lanes(&[]);
        let landing = async {
            while self.sender.window.in_flight() > 0 {
                self.sender.advance().await;
            }
        };
        // Rows without an answer stay pending, for the next relay.
        timeout(grace, landing).await.ok();
        self.unsettled.add(self.sender.window.start_round().0);
        self.unsettled.write(&mut self.link, &self.leases.id, &self.settings, &self.sender.meters.dead).await?;
        self.link.transact(|db| Box::pin(lanes::leave(db, &self.leases.id))).await
    }
}
