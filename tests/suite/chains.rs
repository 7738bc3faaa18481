//! A busy consumer sends one message's COMMIT together with the next one's admission.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use oncebox::{Consumer, Decoder, Message, SettingsBuilder};

use super::pools::on_pools;
use crate::database::{self, Conn};
use crate::support::kafka;
use crate::support::pools::PoolKind;
use crate::support::proxy::{IN_A_CHAIN, Line};
use crate::support::script::{Step, write_effect};
use crate::support::world::{Running, World, by_key, steps};

/// With one worker, the next message always waits for it.
fn busy(world: &World) -> SettingsBuilder {
    world.settings().set("consumer.concurrency", 1).set("consumer.retry-delays-ms", "")
}

async fn world_on(pool: PoolKind) -> World {
    let mut world = World::with_topic(1, &[]).await;
    world.pool = pool;
    world
}

async fn a_failed_commit_is_laid_on_its_own_message_and_the_next_still_takes_effect(pool: PoolKind) {
    let world = world_on(pool).await;
    let scripts = match database::REFUSE_AT_COMMIT {
        Some(trigger) => {
            world.rows(trigger).await;
            ["swallows", "rolls-back", "refused"]
        }
        None => ["swallows"; 3],
    };
    let script_of = |number: usize| (number % 6 == 4).then(|| scripts[number / 6 % 3]);
    let step =
        |number| script_of(number).map_or(format!("k{number}/0"), |script| format!("{script}{number}/0 {script}"));
    let all: Vec<_> = (0..54).map(step).collect();
    kafka::produce_steps(&world.topic, &all, true).await;
    let _consumer = world.consume_json(busy(&world)).await;
    world.until_count("oncebox_inbox WHERE state <> 'QUEUED'", 54).await;

    let (bad, good): (Vec<_>, Vec<_>) =
        all.iter().map(|text| Step::new(text)).partition(|step| !step.script.is_empty());
    let marks = bad.iter().map(|step| format!("{} FAIL: max retries exhausted", step.name));
    assert_eq!(by_key(world.effects().await), by_key(good.iter().map(|step| step.name.clone()).chain(marks).collect()));
    assert!(good.iter().all(|step| world.probe.attempts(&step.name) == [1]));
}

async fn a_connection_that_breaks_within_a_chain_costs_no_effect_and_no_attempt(pool: PoolKind) {
    let world = world_on(pool).await;
    let database = world.database_proxy().await;
    let _consumer = world.consume_json(busy(&world).set("database.url", &database.address)).await;
    let mut all = Vec::new();
    for line in [Line::LosesAnswerTo(IN_A_CHAIN), Line::CutsAfter(IN_A_CHAIN)] {
        database.set(line);
        let broken = || database.answers_lost() + database.requests_lost();
        // Only quick jobs are chained, and a busy machine may have none for a while.
        let (before, most) = (broken(), all.len() + 600);
        while broken() == before {
            assert!(all.len() < most, "no transaction was chained");
            let more: Vec<_> = (all.len()..all.len() + 6).map(|number| format!("k{}/{number}", number % 6)).collect();
            kafka::produce_steps(&world.topic, &more, true).await;
            all.extend(more);
            world.until_effects(all.len()).await;
        }
    }
    // With no retries, a counted attempt would have ended as a FAIL mark.
    assert_eq!(by_key(world.effects().await), by_key(all));
}

/// sqlx then rolls back to a savepoint, which in a chain comes before the inbox row.
async fn a_begin_that_a_handler_cancels_costs_no_effect_and_no_inbox_row(pool: PoolKind) {
    let world = world_on(pool).await;
    let names: Vec<_> = (0..30).map(|number| format!("k{number}/0")).collect();
    let mut all = names.clone();
    all.iter_mut().skip(4).step_by(5).for_each(|step| *step += " ignores-a-cancelled-begin");
    kafka::produce_steps(&world.topic, &all, true).await;
    let _consumer = world.consume_json(world.settings().set("consumer.concurrency", 1)).await;
    world.until_count("oncebox_inbox WHERE state = 'DONE'", 30).await;
    assert_eq!(by_key(world.effects().await), by_key(names));
}

on_pools!(
    [on_diesel: Bb8],
    a_failed_commit_is_laid_on_its_own_message_and_the_next_still_takes_effect,
    a_connection_that_breaks_within_a_chain_costs_no_effect_and_no_attempt,
    a_begin_that_a_handler_cancels_costs_no_effect_and_no_inbox_row
);

#[tokio::test]
async fn with_the_setting_off_no_transaction_is_chained() {
    let world = World::with_topic(1, &[]).await;
    let database = world.database_proxy().await;
    database.set(Line::LosesAnswerTo(IN_A_CHAIN));
    kafka::produce_steps(&world.topic, &steps(30, 1), true).await;
    let settings = busy(&world).set("database.url", &database.address).set("consumer.chain-transactions", false);
    let _consumer = world.consume_json(settings).await;
    world.until_effects(30).await;
    assert_eq!(database.answers_lost(), 0);
}

#[tokio::test]
async fn a_backlog_keeps_to_the_concurrency_and_leaves_a_service_its_turn_at_the_pool() {
    let world = World::with_topic(1, &[]).await;
    kafka::produce_steps(&world.topic, &steps(50, 20), true).await;
    let settings = busy(&world).set("consumer.concurrency", 2).set("database.pool-size", 3).build().unwrap();
    let (pool, counts) = (database::pool(&settings).await.unwrap(), Arc::<[AtomicUsize; 2]>::default());
    let shared = counts.clone();
    let handler = async move |conn: &mut Conn, message: Message<Step>| {
        let [running, most] = &*shared;
        most.fetch_max(running.fetch_add(1, Ordering::Relaxed) + 1, Ordering::Relaxed);
        tokio::time::sleep(Duration::from_millis(10)).await;
        running.fetch_sub(1, Ordering::Relaxed);
        write_effect(conn, message.id()).await
    };
    let consumer = Consumer::new(&world.name, pool.clone(), &settings).on(&world.topic, Decoder::json(), handler);
    let _consumer = Running::consumer(consumer).await;
    world.until_effects(20).await;
    let _all = futures_util::future::try_join_all((0..3).map(|_| pool.get())).await.unwrap();
    assert!(world.effects().await.len() < 900, "the service got its connections only after the backlog");
    assert_eq!(counts[1].load(Ordering::Relaxed), 2);
}
