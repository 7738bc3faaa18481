//! When the database loses commits, the consumer goes back by itself, keeps its promises, and alerts.

use std::cell::Cell;
use std::ops::Range;

use crate::support::operator::run;
use crate::support::own_database::OwnDatabase;
use crate::support::replica_set::Member;
use crate::support::script::Step;
use crate::support::world::{World, by_key};
use crate::support::{assert_mentions, kafka, until};

const KEYS: usize = 100;
/// Rounds of one message for each key: those that the standby has, and the 1,000 messages that it lacks.
const KEPT: Range<usize> = 0..1;
const LOST: Range<usize> = 1..11;

/// In the lost rounds, some messages fail once and some for good.
fn messages(rounds: Range<usize>) -> Vec<String> {
    let script = |key, round| match (LOST.contains(&round), (round * KEYS + key) % 97) {
        (true, 0) => " permanent",
        (true, 50) => " fails-once",
        _ => "",
    };
    rounds.flat_map(|round| (0..KEYS).map(move |key| format!("k{key}/{round}{}", script(key, round)))).collect()
}

/// Sends the rounds, and waits until their effects are stored and their offsets committed.
async fn consume_rounds(world: &World, database: &OwnDatabase, rounds: Range<usize>) {
    let total = rounds.end * KEYS;
    world.enqueue(messages(rounds)).await;
    database.until_effects(total).await;
    world.until_committed(total as i64).await;
}

async fn assert_each_took_effect_once_and_in_order(world: &World, database: &OwnDatabase, sent: Vec<String>) {
    database.until_effects(sent.len()).await;
    world.until_committed(sent.len() as i64).await;
    until(async || database.rows("SELECT message_id FROM oncebox_queue").await, Vec::is_empty).await;
    let effect = |text: &String| match Step::new(text) {
        Step { name, script } if script == "permanent" => format!("{name} FAIL"),
        Step { name, .. } => name,
    };
    let without_reason = |effect: &String| effect.split(':').next().unwrap().to_owned();
    let effects = database.rows("SELECT what FROM effect ORDER BY seq").await;
    assert_eq!(by_key(effects.iter().map(without_reason).collect()), by_key(sent.iter().map(effect).collect()));
}

async fn until_the_loss_is_alerted(world: &World) {
    let find = async || world.probe.until_alerts(0).await.into_iter().find(|it| it.kind().name() == "database-rewound");
    let alert = until(find, Option::is_some).await.unwrap();
    assert_eq!(alert.consumer(), Some(&*world.name));
    assert_mentions(alert.remedy(), &["oncebox losses acknowledge"]);
}

async fn assert_checks_end_with(code: i32, world: &World, database: &OwnDatabase) {
    for line in ["status --check", "doctor"] {
        run(&mut database.command(world, line)).await.ended_with(code);
    }
}

async fn assert_checks_fail_until_acknowledged(world: &World, database: &OwnDatabase) {
    // Dead letters would fail `status --check` by themselves.
    if !database.rows("SELECT id FROM oncebox_dead_letter").await.is_empty() {
        run(&mut database.command(world, "dead-letters discard --all --yes")).await.ended_with(0);
    }
    assert_checks_end_with(4, world, database).await;
    run(&mut database.command(world, "losses acknowledge --all")).await.ended_with(0);
    assert_checks_end_with(0, world, database).await;
}

