//! What a release stored opens whole, and its messages carry on. The files in `tests/released` never change.
//!
//! The payloads are JSON, since the registry that an Avro one would name is gone.

use std::path::PathBuf;

use diesel_async::SimpleAsyncConnection;
use oncebox::{Decoder, Entry, Outbox, Registry, SettingsBuilder};
use rdkafka::Message;
use rdkafka::message::Headers;
use serde::{Deserialize, Serialize};

use crate::database::{self, Sandbox};
use crate::support::proxy::Line;
use crate::support::script::{SCHEMA, Step};
use crate::support::world::{Running, World, by_key};
use crate::support::{assert_mentions, kafka, operator, until};

/// Its bytes are in hexadecimal.
#[derive(Serialize, Deserialize)]
struct StoredRecord {
    topic: String,
    key: String,
    value: String,
    headers: Vec<(String, String)>,
}

fn file(version: &str, extension: &str) -> PathBuf {
    format!("{}/tests/released/{version}/{}.{extension}", env!("CARGO_MANIFEST_DIR"), database::NAME).into()
}

/// The stored keys are digests of the consumer's and the topic's names, so those are fixed.
async fn world_of(version: &str) -> World {
    let name = format!("released_{}_{}", version.replace('.', "_"), database::NAME);
    tokio::join!(Sandbox::remove(&name), kafka::delete_topics(&name));
    let world = World::named(name).await;
    until(async || kafka::partition_count(&world.topic).await, |&count| count == 0).await;
    kafka::create_topic(&world.topic, 1, &[]).await;
    world
}

fn settings(world: &World) -> SettingsBuilder {
    let settings =
        world.settings().set("consumer.hold-keys", "after-dead-letter").set("consumer.sweep-interval-ms", 200);
    settings.set("inbox.cleanup-retention-days", 36_500).set("outbox.cleanup-retention-days", 36_500)
}

async fn consumer(world: &World, delays: &str) -> oncebox::Consumer<database::Conn> {
    let consumer = world.bare_consumer(&world.name, settings(world).set("consumer.retry-delays-ms", delays)).await;
    world.probe.attach_with(consumer, &world.topic, Decoder::json())
}

async fn enqueue(world: &World, topic: &str, texts: &[&str]) {
    let steps: Vec<_> = texts.iter().map(|text| Step::new(text)).collect();
    let entries = steps.iter().map(|step| Entry::new(step).key(step.key()).id(&step.name).header("tenant", [0, 255]));
    Outbox::json(topic).unwrap().enqueue_all(&mut world.connect().await, entries).await.unwrap();
}

async fn with_the_tables_of_0_1_0() -> World {
    let world = World::new().await;
    let undo = format!("{}/migrations/{}/0002_oncebox/down.sql", env!("CARGO_MANIFEST_DIR"), database::NAME);
    world.connect().await.batch_execute(&std::fs::read_to_string(undo).unwrap()).await.unwrap();
    world
}

#[tokio::test]
async fn before_migrate_a_producer_works_and_a_command_works_or_names_migrate() {
    let world = with_the_tables_of_0_1_0().await;
    world.enqueue(["a/1"]).await;
    assert_eq!(world.column("outbox list --state unsent", "message_id").await, ["a/1"]);
    world.rows("UPDATE oncebox_outbox SET attempts = 3, state = 'DEAD'").await;
    for line in ["relay", "status", "trace a", "topics", "cleanup", "held list", "outbox retry a/1", "forget --key b"] {
        assert_mentions(world.ends_with(1, line).await, &["run `oncebox migrate`"]);
    }
}

#[tokio::test]
async fn enqueues_go_on_while_a_migration_waits_for_an_open_transaction() {
    let world = with_the_tables_of_0_1_0().await;
    let mut open = world.connect().await;
    open.batch_execute("BEGIN; INSERT INTO oncebox_outbox (topic) VALUES ('late')").await.unwrap();
    let migration = world.start(&mut world.command("migrate"));
    // Each enqueue comes while the migration asks for the table's lock, and so ends only if that gives way.
    for event in ["a/1", "a/2"] {
        world.until_rows(&database::migrations_that_wait(&world.name), &["1"]).await;
        world.enqueue([event]).await;
    }
    open.batch_execute("COMMIT").await.unwrap();
    assert_eq!(migration.succeeds().await, "applied 1 migration(s)\n");
    assert_eq!(world.json("status").await["outbox"]["pending"], 3);
}

#[tokio::test]
async fn what_0_1_0_stored_opens_whole_and_carries_on() {
    let world = open("0.1.0").await;
    assert_eq!(world.column("audit", "action").await, ["outbox replay", "forget", "dead-letters discard"]);
    carries_on(&world, "0.1.0").await;
}

