//! The examples, run as their users run them.

use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::{Json, Router};
use nix::sys::signal::Signal;
use oncebox::{Entry, Outbox};
use rdkafka::Message;
use serde_json::{Value, json};

use crate::support::process::example;
use crate::support::world::World;
use crate::support::{assert_mentions, hook, kafka, probes, until};

#[tokio::test]
async fn each_registration_ends_as_one_user_or_as_fail_with_a_reason() {
    register_through("registration").await;
}

#[cfg(feature = "sqlx-postgres")]
#[tokio::test]
async fn registrations_end_the_same_way_on_sqlx() {
    register_through("registration_sqlx").await;
}

async fn register_through(program: &str) {
    let world = World::empty().await;
    let registration =
        |arguments: &[&str]| world.start(example(program).args(arguments).args(["--topic", &world.topic]));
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

async fn place_order(shop: &str, id: &str, cents: i64) -> reqwest::Result<StatusCode> {
    let request = reqwest::Client::builder().no_proxy().build()?.post(format!("{shop}/orders"));
    Ok(request.json(&json!({ "id": id, "cents": cents })).send().await?.status())
}

#[tokio::test]
async fn the_web_service_publishes_each_order_once_and_finishes_its_requests_before_it_stops() {
    let world = World::new().await;
    let service = world.start(example("web_service").args(["--listen", "127.0.0.1:0", "--topic", &world.topic]));
    let shop = service.until_url().await;
    for (id, cents, status) in [("a", 5, 201), ("a", 5, 200), ("b", -1, 422)] {
        assert_eq!(place_order(&shop, id, cents).await.unwrap(), status);
    }
    world.until_count("oncebox_outbox_archive", 1).await;
    assert_mentions(probes::get(format!("{shop}/metrics")).await.1, &["outbox_events_published 1"]);

    world.rows("BEGIN; LOCK TABLE shop_order").await;
    let stop_meanwhile = async {
        world.until_count("pg_locks WHERE relation = 'shop_order'::regclass AND NOT granted", 1).await;
        service.signal(Signal::SIGTERM);
        until(async || place_order(&shop, "", 0).await.is_err(), |&is_closed| is_closed).await;
        world.rows("COMMIT").await;
    };
    assert_eq!(tokio::join!(place_order(&shop, "c", 7), stop_meanwhile).0.unwrap(), 201);
    service.succeeds().await;
    assert_eq!(world.rows("SELECT count(relay_id) FROM oncebox_lane").await, ["0"]);
    let events = "SELECT encode(message_key, 'escape') FROM oncebox_outbox_archive
                  UNION ALL SELECT encode(message_key, 'escape') FROM oncebox_outbox ORDER BY 1";
    assert_eq!(world.rows(events).await, ["a", "c"]);
}

type Keys = Arc<Mutex<Vec<String>>>;

/// Declines 13 cents. It charges any other amount, but fails to say so the first time.
async fn bank(State(keys): State<Keys>, headers: HeaderMap, Json(body): Json<Value>) -> (StatusCode, Json<Value>) {
    let (key, mut keys) = (headers["idempotency-key"].to_str().unwrap().to_owned(), keys.lock().unwrap());
    if body["cents"] == 13 {
        return (StatusCode::PAYMENT_REQUIRED, Json(Value::Null));
    }
    let status = if keys.contains(&key) { StatusCode::OK } else { StatusCode::BAD_GATEWAY };
    keys.push(key);
    (status, Json(json!({ "id": "charge-1" })))
}

#[tokio::test]
async fn a_payment_is_charged_under_one_key_and_followed_by_one_event_and_a_declined_one_is_marked() {
    let (world, keys) = (World::new().await, Keys::default());
    let (url, _bank) = hook::serve(Router::new().fallback(bank).with_state(keys.clone())).await;
    let follow_ups = format!("{}-payments", world.name);
    kafka::create_topic(&follow_ups, 1, &[]).await;
    let service = world.start(example("web_service").args(["--listen", "127.0.0.1:0", "--topic", &world.topic]));
    let shop = service.until_url().await;
    for (id, cents) in [("paid", 1200), ("declined", 13)] {
        place_order(&shop, id, cents).await.unwrap();
    }
    let arguments = ["--bank", &url, "--orders", &world.topic, "--payments", &follow_ups];
    let payments = world.start(example("payments").args(arguments).env("NO_PROXY", "127.0.0.1"));
    world.until_count("oncebox_inbox WHERE state <> 'QUEUED'", 2).await;
    world.until_outbox_is_empty().await;
    payments.signal(Signal::SIGINT);
    payments.succeeds().await;

    let expected = ["declined|FAIL|the card was declined", "paid|PAID|charge-1"];
    assert_eq!(world.rows("SELECT * FROM payment ORDER BY 1").await, expected);
    let [event] = &kafka::records(&follow_ups).await[..] else { panic!("expected one follow-up") };
    assert_eq!(event.payload().unwrap()[5..], *b"\x08paid\x10charge-1");
    let [first, second] = &keys.lock().unwrap()[..] else { panic!("expected two calls") };
    assert_eq!(first, second);
}

#[tokio::test]
async fn a_checkout_ends_as_paid_or_after_its_timeout_as_cancelled_across_two_databases() {
    let (shop, bank) = tokio::join!(World::new(), World::new());
    let topics = ["placed", "paid", "timeouts"].map(|topic| format!("--{topic}={}-{topic}", shop.name));
    let checkout = |world: &World, arguments: &str| {
        let quick_retries = ("ONCEBOX_CONSUMER__RETRY_DELAYS_MS", "100");
        world.start(example("checkout").args(arguments.split(' ')).args(&topics).envs([quick_retries]))
    };
    let (service, payments) = (checkout(&shop, "orders"), checkout(&bank, "payments"));
    tokio::join!(shop.until_count("oncebox_instance", 1), bank.until_count("oncebox_instance", 1));
    let orders = "SELECT * FROM checkout_order ORDER BY 1";

    checkout(&shop, "place a 1200").succeeds().await;
    checkout(&shop, "place b 999999 --pay-within-seconds 1").succeeds().await;
    shop.until_rows(orders, &["a|PAID", "b|CANCELLED"]).await;
    assert_eq!(shop.rows("SELECT count(*) FROM oncebox_scheduled").await, ["0"]);

    payments.terminate().await;
    checkout(&shop, "place c 700 --pay-within-seconds 1").succeeds().await;
    shop.until_rows(orders, &["a|PAID", "b|CANCELLED", "c|CANCELLED"]).await;
    let payments = checkout(&bank, "payments");
    shop.until_rows(orders, &["a|PAID", "b|CANCELLED", "c|REFUND_DUE"]).await;
    assert_eq!(bank.rows("SELECT order_id FROM checkout_payment WHERE is_taken ORDER BY 1").await, ["a", "c"]);
    tokio::join!(service.terminate(), payments.terminate());
}

#[tokio::test]
async fn the_projection_adds_each_booking_once_sets_a_bad_one_aside_and_is_rebuilt_to_the_same_sums() {
    let world = World::with_topic(2, &[]).await;
    let booking = |account: &str, cents| json!({ "account": account, "cents": cents });
    let mut bookings: Vec<_> = (1..=200).map(|cents| booking(["ada", "bob"][cents % 2], cents)).collect();
    bookings.insert(70, booking("", 5));
    let entries = bookings.iter().enumerate().chain(bookings.iter().enumerate().take(10));
    let entries = entries.map(|(id, it)| Entry::new(it).key(it["account"].to_string()).id(id.to_string()));
    Outbox::json(&world.topic).unwrap().enqueue_all(&mut world.connect().await, entries).await.unwrap();

    let projection =
        world.start(example("projection").arg(&world.topic).env("ONCEBOX_CONSUMER__RETRY_DELAYS_MS", "100"));
    let (balances, sums) = ("SELECT * FROM balance ORDER BY 1", ["ada|10100|100", "bob|10000|100"]);
    world.until_count("oncebox_dead_letter", 1).await;
    world.until_rows(balances, &sums).await;

    world.says("pause --consumer balances").await;
    world.says(&format!("rebuild --consumer balances --topic {} --yes", world.topic)).await;
    world.rows("TRUNCATE balance").await;
    world.says("resume --consumer balances").await;
    world.until_count("oncebox_dead_letter", 1).await;
    world.until_rows(balances, &sums).await;
    projection.terminate().await;
}
