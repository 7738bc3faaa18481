//! A few bytes in Kafka can unpack to any size. They stop no partition, and take bounded memory.

use std::time::Duration;

use oncebox::{AlertKind, Consumer, Decoder, Message};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord};
use tokio::process::Command;

use crate::database::{self, Conn};
use crate::support::process::{Process, child_role, this_test_as};
use crate::support::script::write_effect;
use crate::support::world::{Running, World, by_key, quick_settings};
use crate::support::{assert_mentions, kafka, until};

const MB: usize = 1_000_000;
const MEMORY_CAP: usize = 640 << 20;
/// Room for little more than the stacks of the threads, which count too.
const SMALL_CAP: usize = 280 << 20;

/// Writes records of zeros with these sizes, each in a batch of its own and with an id of its own.
async fn produce(topic: &str, codec: &str, sizes: &[usize]) {
    produce_to(topic, 0, codec, sizes).await;
}

async fn produce_to(topic: &str, partition: i32, codec: &str, sizes: &[usize]) {
    let mut config = kafka::config();
    config.set("compression.codec", codec).set("message.max.bytes", "200000000").set("batch.num.messages", "1");
    let (producer, zeros): (FutureProducer, _) = (config.create().unwrap(), vec![0; *sizes.iter().max().unwrap()]);
    let key = partition.to_string();
    for (index, &size) in sizes.iter().enumerate() {
        let headers = OwnedHeaders::new().insert(Header { key: "id", value: Some(&format!("{partition}/{index}")) });
        let record = FutureRecord::to(topic).partition(partition).key(&key).payload(&zeros[..size]).headers(headers);
        producer.send(record, Duration::from_secs(60)).await.unwrap();
    }
}

fn measuring(consumer: Consumer<Conn>, topic: &str) -> Consumer<Conn> {
    let handler = async |conn: &mut Conn, message: Message<usize>| {
        write_effect(conn, &message.event().unwrap().to_string()).await
    };
    consumer.on(topic, Decoder::custom(|bytes| Ok::<_, oncebox::BoxError>(bytes.len())), handler)
}

async fn be_the_consumer(name: &str) {
    tracing_subscriber::fmt().with_ansi(false).init();
    let settings = quick_settings().set("kafka.consumer.session-timeout-ms", 1000).build().unwrap();
    let consumer = Consumer::new(name, database::pool(&settings).await.unwrap(), &settings);
    let consumer = measuring(consumer, &format!("{name}-steps"));
    consumer.create_topics(1).await.unwrap();
    consumer.run(std::future::pending::<()>()).await.unwrap();
}

/// An allocation past the cap fails, which ends the process.
fn start_capped(world: &World, cap: usize) -> Process {
    let test = this_test_as(&world.name);
    let (test, mut capped) = (test.as_std(), Command::new("prlimit"));
    capped
        .args([&format!("--data={cap}"), "--stack=8388608", "--core=0"])
        .arg(test.get_program())
        .args(test.get_args());
    world.start(capped.envs(test.get_envs().filter_map(|(name, value)| Some((name, value?)))))
}

/// Restarts the process as an orchestrator would, until `is_done`. Returns how often it died.
async fn supervise(world: &World, cap: usize, is_done: impl Future) -> usize {
    let (mut deaths, mut is_done) = (0, std::pin::pin!(is_done));
    loop {
        let mut process = start_capped(world, cap);
        tokio::select! {
            _ = &mut is_done => return deaths,
            _ = process.exit() => deaths += 1,
        }
        assert!(deaths < 10, "it keeps dying: {}", process.output());
    }
}

