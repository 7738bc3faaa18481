//! A relay, a consumer and an operator on each pool other than bb8, which the rest of the suite uses.

use oncebox::operator::{Action, Events, Page, Selection};

use crate::support::pools::{self, PoolKind};
use crate::support::world::{World, by_key, steps};

/// Runs each test, which takes a [`PoolKind`], on the listed pools of diesel-async and on sqlx.
macro_rules! on_pools {
    ($pools:tt, $($test:ident),*) => {$(
        on_pools!(@one $test $pools);
    )*};
    (@one $test:ident [$($(#[$condition:meta])* $name:ident: $kind:ident),*]) => {
        mod $test {
            use $crate::support::pools::PoolKind;

            $(
                $(#[$condition])*
                #[tokio::test]
                async fn $name() {
                    super::$test(PoolKind::$kind).await;
                }
            )*

            #[cfg(all(feature = "sqlx-postgres", feature = "sqlx-mysql"))]
            #[tokio::test]
            async fn on_sqlx() {
                super::$test(PoolKind::Sqlx).await;
            }
        }
    };
}
pub(super) use on_pools;

on_pools!(
    [on_a_pool_of_ones_own: Own, #[cfg(feature = "deadpool")] on_deadpool: Deadpool],
    every_kind_of_failure_ends_in_one_effect_or_one_mark,
    a_cancelled_statement_frees_its_locks_and_its_connection_is_not_used_again,
    nothing_commits_by_itself_after_a_handler_has_cancelled_a_begin,
    it_shares_a_group_and_an_outbox_with_a_service_on_bb8
);

async fn world_on(pool: PoolKind) -> World {
    let mut world = World::new().await;
    world.pool = pool;
    world
}

async fn every_kind_of_failure_ends_in_one_effect_or_one_mark(pool: PoolKind) {
    let world = world_on(pool).await;
    let failing = ["b/1 swallows", "c/1 panics", "d/1 disconnects", "e/1 broken"];
    world.enqueue(["a/1 fails-twice", "a/2", "a/3", "a/3"].into_iter().chain(failing).chain(["e/2"])).await;
    let consumer = world.consume(world.settings()).await;
    let mut expected: Vec<_> = ["a/1", "a/2", "a/3"].map(String::from).into();
    expected.extend(failing.map(|step| format!("{} FAIL: max retries exhausted", &step[..3])));
    expected.push("e/2".to_owned());
    assert_eq!(by_key(world.until_effects(8).await), expected);

    let operator = pools::operator(pool, &world.settings().build().unwrap()).await;
    let letters = operator.dead_letters(&Selection::all().error("ignored"), Page::first(10)).await.unwrap();
    assert_eq!(letters.iter().map(|letter| (&*letter.message_id, letter.attempts)).collect::<Vec<_>>(), [("b/1", 4)]);
    world.probe.mend();
    let plan = operator.plan(Action::Redrive, &Selection::all().key("e")).await.unwrap();
    operator.apply(&plan, "a test", |_| {}).await.unwrap();
    assert_eq!(world.until_effects(9).await[8], "e/1");
    world.until_outbox_is_empty().await;
    consumer.stop().await;
    let sent = operator.events(Events::Sent, &Selection::all().topic(&world.topic), Page::first(100)).await.unwrap();
    assert_eq!((sent.len(), operator.status().await.unwrap().consumers[0].dead_letters), (9, 3));
}

async fn a_cancelled_statement_frees_its_locks_and_its_connection_is_not_used_again(pool: PoolKind) {
    let world = world_on(pool).await;
    world.enqueue(["a/1 slow-at-last", "a/2"]).await;
    // The server's own timeout follows the handler's, and would come too late for this test.
    let settings = || world.settings().set("consumer.handler-timeout-ms", 600_000);
    let first = world.consume(settings().set("consumer.shutdown-timeout-ms", 5000)).await;
    world.probe.until_runs("a/1", 4).await;
    first.stop().await;
    world.probe.mend();
    world.enqueue(["b/1 hangs", "b/2"]).await;
    let _second = world.consume(settings().set("consumer.handler-timeout-ms", 500)).await;
    assert_eq!(by_key(world.until_effects(4).await), ["a/1", "a/2", "b/1 FAIL: max retries exhausted", "b/2"]);
}

/// sqlx then rolls back one level too many.
async fn nothing_commits_by_itself_after_a_handler_has_cancelled_a_begin(pool: PoolKind) {
    let world = world_on(pool).await;
    world.enqueue(["a/1 cancels-a-begin", "a/2"]).await;
    let _consumer = world.consume(world.settings()).await;
    assert_eq!(world.until_effects(2).await, ["a/1", "a/2"]);
}

async fn it_shares_a_group_and_an_outbox_with_a_service_on_bb8(pool: PoolKind) {
    let mut world = world_on(pool).await;
    let settings = |world: &World| world.settings().set("consumer.batch-size", 20);
    let _new = world.consume(settings(&world)).await;
    world.pool = PoolKind::Bb8;
    let _old = world.consume(settings(&world)).await;
    world.until_rows("SELECT count(DISTINCT instance) FROM oncebox_position WHERE topic LIKE '%-steps'", &["2"]).await;
    world.until_rows("SELECT count(DISTINCT relay_id) FROM oncebox_lane", &["2"]).await;
    // The later steps of each key pile up in the queue behind its first.
    let all = steps(12, 40);
    world
        .enqueue(all.iter().map(|step| if step.ends_with("/0") { format!("{step} fails-once") } else { step.clone() }))
        .await;
    assert_eq!(by_key(world.until_effects(all.len()).await), by_key(all));
}
