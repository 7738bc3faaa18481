//! Relays share the outbox and keep each key's order.

use std::collections::HashSet;

use diesel_async::SimpleAsyncConnection;
use nix::sys::signal::Signal;
use rdkafka::Message;

use crate::support::kafka::{self, ids};
use crate::support::process::cli;
use crate::support::proxy::Line;
use crate::support::world::{World, by_key, steps};
use crate::support::{assert_mentions, until};

const SHARES: &str = "SELECT count(*) FROM oncebox_lane WHERE relay_id IS NOT NULL GROUP BY relay_id ORDER BY 1";

/// A relay may repeat an event, but its first appearance must be in order.
async fn first_appearances(world: &World) -> Vec<String> {
    let mut seen = HashSet::new();
    by_key(ids(&kafka::records(&world.topic).await).into_iter().filter(|id| seen.insert(id.clone())).collect())
}

#[tokio::test]
async fn three_relays_keep_each_keys_order_while_they_come_and_go() {
    let world = World::new().await;
    let start = async || world.relay(world.settings().set("outbox.batch-size", 25).set("outbox.lease-ms", 1000)).await;
    let mut relays = vec![start().await, start().await, start().await];
    world.until_rows(SHARES, &["21", "21", "22"]).await;

    let all = steps(60, 100);
    for (round, some) in all.chunks(1000).enumerate() {
        world.enqueue(some).await;
        let leaving = relays.remove(0);
        if round % 2 == 0 {
            leaving.stop().await
        } else {
            drop(leaving)
        }
        relays.push(start().await);
    }
    world.until_outbox_is_empty().await;
    assert_eq!(first_appearances(&world).await, by_key(all));
    assert_eq!(world.rows("SELECT count(*), max(attempts) FROM oncebox_outbox_archive").await, ["6000|0"]);
}

#[tokio::test]
async fn a_relay_that_shuts_down_frees_its_lanes_and_repeats_nothing() {
    let world = World::new().await;
    let settings = || world.settings().set("outbox.lease-ms", 3_600_000).set("outbox.batch-size", 50);
    world.enqueue(steps(10, 300)).await;
    let first = world.relay(settings()).await;
    until(async || world.rows("SELECT id FROM oncebox_outbox_archive LIMIT 1").await, |sent| !sent.is_empty()).await;
    first.stop().await;
    assert_eq!(world.rows(SHARES).await, [""; 0]);

    let _second = world.relay(settings()).await;
    world.until_outbox_is_empty().await;
    assert_eq!(by_key(ids(&kafka::records(&world.topic).await)), by_key(steps(10, 300)));
}

#[tokio::test]
async fn a_key_waits_for_the_relay_that_is_stalled_on_it_while_other_keys_flow() {
    let world = World::new().await;
    let line = world.kafka_proxy().await;
    let settings = || world.settings().set("outbox.batch-size", 1).set("outbox.lease-ms", 8000);
    let all = steps(20, 3);
    world.enqueue(&all[..20]).await;
    let lanes = world.rows(&format!("SELECT {} FROM oncebox_outbox ORDER BY id", crate::database::LANE)).await;
    let _stalled = world.relay(settings().set("kafka.brokers", &line.address)).await;
    world.until_outbox_is_empty().await;
    let _well = world.relay(settings()).await;
    world.until_rows(SHARES, &["32", "32"]).await;
    let stalled =
        world.rows("SELECT lane FROM oncebox_lane WHERE relay_id = (SELECT min(id) FROM oncebox_relay)").await;

    line.set(Line::Stalled);
    world.enqueue(&all[20..]).await;
    // After a lease with no answer from Kafka, it hands its lanes over.
    world.until_outbox_is_empty().await;
    line.set(Line::Open);
    assert_eq!(first_appearances(&world).await, by_key(all));
    let sent = world.rows("SELECT (id - 1) % 20 FROM oncebox_outbox_archive WHERE id > 20 ORDER BY sent_at").await;
    let mut waited: Vec<_> = sent.iter().map(|key| stalled.contains(&lanes[key.parse::<usize>().unwrap()])).collect();
    waited.dedup();
    assert_eq!(waited, [false, true], "the other relay's keys must all go first");
}

#[tokio::test]
async fn a_relay_that_freezes_inside_a_transaction_loses_its_locks_and_its_lanes() {
    let world = World::new().await;
    let frozen = world.start(cli().arg("relay").env("ONCEBOX_OUTBOX__LEASE_MS", "1000"));
    world.until_rows(SHARES, &["64"]).await;
    let mut obstacle = world.connect().await;
    obstacle.batch_execute("BEGIN; SELECT lane FROM oncebox_lane WHERE lane = 63 FOR UPDATE").await.unwrap();
    until(async || world.database.lock_waiters().await, |&waiters| waiters == 1).await;
    frozen.signal(Signal::SIGSTOP);
    obstacle.batch_execute("COMMIT").await.unwrap();

    world.enqueue(steps(20, 2)).await;
    let _relay = world.relay(world.settings()).await;
    world.until_outbox_is_empty().await;
    assert_eq!(first_appearances(&world).await, by_key(steps(20, 2)));
}

#[tokio::test]
async fn the_lanes_of_a_frozen_relay_are_taken_over_when_its_lease_ends() {
    let world = World::new().await;
    let frozen = world.start(cli().arg("relay").env("ONCEBOX_OUTBOX__LEASE_MS", "1000"));
    world.enqueue(steps(5, 400)).await;
    until(async || world.rows("SELECT id FROM oncebox_outbox_archive LIMIT 1").await, |sent| !sent.is_empty()).await;
    frozen.signal(Signal::SIGSTOP);
    world.enqueue(&steps(5, 401)[2000..]).await;

    let _relay = world.relay(world.settings()).await;
    world.until_outbox_is_empty().await;
    frozen.signal(Signal::SIGCONT);
    frozen.terminate().await;
    assert_eq!(first_appearances(&world).await, by_key(steps(5, 401)));
}

