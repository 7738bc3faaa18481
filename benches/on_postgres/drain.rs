//! From a full outbox to an empty one.

use diesel_async::SimpleAsyncConnection;

use crate::common::fairness::relay::BURST;
use crate::common::feed::{ARCHIVING, BACKLOG, DELETING, Feed, OURS};
use crate::common::peers;
use crate::common::table::Target::{AtLeast, AtMost};
use crate::common::table::{Samples, Table, Target};
use crate::cost::Cost;
use crate::textbook;

struct Drained {
    rate: Samples,
    cpu_micros: Samples,
    wal_bytes: Samples,
    peak_mib: Samples,
}

/// The first rounds are not counted: they warm the relay and the broker.
async fn drain(mut feed: Feed, (warming, rounds): (usize, usize), count: u64) -> Drained {
    feed.drains(warming, count).await;
    let [mut rate, mut cpu_micros, mut wal_bytes] = [(); 3].map(|()| Samples::default());
    for _ in 0..rounds {
        feed.fill(count).await;
        let before = Cost::so_far(&feed.world).await;
        rate.0.push(feed.until_drained(count).await);
        let cost = Cost::so_far(&feed.world).await.each_since(before, count);
        cpu_micros.0.push(cost.cpu_micros);
        wal_bytes.0.push(cost.wal_bytes);
    }
    Drained { rate, cpu_micros, wal_bytes, peak_mib: feed.finish().await.into() }
}

pub async fn beside_peers(table: &mut Table, rounds: usize) {
    let (feed, _files) = peers::debezium(peers::FOR_THROUGHPUT).await;
    let debezium = drain(feed, (3, rounds), BACKLOG).await;
    let textbook = drain(textbook::start().await, (0, rounds), BACKLOG / 10).await;
    for (how, retention, target) in [("deleting", DELETING, 2.0), ("archiving", ARCHIVING, 1.4)] {
        let ours = drain(Feed::ours(retention).await, (1, rounds), BACKLOG).await;
        let work = format!("Drain, {how}");
        table.compare(&work, "/s", &ours.rate, ("Debezium", &debezium.rate), AtLeast(target));
        table.compare(&work, "/s", &ours.rate, ("textbook", &textbook.rate), Target::None);
        let cpu = ("Debezium", &debezium.cpu_micros);
        table.compare(&format!("{work}: database CPU per event"), " µs", &ours.cpu_micros, cpu, Target::None);
        table.compare(
            &format!("{work}: WAL per event"),
            " B",
            &ours.wal_bytes,
            ("textbook", &textbook.wal_bytes),
            Target::None,
        );
    }
}

pub async fn deleting_rate(rounds: usize) -> Samples {
    drain(Feed::ours(DELETING).await, (1, rounds), BACKLOG).await.rate
}

pub async fn spread(table: &mut Table, rounds: usize) {
    let (mut few_keys, many_topics) = (Feed::new(OURS).await, Feed::new(OURS).await.over_topics(500).await);
    few_keys.keys = 50;
    let mut feeds = [
        few_keys.relayed(1, &[ARCHIVING]).await,
        many_topics.relayed(1, &[ARCHIVING]).await,
        Feed::ours(ARCHIVING).await,
    ];
    let round = async |feed: &mut Feed| feed.drain(BACKLOG).await;
    Samples::in_turns(feeds.each_mut(), 1, &round).await;
    let [few_keys, many_topics, plain] = Samples::in_turns(feeds.each_mut(), rounds, &round).await;
    table.compare("Drain over 50 keys", "/s", &few_keys, ("plain", &plain), AtLeast(0.8));
    table.compare("Drain over 500 topics", "/s", &many_topics, ("plain", &plain), AtLeast(0.8));
    let mut peak = 0.0_f64;
    for feed in feeds {
        peak = peak.max(feed.finish().await);
    }
    table.state("50 keys or 500 topics: the relay's peak memory", " MiB", &peak.into(), AtMost(64.0));
}

pub async fn under_strain(table: &mut Table, rounds: usize) {
    // A shared machine's speed drifts, so the plain rate is taken anew right after each.
    let mut compare = async |work, ours: &Drained, target| {
        let plain = drain(Feed::ours(ARCHIVING).await, (0, rounds), BACKLOG).await;
        table.compare(work, "/s", &ours.rate, ("plain", &plain.rate), target);
    };

    let feed = Feed::ours(ARCHIVING).await;
    let mut report = feed.world.connect().await;
    report.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM effect").await.unwrap();
    let watched = drain(feed, (0, rounds), BACKLOG).await;
    drop(report);
    compare("Drain with an old snapshot open", &watched, AtLeast(0.7)).await;

    let feed = Feed::new(OURS).await;
    let stuck = format!(
        "INSERT INTO oncebox_outbox (topic, message_key, payload, state, attempts)
         SELECT '{}', 'stuck', repeat('x', 256)::bytea, CASE n WHEN 0 THEN 'DEAD' ELSE 'PENDING' END, (n = 0)::int
         FROM generate_series(0, 100000) n",
        feed.world.topic
    );
    feed.world.rows(&stuck).await;
    let stuck = drain(feed.relayed(1, &[ARCHIVING]).await, (0, rounds), BACKLOG).await;
    compare("Drain with 100,000 rows behind a DEAD one", &stuck, AtLeast(0.7)).await;

    let feed = Feed::new(OURS).await;
    let archived = "ALTER TABLE oncebox_outbox ALTER id RESTART WITH 10000001;
         INSERT INTO oncebox_outbox_archive
             (id, topic, message_key, payload, message_id, enqueued_at, attempts, kafka_partition, kafka_offset)
         SELECT n, 'earlier', int4send(n % 10000), repeat('x', 256)::bytea, n, now(), 0, 0, n
         FROM generate_series(1, 10000000) n";
    feed.world.rows(archived).await;
    // Autovacuum would have been there long ago.
    feed.world.rows("VACUUM ANALYZE oncebox_outbox_archive").await;
    let large = drain(feed.relayed(1, &[ARCHIVING]).await, (0, rounds), BACKLOG).await;
    compare("Drain with ten million rows archived", &large, AtLeast(0.8)).await;

    let long = drain(Feed::ours(ARCHIVING).await, (0, 1), 10 * BACKLOG).await;
    compare("Drain a backlog of three million", &long, AtLeast(0.8)).await;
    table.state("Three million: the relay's peak memory", " MiB", &long.peak_mib, AtMost(64.0));
}

pub async fn one_key(table: &mut Table, rounds: usize) {
    let (mut feed, _files) = peers::debezium(peers::FOR_THROUGHPUT).await;
    feed.keys = 1;
    let debezium = drain(feed, (4, rounds), BURST).await;
    for (how, retention) in [("deleting", DELETING), ("archiving", ARCHIVING)] {
        let mut feed = Feed::new(OURS).await;
        feed.keys = 1;
        let ours = drain(feed.relayed(1, &[retention]).await, (1, rounds), BURST).await;
        table.compare(&format!("Drain one key, {how}"), "/s", &ours.rate, ("Debezium", &debezium.rate), AtLeast(1.0));
        let cpu = ("Debezium", &debezium.cpu_micros);
        table.compare(&format!("One key, {how}: database CPU per event"), " µs", &ours.cpu_micros, cpu, Target::None);
    }
}
