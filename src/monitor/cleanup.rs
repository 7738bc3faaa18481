//! Removes SENT events, DONE inbox rows, history entries and delivered alerts that are past their retention, on a
//! schedule or at an operator's command. It works in batches, each in a short transaction that also writes to the
//! audit log.

use std::collections::HashMap;
use std::time::Duration;

use chrono::Utc;
use serde::Serialize;

use crate::driver::database::{Database, now_ms};
use crate::store::admin::audit::Recorder;
use crate::store::consumers::subscriptions;
use crate::store::monitor::cleanup::{self, ALERTS, ARCHIVE, HISTORY, Log, Rule};
use crate::store::monitor::reminders;
use crate::{Result, Settings};

const ALERT_RETENTION_DAYS: u32 = 30;
const DAY_MS: i64 = 86_400_000;
/// The wall clock is read again this often, in case it was set or the machine slept.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

/// How many rows a cleanup removed, or would remove.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Cleaned {
    /// SENT events.
    pub archive: usize,
    /// DONE message ids.
    pub inbox: usize,
    /// Delivered alerts.
    pub alerts: usize,
    /// Entries of messages' histories.
    pub history: usize,
}

pub(crate) struct Cleanup<'a> {
    database: Database,
    settings: &'a Settings,
    /// `None` only counts.
    recorder: Option<Recorder>,
    progress: &'a mut (dyn FnMut(usize) + Send),
}

impl<'a> Cleanup<'a> {
    pub(crate) fn new(
        database: Database,
        settings: &'a Settings,
        actor: Option<&str>,
        progress: &'a mut (dyn FnMut(usize) + Send),
    ) -> Self {
        let recorder = actor.map(|actor| Recorder::new(actor, "cleanup", "past their retention".to_owned()));
        Self { database, settings, recorder, progress }
    }

    pub(crate) async fn all(&mut self) -> Result<Cleaned> {
        Ok(Cleaned {
            archive: self.archive().await?,
            inbox: self.inbox().await?,
            alerts: self.log(&ALERTS, ALERT_RETENTION_DAYS).await?,
            history: self.history().await?,
        })
    }

    async fn archive(&mut self) -> Result<usize> {
        self.log(&ARCHIVE, self.settings.0.outbox.cleanup_retention_days).await
    }

    async fn history(&mut self) -> Result<usize> {
        self.log(&HISTORY, self.settings.0.history.cleanup_retention_days).await
    }

    async fn rule(&mut self, retention_days: u32) -> Result<Rule> {
        let now = self.database.transact(|db| Box::pin(now_ms(db))).await?;
        Ok(Rule { cutoff: now - i64::from(retention_days) * DAY_MS, only_count: self.recorder.is_none() })
    }

    async fn log(&mut self, log: &Log, retention_days: u32) -> Result<usize> {
        let (rule, mut next, mut removed) = (self.rule(retention_days).await?, Some(0), 0);
        while let Some(after) = next {
            let batch = self.database.transact(|db| {
                Box::pin(async {
                    let batch = cleanup::log_batch(db, log, rule, after).await?;
                    record(db, &mut self.recorder, batch.removed).await.map(|()| batch)
                })
            });
            let batch = batch.await?;
            (self.progress)(batch.removed);
            (removed, next) = (removed + batch.removed, batch.next);
        }
        Ok(removed)
    }

    /// A consumer's own retention holds, whichever process cleans.
    async fn inbox(&mut self) -> Result<usize> {
        let known = self.database.transact(|db| Box::pin(subscriptions::list(db))).await?;
        let retentions: HashMap<_, _> = known.into_iter().map(|known| (known.consumer, known.retention_days)).collect();
        let mut removed = 0;
        for (consumer, topic) in self.database.transact(|db| Box::pin(cleanup::inbox_scopes(db))).await? {
            let days = retentions.get(&consumer).copied().unwrap_or(self.settings.0.inbox.cleanup_retention_days);
            let (rule, mut next) = (self.rule(days).await?, Some(String::new()));
            while let Some(after) = next {
                let batch = self.database.transact(|db| {
                    Box::pin(async {
                        let batch = cleanup::inbox_batch(db, (&consumer, &topic), rule, &after).await?;
                        record(db, &mut self.recorder, batch.removed).await.map(|()| batch)
                    })
                });
                let batch = batch.await?;
                (self.progress)(batch.removed);
                (removed, next) = (removed + batch.removed, batch.next);
            }
        }
        Ok(removed)
    }

    /// Each part is done by the first process that gets to it. Only a relay's settings rule the archive.
    async fn take_turn(&mut self, is_relay: bool, turn: Duration) -> Result<Cleaned> {
        let mut cleaned = Cleaned::default();
        if is_relay && self.database.transact(|db| Box::pin(reminders::claim(db, "archive cleanup", turn))).await? {
            cleaned.archive = self.archive().await?;
        }
        if self.database.transact(|db| Box::pin(reminders::claim(db, "inbox cleanup", turn))).await? {
            (cleaned.inbox, cleaned.alerts) = (self.inbox().await?, self.log(&ALERTS, ALERT_RETENTION_DAYS).await?);
        }
        // Its own turn, which a process of release 0.1.0 cannot take.
        if self.database.transact(|db| Box::pin(reminders::claim(db, "history cleanup", turn))).await? {
            cleaned.history = self.history().await?;
        }
        Ok(cleaned)
    }
}

async fn record(db: &mut dyn crate::driver::Session, recorder: &mut Option<Recorder>, removed: usize) -> Result<()> {
    match recorder {
        Some(recorder) => recorder.add(db, removed).await,
        None => Ok(()),
    }
}

/// Runs for as long as the schedule has times left.
pub(crate) async fn on_schedule(database: Database, settings: Settings, is_relay: bool) {
    let Ok((cron, zone)) = settings.0.outbox.cleanup_schedule() else { return };
    while let Ok(due) = cron.find_next_occurrence(&Utc::now().with_timezone(&zone), false) {
        while let Ok(wait) = (due.to_utc() - Utc::now()).to_std() {
            tokio::time::sleep(wait.min(LONGEST_SLEEP)).await;
        }
        let period = cron.find_next_occurrence(&due, false).ok().and_then(|next| (next - due).to_std().ok());
        let turn = period.unwrap_or_default() / 2;
        match Cleanup::new(database.clone(), &settings, Some("cleanup-cron"), &mut drop).take_turn(is_relay, turn).await
        {
            Ok(cleaned) if cleaned == Cleaned::default() => {}
            Ok(Cleaned { archive, inbox, alerts, history }) => {
                tracing::info!(archive, inbox, alerts, history, "cleanup removed old rows")
            }
            Err(error) => tracing::warn!("cleanup stopped, and goes on at its next time: {error}"),
        }
    }
}
