//! `status`, the lists, `doctor` and `topics`.

use serde_json::json;

use crate::support::operator::{numbers, run};
use crate::support::proxy::Line;
use crate::support::world::World;
use crate::support::{assert_mentions, kafka, until};

#[tokio::test]
async fn status_counts_each_state_and_marks_an_estimate() {
    let world = World::new().await;
    let kafka = world.kafka_proxy().await;
    kafka.set(Line::Stalled);
    world.enqueue(["a/1", "a/2", "b/1"]).await;
    world.rows("INSERT INTO oncebox_outbox (topic) VALUES ('no spaces')").await;
    let _relay = world.relay(world.settings().set("kafka.brokers", &kafka.address)).await;
    let counts = async || {
        let status = world.json("status").await;
        let [pending, processing, sent, dead] =
            ["pending", "processing", "sent", "dead"].map(|state| &status["outbox"][state]);
        json!([pending, processing, sent, dead, status["relays"][0]["lanes"].as_array().map(Vec::len)])
    };
    until(counts, |counts| *counts == json!([1, 2, 0, 1, 64])).await;
    assert!(world.json("status").await["outbox"]["oldest_pending_seconds"].as_f64().unwrap() > 0.0);
    kafka.set(Line::Open);
    until(counts, |counts| *counts == json!([0, 0, 3, 1, 64])).await;
    assert_mentions(world.says("status").await, &["PENDING", "PROCESSING", "SENT", "DEAD", "64 (0-63)"]);

    let columns = "id, topic, message_id, enqueued_at, attempts, kafka_partition, kafka_offset";
    let events = format!("SELECT n + 500000, 'orders', 'm', '2020-01-01', 0, 0, n FROM {}", numbers(5));
    world.rows(&format!("INSERT INTO oncebox_outbox_archive ({columns}) {events}")).await;
    assert_mentions(world.says("status").await, &["(estimate)"]);
    assert_mentions(world.says("trace b/1").await, &["published"]);
    world.ends_with(3, "trace nobody").await;
}

#[tokio::test]
async fn a_trace_has_published_before_handled_even_if_the_relay_archived_it_later() {
    let world = World::new().await;
    let _consumer = world.consume(world.settings()).await;
    world.enqueue(["a/1"]).await;
    world.until_effects(1).await;
    world.until_outbox_is_empty().await;
    world.rows("UPDATE oncebox_outbox_archive SET sent_at = sent_at + INTERVAL '1' HOUR").await;
    let steps = world.json("trace a/1").await[0]["steps"].take();
    assert_eq!([0, 1, 2].map(|place| &steps[place]["kind"]), ["enqueued", "published", "handled"]);
    assert_eq!(steps[1]["at"], steps[2]["at"]);
}

#[tokio::test]
async fn lists_come_in_pages_and_as_one_json_array() {
    let world = World::new().await;
    assert_eq!(world.json("dead-letters list").await, json!([]));
    let _consumer = world.consume(world.settings()).await;
    world.enqueue(["a/1 permanent"]).await;
    world.until_count("oncebox_dead_letter", 1).await;
    world.multiply_dead_letter(3).await;

    let ids = world.column("dead-letters list", "id").await;
    assert_eq!(ids, world.rows("SELECT id FROM oncebox_dead_letter ORDER BY id").await);
    assert_eq!(world.column(&format!("dead-letters list --limit 2 --after {}", ids[4]), "id").await, ids[5..7]);
    let first_page = world.says("dead-letters list").await;
    assert_eq!(first_page.lines().count(), 1 + 100 + 1);
    assert_mentions(first_page, &[&format!("--after {}", ids[99])]);
    assert_eq!(world.column("dead-letters groups", "count").await, ["1001"]);
    assert_mentions(world.ends_with(2, "dead-letters show --key a").await, &["more than one"]);
    world.ends_with(3, "dead-letters show 99999").await;
}