#[tokio::test]
async fn a_running_consumer_repeats_what_a_promoted_standby_lacks_before_any_new_message() {
    let (world, database) = tokio::join!(World::new(), OwnDatabase::new());
    let (standby, _relay) = (database.servers.add_standby().await, world.relay(world.settings()).await);
    let consumer = world.consume(database.settings(&world)).await;
    consume_rounds(&world, &database, KEPT).await;
    standby.stop_replication().await;
    consume_rounds(&world, &database, LOST).await;

    // New messages of the same keys arrive before, during and after the failover.
    let (round, last_round) = (Cell::new(LOST.end), Cell::new(usize::MAX));
    let send = async {
        while round.get() < last_round.get() {
            for few in messages(round.get()..round.get() + 1).chunks(20) {
                world.enqueue(few).await;
                world.until_outbox_is_empty().await;
            }
            round.update(|round| round + 1);
        }
    };
    let fail_over = async {
        world.probe.until_runs(&format!("k0/{}", LOST.end), 1).await;
        database.fail_over(&standby).await;
        last_round.set(round.get() + 2);
    };
    tokio::join!(send, fail_over);

    assert_each_took_effect_once_and_in_order(&world, &database, messages(0..round.get())).await;
    until_the_loss_is_alerted(&world).await;
    assert_checks_fail_until_acknowledged(&world, &database).await;
    consumer.stop().await;
}

#[tokio::test]
async fn a_consumer_that_starts_on_a_restored_database_repeats_what_the_backup_lacks() {
    let (world, database) = tokio::join!(World::new(), OwnDatabase::new());
    let (backup, _relay) = (database.servers.add_standby().await, world.relay(world.settings()).await);
    let consumer = world.consume(database.settings(&world)).await;
    consume_rounds(&world, &database, KEPT).await;
    backup.stop_replication().await;
    consume_rounds(&world, &database, LOST).await;
    consumer.stop().await;

    database.fail_over(&backup).await;
    world.enqueue(messages(LOST.end..LOST.end + 2)).await;
    let consumer = world.consume(database.settings(&world)).await;
    assert_each_took_effect_once_and_in_order(&world, &database, messages(0..LOST.end + 2)).await;
    until_the_loss_is_alerted(&world).await;
    assert_checks_fail_until_acknowledged(&world, &database).await;
    consumer.stop().await;
}

#[tokio::test]
async fn effects_that_were_lost_beyond_a_position_that_survives_are_repeated() {
    let (world, database) = tokio::join!(World::with_topic(1, &[]), OwnDatabase::new());
    let (standby, _relay) = (database.servers.add_standby().await, world.relay(world.settings()).await);
    let consumer = world.consume(database.settings(&world).set("consumer.handler-timeout-ms", 600_000)).await;
    consume_rounds(&world, &database, KEPT).await;
    world.enqueue(["pin/1 gated"]).await;
    world.probe.until_runs("pin/1", 1).await;

    // The offset cannot pass the gated message, so Kafka and the standby go on agreeing about it.
    standby.stop_replication().await;
    world.enqueue(messages(1..2)).await;
    database.until_effects(2 * KEYS).await;
    assert_eq!(kafka::committed(&world.name, &world.topic).await, KEYS as i64);
    database.fail_over(&standby).await;
    world.enqueue(messages(2..3)).await;
    world.until_outbox_is_empty().await;
    world.probe.mend();

    let sent = [messages(0..3), vec!["pin/1".to_owned()]].concat();
    assert_each_took_effect_once_and_in_order(&world, &database, sent).await;
    consumer.stop().await;
}

#[tokio::test]
async fn a_crash_of_the_database_that_loses_nothing_is_not_reported_as_a_loss() {
    let (world, database) = tokio::join!(World::new(), OwnDatabase::new());
    let _relay = world.relay(world.settings()).await;
    let consumer = world.consume(database.settings(&world)).await;
    consume_rounds(&world, &database, KEPT).await;
    database.servers.kill(Member::Primary).await;
    database.servers.restart(Member::Primary).await;

    let later = messages(LOST.end..LOST.end + 1);
    world.enqueue(&later).await;
    assert_each_took_effect_once_and_in_order(&world, &database, [messages(KEPT), later].concat()).await;
    assert_checks_end_with(0, &world, &database).await;
    consumer.stop().await;
    assert_eq!(database.rows("SELECT detail FROM oncebox_alert WHERE kind = 'database-rewound'").await, [""; 0]);
}