#[tokio::test]
async fn what_0_2_0_stored_opens_whole_and_carries_on() {
    let world = open("0.2.0").await;
    assert_eq!(world.column("audit", "action").await, ["pause", "outbox replay", "forget", "dead-letters discard"]);
    assert_mentions(world.says("trace discarded").await, &["failure 1: discarded/1 is invalid", "marked", "by ada"]);
    assert_eq!(world.json("scheduled show later/1").await["due_at"], "2999-01-01T00:00:00Z");
    assert_eq!(world.column("losses list", "kind").await, ["gap"]);
    assert_eq!(world.column("held list", "max_attempts").await, ["3"; 5]);
    let consumer = world.json("status").await["consumers"][0].take();
    assert_eq!((&consumer["pauses"][0]["actor"], &consumer["partitions"][0]["position"]), (&"ada".into(), &11.into()));
    world.says(&format!("resume --consumer {}", world.name)).await;
    carries_on(&world, "0.2.0").await;
    assert_eq!(world.column("scheduled list", "message_id").await, ["later/1"]);
}

async fn open(version: &str) -> World {
    let world = world_of(version).await;
    world.connect().await.batch_execute(&std::fs::read_to_string(file(version, "sql")).unwrap()).await.unwrap();
    world.says("migrate").await;
    world
}

/// For the rows and records that every release has.
async fn carries_on(world: &World, version: &str) {
    assert_eq!(world.column("dead-letters list", "message_id").await, ["erased/1", "marked/1", "unreadable/1"]);
    assert_eq!(world.json("dead-letters show marked/1").await["payload"]["value"]["script"], "hostile");
    let mut phases = world.column("held list", "phase").await;
    phases.sort();
    assert_eq!(phases, ["DEAD", "DEAD", "FAIL", "RUN", "RUN"]);
    assert_eq!(world.column("outbox list --state unsent", "state").await, ["DEAD", "PENDING", "PENDING", "PENDING"]);
    let registry = world.registry_proxy().await;
    registry.set(Line::Cut);
    let registry = Registry::new(&world.settings().set("registry.url", &registry.address).build().unwrap()).unwrap();
    Outbox::<Step>::avro(&world.topic, SCHEMA, &registry, &mut world.connect().await).await.unwrap();

    // Every record comes again: those of the topic, the retry topics and the DLT.
    let (consumer, before) = (consumer(world, "50,100").await, world.effects().await.len());
    consumer.create_topics(1).await.unwrap();
    let records: Vec<StoredRecord> =
        serde_json::from_str(&std::fs::read_to_string(file(version, "json")).unwrap()).unwrap();
    for StoredRecord { topic, key, value, headers } in &records {
        let values: Vec<_> = headers.iter().map(|(_, value)| hex::decode(value).unwrap()).collect();
        let headers: Vec<_> = headers.iter().zip(&values).map(|((name, _), value)| (&**name, &**value)).collect();
        kafka::produce(topic, key, &hex::decode(value).unwrap(), &headers).await;
    }
    world.probe.mend();
    for command in ["held retry --all --yes", "dead-letters redrive marked/1", "outbox retry 1000"] {
        world.says(command).await;
    }
    let _consumer = Running::consumer(consumer).await;
    for topic in [world.topic.clone(), world.retry_topic(0), world.retry_topic(1), world.dlt()] {
        let stored = records.iter().filter(|record| record.topic == topic).count() as i64;
        until(async || kafka::committed(&world.name, &topic).await, |&committed| committed >= stored.max(1)).await;
    }
    world.until_outbox_is_empty().await;
    world.until_count("oncebox_dead_letter WHERE message_id = 'unmarkable/1' AND NOT marked", 1).await;
    let expected =
        ["dead/1", "dead/2", "marked/1", "marked/2", "pending/1", "refused/1", "retrying/1", "retrying/2", "taken/1"];
    assert_eq!(by_key(world.until_effects(before + expected.len()).await.split_off(before)), expected);
    assert_eq!(world.probe.attempts("retrying/1"), [3]);
    assert_eq!(world.rows("SELECT DISTINCT phase FROM oncebox_queue").await, ["DEAD"]);
    world.until_count("oncebox_alert WHERE delivered_at IS NULL", 0).await;
}

