//! The fault run's processes, which `./dev upgrade` builds against the source of a release. Its arguments are
//! `migrate`, `relay`, `consume GROUP` or `produce SEED RATE`.

#![allow(dead_code, reason = "the fault run uses the rest")]

#[path = "../chaos/books.rs"]
mod books;
#[path = "../chaos/database.rs"]
mod database;
#[path = "../chaos/ledger.rs"]
mod ledger;
#[path = "../chaos/producer.rs"]
mod producer;

use std::sync::Arc;

use diesel_async::{AsyncConnection, SimpleAsyncConnection};
use oncebox::{BoxError, Consumer, DeadLetter, Message, Relay, Settings};

use self::books::{Books, Printer};
use self::database::{Database, Mysql, Postgres};
use self::ledger::{GROUPS, Posted, SCHEMA, TOPIC};

async fn consumer<D: Database>(group: &'static str, settings: &Settings) -> oncebox::Result<Consumer<D::Conn>> {
    let books = Arc::new(Books::<D::Conn> {
        group,
        run: |conn, sql| Box::pin(async move { Ok(conn.batch_execute(&sql).await?) }),
    });
    let same_books = books.clone();
    let post = async move |conn: &mut D::Conn, message: Message<Posted>| books.post(conn, message).await;
    let mark = async move |conn: &mut D::Conn, letter: DeadLetter<Posted>| same_books.mark_fail(conn, letter).await;
    let consumer = Consumer::new(group, D::pool(settings).await?, settings);
    Ok(consumer.on(TOPIC, SCHEMA, post).on_dead_letter(mark).alert(Printer))
}

async fn run<D: Database>(settings: Settings) -> Result<(), BoxError> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["migrate"] => drop(oncebox::migrate(&mut D::Conn::establish(settings.database_url()?).await?).await?),
        ["relay"] => Relay::new(D::pool(&settings).await?, &settings).run(oncebox::shutdown_signal()?).await?,
        ["consume", group] => {
            let shutdown = oncebox::shutdown_signal()?;
            consumer::<D>(GROUPS[group.parse::<usize>()?], &settings).await?.run(shutdown).await?;
        }
        ["produce", seed, rate] => producer::run::<D>(settings, seed.parse()?, rate.parse()?, false).await?,
        _ => return Err("unknown arguments".into()),
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    tracing_subscriber::fmt().with_env_filter("info").with_ansi(false).init();
    let settings = Settings::from_env()?;
    match settings.database_url()?.starts_with("mysql") {
        true => run::<Mysql>(settings).await,
        false => run::<Postgres>(settings).await,
    }
}
