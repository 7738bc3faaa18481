//! Runs an order from placed to paid or, after a timeout, to cancelled, across two services.
//!
//! Each service may have a database of its own. Neither polls for anything: the timeout is a scheduled event.
//!
//! ```text
//! eval "$(./dev up)"
//! cargo run -- migrate
//! cargo run --example checkout -- orders &
//! cargo run --example checkout -- payments &
//! cargo run --example checkout -- place order-1 1200
//! cargo run --example checkout -- place order-2 999999 --pay-within-seconds 5
//! ```

mod orders;
mod payments;

use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use oncebox::{Failure, Message, Settings};
use serde::{Deserialize, Serialize};

/// The event of all three topics. Its key is the order's id.
#[derive(Serialize, Deserialize)]
struct Order {
    id: String,
    cents: i64,
}

fn order_of(message: &Message<Order>) -> Result<&Order, Failure> {
    message.event().ok_or_else(|| Failure::permanent("an order cannot be a tombstone"))
}

#[derive(Args)]
struct Topics {
    #[arg(long, global = true, default_value = "checkout.placed")]
    placed: String,
    #[arg(long, global = true, default_value = "checkout.paid")]
    paid: String,
    #[arg(long, global = true, default_value = "checkout.timeouts")]
    timeouts: String,
}

/// An order service and a payment service. Reads DATABASE_URL and KAFKA_BROKERS.
#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    topics: Topics,
}

#[derive(Subcommand)]
enum Command {
    /// Place an order, in the order service's database
    Place {
        id: String,
        cents: i64,
        #[arg(long, default_value_t = 900)]
        pay_within_seconds: u64,
    },
    /// Run the order service
    Orders,
    /// Run the payment service
    Payments,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Cli { command, topics } = Cli::parse();
    tracing_subscriber::fmt::init();
    let settings = Settings::from_env()?;
    let pool = oncebox::postgres::pool(&settings).await?;
    let consumer = match command {
        Command::Place { id, cents, pay_within_seconds } => {
            let service = orders::Service::open(&pool, &topics).await?;
            return service.place(&pool, Order { id, cents }, Duration::from_secs(pay_within_seconds)).await;
        }
        Command::Orders => orders::consumer(pool, &settings, &topics).await?,
        Command::Payments => payments::consumer(pool, &settings, &topics).await?,
    };
    consumer.create_topics(4).await?;
    // A consumer also relays its database's outbox, with the scheduled events that fall due.
    Ok(consumer.run(oncebox::shutdown_signal()?).await?)
}
