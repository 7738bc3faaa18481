//! The registration example on a topic with a backlog.

use std::ops::Range;
use std::time::Instant;

use diesel::prelude::*;
use diesel_async::{AsyncConnection, RunQueryDsl};
use futures_util::future::join_all;
use oncebox::{Entry, Outbox};
use serde::Serialize;

use crate::database::Conn;
use crate::support::process::{cli, example};
use crate::support::world::World;
use crate::{Measurement, until_count};

const SCHEMA: &str = include_str!("../../schemas/user_registration_requested.avsc");
/// The default of `consumer.concurrency`.
const CONNECTIONS: u64 = 16;
/// Makes the encoded event about 256 bytes.
const NAME_BYTES: usize = 225;

#[derive(Serialize)]
struct UserRegistrationRequested {
    request_id: i64,
    email: String,
    name: String,
}

diesel::table! {
    registration_request { id -> BigInt, status -> Text, reason -> Nullable<Text> }
}

diesel::table! {
    app_user { id -> BigInt, request_id -> BigInt, email -> Text, name -> Text }
}

pub async fn measure(backlog: u64, events: u64) -> Vec<Measurement> {
    vec![bare_handler(backlog, events).await, consume(backlog, events).await]
}

fn event(number: u64) -> UserRegistrationRequested {
    let request_id = number.cast_signed();
    UserRegistrationRequested { request_id, email: format!("user{number}@example.com"), name: "n".repeat(NAME_BYTES) }
}

async fn world_with_requests(count: u64) -> World {
    let world = World::empty().await;
    world.start(example("registration").args(["setup", "--topic", &world.topic])).succeeds().await;
    world
        .rows(&format!(
            "INSERT INTO registration_request (id, email, name, status)
             SELECT n, 'user' || n || '@example.com', 'name', 'PENDING' FROM generate_series(0, {count} - 1) n"
        ))
        .await;
    world
}

async fn bare_handler(backlog: u64, events: u64) -> Measurement {
    eprintln!("running the handler's SQL {events} times with no Kafka and no inbox");
    let world = world_with_requests(backlog).await;
    let connections = join_all((0..CONNECTIONS).map(|_| world.connect())).await;
    world.rows("CHECKPOINT").await;
    let started = Instant::now();
    let workers = (0..).zip(connections).map(|(first, conn)| tokio::spawn(create_users(conn, first..events)));
    join_all(workers).await.into_iter().for_each(Result::unwrap);
    let took = started.elapsed();
    assert_eq!(world.rows("SELECT count(*) FROM app_user").await, [events.to_string()]);
    Measurement::new("Bare: the handler's transaction on 16 connections, no Kafka, no inbox", events, took)
}

async fn create_users(mut conn: Conn, numbers: Range<u64>) {
    for event in numbers.step_by(CONNECTIONS as usize).map(event) {
        let transaction = conn.transaction(async move |conn| {
            use app_user::dsl::{email, name, request_id};
            use registration_request::dsl::{reason, status};
            let user = (request_id.eq(event.request_id), email.eq(event.email), name.eq(event.name));
            diesel::insert_into(app_user::table).values(user).execute(conn).await?;
            let request = registration_request::table.find(event.request_id);
            diesel::update(request).set((status.eq("SUCCESS"), reason.eq(None::<&str>))).execute(conn).await
        });
        transaction.await.unwrap();
    }
}

async fn consume(backlog: u64, events: u64) -> Measurement {
    eprintln!("consuming {events} events of a backlog of {backlog}");
    let world = world_with_requests(backlog).await;
    publish(&world, backlog).await;
    world.rows("VACUUM oncebox_outbox").await;
    world.rows("CHECKPOINT").await;

    let consumer = world.start(example("registration").args(["consume", "--topic", &world.topic]));
    let users = async || world.rows("SELECT coalesce(max(id), 0) FROM app_user").await[0].parse().unwrap();
    // The clock starts after the group is joined.
    let (before, started) = (until_count(1, users).await, Instant::now());
    let after = until_count(events, users).await;
    let measurement = Measurement::new("The registration example", after - before, started.elapsed());
    let measurement = measurement.with_peak_of(&consumer);
    consumer.terminate().await;

    let counts = "SELECT count(*) FROM app_user UNION SELECT count(DISTINCT request_id) FROM app_user
                  UNION SELECT count(*) FROM registration_request WHERE status <> 'PENDING'
                  UNION SELECT count(*) FROM oncebox_inbox";
    assert_eq!(world.rows(counts).await.len(), 1, "users, finished requests and inbox rows differ in number");
    measurement
}

async fn publish(world: &World, count: u64) {
    let conn = &mut world.connect().await;
    let outbox = Outbox::avro(&world.topic, SCHEMA, &world.registry(), conn).await.unwrap();
    let relay = world.start(cli().arg("relay").env("ONCEBOX_OUTBOX__CLEANUP_RETENTION_DAYS", "0"));
    for first in (0..count).step_by(10_000) {
        let events: Vec<_> = (first..count.min(first + 10_000)).map(event).collect();
        outbox.enqueue_all(conn, events.iter().map(|event| Entry::new(event).key(&event.email))).await.unwrap();
    }
    world.until_outbox_is_empty().await;
    relay.terminate().await;
}
