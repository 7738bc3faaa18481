//! An axum service that takes orders, publishes them with its own relay, serves that relay's metrics and probes, and
//! shuts down gracefully.
//!
//! ```text
//! eval "$(./dev up)"
//! cargo run -- migrate
//! cargo run -- topics --consumer payments --topic orders --create
//! cargo run --example web_service
//! curl localhost:3000/orders -H 'content-type: application/json' -d '{"id": "order-7", "cents": 1200}'
//! ```

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Json, Router, routing};
use clap::Parser;
use diesel::prelude::*;
use diesel_async::{AsyncConnection, RunQueryDsl, SimpleAsyncConnection};
use oncebox::{Endpoints, Outbox, Registry, Relay, Settings, postgres};
use serde::{Deserialize, Serialize};

const SCHEMA: &str = include_str!("../schemas/order_placed.avsc");

#[derive(Serialize, Deserialize)]
struct OrderPlaced {
    id: String,
    cents: i64,
}

diesel::table! {
    shop_order { id -> Text, cents -> BigInt }
}

#[derive(Clone)]
struct Shop {
    pool: postgres::Pool,
    outbox: Outbox<OrderPlaced>,
}

impl Shop {
    /// The order and its event commit together. Returns `false` if the order is known.
    async fn store(&self, order: &OrderPlaced) -> anyhow::Result<bool> {
        let mut conn = self.pool.get().await?;
        conn.transaction(async |conn| {
            let row = (shop_order::id.eq(&order.id), shop_order::cents.eq(order.cents));
            let insert = diesel::insert_into(shop_order::table).values(row).on_conflict_do_nothing();
            let is_new = insert.execute(conn).await? == 1;
            if is_new {
                self.outbox.enqueue(conn, &order.id, order).await?;
            }
            Ok(is_new)
        })
        .await
    }
}

async fn place_order(State(shop): State<Shop>, Json(order): Json<OrderPlaced>) -> StatusCode {
    if order.cents <= 0 || !(1..=100).contains(&order.id.len()) || order.id.contains(char::is_control) {
        return StatusCode::UNPROCESSABLE_ENTITY;
    }
    // If the client hangs up, axum drops this future, and the pool then closes its connection.
    match shop.store(&order).await {
        Ok(true) => StatusCode::CREATED,
        Ok(false) => StatusCode::OK,
        Err(error) => {
            tracing::error!("cannot store an order: {error:#}");
            StatusCode::SERVICE_UNAVAILABLE
        }
    }
}

/// Takes orders over HTTP. Reads DATABASE_URL, KAFKA_BROKERS and SCHEMA_REGISTRY_URL.
#[derive(Parser)]
struct Cli {
    #[arg(long, default_value = "127.0.0.1:3000")]
    listen: String,
    #[arg(long, default_value = "orders")]
    topic: String,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Cli { listen, topic } = Cli::parse();
    tracing_subscriber::fmt::init();
    let settings = Settings::from_env()?;
    let pool = postgres::pool(&settings).await?;
    let outbox = {
        let mut conn = pool.get().await?;
        conn.batch_execute("CREATE TABLE IF NOT EXISTS shop_order (id text PRIMARY KEY, cents bigint NOT NULL)")
            .await?;
        Outbox::avro(&topic, SCHEMA, &Registry::new(&settings)?, &mut conn).await?
    };

    let asked_to_stop = oncebox::shutdown_signal()?;
    let listener = tokio::net::TcpListener::bind(listen).await?;
    println!("listening on http://{}", listener.local_addr()?);
    let endpoints = Endpoints::new();
    let routes = Router::new().route("/orders", routing::post(place_order)).merge(endpoints.router());
    let routes = routes.with_state(Shop { pool: pool.clone(), outbox });
    let server = axum::serve(listener, routes).with_graceful_shutdown(asked_to_stop);

    // The server is the relay's shutdown future, so the relay stops after the last request has ended.
    // An event that it has not read by then goes out with the next relay.
    let mut served = Ok(());
    Relay::new(pool, &settings).endpoints(&endpoints).run(async { served = server.await }).await?;
    Ok(served?)
}
