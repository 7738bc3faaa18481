//! An operator sees scheduled events, cancels them, and hears of those that are overdue.

use std::time::Duration;

use oncebox::operator::{Action, Operator, Selection};
use oncebox::{AlertKind, Entry};

use crate::support::assert_mentions;
use crate::support::operator::command_in;
use crate::support::script::Step;
use crate::support::world::World;

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn they_are_counted_listed_shown_traced_and_cancelled_and_forget_waits_for_them() {
    let world = World::new().await;
    world.schedule(&[("a/1", HOUR), ("a/2 remind", 2 * HOUR), ("b/1", HOUR)]).await;
    assert_eq!(world.json("status --check").await["scheduled"]["waiting"], 3);
    assert_mentions(world.says("status").await, &["SCHEDULED", "NEXT DUE"]);
    assert_eq!(world.column("scheduled list --key a", "message_id").await, ["a/1", "a/2"]);
    assert!(world.column("scheduled list --until 0s", "id").await.is_empty());
    assert_mentions(world.says("scheduled show a/2").await, &["due_at", r#""script": "remind""#]);
    assert_mentions(world.says("trace a/1").await, &["as scheduled event", "due at"]);

    assert_mentions(world.ends_with(1, "forget --key a --yes").await, &["oncebox scheduled cancel --key"]);
    world.ends_with(2, "scheduled cancel --key a").await;
    assert_mentions(world.says("scheduled cancel --key a --yes").await, &["cancelled 2 scheduled events"]);
    world.ends_with(3, "scheduled cancel a/1").await;
    world.says("forget --key a --yes").await;
    assert_eq!(world.column("scheduled list", "message_id").await, ["b/1"]);
    assert_eq!(world.column("audit", "action").await, ["forget", "scheduled cancel"]);
}

#[tokio::test]
async fn an_event_that_no_relay_moves_is_reported_as_overdue_until_one_does() {
    let world = World::new().await;
    let _consumer = world.consume(world.impatient().set("consumer.embedded-relay", false)).await;
    world.schedule(&[("a/1", Duration::ZERO)]).await;
    let alert = world.probe.until_alert(AlertKind::Overdue, "no relay is running").await;
    assert_mentions(world.says(&command_in(&alert, "scheduled list")).await, &["a/1"]);
    assert_mentions(world.ends_with(4, "status --check").await, &["scheduled events are overdue"]);

    let _relay = world.relay(world.settings()).await;
    assert_eq!(world.until_effects(1).await, ["a/1"]);
    world.until_it_ends_with(0, "status --check").await;
}

#[tokio::test]
async fn an_event_that_is_replaced_after_the_operator_has_counted_it_stays_unless_it_still_matches() {
    let world = World::new().await;
    world.schedule(&[("a/1", HOUR), ("a/2", HOUR)]).await;
    let operator = Operator::new(&world.settings().build().unwrap());
    let plan = operator.plan(Action::CancelScheduled, &Selection::all().key("a")).await.unwrap();
    let (outbox, conn, step) = (world.outbox().await, &mut world.connect().await, Step::new("b/1"));
    for (id, key) in [("a/1", "b"), ("a/2", "a")] {
        assert!(outbox.replace(conn, Entry::new(&step).id(id).key(key).delay(HOUR)).await.unwrap());
    }
    assert_eq!((plan.matched(), operator.apply(&plan, "ada", drop).await.unwrap()), (2, 1));
    assert_eq!(world.rows("SELECT message_id FROM oncebox_scheduled").await, ["a/1"]);
}
