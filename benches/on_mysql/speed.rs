//! The relay and the consumer on MySQL, beside their rates on PostgreSQL and beside their peers.

use tokio::process::Command;

use crate::common::feed::{ARCHIVING, DELETING, Feed};
use crate::common::peers;
use crate::common::registrations::{Handling, Registrations, in_turns};
use crate::common::table::Target::{AtLeast, AtMost};
use crate::common::table::{Samples, Table, Target};
use crate::dialect::BACKLOG;
use crate::support::plain_sql::rows;
use crate::support::replica_set::ReplicaSet;
use crate::support::variable;

const REGISTRATIONS: u64 = 15_000;
/// The sizes of the usual server, and a binary log that is as durable as by default.
const LIKE_THE_USUAL_SERVER: &str = "SET GLOBAL innodb_buffer_pool_size = 536870912, GLOBAL innodb_redo_log_capacity = 104857600, GLOBAL sync_binlog = 1";

pub async fn measure(table: &mut Table, rounds: usize) {
    // `./dev bench` has taken them just before.
    let [drain_rates, consume_rates] =
        serde_json::from_str::<[Vec<f64>; 2]>(&variable("POSTGRES_RATES")).unwrap().map(Samples);
    let mut feed = Feed::ours(DELETING).await;
    feed.drain(BACKLOG).await;
    let rates = feed.drains(rounds, BACKLOG).await;
    table.compare("MySQL: drain, deleting", "/s", &rates, ("PostgreSQL", &drain_rates), AtLeast(0.5));
    feed.finish().await;
    consume(table, rounds, &consume_rates).await;

    let mut feed = Feed::ours(ARCHIVING).await;
    table.state("MySQL: drain, archiving", "/s", &feed.drains(rounds, BACKLOG).await, Target::None);
    let [p50, p99] = feed.latencies(rounds).await;
    table.state("MySQL: INSERT to receipt at 500/s, p50", " ms", &p50, Target::None);
    table.state("MySQL: INSERT to receipt at 500/s, p99", " ms", &p99, Target::None);
    feed.finish().await;

    // The usual server has no binary log, which Debezium reads.
    let servers = ReplicaSet::start("mysql", None).await;
    rows(&servers.primary, LIKE_THE_USUAL_SERVER).await;
    let mut again = Command::new(std::env::current_exe().unwrap());
    again.args(["--beside-debezium", "--rounds", &rounds.to_string()]).env("MYSQL_URL", servers.primary.as_str());
    assert!(again.status().await.unwrap().success());
}

async fn consume(table: &mut Table, rounds: usize, on_postgres: &Samples) {
    let mut spring = peers::warm_spring(Handling::OneByOne, REGISTRATIONS).await;
    let (mut single, mut batched) = (Registrations::new(256).await, Registrations::new(256).await);
    single.start_registrar(Handling::OneByOne, &[]).await;
    batched.start_registrar(Handling::OneByOne, &[("ONCEBOX_CONSUMER__BATCH_SIZE", "100")]).await;
    in_turns([&mut single, &mut batched], 1, REGISTRATIONS / 3).await;
    let [ours, theirs, in_batches] = in_turns([&mut single, &mut spring, &mut batched], rounds, REGISTRATIONS).await;
    table.compare("MySQL: consume", "/s", &ours, ("PostgreSQL", on_postgres), AtLeast(0.5));
    table.compare("MySQL: consume, beside Spring", "/s", &ours, ("Spring", &theirs), Target::None);
    table.compare("MySQL: consume, batches of 100", "/s", &in_batches, ("Spring", &theirs), Target::None);
    let peak = single.stop().await.median().max(batched.stop().await.median());
    table.state("MySQL: a consumer's peak memory, with or without batches", " MiB", &peak.into(), AtMost(64.0));
}

pub async fn beside_debezium(table: &mut Table, rounds: usize) {
    let (mut debezium, _files) = peers::debezium(peers::FOR_THROUGHPUT).await;
    let their_rates = debezium.drains(6 + rounds, BACKLOG).await.0.split_off(6);
    debezium.finish().await;
    let mut ours = Feed::ours(DELETING).await;
    let our_rates = ours.drains(1 + rounds, BACKLOG).await.0.split_off(1);
    ours.finish().await;
    let work = "MySQL with a binary log: drain, deleting";
    table.compare(work, "/s", &Samples(our_rates), ("Debezium", &Samples(their_rates)), Target::None);
}
