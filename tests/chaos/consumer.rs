//! A service that keeps balances, and writes down each effect, FAIL mark and alert.

use diesel_async::SimpleAsyncConnection;
use futures_util::future::BoxFuture;
use oncebox::{Alert, AlertSink, BoxError, Consumer, DeadLetter, Failure, Message, Settings};

use crate::database::Database;
use crate::ledger::{FACTOR, Fate, MODULUS, Posted, SCHEMA, SLOW_HANDLER, TOPIC};

/// Starts the line that the sink prints for an alert, before its consumer and message id.
pub const ALERT_MARK: &str = "delivered alert: ";

/// Runs SQL through a consumer's driver.
type RunScript<C> = for<'c> fn(&'c mut C, String) -> BoxFuture<'c, Result<(), Failure>>;

pub async fn on_diesel<D: Database>(group: &'static str, settings: &Settings) -> oncebox::Result<Consumer<D::Conn>> {
    let consumer = Consumer::new(group, D::pool(settings).await?, settings);
    Ok(with_handlers(consumer, group, |conn, sql| Box::pin(async move { Ok(conn.batch_execute(&sql).await?) })))
}

pub async fn run_on_sqlx(group: &'static str, settings: &Settings, shutdown: impl Future) -> oncebox::Result<()> {
    use sqlx::{AssertSqlSafe, Executor};
    let url = settings.database_url()?;
    macro_rules! run_on {
        ($options:ty) => {{
            let consumer = Consumer::new(group, <$options>::new().max_connections(20).connect_lazy(url)?, settings);
            let consumer = with_handlers(consumer, group, |conn, sql| {
                Box::pin(async move { Ok(conn.execute(AssertSqlSafe(sql)).await.map(drop)?) })
            });
            consumer.run(shutdown).await
        }};
    }
    if url.starts_with("mysql") {
        run_on!(sqlx::mysql::MySqlPoolOptions)
    } else {
        run_on!(sqlx::postgres::PgPoolOptions)
    }
}

fn with_handlers<C: Send + 'static>(consumer: Consumer<C>, group: &'static str, run: RunScript<C>) -> Consumer<C> {
    let apply = async move |conn: &mut C, message: Message<Posted>| -> Result<(), Failure> {
        let (&Posted { id, account, amount, fate }, attempt) =
            (message.event().ok_or("a tombstone")?, message.attempt());
        // Written before any failure, so that a missing rollback shows.
        let effect = format!(
            "UPDATE balance SET total = (total * {FACTOR} + {amount}) % {MODULUS}
             WHERE consumer = '{group}' AND account = {account};
             INSERT INTO effect (consumer, posting, attempt, failed) VALUES ('{group}', {id}, {attempt}, 0)"
        );
        run(conn, effect).await?;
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
    let mark_fail = async move |conn: &mut C, letter: DeadLetter<Posted>| -> Result<(), Failure> {
        let Some(Posted { id, .. }) = letter.event() else { return Ok(()) };
        let mark = format!("INSERT INTO effect (consumer, posting, attempt, failed) VALUES ('{group}', {id}, 0, 1)");
        run(conn, mark).await
    };
    consumer.on(TOPIC, SCHEMA, apply).on_dead_letter(mark_fail).alert(Printer)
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
