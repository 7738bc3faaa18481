//! Debezium publishes in place of the relays, with the settings that `oncebox cdc settings` prints.

use std::time::Duration;

use diesel_async::SimpleAsyncConnection;
use oncebox::{AlertKind, Entry, Outbox};
use rdkafka::Message;

use crate::support::java::Connect;
use crate::support::kafka::{self, header, ids};
use crate::support::script::Step;
use crate::support::world::{World, by_key};
use crate::support::{assert_mentions, until};

const ROWS: &str = "SELECT (SELECT count(*) FROM oncebox_outbox), (SELECT count(*) FROM oncebox_cdc),
                           (SELECT count(*) FROM oncebox_outbox_archive)";

/// Waits until the connector has let go of its slot, which would otherwise keep the server's log.
async fn drop_slot(world: &World, slot: &str) {
    world.until_rows(&format!("SELECT active FROM pg_replication_slots WHERE slot_name = '{slot}'"), &["f"]).await;
    world.rows(&format!("SELECT pg_drop_replication_slot('{slot}'); DROP PUBLICATION {slot}")).await;
    kafka::delete_topics(&format!("__debezium-heartbeat.{slot}")).await;
}

#[tokio::test]
async fn a_key_keeps_its_order_through_retries_a_crash_of_the_connector_and_both_switches() {
    let world = World::new().await;
    let (connect, connector) = (Connect::new(""), [world.json("cdc settings").await]);
    assert_mentions(world.ends_with(1, "cdc on").await, &["no connector reads"]);
    let worker = connect.run(&connector).await;
    world.enqueue(["a/1", "b/1"]).await;
    assert_mentions(world.says("cdc on --max-bytes 2000").await, &["from now on"]);
    assert_mentions(world.says("cdc on").await, &["as before"]);

    // The consumer's own relay runs all along.
    let _consumer =
        world.consume(world.settings().set("alerts.check-interval-ms", 100).set("alerts.backlog-age-ms", 500)).await;
    world.enqueue(["a/2 fails-twice", "a/3", "b/2 permanent"]).await;
    let (outbox, conn) = (world.outbox().await, &mut world.connect().await);
    conn.batch_execute("BEGIN").await.unwrap();
    outbox.enqueue(conn, "a", &Step::new("a/never")).await.unwrap();
    conn.batch_execute("ROLLBACK").await.unwrap();
    assert_eq!(by_key(world.until_effects(5).await), ["a/1", "a/2", "a/3", "b/1", "b/2 FAIL: b/2 is invalid"]);
    assert_eq!(by_key(ids(&kafka::records(&world.topic).await)), ["a/1", "a/2", "a/3", "b/1", "b/2"]);
    until(async || ids(&kafka::records(&world.retry_topic(1)).await), |ids| ids == &["a/2"]).await;
    assert_eq!(world.rows(ROWS).await, ["0|0|0"]);
    let large = outbox.enqueue(conn, "c", &Step::new(&"c".repeat(2000))).await;
    assert_mentions(large.unwrap_err(), &["CDC mode takes 2000"]);
    // Its retry records are too large, so only the sweeper can wake it.
    world.enqueue([format!("c/1 fails-once {}", "c".repeat(1800))]).await;
    assert_eq!(world.until_effects(6).await[5], "c/1");
    assert_mentions(world.says("doctor").await, &["the connector publishes"]);

    drop(worker);
    until(async || world.json("status").await["cdc"]["connected"] == false, |&is_away| is_away).await;
    assert_mentions(world.ends_with(4, "doctor").await, &["no connector reads"]);
    assert_mentions(&world.probe.until_alerts(2).await[1], &["CDC connector", "oncebox doctor"]);
    world.enqueue(["a/4"]).await;
    assert_mentions(world.ends_with(1, "cdc off --wait 1s").await, &["is not running", "again"]);
    world.enqueue(["a/5"]).await;
    assert_mentions(world.ends_with(4, "status --check").await, &["ending", "away"]);

    let worker = connect.run(&connector).await;
    assert_mentions(world.says("cdc off").await, &["from now on, the relays publish"]);
    world.enqueue(["a/6"]).await;
    assert_eq!(world.until_effects(9).await[6..], ["a/4", "a/5", "a/6"]);
    world.until_rows("SELECT message_id FROM oncebox_outbox_archive ORDER BY id", &["a/5", "a/6"]).await;
    let late = ids(&kafka::records(&world.topic).await).into_iter().filter(|id| ["a/5", "a/6"].contains(&&**id));
    assert_eq!(late.count(), 2, "the connector must not publish what the relay does");
    assert_eq!(world.column("audit", "action").await, ["cdc off", "cdc on"]);
    drop(worker);
    drop_slot(&world, connector[0]["name"].as_str().unwrap()).await;
}

