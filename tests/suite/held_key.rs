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

async fn queue_and_drain(length: usize) {
    consume_if_child().await;
    let world = World::with_topic(1, &[]).await;
    let held: Vec<_> = (0..=length).map(|n| format!("held/{n}")).collect();
    world.enqueue(["held/0 broken"].into_iter().chain(held[1..].iter().map(String::as_str)).chain(["free/1"])).await;
    let consumer = world.start(&mut this_test_as(&world.name));
    until_queued(&world, held.len()).await;
    world.enqueue(["free/2"]).await;
    assert_eq!(world.until_effects(2).await, ["free/1", "free/2"]);

    consumer.signal(Signal::SIGUSR1);
    until_queued(&world, 0).await;
    assert!(world.effects().await[2..] == held);
    let peak = consumer.peak_mib();
    println!("the consumer's peak memory: {peak} MiB");
    assert!(peak < 150);
}

#[tokio::test]
async fn other_keys_pass_a_queue_longer_than_the_read_ahead_which_then_drains_in_order() {
    queue_and_drain(2500).await;
}

#[tokio::test]
#[ignore = "takes minutes: ./dev test --release -- --ignored a_hundred_thousand"]
async fn a_hundred_thousand_messages_behind_one_key_fit_in_150_mib() {
    queue_and_drain(100_000).await;
}
