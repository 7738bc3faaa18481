//! A key with several rows in flight keeps its order when the real broker refuses one of them.
//!
//! Batches are small and each producer is fresh: large batches and a used producer would pass with no care at all.

use std::time::Duration;

use nix::sys::signal::Signal;
use oncebox::SettingsBuilder;
use tempfile::TempDir;

use crate::support::kafka::{self, ids};
use crate::support::kafka_tools::{java, tool};
use crate::support::operator::run;
use crate::support::probes::free_address;
use crate::support::process::{Process, child_role, this_test_as};
use crate::support::proxy::Line;
use crate::support::world::World;
use crate::support::{until, until_it_reaches};

const SMALL_TOPIC: &[(&str, &str)] = &[("max.message.bytes", "2000")];

fn in_small_batches(world: &World, records: usize) -> SettingsBuilder {
    world.settings().set("kafka.producer.batch-num-messages", records).set("outbox.max-retries", 1)
}

/// Returns the names of those before the oversized one.
async fn enqueue_with_oversized(world: &World, key: &str, count: usize, oversized: usize) -> Vec<String> {
    let names: Vec<_> = (0..count).map(|n| format!("{key}/{n}")).collect();
    let mut steps = names.clone();
    steps[oversized] += &format!(" {}", "x".repeat(5000));
    world.enqueue(steps).await;
    names[..oversized].to_vec()
}

/// A row may be published again, and only its first time counts.
async fn first_appearances(topic: &str) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    ids(&kafka::records(topic).await).into_iter().filter(|id| seen.insert(id.clone())).collect()
}

#[tokio::test]
async fn no_row_passes_an_oversized_one_at_any_position() {
    const ROWS: usize = 12;
    let (world, mut expected) = (World::with_topic(1, SMALL_TOPIC).await, Vec::new());
    for oversized in 0..ROWS {
        expected.extend(enqueue_with_oversized(&world, &format!("at{oversized}"), ROWS, oversized).await);
        let relay = world.relay(in_small_batches(&world, 1 + oversized % 3)).await;
        world.until_count("oncebox_outbox WHERE state = 'DEAD'", oversized + 1).await;
        relay.stop().await;
    }
    assert_eq!(first_appearances(&world.topic).await, expected);
}

#[tokio::test]
async fn a_row_that_the_relay_itself_refuses_stops_its_pipeline() {
    let world = World::with_topic(1, &[]).await;
    let expected = enqueue_with_oversized(&world, "a", 30, 20).await;
    world.rows("UPDATE oncebox_outbox SET headers = '[1]' WHERE message_id = 'a/20'").await;
    let _relay = world.relay(in_small_batches(&world, 1)).await;
    world.until_count("oncebox_outbox WHERE state = 'DEAD'", 1).await;
    assert_eq!(ids(&kafka::records(&world.topic).await), expected);
}

#[tokio::test]
async fn a_pipeline_whose_answers_are_lost_keeps_its_order() {
    let world = World::with_topic(1, SMALL_TOPIC).await;
    let (expected, broker) = (enqueue_with_oversized(&world, "a", 400, 390).await, world.kafka_proxy().await);
    broker.set(Line::LosesAnswerTo(b"a/200"));
    let _relay = world.relay(in_small_batches(&world, 2).set("kafka.brokers", &broker.address)).await;
    until(async || broker.answers_lost(), |&lost| lost > 1).await;
    broker.set(Line::Open);
    world.until_count("oncebox_outbox WHERE state = 'DEAD'", 1).await;
    assert_eq!(first_appearances(&world.topic).await, expected);
}

/// The first is the controller too. Returns its address.
async fn start_two_brokers() -> (String, Vec<(Process, TempDir)>) {
    let (controller, addresses, mut nodes) = (free_address(), [(); 2].map(|()| free_address()), Vec::new());
    for (id, address) in (1..).zip(addresses) {
        let (roles, more) =
            if id == 1 { (",controller", format!(",CONTROLLER://{controller}")) } else { ("", String::new()) };
        let properties = format!(
            "process.roles=broker{roles}\nnode.id={id}\nlog.dirs=data\nlog.cleaner.dedupe.buffer.size=2097152\n\
             controller.listener.names=CONTROLLER\ncontroller.quorum.voters=1@{controller}\n\
             listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT\n\
             listeners=PLAINTEXT://{address}{more}\nauto.create.topics.enable=false\noffsets.topic.replication.factor=1\n"
        );
        let home = TempDir::new().unwrap();
        std::fs::write(home.path().join("server.properties"), properties).unwrap();
        let format = ["format", "--cluster-id", "b25jZWJveC10ZXN0cy0wMg", "--config", "server.properties"];
        run(java("kafka.tools.StorageTool").args(format).current_dir(&home)).await.ended_with(0);
        nodes.push((Process::start(java("kafka.Kafka").arg("server.properties").current_dir(&home)), home));
    }
    for (node, _) in &nodes {
        node.until_it_prints("Kafka Server started").await;
    }
    (addresses[0].to_string(), nodes)
}

#[tokio::test]
async fn no_row_passes_an_oversized_one_across_a_change_of_leader() {
    // The helpers find their brokers in the environment, so the test runs in a process of its own.
    let Some(leader) = child_role() else {
        let (brokers, nodes) = start_two_brokers().await;
        Process::start(this_test_as(&nodes[1].0.id().to_string()).env("KAFKA_BROKERS", brokers)).succeeds().await;
        return;
    };
    let world = World::empty().await;
    oncebox::migrate(&mut world.connect().await).await.unwrap();
    tool(
        "TopicCommand",
        &format!("--create --topic {} --replica-assignment 2:1 --config max.message.bytes=2000", world.topic),
    )
    .await;
    let (expected, brokers) = (enqueue_with_oversized(&world, "a", 3000, 2990).await, world.kafka_proxy().await);
    brokers.set(Line::Distant(Duration::from_millis(50)));
    let settings =
        in_small_batches(&world, 2).set("kafka.brokers", &brokers.address).set("outbox.max-in-flight-per-key", 100);
    let _relay = world.relay(settings).await;
    let archived =
        async || world.rows("SELECT count(*) FROM oncebox_outbox_archive").await[0].parse::<usize>().unwrap();
    until(archived, |&count| count > 20).await;
    assert_eq!(kafka::leader(&world.topic, 0).await, Some(2));
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(leader.parse().unwrap()), Signal::SIGTERM).unwrap();
    until(async || kafka::leader(&world.topic, 0).await, |&leader| leader == Some(1)).await;
    assert!(archived().await < 2800, "the pipeline was done before the leader changed");
    brokers.set(Line::Open);
    until_it_reaches(expected.len(), archived).await;
    world.until_count("oncebox_outbox WHERE state = 'DEAD'", 1).await;
    assert_eq!(first_appearances(&world.topic).await, expected);
}
