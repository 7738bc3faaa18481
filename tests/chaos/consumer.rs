//! The consumer that keeps the books, on each driver.

use diesel_async::SimpleAsyncConnection;
use oncebox::{Consumer, Settings, State};

use crate::books::{Books, Printer, RunScript};
use crate::database::Database;
use crate::ledger::{BULK_GROUP, SCHEMA, TOPIC};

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
