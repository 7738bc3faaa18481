//! Redriving and discarding dead letters, and moving held keys on.

use std::io::Write;

use nix::pty::openpty;

use crate::support::script::SCHEMA;
use crate::support::world::{Running, World, by_key};
use crate::support::{assert_mentions, kafka, patiently};

#[tokio::test]
async fn a_redrive_reaches_only_its_consumer_and_only_the_selected_letters() {
    let world = World::new().await;
    let other = world.bare_consumer(&format!("{}-other", world.name), world.settings()).await;
    let refuse =
        async |_: &mut _, _: oncebox::Message<crate::support::script::Step>| Err(oncebox::Failure::permanent("closed"));
    let _other = Running::consumer(other.on(&world.topic, SCHEMA, refuse)).await;
    let _consumer = world.consume(world.settings()).await;
    world.enqueue(["a/1 broken", "a/2 broken", "b/1 broken", "c/1 permanent"]).await;
    world.until_count("oncebox_dead_letter", 8).await;
    world.probe.mend();

    let ours = format!("--consumer {}", world.name);
    for (selection, matched) in [
        ("--all", 8),
        (&*ours, 4),
        (&format!("--topic {}", world.topic), 8),
        ("--key a", 4),
        ("--key base64:Yg==", 2),
        ("--error BROKEN", 3),
        ("--since 1h --until 2100-01-01", 8),
        ("--until 1h", 0),
        ("c/1", 2),
        ("1 2 --id 3", 3),
    ] {
        assert_eq!(
            world.json(&format!("dead-letters redrive --dry-run {selection}")).await["matched"],
            matched,
            "{selection}"
        );
    }
    assert_mentions(world.ends_with(2, "dead-letters redrive").await, &["--all"]);
    assert_mentions(world.ends_with(2, "dead-letters redrive --all").await, &["8 dead letters", "--yes"]);
    assert!(world.column("audit", "id").await.is_empty());

    assert_eq!(world.json(&format!("dead-letters redrive {ours} --error broken --yes")).await["changed"], 3);
    assert_eq!(by_key(world.until_effects(7).await.split_off(4)), ["a/1", "a/2", "b/1"]);
    assert_eq!(world.column("dead-letters list", "id").await.len(), 5);
    assert_eq!(world.column("audit", "changed").await, ["3"]);
}

#[tokio::test]
async fn rival_redrives_take_effect_once() {
    let world = World::new().await;
    let _consumer = world.consume(world.settings()).await;
    world.enqueue(["a/1 hostile"]).await;
    world.until_count("oncebox_dead_letter", 1).await;
    world.multiply_dead_letter(2).await;
    world.probe.mend();
    let answers =
        futures_util::future::join_all([(); 3].map(|()| world.json("dead-letters redrive --all --yes"))).await;
    assert_eq!(answers.iter().map(|answer| answer["changed"].as_u64().unwrap()).sum::<u64>(), 101);
    world.until_count("oncebox_inbox WHERE state = 'DONE'", 101).await;
    assert_eq!(world.effects().await.len(), 1 + 101);
}

#[tokio::test]
async fn a_key_held_behind_its_dead_letter_goes_on_in_order_after_a_redrive_or_a_discard() {
    let world = World::new().await;
    let _consumer = world.consume(world.settings().set("consumer.hold-keys", "after-dead-letter")).await;
    world.enqueue(["a/1 broken", "a/2", "b/1 permanent", "b/2"]).await;
    world.until_count("oncebox_dead_letter", 2).await;
    assert_eq!(world.column("held list", "phase").await, ["DEAD", "DEAD"]);
    assert_mentions(world.says("trace a/2").await, &["behind message a/1"]);
    world.probe.mend();
    world.says("dead-letters redrive a/1").await;
    world.says("dead-letters discard b/1").await;
    assert_eq!(by_key(world.until_effects(5).await.split_off(2)), ["a/1", "a/2", "b/2"]);

    world.enqueue(["b/1"]).await;
    world.until_committed(5).await;
    assert_eq!(world.effects().await.len(), 5);
    assert_mentions(world.says("trace b/1").await, &["discarded"]);
}

