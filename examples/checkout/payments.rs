//! The payment service. It takes each order's amount from a made-up account, and says nothing if that is refused.

use diesel::prelude::*;
use diesel_async::{AsyncPgConnection, RunQueryDsl, SimpleAsyncConnection};
use oncebox::postgres::Pool;
use oncebox::{Consumer, Decoder, Failure, Message, Outbox, Settings, State, TopicSettings};

use crate::{Order, Topics, order_of};

const LIMIT_IN_CENTS: i64 = 100_000;

diesel::table! {
    checkout_payment (order_id) { order_id -> Text, is_taken -> Bool }
}

pub async fn consumer(pool: Pool, settings: &Settings, topics: &Topics) -> anyhow::Result<Consumer<AsyncPgConnection>> {
    let table = "CREATE TABLE IF NOT EXISTS checkout_payment (order_id text PRIMARY KEY, is_taken boolean NOT NULL)";
    pool.get().await?.batch_execute(table).await?;
    let paid = State::new(Outbox::json(&topics.paid)?);
    Ok(Consumer::new("checkout-payments", pool, settings)
        .on(&topics.placed, Decoder::json(), paid.handler(take_payment))
        .topic(&topics.placed, TopicSettings::new().rate_limit(50.0).breaker(true)))
}

async fn take_payment(
    paid: &Outbox<Order>,
    conn: &mut AsyncPgConnection,
    placed: Message<Order>,
) -> Result<(), Failure> {
    let order = order_of(&placed)?;
    let is_taken = order.cents <= LIMIT_IN_CENTS;
    let row = (checkout_payment::order_id.eq(&order.id), checkout_payment::is_taken.eq(is_taken));
    diesel::insert_into(checkout_payment::table).values(row).execute(conn).await?;
    if is_taken {
        paid.enqueue(conn, &order.id, order).await?;
    }
    Ok(())
}
