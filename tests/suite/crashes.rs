//! Processes that die without warning lose nothing.

use std::os::unix::process::ExitStatusExt;

use diesel_async::AsyncConnection;
use nix::sys::signal::{Signal, raise};
use oncebox::{Consumer, Entry, Outbox, SettingsBuilder};

use crate::database::{self, Conn};
use crate::support::kafka::{self, ids};
use crate::support::process::{child_role, cli, this_test_as};
use crate::support::script::Probe;
use crate::support::world::{World, by_key, quick_settings, steps};
use crate::support::{assert_mentions, variable};

#[tokio::test]
async fn a_process_that_is_killed_publishes_what_it_committed_and_nothing_else() {
    if let Some(topic) = child_role() {
        let (outbox, mut conn) =
            (Outbox::json(&topic).unwrap(), Conn::establish(&variable("DATABASE_URL")).await.unwrap());
        let enqueue = async |conn: &mut Conn, id| outbox.enqueue_entry(conn, Entry::new(&0).id(id)).await;
        conn.transaction(async |conn| enqueue(conn, "committed").await).await.unwrap();
        let dying = conn.transaction(async |conn| enqueue(conn, "open").await.map(|_| raise(Signal::SIGKILL)));
        panic!("still alive: {:?}", dying.await);
    }
    let world = World::new().await;
    assert_eq!(world.start(&mut this_test_as(&world.topic)).exit().await.signal(), Some(Signal::SIGKILL as i32));
    let relay = world.start(cli().arg("relay"));
    world.until_outbox_is_empty().await;
    relay.terminate().await;
    assert_eq!(ids(&kafka::records(&world.topic).await), ["committed"]);
}

fn settings_for_dying() -> SettingsBuilder {
    quick_settings()
        .set("kafka.consumer.session-timeout-ms", 2000)
        .set("outbox.lease-ms", 1000)
        .set("consumer.max-crashes", 2)
        .set("consumer.handler-timeout-ms", 2000)
        .set("consumer.sweep-interval-ms", 200)
}

/// In a child process, runs the scripted consumer of the world that its role names.
async fn consume_if_child() {
    let Some(name) = child_role() else { return };
    let settings = settings_for_dying().build().unwrap();
    let consumer = Consumer::new(&name, database::pool(&settings).await.unwrap(), &settings);
    let consumer = Probe::default().attach(consumer, &format!("{name}-steps"));
    consumer.create_topics(1).await.unwrap();
    panic!("the consumer stopped: {:?}", consumer.run(std::future::pending::<()>()).await);
}

#[tokio::test]
async fn consumers_that_are_killed_mid_stream_leave_one_effect_each_in_order() {
    consume_if_child().await;
    let world = World::new().await;
    let all = steps(25, 60);
    world
        .enqueue(all.iter().enumerate().map(|(n, name)| name.clone() + if n % 50 == 0 { " fails-once" } else { "" }))
        .await;
    for progress in [100, 400] {
        let mut doomed = world.start(&mut this_test_as(&world.name));
        world.until_effects(progress).await;
        doomed.signal(Signal::SIGKILL);
        doomed.exit().await;
    }
    let _consumer = world.consume(world.settings()).await;
    world.until_effects(all.len()).await;
    world.until_rows("SELECT count(*) FROM oncebox_queue", &["0"]).await;
    assert_eq!(by_key(world.effects().await), by_key(all));
}

#[tokio::test]
async fn a_message_that_aborts_the_process_ends_as_a_dead_letter_and_its_neighbours_succeed() {
    consume_if_child().await;
    let world = World::with_topic(1, &[]).await;
    world.enqueue(["b/1", "c/1", "a/1 aborts", "d/1", "a/2", "b/2", "e/1"]).await;
    let mut deaths = 0;
    let effects = loop {
        let mut consumer = world.start(&mut this_test_as(&world.name));
        tokio::select! {
            effects = world.until_effects(7) => break by_key(effects),
            exit = consumer.exit() => assert_eq!(exit.signal(), Some(Signal::SIGABRT as i32), "{}", consumer.output()),
        }
        deaths += 1;
        assert!(deaths <= 3, "one death finds the window, and two more the message");
    };
    assert_mentions(&effects[0], &["a/1 FAIL: the process died"]);
    assert_eq!(effects[1..], ["a/2", "b/1", "b/2", "c/1", "d/1", "e/1"]);
    assert_eq!(world.rows("SELECT message_id, cause FROM oncebox_dead_letter").await, ["a/1|crashed"]);
}

#[tokio::test]
async fn a_retry_record_from_before_the_first_start_survives_a_kill_in_its_handler() {
    consume_if_child().await;
    let world = World::new().await;
    world.enqueue(["a/1 gated"]).await;
    let payload = world.database.bytes("SELECT payload FROM oncebox_outbox").await.remove(0);
    world.rows("DELETE FROM oncebox_outbox").await;
    kafka::create_topic(&world.retry_topic(0), 1, &[]).await;
    kafka::produce(&world.retry_topic(0), "a", &payload, &[("id", b"a/1")]).await;

    let mut doomed = world.start(&mut this_test_as(&world.name));
    world.until_count("oncebox_queue WHERE token IS NOT NULL", 1).await;
    doomed.signal(Signal::SIGKILL);
    doomed.exit().await;
    world.probe.mend();
    let _consumer = world.consume(settings_for_dying().set("database.url", &world.database.url)).await;
    world.until_count("oncebox_inbox WHERE state = 'DONE'", 1).await;
    assert_eq!(world.effects().await, ["a/1"]);
}
