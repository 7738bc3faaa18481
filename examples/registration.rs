//! A request for an account ends as one user, or as FAIL with a reason.
//!
//! ```text
//! eval "$(./dev up)"
//! cargo run --example registration -- setup
//! cargo run --example registration -- request ada@example.com nobody
//! cargo run --example registration -- consume
//! ```

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use diesel::prelude::*;
use diesel_async::{AsyncConnection, AsyncPgConnection, RunQueryDsl, SimpleAsyncConnection};
use oncebox::{Consumer, DeadLetter, Failure, Message, Outbox, Registry, Settings};
use serde::{Deserialize, Serialize};

const SCHEMA: &str = include_str!("../schemas/user_registration_requested.avsc");

#[derive(Serialize, Deserialize)]
struct UserRegistrationRequested {
    request_id: i64,
    email: String,
    name: String,
}

const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS registration_request (
        id bigint PRIMARY KEY, email text NOT NULL, name text NOT NULL, status text NOT NULL, reason text);
    CREATE TABLE IF NOT EXISTS app_user (
        id bigserial PRIMARY KEY, request_id bigint NOT NULL, email text NOT NULL UNIQUE, name text NOT NULL)";

diesel::table! {
    registration_request { id -> BigInt, email -> Text, name -> Text, status -> Text, reason -> Nullable<Text> }
}

diesel::table! {
    app_user { id -> BigInt, request_id -> BigInt, email -> Text, name -> Text }
}

/// The producer: the request and its event commit together, or not at all.
async fn request(
    conn: &mut AsyncPgConnection,
    outbox: &Outbox<UserRegistrationRequested>,
    address: &str,
) -> anyhow::Result<i64> {
    use crate::registration_request::dsl::*;
    let event = UserRegistrationRequested {
        request_id: fastrand::i64(1..),
        email: address.to_owned(),
        name: address.split('@').next().unwrap_or_default().to_owned(),
    };
    conn.transaction(async |conn| {
        let row = (id.eq(event.request_id), email.eq(&event.email), name.eq(&event.name), status.eq("PENDING"));
        diesel::insert_into(registration_request).values(row).execute(conn).await?;
        outbox.enqueue(conn, &event.email, &event).await?;
        Ok(event.request_id)
    })
    .await
}

/// The handler: its writes commit once. An error from `?` is retried.
async fn create_user(conn: &mut AsyncPgConnection, message: Message<UserRegistrationRequested>) -> Result<(), Failure> {
    use crate::app_user::dsl::*;
    let event = message.event().ok_or_else(|| Failure::permanent("a request cannot be a tombstone"))?;
    if !event.email.contains('@') {
        return Err(Failure::permanent(format!("`{}` is not an email address", event.email)));
    }
    let user = (request_id.eq(event.request_id), email.eq(&event.email), name.eq(&event.name));
    diesel::insert_into(app_user).values(user).execute(conn).await?;
    Ok(set_status(conn, event.request_id, "SUCCESS", None).await?)
}

/// The DLT handler: its writes commit with the stored dead letter and its alert.
async fn mark_fail(conn: &mut AsyncPgConnection, letter: DeadLetter<UserRegistrationRequested>) -> QueryResult<()> {
    let Some(event) = letter.event() else { return Ok(()) };
    set_status(conn, event.request_id, "FAIL", Some(letter.reason())).await
}

async fn set_status(conn: &mut AsyncPgConnection, request: i64, to: &str, why: Option<&str>) -> QueryResult<()> {
    use crate::registration_request::dsl::*;
    let update = diesel::update(registration_request.find(request)).set((status.eq(to), reason.eq(why)));
    oncebox::execute_prepared(conn, update).await.map(drop)
}

/// Registers users through oncebox. Reads DATABASE_URL, KAFKA_BROKERS and SCHEMA_REGISTRY_URL.
#[derive(Parser)]
struct Cli {
    /// The topic of the requests
    #[arg(long, global = true, default_value = "registrations")]
    topic: String,
    /// A YAML or TOML settings file
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    role: Role,
}

#[derive(Subcommand)]
enum Role {
    /// Migrate, and create the tables and the missing topics
    Setup,
    /// Store a PENDING request for each address, and enqueue its event
    Request {
        #[arg(required = true, value_name = "EMAIL")]
        emails: Vec<String>,
    },
    /// Relay the outbox and create users until SIGTERM
    Consume {
        /// Serve /metrics, /livez and /readyz here
        #[arg(long, value_name = "ADDR")]
        listen: Option<std::net::SocketAddr>,
    },
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Cli { topic, config, role } = Cli::parse();
    let log_level = std::env::var("RUST_LOG").unwrap_or_else(|_| "info".to_owned());
    tracing_subscriber::fmt().with_env_filter(log_level).with_writer(std::io::stderr).init();
    let settings = config.map_or_else(Settings::from_env, Settings::from_file)?;
    let pool = oncebox::postgres::pool(&settings).await?;
    let consumer = Consumer::new("user-service", pool.clone(), &settings)
        .on(&topic, SCHEMA, create_user)
        .on_dead_letter(mark_fail);

    match role {
        Role::Setup => {
            let mut conn = pool.get().await?;
            oncebox::migrate(&mut conn).await?;
            conn.batch_execute(TABLES).await?;
            for created in consumer.create_topics(12).await? {
                println!("created the topic {created}");
            }
        }
        Role::Request { emails } => {
            let mut conn = pool.get().await?;
            let outbox = Outbox::avro(&topic, SCHEMA, &Registry::new(&settings)?, &mut conn).await?;
            for email in emails {
                println!("request {} for {email:?} is PENDING", request(&mut conn, &outbox, &email).await?);
            }
        }
        Role::Consume { listen } => {
            let shutdown = oncebox::shutdown_signal()?;
            match listen {
                Some(address) => consumer.listen(address).run(shutdown).await?,
                None => consumer.run(shutdown).await?,
            }
        }
    }
    Ok(())
}