#[tokio::test]
async fn what_cannot_be_decoded_is_shown_as_bytes_and_nothing_moves_the_cursor() {
    let world = World::with_topic(1, &[]).await;
    let _consumer = world.consume(world.settings()).await;
    world.enqueue(["a/1 hostile \u{9b}2J\x1b[2J"]).await;
    world.until_count("oncebox_dead_letter", 1).await;
    let id = "\x1b[2J\u{9b}2J\r\nforged".as_bytes();
    kafka::produce(&world.topic, "\x1b[2J", b"\0\x7f\xff\xff\xff\xfe", &[("id", id), ("\x1b", b"\x1b")]).await;
    world.until_count("oncebox_dead_letter", 2).await;

    assert_mentions(
        world.says("dead-letters show 2").await,
        &["007ffffffffe", "does not know the schema id", "base64:G1sySg=="],
    );
    let unreachable =
        run(world.command("dead-letters show 1 --json").env("SCHEMA_REGISTRY_URL", "")).await.ended_with(0);
    assert_mentions(unreachable, &[r#""format":"bytes""#, "SCHEMA_REGISTRY_URL"]);
    for line in [
        "dead-letters list",
        "dead-letters groups",
        "dead-letters show 1",
        "dead-letters show 2",
        "trace a",
        "trace base64:G1sySg==",
    ] {
        for text in [world.says(line).await, world.says(&format!("{line} --json")).await] {
            assert!(!text.contains(|c: char| c.is_control() && c != '\n') && !text.contains("\nforged"), "{text:?}");
        }
    }
}

#[tokio::test]
async fn doctor_names_each_fault_with_its_remedy_and_topics_mends_one() {
    let world = World::empty().await;
    assert_mentions(
        world.ends_with(4, "doctor").await,
        &["run `oncebox migrate`", "Kafka answers", "the registry answers"],
    );
    world.says("migrate").await;
    let (name, topic) = (&world.name, &world.topic);
    let needs = world.json(&format!("topics --consumer {name} --topic {topic}")).await;
    assert_eq!(needs[0]["topics"].as_array().unwrap().len(), 5);
    assert_eq!(
        needs[0]["acls"][2],
        json!({ "resource": "topic", "name": world.dlt(), "operations": ["Read", "Write"] })
    );

    kafka::create_topic(topic, 2, &[("retention.ms", "7776000000")]).await;
    world.scripted_consumer(world.settings()).await.run(std::future::pending::<()>()).await.unwrap_err();
    let produced = format!("{name}-produced");
    assert_eq!(world.json(&format!("topics --topic {produced}")).await[0]["acls"][0]["operations"][0], "Write");
    assert_eq!(world.says(&format!("topics --topic {produced} --create")).await, format!("created {produced}\n"));
    let remedy = format!("topics --consumer={name} --create");
    assert_mentions(
        world.ends_with(4, "doctor").await,
        &[&world.dlt(), &remedy, "`inbox.cleanup-retention-days` to 91"],
    );
    assert_mentions(world.says(&format!("{remedy} --dry-run")).await, &["would create"]);
    assert_eq!(world.json(&remedy).await.as_array().unwrap().len(), 4);
    assert_eq!(kafka::partition_count(&world.dlt()).await, 2);

    let _consumer = world.consume(world.settings().set("inbox.cleanup-retention-days", 91)).await;
    until(async || world.column("doctor", "severity").await, |all| all == &["ok"; 7]).await;
}

#[tokio::test]
async fn doctor_reports_every_server_that_is_away() {
    let world = World::empty().await;
    let lines = [world.database_proxy().await, world.kafka_proxy().await, world.registry_proxy().await];
    lines.iter().for_each(|line| line.set(Line::Cut));
    let variables = ["DATABASE_URL", "KAFKA_BROKERS", "SCHEMA_REGISTRY_URL"];
    let mut doctor = world.command("doctor");
    let report =
        run(doctor.envs(variables.into_iter().zip(lines.iter().map(|line| &line.address)))).await.ended_with(4);
    assert_mentions(report, &variables);
}
