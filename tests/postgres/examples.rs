//! The examples, run as their users run them.

use oncebox::{Entry, Outbox};

use crate::support::process::example;
use crate::support::world::World;
use crate::support::{assert_mentions, kafka};

#[tokio::test]
async fn each_registration_ends_as_one_user_or_as_fail_with_a_reason() {
    let world = World::empty().await;
    let registration =
        |arguments: &[&str]| world.start(example("registration").args(arguments).args(["--topic", &world.topic]));
    assert_mentions(registration(&["request", "early@example.com"]).fails().await, &["oncebox migrate"]);
    kafka::create_topic(&world.topic, 2, &[]).await;
    assert_eq!(registration(&["setup"]).succeeds().await.lines().count(), 4);
    assert_eq!(registration(&["setup"]).succeeds().await, "");
    registration(&["request", "ada@example.com", "nobody", "ada@example.com"]).succeeds().await;
    assert_eq!(world.rows("SELECT DISTINCT status FROM registration_request").await, ["PENDING"]);

    let consumer = registration(&["consume"]);
    let expected = [
        "ada@example.com|FAIL|max retries exhausted",
        "ada@example.com|SUCCESS|NULL",
        "nobody|FAIL|`nobody` is not an email address",
    ];
    world.until_rows("SELECT email, status, reason FROM registration_request ORDER BY 1, 2", &expected).await;
    world.until_count("oncebox_alert WHERE delivered_at IS NOT NULL", 2).await;
    let users = "SELECT u.email, u.name, status FROM app_user u JOIN registration_request r ON r.id = request_id";
    assert_eq!(world.rows(users).await, ["ada@example.com|ada|SUCCESS"]);
    assert_eq!(world.rows("SELECT attempts FROM oncebox_dead_letter ORDER BY 1").await, ["1", "4"]);

    world.rows("DELETE FROM app_user").await;
    world.says("dead-letters redrive --key ada@example.com --yes").await;
    world.until_rows("SELECT status FROM registration_request ORDER BY 1", &["FAIL", "SUCCESS", "SUCCESS"]).await;
    assert_eq!(world.rows(users).await, ["ada@example.com|ada|SUCCESS"]);
    assert_eq!(consumer.terminate().await.matches("ALERT").count(), 2);
}

#[tokio::test]
async fn a_plain_rdkafka_loop_counts_a_repeated_record_once() {
    let world = World::with_topic(1, &[]).await;
    let visits = ["1", "1", "2"].map(|id| Entry::new(&()).key("/home").id(id));
    Outbox::json(&world.topic).unwrap().enqueue_all(&mut world.connect().await, visits).await.unwrap();
    let _relay = world.relay(world.settings()).await;

    let counter = world.start(example("own_loop").arg(&world.topic));
    counter.until_it_prints("2 visits").await;
    assert_eq!(counter.terminate().await, "/home: 1 visits\n/home: duplicate\n/home: 2 visits\n");
    assert_eq!(world.rows("SELECT visits FROM visit_count").await, ["2"]);
}
