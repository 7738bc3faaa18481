//! `Inbox::handle` in a consumer loop of your own: counts each key's records, once each.
//!
//! Run `oncebox migrate`, then `cargo run --example own_loop -- TOPIC`.

use anyhow::Context;
use diesel::prelude::*;
use diesel_async::{AsyncPgConnection, RunQueryDsl, SimpleAsyncConnection};
use oncebox::{Inbox, Outcome, Settings};
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{ClientConfig, Message};

const GROUP: &str = "visit-counter";

diesel::table! {
    visit_count (page) { page -> Binary, visits -> BigInt }
}

async fn count_visit(conn: &mut AsyncPgConnection, key: &[u8]) -> QueryResult<i64> {
    use crate::visit_count::dsl::*;
    let first_visit = diesel::insert_into(visit_count).values((page.eq(key), visits.eq(1)));
    first_visit.on_conflict(page).do_update().set(visits.eq(visits + 1)).returning(visits).get_result(conn).await
}

/// The relay puts the id in the `id` header. Any other record is known by its place.
fn message_id(record: &BorrowedMessage<'_>) -> Vec<u8> {
    let header = record.headers().and_then(|headers| headers.iter().find(|header| header.key == "id")?.value);
    let place = || format!("{}/{}", record.partition(), record.offset()).into_bytes();
    header.filter(|id| !id.is_empty()).map_or_else(place, <[u8]>::to_vec)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let topic = std::env::args().nth(1).context("usage: own_loop TOPIC")?;
    let settings = Settings::from_env()?;
    let mut conn = oncebox::postgres::pool(&settings).await?.get_owned().await?;
    conn.batch_execute("CREATE TABLE IF NOT EXISTS visit_count (page bytea PRIMARY KEY, visits bigint NOT NULL)")
        .await?;

    let kafka: StreamConsumer = ClientConfig::new()
        .set("bootstrap.servers", settings.kafka_brokers()?)
        .set("group.id", GROUP)
        .set("auto.offset.reset", "earliest")
        // By default an offset is stored before its record is handled, and a crash loses the record.
        .set("enable.auto.offset.store", "false")
        .create()?;
    kafka.subscribe(&[&topic])?;

    let inbox = Inbox::new(GROUP, &topic);
    let mut shutdown = std::pin::pin!(oncebox::shutdown_signal()?);
    loop {
        let record = tokio::select! {
            record = kafka.recv() => record?,
            () = &mut shutdown => return Ok(()),
        };
        let page = record.key().unwrap_or_default();
        match inbox.handle(&mut conn, message_id(&record), async |conn| count_visit(conn, page).await).await? {
            Outcome::Processed(visits) => println!("{}: {visits} visits", page.escape_ascii()),
            Outcome::Duplicate => println!("{}: duplicate", page.escape_ascii()),
        }
        kafka.store_offset_from_message(&record)?;
    }
}