#[tokio::test]
async fn the_connector_publishes_scheduled_events_and_one_that_it_cannot_take_holds_only_its_key() {
    let world = World::with_topic(1, &[]).await;
    let (connect, connector) = (Connect::new(""), [world.json("cdc settings").await]);
    let worker = connect.run(&connector).await;
    world.says("cdc on --max-bytes 2000").await;
    let large = format!("b/1 {}", "b".repeat(2000));
    let steps = [("a/1", 0), (&*large, 0), ("b/2", 0), ("a/3", 500), ("a/2", 0), ("a/never", 3_600_000)];
    world.schedule(&steps.map(|(step, millis)| (step, Duration::from_millis(millis)))).await;
    let _consumer = world.consume(world.impatient()).await;
    assert_eq!(world.until_effects(3).await, ["a/1", "a/2", "a/3"]);
    world.probe.until_alert(AlertKind::Overdue, "CDC mode takes 2000").await;
    assert_eq!(world.column("scheduled list", "message_id").await, ["b/1", "b/2", "a/never"]);
    assert_eq!(world.rows(ROWS).await, ["0|0|0"]);

    world.says("cdc off").await;
    world.rows("UPDATE oncebox_scheduled SET retry_at = now() WHERE retry_at IS NOT NULL").await;
    assert_eq!(world.until_effects(5).await[3..], ["b/1", "b/2"]);
    drop(worker);
    drop_slot(&world, connector[0]["name"].as_str().unwrap()).await;
}

#[tokio::test]
async fn a_second_connector_after_the_teardown_starts_afresh() {
    let (world, connect) = (World::with_topic(1, &[]).await, Connect::new(""));
    for (round, step) in ["a/1", "a/2"].into_iter().enumerate() {
        let connector = [world.json("cdc settings").await];
        let worker = connect.run(&connector).await;
        world.says("cdc on").await;
        assert_eq!(world.json("cdc settings").await, connector[0], "a running connector must keep its offsets");
        world.enqueue([step]).await;
        world.says("cdc off").await;
        assert_eq!(ids(&kafka::records(&world.topic).await), ["a/1", "a/2"][..=round]);
        drop(worker);
        drop_slot(&world, connector[0]["name"].as_str().unwrap()).await;
    }
}

#[tokio::test]
async fn the_connector_sends_what_max_bytes_lets_in_and_its_slot_fails_over() {
    let world = World::with_topic(1, &[("max.message.bytes", "4000000")]).await;
    let (connect, connector) = (Connect::new(""), [world.json("cdc settings").await]);
    let (worker, slot) = (connect.run(&connector).await, connector[0]["name"].as_str().unwrap());
    let says = world.says("cdc on --max-bytes 3000000").await;
    let outbox = Outbox::raw(&world.topic).unwrap().max_payload_bytes(3_000_000);
    outbox.enqueue(&mut world.connect().await, "large", &vec![7; 2_900_000]).await.unwrap();
    let look = async || (kafka::records(&world.topic).await.len(), worker.output().contains("RecordTooLarge"));
    let sent = until(look, |&(count, is_refused)| count > 0 || is_refused).await;
    // Before PostgreSQL 17 a slot has no such column.
    let fails_over = format!(
        "SELECT coalesce(to_jsonb(s) ->> 'failover', 'true') FROM pg_replication_slots s WHERE slot_name = '{slot}'"
    );
    let fails_over = world.rows(&fails_over).await;
    drop(worker);
    drop_slot(&world, slot).await;
    assert_eq!((sent, fails_over), ((1, false), vec!["true".to_owned()]));
    assert_mentions(says, &["max.message.bytes"]);

    let larger = world.json("cdc settings --max-bytes 50000000").await;
    for name in ["producer.override.max.request.size", "producer.override.buffer.memory"] {
        assert!(larger["config"][name].as_str().unwrap().parse::<u32>().unwrap() > 50_000_000, "{larger}");
    }
}

