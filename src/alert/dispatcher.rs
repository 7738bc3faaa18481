//! Claims stored alerts from the database, and delivers them to this process's sinks. An alert's owner is the
//! consumer that it is about, or else the relays, and a process delivers the alerts of the owners that it runs.
//!
//! The first alert goes at once. While more keep coming, deliveries are held off for longer and longer, by all
//! processes together, so that a storm makes a few messages. An urgent alert is never held off, and any process
//! delivers it if its owner does not.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::sink_set::SEND_TIMEOUT;
use super::{Alert, LogSink, Sinks, digest};
use crate::codec::payload::Payload;
use crate::driver::Session;
use crate::driver::database::Database;
use crate::model::text::sanitize;
use crate::store::admin::{dead_letters, events, held};
use crate::store::monitor::alerts::{self, AlertRow, Due};
use crate::store::monitor::reminders;
use crate::store::outbox::pending::IDS_PER_STATEMENT;
use crate::{AlertKind, Result, Settings};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const RESEND_AFTER: Duration = Duration::from_secs(5);
const BATCH_SIZE: usize = IDS_PER_STATEMENT;
const FIRST_HOLD_OFF: Duration = Duration::from_secs(2);
/// With no alert for this long after a hold-off, the storm is over.
const STORM_OVER_AFTER: Duration = Duration::from_secs(30);
/// How long a process that only logs leaves the alerts to one with sinks, which may be restarting.
const SINKS_REMEMBERED: Duration = Duration::from_secs(600);
/// How long an urgent alert is left to the consumer or the relays that it is about.
const OWNERS_TURN: Duration = Duration::from_secs(3);
const LEASE: Duration = SEND_TIMEOUT.saturating_add(RESEND_AFTER);
const PAYLOADS_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Dispatcher {
    database: Database,
    settings: Settings,
    /// Whose alerts this process has the sinks for: each a consumer's name, or `None` for the relays.
    owners: Vec<Option<String>>,
    pub sinks: Arc<Sinks>,
    only_logs: bool,
    /// When this process last told the others, through the database, that it has sinks.
    announced: Option<Instant>,
}

impl Dispatcher {
    pub(crate) fn new(
        database: Database,
        settings: &Settings,
        owners: Vec<Option<String>>,
        sinks: Sinks,
    ) -> Result<Self> {
        let mut sinks = sinks.with_configured(settings)?;
        let only_logs = sinks.0.is_empty();
        if only_logs {
            sinks.add(LogSink);
        }
        Ok(Self { database, settings: settings.clone(), owners, sinks: Arc::new(sinks), only_logs, announced: None })
    }

    /// Runs until `stop`, with a last round after it.
    pub(crate) async fn run(mut self, stop: CancellationToken) {
        loop {
            let last_round = stop.is_cancelled();
            if let Err(error) = self.round().await {
                tracing::debug!("alerts wait for the database: {error}");
            }
            if last_round {
                return;
            }
            stop.run_until_cancelled(sleep(POLL_INTERVAL)).await;
        }
    }

    async fn round(&mut self) -> Result<()> {
        if !self.only_logs && self.announced.is_none_or(|at| at.elapsed() > SINKS_REMEMBERED / 4) {
            for owner in &self.owners {
                let subject = subject("sinks", owner.as_deref());
                self.database.transact(|db| reminders::postpone(db, &subject, SINKS_REMEMBERED, 0).boxed()).await?;
            }
            self.announced = Some(Instant::now());
        }
        let due = self.database.query(|db| alerts::due(db).boxed()).await?;
        for due in &due {
            if self.delivers_at_once(due) {
                let (consumer, kind) = (due.consumer.as_deref(), Some(&*due.kind));
                let claiming =
                    self.database.transact(|db| alerts::claim(db, consumer, kind, BATCH_SIZE as u32, LEASE).boxed());
                let claimed = claiming.await?;
                let sinks = subject("sinks", consumer);
                let is_awaited =
                    self.only_logs && self.database.query(|db| reminders::is_postponed(db, &sinks).boxed()).await?;
                self.deliver(&claimed, is_awaited).await?;
            }
        }
        for owner in self.owners.clone() {
            if due.iter().any(|due| due.consumer == owner) {
                let max_delay = Some(self.settings.0.alerts.max_delay).filter(|_| !self.only_logs);
                let claimed = self.database.transact(|db| claim(db, owner.as_deref(), max_delay).boxed()).await?;
                self.deliver(&claimed, false).await?;
            }
        }
        Ok(())
    }

    /// Whether this process delivers these alerts now, whoever owns them and whatever the hold-off is.
    fn delivers_at_once(&self, due: &Due) -> bool {
        let kind = AlertKind::from_stored_name(&due.kind);
        if self.only_logs {
            // The process with the sinks may be the one that has stopped. A loss can wait for it.
            kind.is_stall() && due.longest_wait >= 2 * OWNERS_TURN
        } else {
            let has_owner = kind != AlertKind::ConsumerNotRunning;
            let is_owners_turn = has_owner && due.longest_wait < OWNERS_TURN;
            kind.is_urgent() && (self.owners.contains(&due.consumer) || !is_owners_turn)
        }
    }

