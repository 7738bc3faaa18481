//! Turns the waits that last into alerts. A wait is work that cannot go on, and a stall is a wait that has lasted too
//! long, as set by `alerts.stall-age-ms`.
//!
//! A stall is stored, so that `status` shows it and only one process alerts. While the database cannot store it,
//! which is often the very cause, each process tells its own sinks directly.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use super::{REMIND_AFTER, StoppedTopics, meters};
use crate::alert::Sinks;
use crate::driver::Session;
use crate::driver::database::Database;
use crate::model::text::sanitize;
use crate::runtime::waits::{Waiting, Waits};
use crate::settings::AlertSettings;
use crate::store::consumers::subscriptions;
use crate::store::monitor::alerts::{self, NewAlert};
use crate::store::monitor::stalls::{self, Stall};
use crate::{Alert, AlertKind, Result};

const LONGEST_INTERVAL: Duration = Duration::from_secs(1);
/// A silent database must not use up the minute within which the alert is promised.
const STORE_TIMEOUT: Duration = Duration::from_secs(5);
const RESEND_AFTER: Duration = Duration::from_secs(5);

/// The waits that one process knows of.
#[derive(Clone, Default)]
pub(super) struct AllWaits {
    /// Its own work. Only these make it unready.
    pub own: Waits,
    /// Work that another process should be doing.
    pub unattended: Waits,
    /// Consumers with no running instance.
    pub absent: Waits,
    /// Scheduled events that are long past their time.
    pub overdue: Waits,
    pub stopped_topics: StoppedTopics,
}

pub(super) struct StallReporter {
    database: Database,
    /// The consumer that this reporter belongs to. A process may have several.
    consumer: Option<Arc<str>>,
    settings: AlertSettings,
    waits: AllWaits,
    sinks: Arc<Sinks>,
    /// The stalls of the last round.
    logged: HashSet<Subject>,
    /// The stalls that went to a sink directly, by that sink's index.
    sent: HashSet<(usize, Subject)>,
    next_send: Instant,
    next_reminder: Instant,
}

/// What tells one stall from another: its consumer, topic and kind.
type Subject = [String; 3];

impl StallReporter {
    pub(super) fn new(
        database: Database,
        consumer: Option<Arc<str>>,
        settings: &AlertSettings,
        waits: AllWaits,
        sinks: Arc<Sinks>,
    ) -> Self {
        let (settings, now) = (settings.clone(), Instant::now());
        Self {
            database,
            consumer,
            settings,
            waits,
            sinks,
            logged: HashSet::new(),
            sent: HashSet::new(),
            next_send: now,
            next_reminder: now + REMIND_AFTER,
        }
    }

    pub(super) async fn run(mut self) {
        loop {
            self.report().await;
            sleep(LONGEST_INTERVAL.min(self.settings.check_interval)).await;
        }
    }

    async fn report(&mut self) {
        let AllWaits { own, unattended, absent, overdue, stopped_topics } = &self.waits;
        let AlertSettings { stall_age, pause_age, .. } = self.settings;
        let of = |(waits, kind, age): (&Waits, _, _)| waits.stalls(age).into_iter().map(move |it| stall(kind, it));
        let kinds = [
            (own, AlertKind::Stalled, stall_age),
            (unattended, AlertKind::Stalled, stall_age),
            (absent, AlertKind::ConsumerNotRunning, stall_age),
            (overdue, AlertKind::Overdue, Duration::ZERO),
            (&stopped_topics.by_breaker, AlertKind::BreakerOpen, Duration::ZERO),
            (&stopped_topics.by_pause, AlertKind::ForgottenPause, pause_age),
        ];
        let stalls: Vec<_> = kinds.into_iter().flat_map(of).collect();
        meters::show_stalls(self.consumer.as_deref(), stalls.len());
        let logged = std::mem::replace(&mut self.logged, stalls.iter().map(subject).collect());
        stalls.iter().filter(|stall| !logged.contains(&subject(stall))).for_each(|stall| tracing::error!("{stall}"));
        self.sent.retain(|(_, sent)| self.logged.contains(sent));
        if stalls.is_empty() {
            return;
        }
        let lease = self.settings.liveness_lease();
        let storing = self.database.transact_durably(|db| Box::pin(store(db, &stalls, lease)));
        if !matches!(timeout(STORE_TIMEOUT, storing).await, Ok(Ok(()))) && self.next_send <= Instant::now() {
            self.send_directly(&stalls).await;
        }
    }

    async fn send_directly(&mut self, stalls: &[Stall]) {
        if self.next_reminder <= Instant::now() {
            self.sent.clear();
        }
        if self.sent.is_empty() {
            self.next_reminder = Instant::now() + REMIND_AFTER;
        }
        let outcomes = join_all(self.sinks.0.iter().enumerate().map(async |(index, sink)| {
            let is_unsent = |stall: &&Stall| !self.sent.contains(&(index, subject(stall)));
            let unsent: Vec<_> = stalls.iter().filter(is_unsent).map(Alert::unstored).collect();
            if unsent.is_empty() { Ok(()) } else { (sink.send)(&unsent).await }
        }))
        .await;
        for (index, outcome) in outcomes.into_iter().enumerate() {
            match outcome {
                Ok(()) => self.sent.extend(stalls.iter().map(|stall| (index, subject(stall)))),
                Err(error) => {
                    tracing::warn!(sink = self.sinks.0[index].name, "an alert will be sent again: {error}");
                    self.next_send = Instant::now() + RESEND_AFTER;
                }
            }
        }
    }
}

fn stall(kind: AlertKind, Waiting { consumer, topic, cause, since, .. }: Waiting) -> Stall {
    Stall {
        kind: kind.name().to_owned(),
        consumer: consumer.as_deref().map(str::to_owned),
        topic: Some(topic).filter(|topic| !topic.is_empty()),
        cause: sanitize(&cause),
        since: Utc::now() - since.elapsed(),
    }
}

fn subject(stall: &Stall) -> Subject {
    <[_; 3]>::from(stall.subject()).map(str::to_owned)
}

async fn store(db: &mut dyn Session, stalls: &[Stall], lease: Duration) -> Result<()> {
    // An alert that is stored and cannot be marked as delivered would never be sent.
    stalls::probe_write(db).await?;
    // Subscriptions are locked before any stall, in the order in which a retirement locks them.
    let mut current = Vec::new();
    for stall in stalls {
        if !is_retired(db, stall).await? {
            current.push(stall);
        }
    }
    for stall in current {
        if stalls::renew(db, stall, lease, REMIND_AFTER).await? {
            let (consumer, (_, topic, kind)) = (stall.consumer.as_deref(), stall.subject());
            alerts::raise(db, NewAlert { kind, consumer, topic, detail: &stall.cause, ..NewAlert::default() }).await?;
        }
    }
    Ok(())
}

/// Whether the stall is about an absent consumer that has been retired. Its wait lasts until the next check.
async fn is_retired(db: &mut dyn Session, stall: &Stall) -> Result<bool> {
    let (consumer, _, kind) = stall.subject();
    if kind != AlertKind::ConsumerNotRunning.name() {
        return Ok(false);
    }
    // Without the lock, a retirement could remove the stall between this check and its renewal.
    subscriptions::lock(db, consumer).await?;
    Ok(!subscriptions::is_known(db, consumer).await?)
}
