//! Debezium and Spring Kafka, which oncebox is measured against.

use url::Url;

use super::feed::Feed;
use super::registrations::{Handling, Registrations};
use crate::dialect;
use crate::support::java::{self, Connect, outbox_router};
use crate::support::kafka;
use crate::support::process::Process;

/// `poll.interval.ms` and `linger.ms`. Debezium is run with whichever is faster for the work.
pub const FOR_THROUGHPUT: (u32, u32) = (5, 2);
pub const FOR_LATENCY: (u32, u32) = (1, 0);
/// Its threads, and its connections.
pub const SPRING_THREADS: usize = 12;

/// A warm Debezium, and its files.
pub async fn debezium((poll_ms, linger_ms): (u32, u32)) -> (Feed, Connect) {
    let mut feed = Feed::new("outbox").await;
    feed.world.rows(&format!("CREATE TABLE outbox ({})", dialect::DEBEZIUM_COLUMNS)).await;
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

/// Makes Spring the consumer of `work`, with its database at `url`.
pub async fn start_spring(work: &mut Registrations, handling: Handling, url: &Url) {
    let world = &work.world;
    world.rows(&format!("CREATE TABLE inbox ({}, PRIMARY KEY (consumer, id))", dialect::SPRING_INBOX_COLUMNS)).await;
    let server = format!("{}:{}{}", url.host_str().unwrap(), url.port().unwrap(), url.path());
    let arguments = [
        format!("--topic={}", world.topic),
        format!("--bulk={}", handling == Handling::InBulk),
        format!("--spring.datasource.url={}", dialect::jdbc_url(&server, &world.name)),
        format!("--spring.datasource.username={}", url.username()),
    ];
    work.consumer = Some(Process::start(java::spring("dev.Registrations").args(arguments)));
    kafka::until_members(&format!("{}-spring", world.topic), SPRING_THREADS).await;
}

/// Spring with the work of its own, after three rounds for its JIT.
pub async fn warm_spring(handling: Handling, backlog: u64) -> Registrations {
    let mut work = Registrations::new(256).await;
    let url = work.world.database.url.clone();
    start_spring(&mut work, handling, &url).await;
    work.rounds(3, backlog).await;
    work
}
