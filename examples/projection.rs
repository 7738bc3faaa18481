//! Keeps a table of each account's balance from a topic of bookings, with one statement for many messages.
//!
//! A booking is JSON such as `{"account": "ada", "cents": -250}`, and its key is the account.
//!
//! ```text
//! eval "$(./dev up)"
//! cargo run -- migrate
//! cargo run --example projection -- bookings
//! ```
//!
//! To compute the table anew, while this program runs:
//!
//! ```text
//! cargo run -- pause --consumer balances
//! cargo run -- rebuild --consumer balances --topic bookings
//! psql "$DATABASE_URL" -c 'TRUNCATE balance'
//! cargo run -- resume --consumer balances
//! ```

use diesel::sql_types::{Array, BigInt, Text};
use diesel_async::{AsyncPgConnection, RunQueryDsl, SimpleAsyncConnection};
use oncebox::{Consumer, Decoder, Message, Settings};

#[derive(serde::Deserialize)]
struct Booking {
    account: String,
    cents: i64,
}

/// An upsert may touch a row only once, hence the sums. Their order keeps two batches from deadlocking.
const ADD_BOOKINGS: &str = "
    INSERT INTO balance (account, cents, bookings)
    SELECT account, sum(cents), count(*) FROM unnest($1, $2) AS booking (account, cents) GROUP BY account ORDER BY account
    ON CONFLICT (account) DO UPDATE
    SET cents = balance.cents + excluded.cents, bookings = balance.bookings + excluded.bookings";

/// Adding is safe, since duplicates never get here.
async fn add_bookings(conn: &mut AsyncPgConnection, messages: Vec<Message<Booking>>) -> diesel::QueryResult<()> {
    let bookings = messages.iter().filter_map(Message::event);
    let (accounts, cents): (Vec<_>, Vec<_>) = bookings.map(|booking| (&booking.account, booking.cents)).unzip();
    let statement = diesel::sql_query(ADD_BOOKINGS).bind::<Array<Text>, _>(accounts).bind::<Array<BigInt>, _>(cents);
    statement.execute(conn).await.map(drop)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Some(topic) = std::env::args().nth(1) else { anyhow::bail!("usage: projection <topic>") };
    tracing_subscriber::fmt::init();
    let settings = Settings::from_env()?;
    let pool = oncebox::postgres::pool(&settings).await?;
    let table =
        "balance (account text PRIMARY KEY CHECK (account <> ''), cents bigint NOT NULL, bookings bigint NOT NULL)";
    pool.get().await?.batch_execute(&format!("CREATE TABLE IF NOT EXISTS {table}")).await?;

    let consumer = Consumer::new("balances", pool, &settings).on_bulk(&topic, Decoder::json(), add_bookings);
    consumer.create_topics(4).await?;
    Ok(consumer.run(oncebox::shutdown_signal()?).await?)
}
