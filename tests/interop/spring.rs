//! Spring Kafka reads our retry and DLT records, and we take over from its listener.

use diesel::QueryResult;
use oncebox::{DeadLetter, Decoder, Message};
use rdkafka::Message as _;

use crate::database::Conn;
use crate::support::java::spring;
use crate::support::process::Process;
use crate::support::script::write_effect;
use crate::support::world::{Running, World};
use crate::support::{assert_mentions, kafka, until_it_reaches};

#[tokio::test]
async fn a_spring_listener_reads_our_retry_and_dlt_headers() {
    let world = World::with_topic(1, &[]).await;
    world.enqueue(["a/1", "a/2 fails"]).await;
    let _consumer = world.consume(world.settings()).await;
    world.until_effects(2).await;
    let topics = [format!("--retry={}", world.retry_topic(1)), format!("--dlt={}", world.dlt())];
    let listener = Process::start(spring("interop.HeaderListener").args(topics));
    listener.until_it_prints("attempt ").await;
    listener.until_it_prints("dead: ").await;

    let written = kafka::records(&world.topic).await[1].timestamp().to_millis().unwrap();
    let origin = format!("{}/0@1 from {written}", world.topic);
    let retry = format!("attempt 3 of {origin}, due later: true, after: a/2 failed");
    let dead = format!("dead: {origin} in {}, oncebox.retries-exhausted: a/2 failed", world.name);
    assert_mentions(listener.output(), &[&retry, &dead]);
}

async fn handle(conn: &mut Conn, message: Message<Vec<u8>>) -> QueryResult<()> {
    write_effect(conn, &kafka::text(message.record().payload())).await
}

async fn mark_fail(conn: &mut Conn, letter: DeadLetter<Vec<u8>>) -> QueryResult<()> {
    write_effect(conn, &format!("{} FAIL", kafka::text(letter.record().payload()))).await
}

#[tokio::test]
async fn a_consumer_that_replaces_springs_runs_what_waited_and_nothing_that_was_settled() {
    let world = World::with_topic(1, &[]).await;
    let World { name: group, topic, .. } = &world;
    for text in ["fine", "flaky", "dead", "waiting"] {
        kafka::produce(topic, text, text.as_bytes(), &[]).await;
    }
    let [soon, later, dlt] = ["retry-200", "retry-600000", "dlt"].map(|suffix| format!("{topic}-{suffix}"));
    let arguments = [format!("--topic={topic}"), format!("--group={group}")];
    let mut listener = Process::start(spring("interop.RetryingListener").args(arguments));
    kafka::until_members(&format!("{group}-dlt"), 1).await;
    world.until_committed(4).await;
    until_it_reaches(3, async || kafka::committed(&format!("{group}-retry-200"), &soon).await).await;
    listener.signal(nix::sys::signal::Signal::SIGTERM);
    listener.exit().await;
    assert_eq!([kafka::records(&later).await.len(), kafka::records(&dlt).await.len()], [1, 1]);
    kafka::produce(topic, "new", b"new", &[]).await;

    let consumer = world.bare_consumer(group, world.settings()).await.on(topic, Decoder::raw(), handle);
    let _consumer =
        Running::consumer(consumer.on_dead_letter(mark_fail).retry_topics(topic, [&soon, &later], &dlt)).await;
    world.until_effects(3).await;
    for (topic, records) in [(topic, 5), (&soon, 3), (&later, 1), (&dlt, 1)] {
        until_it_reaches(records, async || kafka::committed(group, topic).await).await;
    }
    world.until_count("oncebox_queue", 0).await;
    assert_eq!(world.rows("SELECT what FROM effect ORDER BY 1").await, ["dead FAIL", "new", "waiting"]);
    let letter = world.rows("SELECT cause, kafka_offset, error FROM oncebox_dead_letter").await.concat();
    assert_mentions(letter, &["foreign|2|", "no such account"]);
}
