//! Charges each order of `web_service` at an outside API, then records that and enqueues a follow-up event.
//!
//! The API gets `POST <bank>/charges` with `{"cents": 1200}` and an `Idempotency-Key`, and answers
//! with `{"id": "..."}`, or with 402 if it declines.
//!
//! ```text
//! cargo run --example payments -- --bank http://127.0.0.1:4000
//! ```

use clap::Parser;
use diesel::prelude::*;
use diesel_async::{AsyncPgConnection, RunQueryDsl, SimpleAsyncConnection};
use oncebox::{Consumer, DeadLetter, Failure, Message, Outbox, Registry, Settings};
use reqwest::StatusCode;
use serde::{Deserialize, Serialize};

const ORDER_PLACED: &str = include_str!("../schemas/order_placed.avsc");
const PAYMENT_TAKEN: &str = include_str!("../schemas/payment_taken.avsc");

#[derive(Deserialize)]
struct OrderPlaced {
    id: String,
    cents: i64,
}

#[derive(Serialize)]
struct PaymentTaken {
    order_id: String,
    charge_id: String,
}

#[derive(Deserialize)]
struct Charge {
    id: String,
}

diesel::table! {
    payment (order_id) { order_id -> Text, status -> Text, detail -> Text }
}

fn order_of(message: &Message<OrderPlaced>) -> Result<&OrderPlaced, Failure> {
    message.event().ok_or_else(|| Failure::permanent("an order cannot be a tombstone"))
}

/// Runs before the transaction, at least once. The key makes the bank charge only once.
async fn charge(client: &reqwest::Client, bank: &str, message: &Message<OrderPlaced>) -> Result<Charge, Failure> {
    let request = client
        .post(format!("{bank}/charges"))
        .header("Idempotency-Key", message.idempotency_key())
        .json(&serde_json::json!({ "cents": order_of(message)?.cents }));
    // With no clear answer the card may have been charged, so the order waits and is never marked FAIL.
    let answer = request.send().await.map_err(Failure::unavailable)?;
    match answer.status() {
        StatusCode::PAYMENT_REQUIRED => Err(Failure::permanent("the card was declined")),
        status if status.is_server_error() => Err(Failure::unavailable(format!("the bank answered {status}"))),
        _ => answer.error_for_status()?.json().await.map_err(Failure::unavailable),
    }
}

async fn record(conn: &mut AsyncPgConnection, order: &str, to: &str, why: &str) -> QueryResult<()> {
    use crate::payment::dsl::*;
    // A redriven order has a FAIL row already.
    let outcome = (status.eq(to), detail.eq(why));
    let insert = diesel::insert_into(payment).values((order_id.eq(order), outcome));
    insert.on_conflict(order_id).do_update().set(outcome).execute(conn).await.map(drop)
}

async fn mark_fail(conn: &mut AsyncPgConnection, letter: DeadLetter<OrderPlaced>) -> QueryResult<()> {
    let Some(order) = letter.event() else { return Ok(()) };
    record(conn, &order.id, "FAIL", letter.reason()).await
}

/// Takes payments. Reads DATABASE_URL, KAFKA_BROKERS and SCHEMA_REGISTRY_URL.
#[derive(Parser)]
struct Cli {
    /// The payment API's base URL
    #[arg(long)]
    bank: String,
    #[arg(long, default_value = "orders")]
    orders: String,
    /// The topic of the follow-up events, which must exist
    #[arg(long, default_value = "payments")]
    payments: String,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Cli { bank, orders, payments } = Cli::parse();
    tracing_subscriber::fmt::init();
    let settings = Settings::from_env()?;
    let pool = oncebox::postgres::pool(&settings).await?;
    let outbox = {
        let mut conn = pool.get().await?;
        let table = "payment (order_id text PRIMARY KEY, status text NOT NULL, detail text NOT NULL)";
        conn.batch_execute(&format!("CREATE TABLE IF NOT EXISTS {table}")).await?;
        Outbox::avro(&payments, PAYMENT_TAKEN, &Registry::new(&settings)?, &mut conn).await?
    };

    // Shorter than the handler's timeout, which would count as an attempt.
    let client = reqwest::Client::builder().timeout(std::time::Duration::from_secs(10)).build()?;
    let call = async move |message: &Message<OrderPlaced>| charge(&client, &bank, message).await;
    // The payment, the follow-up event and the inbox row commit together.
    let handler = async move |conn: &mut AsyncPgConnection, message: Message<OrderPlaced>, charge: Charge| {
        let order = order_of(&message)?;
        record(conn, &order.id, "PAID", &charge.id).await?;
        outbox.enqueue(conn, &order.id, &PaymentTaken { order_id: order.id.clone(), charge_id: charge.id }).await?;
        Ok::<_, Failure>(())
    };
    let consumer = Consumer::new("payments", pool, &settings)
        .on_with_call(&orders, ORDER_PLACED, call, handler)
        .on_dead_letter(mark_fail);
    consumer.create_topics(12).await?;
    Ok(consumer.run(oncebox::shutdown_signal()?).await?)
}
