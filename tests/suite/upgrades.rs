//! A process of release 0.1.0 takes over from a new one, or runs beside it, and finds what was set aside in order.

use tokio::process::Command;

use crate::support::kafka::{self, ids};
use crate::support::process::Process;
use crate::support::world::{World, by_key, steps};
use crate::support::{until, until_it_reaches};

const SET_ASIDE: &str = "oncebox_outbox WHERE set_aside > 0 AND state = 'PENDING'";

/// With a consumer's name it is that consumer, and otherwise a relay.
fn start_release(world: &World, consumer: Option<&str>) -> Process {
    let program = std::env::var("TEST_RELEASED_PROCESS").expect("run these tests with ./dev upgrade");
    let mut command = Command::new(program);
    command.env("ONCEBOX_OUTBOX__POLL_INTERVAL_MS", "50").env("ONCEBOX_OUTBOX__RETRY_BACKOFF_MS", "20");
    command
        .env("ONCEBOX_CONSUMER__SWEEP_INTERVAL_MS", "100")
        .env("ONCEBOX_KAFKA__CONSUMER__HEARTBEAT_INTERVAL_MS", "200");
    world.start(command.args(consumer))
}

async fn until_empty(world: &World, table: &str) {
    until_it_reaches(vec!["0".to_owned()], async || world.rows(&format!("SELECT count(*) FROM {table}")).await).await;
}

async fn until_relays_share_the_lanes(world: &World, shares: &[&str]) {
    world.until_rows("SELECT count(*) FROM oncebox_lane WHERE relay_id IS NOT NULL GROUP BY relay_id", shares).await;
}

async fn first_appearances(world: &World) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    ids(&kafka::records(&world.topic).await).into_iter().filter(|id| seen.insert(id.clone())).collect()
}

fn without_remarks(effects: &[String]) -> Vec<&str> {
    effects.iter().map(|effect| effect.split(' ').next().unwrap()).collect()
}

#[tokio::test]
async fn a_released_relay_sends_rows_that_were_set_aside_before_the_newer_ones_of_their_key() {
    let (world, all) = (World::with_topic(1, &[]).await, steps(1, 700));
    world.enqueue(&all[..600]).await;
    world.rows("UPDATE oncebox_outbox SET state = 'DEAD', attempts = 3 WHERE id = 1").await;
    let relay = world.relay(world.settings()).await;
    world.until_count(SET_ASIDE, 599).await;
    relay.stop().await;

    let _release = start_release(&world, None);
    world.enqueue(all[600..].iter().map(String::as_str).chain(["other/1"])).await;
    world.until_rows("SELECT message_id FROM oncebox_outbox_archive", &["other/1"]).await;
    world.says("outbox retry --all --yes").await;
    until_empty(&world, "oncebox_outbox").await;
    assert_eq!(first_appearances(&world).await[1..], all);
}

#[tokio::test]
async fn keys_that_either_relay_has_held_go_on_in_order_while_lanes_change_hands() {
    let (world, all) = (World::with_topic(1, &[("max.message.bytes", "2000")]).await, steps(20, 40));
    let with_oversized =
        |(n, name): (usize, &String)| if n / 20 == 5 { format!("{name} {}", "x".repeat(5000)) } else { name.clone() };
    let settings = || world.settings().set("outbox.lease-ms", 2000);
    let (release, relay) = (start_release(&world, None), world.relay(settings()).await);
    until_relays_share_the_lanes(&world, &["32", "32"]).await;
    world.enqueue(all[..600].iter().enumerate().map(with_oversized)).await;
    world.until_count("oncebox_outbox WHERE state = 'DEAD'", 20).await;
    // The new relay passes the rows that the release has refused, and then hands half of them back.
    release.terminate().await;
    world.until_count(SET_ASIDE, 20 * 24).await;
    let _release = start_release(&world, None);
    until_relays_share_the_lanes(&world, &["32", "32"]).await;

    kafka::configure_topic(&world.topic, "max.message.bytes", "1000000").await;
    world.enqueue(&all[600..]).await;
    let retry = async || {
        world.says("outbox retry --all --yes").await;
        world.rows("SELECT count(*) FROM oncebox_outbox").await
    };
    until(retry, |left| left == &["0"]).await;
    relay.stop().await;
    assert_eq!(by_key(first_appearances(&world).await), by_key(all));
}

#[tokio::test]
async fn a_released_consumer_takes_over_a_burst_that_was_moved_into_the_queue() {
    let (world, mut all) = (World::with_topic(1, &[]).await, steps(1, 1150));
    all[0] += " gated";
    kafka::produce_steps(&world.topic, &all[..1100], true).await;
    let consumer = world.consume_json(world.settings().set("consumer.shutdown-timeout-ms", 2000)).await;
    world.until_committed(1100).await;
    consumer.stop().await;
    world.until_count("oncebox_queue", 1100).await;

    kafka::produce_steps(&world.topic, &all[1100..], true).await;
    let _release = start_release(&world, Some(&world.name));
    assert_eq!(without_remarks(&world.until_effects(1150).await), steps(1, 1150));
}

#[tokio::test]
async fn a_released_consumer_and_a_new_one_drain_one_queue_in_order() {
    let (world, mut all) = (World::with_topic(1, &[]).await, steps(1, 1200));
    // At each of these the new consumer waits, and the release's sweeper finds the key.
    (0..1200).step_by(100).for_each(|at| all[at] += " unavailable");
    kafka::produce_steps(&world.topic, &all, true).await;
    let _consumer = world.consume_json(world.settings().set("consumer.sweep-interval-ms", 20)).await;
    world.until_committed(1200).await;
    let _release = start_release(&world, Some(&world.name));
    let effects = world.until_effects(1200).await;
    until_empty(&world, "oncebox_queue").await;
    assert_eq!(without_remarks(&world.effects().await), steps(1, 1200));
    let by_release = effects.iter().filter(|effect| effect.ends_with("by the release")).count();
    assert!((12..1200).contains(&by_release), "the release ran {by_release} of them");
}
