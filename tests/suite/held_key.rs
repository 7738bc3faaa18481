//! A long queue behind one key lives in the database, not in the consumer.

use std::time::Duration;

use nix::sys::signal::Signal;
use oncebox::Consumer;
use tokio::signal::unix::{SignalKind, signal};

use crate::database;
use crate::support::process::{child_role, this_test_as};
use crate::support::script::Probe;
use crate::support::until_it_reaches;
use crate::support::world::{World, quick_settings};

/// In a child process, runs a consumer that retries for long, and that SIGUSR1 mends.
async fn consume_if_child() {
    let Some(name) = child_role() else { return };
    let settings = quick_settings().set("consumer.retry-delays-ms", vec!["1000"; 1000].join(",")).build().unwrap();
    let (topic, probe) = (format!("{name}-steps"), Probe::default());
    let consumer = probe.attach(Consumer::new(&name, database::pool(&settings).await.unwrap(), &settings), &topic);
    let consumer = consumer.retry_topics(&topic, [format!("{name}-retry")], &format!("{name}-dlt"));
    let mut mended = signal(SignalKind::user_defined1()).unwrap();
    consumer.create_topics(1).await.unwrap();
    let mend = async {
        mended.recv().await;
        probe.mend();
        std::future::pending::<()>().await;
    };
    panic!("the consumer stopped: {:?}", consumer.run(mend).await);
}

/// Waits for as long as the count keeps moving.
async fn until_queued(world: &World, goal: usize) {
    let count = async || {
        tokio::time::sleep(Duration::from_millis(200)).await;
        world.rows("SELECT count(*) FROM oncebox_queue").await[0].parse::<usize>().unwrap()
    };
    until_it_reaches(goal, count).await;
}

async fn queue_and_drain(length: usize, most_mib: u64) {
    consume_if_child().await;
    let world = World::with_topic(1, &[]).await;
    let held: Vec<_> = (0..=length).map(|n| format!("held/{n}")).collect();
    let consumer = world.start(&mut this_test_as(&world.name));
    world.enqueue(["held/0 broken"]).await;
    until_queued(&world, 1).await;
    // Each free message is enqueued right behind a part of the backlog, and takes effect before the next part comes.
    for (number, part) in held[1..].chunks(length / 2).enumerate() {
        let free = format!("free/{number}");
        world.enqueue(part.iter().chain([&free])).await;
        assert_eq!(world.until_effects(number + 1).await[number], free);
    }
    until_queued(&world, held.len()).await;

    consumer.signal(Signal::SIGUSR1);
    until_queued(&world, 0).await;
    assert!(world.effects().await[2..] == held);
    let peak = consumer.peak_mib();
    println!("the consumer's peak memory: {peak} MiB");
    assert!(peak < most_mib);
}

#[tokio::test]
async fn other_keys_pass_while_a_queue_longer_than_the_read_ahead_arrives_which_then_drains_in_order() {
    // A debug build is larger.
    queue_and_drain(2500, 150).await;
}

#[tokio::test]
#[ignore = "takes minutes: ./dev test --release -- --ignored a_hundred_thousand"]
async fn a_hundred_thousand_messages_behind_one_key_fit_in_64_mib() {
    queue_and_drain(100_000, 64).await;
}
