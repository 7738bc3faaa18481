//! The registration example on sqlx. It has the same commands and tables, so the two can share a database.
//!
//! ```text
//! eval "$(./dev up)"
//! cargo run --features sqlx-postgres --example registration_sqlx -- setup
//! cargo run --features sqlx-postgres --example registration_sqlx -- request ada@example.com nobody
//! cargo run --features sqlx-postgres --example registration_sqlx -- consume
//! ```

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use oncebox::{Consumer, DeadLetter, Failure, Message, Outbox, Registry, Settings};
use serde::{Deserialize, Serialize};
use sqlx::postgres::PgPoolOptions;
use sqlx::{PgConnection, PgPool};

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

/// The producer: the request and its event commit together, or not at all.
async fn request(pool: &PgPool, outbox: &Outbox<UserRegistrationRequested>, address: &str) -> anyhow::Result<i64> {
    let event = UserRegistrationRequested {
        request_id: fastrand::i64(1..),
        email: address.to_owned(),
        name: address.split('@').next().unwrap_or_default().to_owned(),
    };
    let mut transaction = pool.begin().await?;
    sqlx::query("INSERT INTO registration_request (id, email, name, status) VALUES ($1, $2, $3, 'PENDING')")
        .bind(event.request_id)
        .bind(&event.email)
        .bind(&event.name)
        .execute(&mut *transaction)
        .await?;
    outbox.enqueue(&mut transaction, &event.email, &event).await?;
    transaction.commit().await?;
    Ok(event.request_id)
}

/// The handler: its writes commit once. An error from `?` is retried.
async fn create_user(conn: &mut PgConnection, message: Message<UserRegistrationRequested>) -> Result<(), Failure> {
    let event = message.event().ok_or_else(|| Failure::permanent("a request cannot be a tombstone"))?;
    if !event.email.contains('@') {
        return Err(Failure::permanent(format!("`{}` is not an email address", event.email)));
    }
    sqlx::query("INSERT INTO app_user (request_id, email, name) VALUES ($1, $2, $3)")
        .bind(event.request_id)
        .bind(&event.email)
        .bind(&event.name)
        .execute(&mut *conn)
        .await?;
    Ok(set_status(conn, event.request_id, "SUCCESS", None).await?)
}

/// The DLT handler: its writes commit with the stored dead letter and its alert.
async fn mark_fail(conn: &mut PgConnection, letter: DeadLetter<UserRegistrationRequested>) -> sqlx::Result<()> {
    let Some(event) = letter.event() else { return Ok(()) };
    set_status(conn, event.request_id, "FAIL", Some(letter.reason())).await
}

async fn set_status(conn: &mut PgConnection, request: i64, to: &str, why: Option<&str>) -> sqlx::Result<()> {
    let update = sqlx::query("UPDATE registration_request SET status = $1, reason = $2 WHERE id = $3");
    update.bind(to).bind(why).bind(request).execute(conn).await.map(drop)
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
    // sqlx logs each notice of the server, such as one for a table that exists already.
    let log_level = std::env::var("RUST_LOG").unwrap_or_else(|_| "info,sqlx=warn".to_owned());
    tracing_subscriber::fmt().with_env_filter(log_level).with_writer(std::io::stderr).init();
    let settings = config.map_or_else(Settings::from_env, Settings::from_file)?;
    // One connection for each of the 16 handlers that run at once by default, and a few to spare.
    let pool = PgPoolOptions::new().max_connections(20).connect(settings.database_url()?).await?;
    let consumer = Consumer::new("user-service", pool.clone(), &settings)
        .on(&topic, SCHEMA, create_user)
        .on_dead_letter(mark_fail);

    match role {
        Role::Setup => {
            oncebox::migrate(&mut pool.acquire().await?).await?;
            sqlx::raw_sql(TABLES).execute(&pool).await?;
            for created in consumer.create_topics(12).await? {
                println!("created the topic {created}");
            }
        }
        Role::Request { emails } => {
            let outbox = Outbox::avro(&topic, SCHEMA, &Registry::new(&settings)?, &mut pool.acquire().await?).await?;
            for email in emails {
                println!("request {} for {email:?} is PENDING", request(&pool, &outbox, &email).await?);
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
