//! What oncebox is measured against.

use std::time::Duration;

use futures_util::future::try_join_all;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord};
use tokio::process::Command;

use crate::common::feed::Feed;
use crate::common::registrations::Registrations;
use crate::support::java::{Connect, outbox_router, spring};
use crate::support::process::Process;
use crate::support::{kafka, variable};

/// `poll.interval.ms` and `linger.ms`. Debezium is run with whichever is faster for the work.
pub const FOR_THROUGHPUT: (u32, u32) = (5, 2);
pub const FOR_LATENCY: (u32, u32) = (1, 0);

/// A warm Debezium, and its files.
pub async fn debezium((poll_ms, linger_ms): (u32, u32)) -> (Feed, Connect) {
    let mut feed = Feed::new("outbox").await;
    let table = "outbox (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), topic text, message_key bytea, payload bytea)";
    feed.world.rows(&format!("CREATE TABLE {table}")).await;
    let tuning = serde_json::json!({
        "poll.interval.ms": poll_ms.to_string(),
        "max.batch.size": "8192",
        "max.queue.size": "32768",
        "extended.headers.enabled": "false",
        "key.converter": "io.debezium.converters.BinaryDataConverter",
        "value.converter": "io.debezium.converters.BinaryDataConverter",
        "transforms.outbox.table.field.event.key": "message_key",
        "transforms.outbox.route.by.field": "topic",
    });
    let connect = Connect::new(&format!("producer.linger.ms={linger_ms}\nproducer.batch.size=262144"));
    feed.relays.push(connect.run(&[outbox_router(&feed.world.name, &feed.world.database.url, tuning)]).await);
    (feed, connect)
}

pub async fn start_spring(work: &mut Registrations) {
    let (world, url) = (&work.world, &work.world.database.url);
    world.rows("CREATE TABLE inbox (consumer text, id text, PRIMARY KEY (consumer, id))").await;
    let server = format!("{}:{}{}", url.host_str().unwrap(), url.port().unwrap(), url.path());
    let arguments = [
        format!("--topic={}", world.topic),
        format!("--spring.datasource.url=jdbc:postgresql://{server}?sslmode=disable&currentSchema={}", world.name),
        format!("--spring.datasource.username={}", url.username()),
    ];
    work.consumer = Some(Process::start(spring("dev.Registrations").args(arguments)));
    kafka::until_members(&format!("{}-spring", world.topic), 12).await;
}

pub async fn textbook_relay() -> Feed {
    let mut feed = Feed::new("outbox").await;
    let table = "CREATE TABLE outbox (id bigserial PRIMARY KEY, topic text, message_key bytea, payload bytea,
                                      status text NOT NULL DEFAULT 'PENDING');
                 CREATE INDEX ON outbox (id) WHERE status = 'PENDING'";
    feed.world.rows(table).await;
    feed.relays.push(feed.world.start(Command::new(std::env::current_exe().unwrap()).arg("--textbook")));
    feed
}

pub fn producer() -> FutureProducer {
    kafka::config().set("enable.idempotence", "true").set("linger.ms", "0").create().unwrap()
}

/// Claims 50 rows with SKIP LOCKED, sends them, and marks them SENT.
pub async fn be_textbook_relay() {
    let (db, connection) = tokio_postgres::connect(&variable("DATABASE_URL"), tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    // As in oncebox, a lost status only causes a repeat.
    db.batch_execute("SET enable_seqscan = off; SET enable_bitmapscan = off; SET synchronous_commit = off")
        .await
        .unwrap();
    let claim = "WITH claimed AS (
                     UPDATE outbox SET status = 'PROCESSING' WHERE id = ANY (ARRAY(
                         SELECT id FROM outbox WHERE status = 'PENDING' ORDER BY id LIMIT 50 FOR UPDATE SKIP LOCKED))
                     RETURNING id, topic, message_key, payload)
                 SELECT * FROM claimed ORDER BY id";
    let claim = db.prepare(claim).await.unwrap();
    let (mark, producer) =
        (db.prepare("UPDATE outbox SET status = 'SENT' WHERE id = ANY ($1)").await.unwrap(), producer());
    loop {
        let rows = db.query(&claim, &[]).await.unwrap();
        if rows.is_empty() {
            tokio::time::sleep(Duration::from_millis(10)).await;
            continue;
        }
        let ids: Vec<i64> = rows.iter().map(|row| row.get(0)).collect();
        let sends = rows.iter().zip(&ids).map(|(row, id)| {
            let headers = OwnedHeaders::new().insert(Header { key: "id", value: Some(&id.to_string()) });
            let record = FutureRecord::<[u8], [u8]>::to(row.get(1)).key(row.get(2)).payload(row.get(3));
            producer.send(record.headers(headers), Duration::from_secs(30))
        });
        try_join_all(sends).await.unwrap();
        db.execute(&mark, &[&ids]).await.unwrap();
    }
}