#[tokio::test]
async fn a_record_that_unpacks_past_the_limit_is_a_dead_letter_and_can_be_read_with_a_higher_one() {
    let world = World::with_topic(1, &[]).await;
    produce(&world.topic, "zstd", &[1, 101 * MB, 2]).await;
    let start = async |settings| {
        let consumer = world.bare_consumer(&world.name, settings).await.alert(world.probe.clone());
        Running::consumer(measuring(consumer, &world.topic)).await
    };
    let consumer = start(world.settings()).await;
    assert_eq!(world.until_effects(2).await, ["1", "2"]);
    let place = format!("offset 1 of partition 0 of `{}`", world.topic);
    assert_mentions(
        world.probe.until_alert(AlertKind::UnmarkedDeadLetter, &place).await,
        &["receive.message.max.bytes"],
    );
    assert_eq!(world.column("dead-letters list --partition 0 --offsets 1", "cause").await, ["undecodable"]);
    // Its handler would get a tombstone.
    world.ends_with(3, "dead-letters redrive 1").await;
    world.until_committed(3).await;
    let scope = format!("--consumer {} --topic {}", world.name, world.topic);
    assert_mentions(world.says(&format!("verify {scope}")).await, &["2 done", "1 dead"]);

    consumer.stop().await;
    world.says(&format!("seek {scope} --to 1")).await;
    let _consumer = start(world.settings().set("kafka.consumer.receive-message-max-bytes", 400 * MB)).await;
    assert_eq!(world.until_effects(3).await[2], (101 * MB).to_string());
}

#[tokio::test]
async fn an_uncompressed_record_that_is_too_large_for_a_bulk_fetch_takes_effect() {
    let world = World::with_topic(1, &[("max.message.bytes", "30000000")]).await;
    produce(&world.topic, "none", &[1, 20 * MB, 2]).await;
    let _consumer =
        Running::consumer(measuring(world.bare_consumer(&world.name, world.settings()).await, &world.topic)).await;
    assert_eq!(world.until_effects(3).await, ["1", "20000000", "2"]);
    world.until_committed(3).await;
    assert_mentions(
        world.says(&format!("verify --consumer {} --topic {}", world.name, world.topic)).await,
        &["3 done"],
    );
}

#[tokio::test]
async fn twenty_records_of_fifty_megabytes_take_effect_under_a_memory_cap() {
    if let Some(name) = child_role() {
        return be_the_consumer(&name).await;
    }
    let world = World::with_topic(1, &[]).await;
    produce(&world.topic, "zstd", &[50 * MB; 20]).await;
    assert_eq!(supervise(&world, MEMORY_CAP, world.until_effects(20)).await, 0);
}

#[tokio::test]
async fn a_fetch_that_kills_the_process_is_counted_and_then_read_batch_by_batch() {
    if let Some(name) = child_role() {
        return be_the_consumer(&name).await;
    }
    let world = World::with_topic(1, &[]).await;
    // Each is small enough for a bulk fetch, and one fetch holds them all.
    produce(&world.topic, "zstd", &[5 * MB; 100]).await;
    assert_eq!(supervise(&world, SMALL_CAP, world.until_effects(100)).await, 2);
    assert_eq!(world.rows("SELECT count(*) FROM oncebox_alert").await, ["0"]);
}

#[tokio::test]
async fn a_batch_that_kills_the_process_by_itself_alerts_with_the_command_that_passes_it() {
    if let Some(name) = child_role() {
        return be_the_consumer(&name).await;
    }
    let world = World::with_topic(3, &[]).await;
    // The client has no limit for this codec.
    produce_to(&world.topic, 1, "lz4", &[150 * MB, 1]).await;
    for innocent in [0, 2] {
        produce_to(&world.topic, innocent, "lz4", &[2]).await;
    }
    let delivered = async || world.rows("SELECT detail FROM oncebox_alert WHERE delivered_at IS NOT NULL").await;
    let mut details = Vec::new();
    supervise(&world, SMALL_CAP, async { details = until(delivered, |details| !details.is_empty()).await }).await;
    assert_mentions(&details[0], &["died 3 times before it could handle offset 0 of partition 1"]);
    world.says(details[0].split('`').nth(1).unwrap().strip_prefix("oncebox ").unwrap()).await;
    supervise(&world, SMALL_CAP, world.until_effects(3)).await;
    assert_eq!(by_key(world.effects().await), ["1", "2", "2"]);
}