#[tokio::test]
async fn a_fail_mark_that_could_not_be_made_is_tried_again_without_the_handler() {
    let world = World::new().await;
    let refuse =
        async |_: &mut _, _: oncebox::Message<crate::support::script::Step>| Err(oncebox::Failure::permanent("closed"));
    let without =
        Running::consumer(world.bare_consumer(&world.name, world.settings()).await.on(&world.topic, SCHEMA, refuse))
            .await;
    world.enqueue(["a/1"]).await;
    world.until_count("oncebox_dead_letter WHERE NOT marked", 1).await;
    without.stop().await;

    let _consumer = world.consume(world.settings()).await;
    world.says("dead-letters redrive --mark-only a/1").await;
    assert_eq!(world.until_effects(1).await, ["a/1 FAIL: closed"]);
    assert_eq!(world.column("dead-letters list", "marked").await, ["true"]);
    world.ends_with(3, "dead-letters redrive --mark-only a/1").await;
}

#[tokio::test]
async fn a_held_key_is_retried_now_or_loses_its_head_alone() {
    let world = World::new().await;
    let _consumer = world.consume(world.settings().set("consumer.retry-delays-ms", "600000,600000")).await;
    world.enqueue(["a/1 fails-once", "a/2", "b/1 fails", "b/2 fails", "b/3"]).await;
    world.until_count("oncebox_queue", 5).await;
    assert_eq!(by_key(world.column("held list", "message_id").await), ["a/1", "b/1"]);
    assert_eq!(world.column("held list --key b", "queued").await, ["3"]);
    assert_mentions(world.says("held list").await, &["WAITS FOR", "a retry"]);
    assert_mentions(world.says("trace a/1").await, &["for attempt 2", "a/1 failed"]);

    world.says("held retry --key a --yes").await;
    assert_eq!(world.until_effects(2).await, ["a/1", "a/2"]);
    world.says("held give-up --all --yes").await;
    assert_eq!(world.until_effects(3).await[2], "b/1 FAIL: an operator gave up: b/1 failed");
    world.probe.until_runs("b/2", 1).await;
    assert_eq!(world.column("held list", "message_id").await, ["b/2"]);
    assert_eq!(world.column("dead-letters list", "cause").await, ["given-up"]);
}

#[tokio::test]
async fn on_a_terminal_a_bulk_change_asks_first() {
    let world = World::new().await;
    let _consumer = world.consume(world.settings()).await;
    kafka::produce(&world.topic, "a", b"not Avro", &[]).await;
    world.until_count("oncebox_dead_letter", 1).await;
    for (answer, code, left) in [("n\r", 2, "1"), ("y\r", 0, "0")] {
        let terminal = openpty(None, None).unwrap();
        let mut command = world.command("dead-letters discard --all");
        let end = || terminal.slave.try_clone().unwrap();
        let mut child = command.stdin(end()).stdout(end()).stderr(end()).kill_on_drop(true).spawn().unwrap();
        let mut keyboard = std::fs::File::from(terminal.master);
        keyboard.write_all(answer.as_bytes()).unwrap();
        assert_eq!(patiently(child.wait()).await.unwrap().code(), Some(code));
        assert_eq!(world.rows("SELECT count(*) FROM oncebox_dead_letter").await, [left]);
    }
}

#[tokio::test]
async fn a_redrive_has_fresh_attempts_and_says_that_it_is_one() {
    let world = World::new().await;
    let (note, runs) = std::sync::mpsc::channel();
    let fail = async move |_: &mut _, message: oncebox::Message<crate::support::script::Step>| {
        note.send((message.attempt(), message.is_redrive())).unwrap();
        Err(oncebox::Failure::from("closed"))
    };
    let consumer = world.bare_consumer(&world.name, world.settings().set("consumer.retry-delays-ms", 20)).await;
    let _consumer = Running::consumer(consumer.on(&world.topic, SCHEMA, fail)).await;
    world.enqueue(["a/1"]).await;
    world.until_count("oncebox_dead_letter", 1).await;
    world.says("dead-letters redrive a/1").await;
    world.until_count("oncebox_dead_letter", 1).await;
    assert_eq!(runs.try_iter().collect::<Vec<_>>(), [(1, false), (2, false), (1, true), (2, true)]);
}
