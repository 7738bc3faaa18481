//! A broker that creates any topic which a producer names.

use tempfile::TempDir;

use crate::support::assert_mentions;
use crate::support::kafka_tools::java;
use crate::support::operator::run;
use crate::support::probes::free_address;
use crate::support::process::Process;
use crate::support::world::World;

/// Kafka reads `auto.create.topics.enable` only at its start, so the shared broker cannot be switched.
async fn start_own_broker() -> (String, Process, TempDir) {
    let (home, address, controller) = (TempDir::new().unwrap(), free_address(), free_address());
    let properties = format!(
        "process.roles=broker,controller\nnode.id=1\nlog.dirs=data\nlog.cleaner.dedupe.buffer.size=2097152\n\
         controller.listener.names=CONTROLLER\ncontroller.quorum.voters=1@{controller}\n\
         listeners=PLAINTEXT://{address},CONTROLLER://{controller}\nauto.create.topics.enable=true\n"
    );
    std::fs::write(home.path().join("server.properties"), properties).unwrap();
    let format = ["format", "--cluster-id", "b25jZWJveC10ZXN0cy0wMQ", "--config", "server.properties"];
    run(java("kafka.tools.StorageTool").args(format).current_dir(&home)).await.ended_with(0);
    let broker = Process::start(java("kafka.Kafka").arg("server.properties").current_dir(&home));
    broker.until_it_prints("Kafka Server started").await;
    (address.to_string(), broker, home)
}

#[tokio::test]
async fn an_event_for_an_unknown_topic_is_still_published_and_the_doctor_warns() {
    let world = World::new().await;
    let (address, _broker, _home) = start_own_broker().await;
    world.enqueue(["a/1"]).await;
    let _relay = world.relay(world.settings().set("kafka.brokers", &address)).await;
    world.until_count("oncebox_outbox_archive", 1).await;

    let report = run(world.command("doctor").env("KAFKA_BROKERS", &address)).await.ended_with(0);
    assert_mentions(report, &["mistyped topic", "auto.create.topics.enable=false"]);
    assert!(!world.says("doctor").await.contains("auto.create"));
}
