//! Handlers that keep balances, and write down each effect, FAIL mark and alert. They compile against every release.

use futures_util::future::BoxFuture;
use oncebox::{Alert, AlertSink, BoxError, DeadLetter, Failure, Message};

use crate::ledger::{FACTOR, Fate, MODULUS, Posted, SLOW_HANDLER, epoch_ms};

/// Of the oncebox that this file is built with.
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Starts the line that the sink prints for an alert, before its consumer and message id.
pub const ALERT_MARK: &str = "delivered alert: ";

/// Runs SQL through a consumer's driver.
pub type RunScript<C> = for<'c> fn(&'c mut C, String) -> BoxFuture<'c, Result<(), Failure>>;

pub struct Books<C> {
    pub group: &'static str,
    pub run: RunScript<C>,
}

impl<C> Books<C> {
    pub async fn post(&self, conn: &mut C, message: Message<Posted>) -> Result<(), Failure> {
        self.post_all(conn, vec![message]).await
    }

    pub async fn post_all(&self, conn: &mut C, messages: Vec<Message<Posted>>) -> Result<(), Failure> {
        let (group, mut script, mut postings) = (self.group, Vec::new(), Vec::new());
        for message in &messages {
            let &Posted { id, account, amount, fate } = message.event().ok_or("a tombstone")?;
            script.push(format!(
                "UPDATE balance SET total = (total * {FACTOR} + {amount}) % {MODULUS}
                 WHERE consumer = '{group}' AND account = {account}; {}",
                self.effect(id, Some(message.attempt()), messages.len())
            ));
            postings.push((Fate::from(fate), message.attempt()));
        }
        // Written before any failure, so that a missing rollback shows.
        (self.run)(conn, script.join(";")).await?;
        for (fate, attempt) in postings {
            match fate {
                Fate::Fails(times) if attempt > times => {}
                Fate::Oversized => {}
                Fate::Slow => tokio::time::sleep(SLOW_HANDLER).await,
                Fate::Fails(_) => return Err("not yet".into()),
                Fate::Invalid | Fate::Garbled => return Err(Failure::permanent("invalid")),
            }
        }
        Ok(())
    }

    pub async fn mark_fail(&self, conn: &mut C, letter: DeadLetter<Posted>) -> Result<(), Failure> {
        let Some(Posted { id, .. }) = letter.event() else { return Ok(()) };
        (self.run)(conn, self.effect(*id, None, 1)).await
    }

    /// A FAIL mark has no attempt.
    fn effect(&self, posting: i64, attempt: Option<u32>, together: usize) -> String {
        let (group, attempt, failed, now) = (self.group, attempt.unwrap_or(0), u8::from(attempt.is_none()), epoch_ms());
        format!(
            "INSERT INTO effect (consumer, posting, attempt, failed, started_ms, together, version)
             VALUES ('{group}', {posting}, {attempt}, {failed}, {now}, {together}, '{VERSION}')"
        )
    }
}

pub struct Printer;

impl AlertSink for Printer {
    async fn send(&self, alerts: &[Alert]) -> Result<(), BoxError> {
        for alert in alerts {
            println!("{ALERT_MARK}{} {}", alert.consumer().unwrap_or("relay"), alert.message_id().unwrap_or_default());
        }
        Ok(())
    }
}
