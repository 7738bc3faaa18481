//! The relay of the textbooks, which claims rows with SKIP LOCKED.

use std::time::Duration;

use futures_util::future::try_join_all;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord};
use tokio::process::Command;

use crate::common::feed::Feed;
use crate::support::{kafka, variable};

pub async fn start() -> Feed {
    let mut feed = Feed::new("outbox").await;
    let table = "CREATE TABLE outbox (id bigserial PRIMARY KEY, topic text, message_key bytea, payload bytea,
                                      status text NOT NULL DEFAULT 'PENDING');
                 CREATE INDEX ON outbox (id) WHERE status = 'PENDING'";
    feed.world.rows(table).await;
    feed.relays.push(feed.world.start(Command::new(std::env::current_exe().unwrap()).arg("--textbook")));
    feed
}

fn producer() -> FutureProducer {
    kafka::config().set("enable.idempotence", "true").set("linger.ms", "0").create().unwrap()
}

/// Claims 50 rows with SKIP LOCKED, sends them, and marks them SENT.
pub async fn run() {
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
