//! The order service. An order is PLACED, then PAID or CANCELLED. A payment that comes too late makes it REFUND_DUE.

use std::time::Duration;

use diesel::prelude::*;
use diesel_async::{AsyncConnection, AsyncPgConnection, RunQueryDsl, SimpleAsyncConnection};
use oncebox::postgres::Pool;
use oncebox::{Consumer, Decoder, Entry, Failure, Message, Outbox, Settings, State};

use crate::{Order, Topics, order_of};

diesel::table! {
    checkout_order { id -> Text, status -> Text }
}

pub struct Service {
    placed: Outbox<Order>,
    timeouts: Outbox<Order>,
}

pub async fn consumer(pool: Pool, settings: &Settings, topics: &Topics) -> anyhow::Result<Consumer<AsyncPgConnection>> {
    let service = State::new(Service::open(&pool, topics).await?);
    Ok(Consumer::new("checkout-orders", pool, settings)
        .on(&topics.paid, Decoder::json(), service.handler(Service::on_paid))
        .on(&topics.timeouts, Decoder::json(), on_timeout))
}

impl Service {
    pub async fn open(pool: &Pool, topics: &Topics) -> anyhow::Result<Self> {
        let table = "CREATE TABLE IF NOT EXISTS checkout_order (id text PRIMARY KEY, status text NOT NULL)";
        pool.get().await?.batch_execute(table).await?;
        Ok(Self { placed: Outbox::json(&topics.placed)?, timeouts: Outbox::json(&topics.timeouts)? })
    }

    /// The order, its event and its timeout commit together.
    pub async fn place(&self, pool: &Pool, order: Order, pay_within: Duration) -> anyhow::Result<()> {
        let mut conn = pool.get().await?;
        conn.transaction(async |conn| {
            let row = (checkout_order::id.eq(&order.id), checkout_order::status.eq("PLACED"));
            diesel::insert_into(checkout_order::table).values(row).execute(conn).await?;
            self.placed.enqueue(conn, &order.id, &order).await?;
            // With the order's id as its own, the timeout can be found again.
            let timeout = Entry::new(&order).key(&order.id).id(&order.id).delay(pay_within);
            self.timeouts.enqueue_entry(conn, timeout).await?;
            Ok(())
        })
        .await
    }

    async fn on_paid(&self, conn: &mut AsyncPgConnection, message: Message<Order>) -> Result<(), Failure> {
        let order = order_of(&message)?;
        // The timeout may be on its way already. So the order's row decides, and cancelling only saves an event.
        if advance(conn, order, "PLACED", "PAID").await? {
            self.timeouts.cancel(conn, &order.id).await?;
        } else {
            advance(conn, order, "CANCELLED", "REFUND_DUE").await?;
        }
        Ok(())
    }
}

async fn on_timeout(conn: &mut AsyncPgConnection, message: Message<Order>) -> Result<(), Failure> {
    advance(conn, order_of(&message)?, "PLACED", "CANCELLED").await?;
    Ok(())
}

/// Returns whether the order had the status `from`. The row's lock puts a payment and a timeout in some order.
async fn advance(conn: &mut AsyncPgConnection, order: &Order, from: &str, to: &str) -> QueryResult<bool> {
    use self::checkout_order::dsl::*;
    let update = diesel::update(checkout_order.find(&order.id).filter(status.eq(from))).set(status.eq(to));
    Ok(update.execute(conn).await? == 1)
}
