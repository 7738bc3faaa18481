//! A service that keeps balances, and writes down each effect, FAIL mark and alert.

use diesel_async::SimpleAsyncConnection;
use oncebox::{Alert, AlertSink, BoxError, Consumer, DeadLetter, Failure, Message, Settings};

use crate::database::Database;
use crate::ledger::{FACTOR, Fate, MODULUS, Posted, SCHEMA, SLOW_HANDLER, TOPIC};

/// Starts the line that the sink prints for an alert, before its consumer and message id.
pub const ALERT_MARK: &str = "delivered alert: ";

pub async fn build<D: Database>(group: &'static str, settings: &Settings) -> oncebox::Result<Consumer<D::Conn>> {
    let apply = async move |conn: &mut D::Conn, message: Message<Posted>| -> Result<(), Failure> {
        let (&Posted { id, account, amount, fate }, attempt) =
            (message.event().ok_or("a tombstone")?, message.attempt());
        // Written before any failure, so that a missing rollback shows.
        let effect = format!(
            "UPDATE balance SET total = (total * {FACTOR} + {amount}) % {MODULUS}
             WHERE consumer = '{group}' AND account = {account};
             INSERT INTO effect (consumer, posting, attempt, failed) VALUES ('{group}', {id}, {attempt}, 0)"
        );
        conn.batch_execute(&effect).await?;
        match Fate::from(fate) {
            Fate::Fails(times) if attempt > times => Ok(()),
            Fate::Oversized => Ok(()),
            Fate::Slow => {
                tokio::time::sleep(SLOW_HANDLER).await;
                Ok(())
            }
            Fate::Fails(_) => Err("not yet".into()),
            Fate::Invalid | Fate::Garbled => Err(Failure::permanent("invalid")),
        }
    };
    let mark_fail = async move |conn: &mut D::Conn, letter: DeadLetter<Posted>| -> Result<(), Failure> {
        let Some(Posted { id, .. }) = letter.event() else { return Ok(()) };
        let mark = format!("INSERT INTO effect (consumer, posting, attempt, failed) VALUES ('{group}', {id}, 0, 1)");
        Ok(conn.batch_execute(&mark).await?)
    };
    Ok(Consumer::new(group, D::pool(settings).await?, settings)
        .on(TOPIC, SCHEMA, apply)
        .on_dead_letter(mark_fail)
        .alert(Printer))
}

struct Printer;

impl AlertSink for Printer {
    async fn send(&self, alerts: &[Alert]) -> Result<(), BoxError> {
        for alert in alerts {
            println!("{ALERT_MARK}{} {}", alert.consumer().unwrap_or("relay"), alert.message_id().unwrap_or_default());
        }
        Ok(())
    }
}