    /// Sends each alert to the sinks that lack it. With `is_awaited` the alerts still count as undelivered, so that
    /// another process gives them to its sinks.
    async fn deliver(&mut self, rows: &[AlertRow], is_awaited: bool) -> Result<()> {
        let mut all: Vec<Alert> = rows.iter().map(Alert::from).collect();
        if self.settings.0.alerts.include_payload {
            // The alert matters more than its payload.
            tokio::time::timeout(PAYLOADS_TIMEOUT, self.add_payloads(&mut all)).await.ok();
        }
        let outcomes = join_all(self.sinks.0.iter().map(async |sink| {
            let is_unsent = |(row, _): &(&AlertRow, &Alert)| !row.sent_to.contains(&sink.mark);
            let unsent: Vec<Alert> = rows.iter().zip(&all).filter(is_unsent).map(|(_, alert)| alert.clone()).collect();
            let sent = if unsent.is_empty() { Ok(()) } else { (sink.send)(&unsent).await };
            let warn = |error: &String| {
                tracing::warn!(sink = sink.name, "{} alerts will be sent again: {error}", unsent.len())
            };
            (&sink.mark, sent.inspect_err(warn).is_ok())
        }))
        .await;

        // The alerts, grouped by the marks of the sinks that have newly taken them. `None` means that they are done.
        let mut ids_by_outcome = HashMap::<Option<String>, Vec<i64>>::new();
        for row in rows {
            let lacking = || outcomes.iter().filter(|(mark, _)| !row.sent_to.contains(*mark));
            let taken = lacking().filter(|(_, is_sent)| *is_sent).map(|(mark, _)| mark.as_str()).collect();
            ids_by_outcome
                .entry((is_awaited || lacking().any(|(_, is_sent)| !is_sent)).then_some(taken))
                .or_default()
                .push(row.id);
        }
        for (taken, ids) in ids_by_outcome {
            match &taken {
                Some(taken) => {
                    self.database.transact(|db| alerts::postpone(db, ids, RESEND_AFTER, taken).boxed()).await?
                }
                None => self.database.transact(|db| alerts::mark_delivered(db, ids).boxed()).await?,
            }
        }
        Ok(())
    }

    /// Loads the payloads of the alerts that a digest shows. A payload is never stored with its alert.
    async fn add_payloads(&mut self, alerts: &mut [Alert]) -> Result<()> {
        let shown: Vec<i64> =
            digest::groups(alerts).iter().take(digest::MAX_GROUPS).map(|group| group.first.id).collect();
        for alert in alerts.iter_mut().filter(|alert| shown.contains(&alert.id)) {
            let (rows, id) = match (alert.kind, alert.row_id) {
                (AlertKind::DeadLetter | AlertKind::UnmarkedDeadLetter | AlertKind::PossibleDuplicate, Some(id)) => {
                    (dead_letters::ALL, id)
                }
                (AlertKind::DeadOutboxRow, Some(id)) => (events::UNSENT, id),
                (AlertKind::HeldKey, Some(id)) => (held::QUEUED, id),
                _ => continue,
            };
            let content = self.database.transact(|db| rows.content(db, id, true).boxed()).await?;
            if let Some(content) = content.filter(|content| content.payload.is_some()) {
                let (headers, bytes) = (content.headers.as_deref(), content.payload.as_deref());
                let payload = Payload::decode(&content.topic, headers, bytes, &self.settings).await;
                alert.payload = Some(sanitize(&payload.into_line()));
            }
        }
        Ok(())
    }
}

fn subject(what: &str, consumer: Option<&str>) -> String {
    format!("{what} {}", consumer.unwrap_or("of the relays"))
}

/// Claims the due alerts of one owner, unless they are held off. With no `max_delay` the caller only logs, and
/// needs no hold-off.
async fn claim(db: &mut dyn Session, consumer: Option<&str>, max_delay: Option<Duration>) -> Result<Vec<AlertRow>> {
    let Some(max_delay) = max_delay else {
        let others_have_sinks = reminders::is_postponed(db, &subject("sinks", consumer)).await?;
        return if others_have_sinks {
            Ok(Vec::new())
        } else {
            alerts::claim(db, consumer, None, BATCH_SIZE as u32, LEASE).await
        };
    };
    let subject = subject("alerts", consumer);
    let Some(due) = reminders::lock_if_due(db, &subject).await? else { return Ok(Vec::new()) };
    let claimed = alerts::claim(db, consumer, None, BATCH_SIZE as u32, LEASE).await?;
    if !claimed.is_empty() {
        let streak = if due.since > STORM_OVER_AFTER { 0 } else { due.streak };
        // A full batch leaves more behind, which would only grow older.
        let growth = if claimed.len() == BATCH_SIZE { 1 } else { 4_u32.saturating_pow(streak) };
        reminders::postpone(db, &subject, FIRST_HOLD_OFF.saturating_mul(growth).min(max_delay), streak.min(16) + 1)
            .await?;
    }
    Ok(claimed)
}