#[tokio::test]
#[ignore = "writes the files of a new release, with pg_dump and mysqldump from the PATH"]
async fn write_the_files_of_this_release() {
    let version = env!("CARGO_PKG_VERSION");
    assert!(!file(version, "sql").exists(), "{version} has its files");
    let world = world_of(version).await;
    let topic = &world.topic;
    world.says("migrate").await;
    world.rows(&format!("CREATE TABLE effect (seq {}, what text NOT NULL)", database::SERIAL_KEY)).await;
    world.outbox().await;
    let running = Running::consumer(consumer(&world, "50,2000000000").await).await;
    for (letters, texts) in
        [&["done/1", "discarded/1 permanent"][..], &["erased/1 permanent"], &["marked/1 hostile"]].iter().enumerate()
    {
        enqueue(&world, topic, texts).await;
        world.until_count("oncebox_dead_letter", letters + 1).await;
    }
    enqueue(
        &world,
        topic,
        &["marked/2", "retrying/1 broken", "retrying/2", "taken/1 broken", "unmarkable/1 unmarkable"],
    )
    .await;
    let unreadable = format!("'{topic}', 'unreadable', 'no JSON', 'unreadable/1'");
    world
        .rows(&format!("INSERT INTO oncebox_outbox (topic, message_key, payload, message_id) VALUES ({unreadable})"))
        .await;
    world.until_count("oncebox_queue WHERE attempts = 2 OR mark_attempts = 2", 3).await;
    world.until_count("oncebox_alert WHERE delivered_at IS NOT NULL", 4).await;
    world.until_outbox_is_empty().await;
    world.says("dead-letters discard discarded/1 --actor ada").await;
    // A key that is held cannot be forgotten.
    world.rows("DELETE FROM oncebox_queue WHERE message_id = 'erased/1'; UPDATE oncebox_dead_letter SET queue_seq = NULL WHERE message_id = 'erased/1'").await;
    world.says("forget --key erased --yes --actor ada").await;
    world.says("outbox replay done/1 --actor ada").await;
    world.until_outbox_is_empty().await;
    world.until_committed(11).await;
    drop(running);
    world.says(&format!("pause --consumer {} --actor ada", world.name)).await;

    // The states that last only for moments, or need a fault.
    world.rows(&database::next_outbox_id(1000)).await;
    enqueue(&world, topic, &["dead/1", "dead/2", "refused/1", "pending/1"]).await;
    for change in [
        "UPDATE oncebox_outbox SET state = 'DEAD', attempts = 3, last_error = 'too large' WHERE message_id = 'dead/1'",
        "UPDATE oncebox_outbox SET attempts = 1, retry_at = enqueued_at, last_error = 'too large' WHERE message_id = 'refused/1'",
        "UPDATE oncebox_queue SET token = 'of a process that died', due_at = queued_at WHERE message_id = 'taken/1'",
        "UPDATE oncebox_alert SET delivered_at = NULL WHERE message_id = 'unreadable/1'",
        "INSERT INTO oncebox_horizon SELECT consumer, topic, 1600000000000 FROM oncebox_subscription WHERE topic = source",
        "INSERT INTO oncebox_scheduled (topic, message_key, payload, message_id, due_at)
         SELECT topic, 'later', '{}', 'later/1', '2999-01-01' FROM oncebox_subscription WHERE topic = source",
        "INSERT INTO oncebox_loss (kind, consumer, topic, kafka_partition, detail)
         SELECT 'gap', consumer, topic, 0, 'offsets 0 to 1 are gone' FROM oncebox_subscription WHERE topic = source",
        "INSERT INTO oncebox_skip (consumer, topic, kafka_partition, first_offset, end_offset, cause)
         SELECT consumer, topic, 0, 0, 1, 'seek' FROM oncebox_subscription WHERE topic = source",
        "INSERT INTO oncebox_stall VALUES ('', '', 'stalled', 'Kafka is away', '2020-01-01', '2020-01-01', '2020-01-02')",
    ] {
        world.rows(change).await;
    }
    // A relay that cannot reach Kafka sets aside the row that waits behind the DEAD one, and sends nothing.
    let line = world.kafka_proxy().await;
    line.set(Line::Cut);
    let relay = world.relay(settings(&world).set("kafka.brokers", &line.address)).await;
    world.until_count("oncebox_outbox WHERE message_id = 'dead/2' AND set_aside > 0", 1).await;
    drop(relay);

    let mut records = Vec::new();
    for topic in [topic.clone(), world.retry_topic(0), world.retry_topic(1), world.dlt()] {
        for record in kafka::records(&topic).await {
            let headers =
                record.headers().unwrap().iter().map(|it| (it.key.to_owned(), hex::encode(it.value.unwrap())));
            let (key, value) = (kafka::text(record.key()), hex::encode(record.payload().unwrap()));
            let stored = StoredRecord { topic: topic.clone(), key, value, headers: headers.collect() };
            records.push(serde_json::to_string(&stored).unwrap());
        }
    }
    let dump = operator::run(&mut database::dump(&world.name)).await.stdout;
    // The test makes the schema itself, and is no psql.
    let is_kept =
        |line: &&str| !line.is_empty() && !["--", "\\", "CREATE SCHEMA"].iter().any(|start| line.starts_with(start));
    std::fs::create_dir_all(file(version, "sql").parent().unwrap()).unwrap();
    std::fs::write(
        file(version, "sql"),
        dump.lines().filter(is_kept).map(|line| format!("{line}\n")).collect::<String>(),
    )
    .unwrap();
    std::fs::write(file(version, "json"), format!("[\n{}\n]\n", records.join(",\n"))).unwrap();
}
