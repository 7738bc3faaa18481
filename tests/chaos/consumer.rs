//! A service that keeps balances, and writes down each effect, FAIL mark and alert.

use diesel_async::SimpleAsyncConnection;
use futures_util::future::BoxFuture;
use oncebox::{Alert, AlertSink, BoxError, Consumer, DeadLetter, Failure, Message, Settings, State};

use crate::database::Database;
use crate::ledger::{BULK_GROUP, FACTOR, Fate, MODULUS, Posted, SCHEMA, SLOW_HANDLER, TOPIC, epoch_ms};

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
    let books = State::new(Books { group, run });
    let consumer = match group {
        BULK_GROUP => consumer.on_bulk(TOPIC, SCHEMA, books.handler(Books::post_all)),
        _ => consumer.on(TOPIC, SCHEMA, books.handler(Books::post)),
    };
    consumer.on_dead_letter(books.handler(Books::mark_fail)).alert(Printer)
}

struct Books<C> {
    group: &'static str,
    run: RunScript<C>,
}

impl<C> Books<C> {
    async fn post(&self, conn: &mut C, message: Message<Posted>) -> Result<(), Failure> {
        self.post_all(conn, vec![message]).await
    }

    async fn post_all(&self, conn: &mut C, messages: Vec<Message<Posted>>) -> Result<(), Failure> {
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

    async fn mark_fail(&self, conn: &mut C, letter: DeadLetter<Posted>) -> Result<(), Failure> {
        let Some(Posted { id, .. }) = letter.event() else { return Ok(()) };
        (self.run)(conn, self.effect(*id, None, 1)).await
    }

    /// A FAIL mark has no attempt.
    fn effect(&self, posting: i64, attempt: Option<u32>, together: usize) -> String {
        let (group, attempt, failed, now) = (self.group, attempt.unwrap_or(0), u8::from(attempt.is_none()), epoch_ms());
        format!(
            "INSERT INTO effect (consumer, posting, attempt, failed, started_ms, together)
             VALUES ('{group}', {posting}, {attempt}, {failed}, {now}, {together})"
        )
    }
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
