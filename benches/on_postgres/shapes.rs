//! Other deployments and payloads than the usual one.

use std::time::{Duration, Instant};

use diesel_async::{AsyncConnection, SimpleAsyncConnection};

use crate::common::feed::{ARCHIVING, BACKLOG, Feed, OURS};
use crate::common::table::{Samples, Table, Target};
use crate::consumer::start_example;
use crate::database::Conn;
use crate::support::proxy::{Line, Proxy};

/// The proxy's timer rounds up to its next millisecond.
const DELAY: Duration = Duration::from_millis(1);

pub async fn measure(table: &mut Table, rounds: usize) {
    for relays in [1, 2, 4] {
        let mut feed = Feed::new(OURS).await.relayed(relays, &[ARCHIVING]).await;
        table.state(
            &format!("Drain with {relays} relay{}", if relays == 1 { "" } else { "s" }),
            "/s",
            &feed.drains(rounds, BACKLOG / 2).await,
            Target::None,
        );
        feed.finish().await;
    }
    for (size, bytes, count) in [("1 KB", 1000, 100_000), ("100 KB", 100_000, 1500)] {
        let mut feed = Feed::new(OURS).await.sized(bytes).relayed(1, &[ARCHIVING]).await;
        table.state(&format!("Drain payloads of {size}"), "/s", &feed.drains(rounds, count).await, Target::None);
        feed.finish().await;
    }
    for (limits, [relay, consumer]) in [("by default", ["8388608", "16777216"]), ("with 2 MiB set", ["2097152"; 2])] {
        let mut feed = Feed::new(OURS).await.sized(999_000).relayed(1, &[("ONCEBOX_OUTBOX__BATCH_BYTES", relay)]).await;
        feed.drain(300).await;
        let peak = feed.finish().await.into();
        table.state(&format!("1 MB payloads: a relay's peak memory, {limits}"), " MiB", &peak, Target::None);
        let mut work = start_example(999_000, &[("ONCEBOX_CONSUMER__BUFFER_BYTES", consumer)]).await;
        work.rounds(1, 300).await;
        table.state(
            &format!("1 MB payloads: a consumer's peak memory, {limits}"),
            " MiB",
            &work.stop().await,
            Target::None,
        );
    }
    from_a_distance(table, rounds).await;
}

pub fn distant(proxy: Proxy) -> Proxy {
    proxy.set(Line::Distant(DELAY));
    proxy
}

/// To the database behind it, in milliseconds.
pub async fn round_trip(proxy: &Proxy) -> Samples {
    let mut conn = Conn::establish(&proxy.address).await.unwrap();
    let round_trip = async || {
        let started = Instant::now();
        conn.batch_execute("").await.unwrap();
        started.elapsed().as_secs_f64() * 1000.0
    };
    Samples::of(200, round_trip).await.median().into()
}

async fn from_a_distance(table: &mut Table, rounds: usize) {
    let feed = Feed::new(OURS).await;
    let [database, kafka] = [feed.world.database_proxy().await, feed.world.kafka_proxy().await].map(distant);
    table.state("Distant servers: a round trip", " ms", &round_trip(&database).await, Target::None);
    let mut feed = feed.relayed(1, &[("DATABASE_URL", &database.address), ("KAFKA_BROKERS", &kafka.address)]).await;
    table.state("Distant servers: drain", "/s", &feed.drains(rounds, BACKLOG / 3).await, Target::None);
    let [p50, _] = feed.latencies(1).await;
    table.state("Distant servers: INSERT to receipt, p50", " ms", &p50, Target::None);
    feed.finish().await;
}