#[tokio::test]
async fn keys_go_to_the_partitions_that_java_would_pick() {
    let world = World::with_topic(12, &[]).await;
    world.enqueue(steps(100, 1).into_iter().chain(["kafka/0".to_owned()])).await;
    let _relay = world.relay(world.settings()).await;
    world.until_outbox_is_empty().await;

    assert_eq!(murmur2(b"kafka") & 0x7fff_ffff, 1_348_980_580);
    let records = kafka::records(&world.topic).await;
    assert_eq!(records.len(), 101);
    for record in records {
        assert_eq!(record.partition() as u32, (murmur2(record.key().unwrap()) & 0x7fff_ffff) % 12);
    }
}

/// 32-bit MurmurHash2, with Kafka's seed.
fn murmur2(key: &[u8]) -> u32 {
    let scramble = |value: u32| value.wrapping_mul(0x5bd1_e995);
    let (words, rest) = key.as_chunks::<4>();
    let mut hash = words.iter().fold(0x9747_b28c ^ key.len() as u32, |hash, word| {
        let word = scramble(u32::from_le_bytes(*word));
        scramble(hash) ^ scramble(word ^ word >> 24)
    });
    if !rest.is_empty() {
        hash = scramble(hash ^ rest.iter().rfold(0, |tail, &byte| tail << 8 | u32::from(byte)));
    }
    hash = scramble(hash ^ hash >> 13);
    hash ^ hash >> 15
}

#[tokio::test]
async fn a_receipt_finds_its_row_whatever_the_message_id_holds() {
    let world = World::new().await;
    let names = ["escape", "null", "7", "\"q\"", "back\\slash", "tab\t", "Ünï🙂", &"é".repeat(127)];
    world.enqueue(names).await;
    world.rows("UPDATE oncebox_outbox SET message_id = concat(message_id, ' ') WHERE id > 4").await;
    // Another program may write what oncebox reads as an escaped character.
    world.rows("UPDATE oncebox_outbox SET message_id = '{~U+20AC}' WHERE message_id = 'escape'").await;
    let _relay = world.relay(world.settings()).await;
    world.until_count("oncebox_outbox_archive", names.len()).await;
    world.until_outbox_is_empty().await;
    assert_eq!(kafka::records(&world.topic).await.len(), names.len());
}

#[tokio::test]
async fn lanes_that_no_relay_can_claim_are_a_stall() {
    let world = World::new().await;
    let mut obstacle = world.connect().await;
    obstacle.batch_execute("BEGIN; SELECT lane FROM oncebox_lane WHERE lane = 63 FOR UPDATE").await.unwrap();
    world.rows("DELETE FROM oncebox_lane WHERE lane = 0").await;
    let settings = world.settings().set("alerts.stall-age-ms", 500).set("alerts.check-interval-ms", 100);
    let _relay = world.relay(settings).await;
    assert_mentions(&world.probe.until_alerts(1).await[0], &["2 of the outbox's lanes", "oncebox_lane"]);
}

#[tokio::test]
async fn with_no_retention_a_row_is_deleted_on_acknowledgement() {
    let world = World::new().await;
    world.enqueue(["a/1"]).await;
    let _relay = world.relay(world.settings().set("outbox.cleanup-retention-days", 0)).await;
    world.until_outbox_is_empty().await;
    assert_eq!(world.rows("SELECT count(*) FROM oncebox_outbox_archive").await, ["0"]);
    assert_eq!(ids(&kafka::records(&world.topic).await), ["a/1"]);
}

#[tokio::test]
async fn settling_a_run_of_ids_neither_waits_for_nor_removes_the_uncommitted_rows_around_it() {
    let world = World::with_topic(1, &[]).await;
    let mut open = world.connect().await;
    let insert = |id| format!("INSERT INTO oncebox_outbox (topic, message_id) VALUES ('{}', '{id}')", world.topic);
    open.batch_execute(&format!("BEGIN; {}", insert("before"))).await.unwrap();
    for id in ["between", "after"] {
        world.enqueue(steps(40, 1)).await;
        open.batch_execute(&insert(id)).await.unwrap();
    }
    let _relay = world.relay(world.settings()).await;
    world.until_outbox_is_empty().await;
    open.batch_execute("COMMIT").await.unwrap();
    world.until_count("oncebox_outbox_archive", 83).await;
    assert_eq!(kafka::records(&world.topic).await.len(), 83);
}

#[tokio::test]
async fn small_and_large_rows_of_one_key_go_whole_and_in_order_though_a_read_has_room_for_few() {
    let world = World::with_topic(1, &[]).await;
    let sizes = [1, 900, 1, 1, 3000, 3000, 1, 900].repeat(4);
    let all: Vec<_> = sizes.iter().enumerate().map(|(n, &size)| format!("a/{n} {}", "x".repeat(size))).collect();
    world.enqueue(&all).await;
    let payloads = world.database.bytes("SELECT payload FROM oncebox_outbox ORDER BY id").await;
    let _relay = world.relay(world.settings().set("outbox.batch-size", 10).set("outbox.batch-bytes", 5000)).await;
    world.until_outbox_is_empty().await;
    let records = kafka::records(&world.topic).await;
    let published: Vec<_> = records.iter().map(|record| (record.key().unwrap(), record.payload().unwrap())).collect();
    assert_eq!(published, Vec::from_iter(payloads.iter().map(|payload| (&b"a"[..], &payload[..]))));
}
