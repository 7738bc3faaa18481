//! A copy of the registration example's consumer, for MySQL and for a bulk handler. It is this program again.

use diesel::prelude::*;
use diesel_async::RunQueryDsl;
use oncebox::{Consumer, Message, Settings};
use serde::{Deserialize, Serialize};

use super::PARTITIONS;
use super::registrations::Handling;
use crate::database::{self, Conn};
use crate::dialect;

pub const SCHEMA: &str = include_str!("../../schemas/user_registration_requested.avsc");

#[derive(Serialize, Deserialize)]
pub struct UserRegistrationRequested {
    pub request_id: i64,
    pub email: String,
    /// Starts with a stamp.
    pub name: String,
}

diesel::table! {
    registration_request { id -> BigInt, status -> Text, reason -> Nullable<Text> }
}

diesel::table! {
    app_user { id -> BigInt, request_id -> BigInt, email -> Text, name -> Text }
}

/// The variable that names the consumer, whose topic is `<name>-steps`.
pub fn role(handling: Handling) -> &'static str {
    match handling {
        Handling::OneByOne => "BENCH_REGISTRAR",
        Handling::InBulk => "BENCH_BULK_REGISTRAR",
    }
}

pub async fn create_user(conn: &mut Conn, message: Message<UserRegistrationRequested>) -> QueryResult<()> {
    use app_user::dsl::{email, name, request_id};
    use registration_request::dsl::{reason, status};
    let event = message.event().unwrap();
    let user = (request_id.eq(event.request_id), email.eq(&event.email), name.eq(&event.name));
    diesel::insert_into(app_user::table).values(user).execute(conn).await?;
    let request = registration_request::table.find(event.request_id);
    let update = diesel::update(request).set((status.eq("SUCCESS"), reason.eq(None::<&str>)));
    oncebox::execute_prepared(conn, update).await.map(drop)
}

async fn create_users(conn: &mut Conn, messages: Vec<Message<UserRegistrationRequested>>) -> QueryResult<()> {
    dialect::create_users(conn, messages.iter().filter_map(Message::event).collect()).await
}

/// Runs until SIGTERM and then exits, if this process was started for that.
pub async fn run_if_asked() {
    let name_of = |handling| Some((handling, std::env::var(role(handling)).ok()?));
    let Some((handling, name)) = name_of(Handling::OneByOne).or(name_of(Handling::InBulk)) else { return };
    tracing_subscriber::fmt::init();
    let (settings, topic) = (Settings::from_env().unwrap(), format!("{name}-steps"));
    let consumer = Consumer::new(&name, database::pool(&settings).await.unwrap(), &settings);
    let consumer = match handling {
        Handling::OneByOne => consumer.on(&topic, SCHEMA, create_user),
        Handling::InBulk => consumer.on_bulk(&topic, SCHEMA, create_users),
    };
    consumer.create_topics(PARTITIONS as u16).await.unwrap();
    consumer.run(oncebox::shutdown_signal().unwrap()).await.unwrap();
    std::process::exit(0);
}