#[tokio::test]
async fn a_retry_record_from_a_latin1_database_is_known_by_its_id() {
    let mut world = World::empty().await;
    world.database.use_encoding(&world.name, "LATIN1").await;
    world.says("migrate").await;
    world.rows("CREATE TABLE effect (seq bigserial, what text)").await;
    kafka::create_topic(&world.topic, 1, &[]).await;
    let (connect, connector) = (Connect::new(""), [world.json("cdc settings").await]);
    let worker = connect.run(&connector).await;
    world.says("cdc on").await;
    let _consumer = world.consume(world.settings()).await;
    let step = Step::new("a/1 fails-once");
    world.outbox().await.enqueue_entry(&mut world.connect().await, Entry::new(&step).id("注文")).await.unwrap();
    until(async || kafka::committed(&world.name, &world.retry_topic(0)).await, |&records| records == 1).await;
    world.until_effects(1).await;
    assert_eq!(world.rows("SELECT message_id FROM oncebox_inbox").await, ["{~U+6CE8}{~U+6587}"]);
    drop(worker);
    drop_slot(&world, connector[0]["name"].as_str().unwrap()).await;
}

#[tokio::test]
async fn any_role_enqueues_any_record_and_a_lost_connector_can_be_abandoned() {
    let world = World::with_topic(1, &[]).await;
    let (connect, connector, role) = (Connect::new(""), [world.json("cdc settings").await], &world.name);
    let worker = connect.run(&connector).await;
    world.rows("INSERT INTO oncebox_outbox (topic, state, attempts) VALUES ('missing', 'DEAD', 3)").await;
    assert_mentions(world.ends_with(1, "cdc on").await, &["Kafka has refused"]);
    world.says("outbox discard --all --yes").await;
    world.says("cdc on").await;

    let (outbox, conn) = (Outbox::raw(&world.topic).unwrap().event_type("Blob"), &mut world.connect().await);
    assert_mentions(
        conn.batch_execute("INSERT INTO oncebox_outbox (topic) VALUES ('a b')").await.unwrap_err(),
        &["not a valid topic"],
    );
    let grants = format!("GRANT USAGE ON SCHEMA {role} TO {role}; GRANT INSERT ON oncebox_outbox TO {role}");
    conn.batch_execute(&format!("CREATE ROLE {role}; {grants}; SET ROLE {role}")).await.unwrap();
    let (bytes, empty) = (vec![0, 255], Vec::new());
    let entries =
        [Entry::new(&bytes).key([255]).header("tenant", [0, 1]), Entry::tombstone("gone"), Entry::new(&empty)];
    let sent = outbox.enqueue_all(conn, entries).await.unwrap();
    conn.batch_execute(&format!("RESET ROLE; DROP OWNED BY {role}; DROP ROLE {role}")).await.unwrap();

    let records = until(async || kafka::records(&world.topic).await, |records| records.len() == 3).await;
    let contents: Vec<_> = records.iter().map(|record| (record.key(), record.payload())).collect();
    assert_eq!(contents, [(Some(&[255][..]), Some(&bytes[..])), (Some(b"gone"), None), (None, Some(&[]))]);
    assert_eq!((ids(&records), header(&records[0], "event-type")), (sent, Some(&b"Blob"[..])));
    let enqueued: i64 = kafka::text(header(&records[0], "oncebox-enqueued-at")).parse().unwrap();
    assert!((enqueued - chrono::Utc::now().timestamp_millis()).abs() < 3_600_000);
    assert_eq!(kafka::text(header(&records[0], "oncebox-headers")), r#"[["tenant", {"base64": "AAE="}]]"#);

    drop(worker);
    drop_slot(&world, connector[0]["name"].as_str().unwrap()).await;
    assert_mentions(world.ends_with(4, "doctor").await, &["is gone", "--abandon"]);
    world.says("cdc off --abandon").await;
    outbox.enqueue(conn, "later", &bytes).await.unwrap();
    let _relay = world.relay(world.settings()).await;
    world.until_count("oncebox_outbox_archive", 1).await;
}
