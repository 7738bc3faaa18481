//! A message's history, and the story that `trace` tells from it.

use serde_json::Value;

use crate::support::operator::run;
use crate::support::world::{World, steps};
use crate::support::{assert_mentions, kafka};

/// The kinds of a story's steps, each with its operator if it has one.
fn outline(story: &Value) -> Vec<String> {
    let step = |step: &Value| match (step["kind"].as_str().unwrap(), step["actor"].as_str()) {
        (kind, Some(actor)) => format!("{kind} by {actor}"),
        (kind, None) => kind.to_owned(),
    };
    story["steps"].as_array().unwrap().iter().map(step).collect()
}

#[tokio::test]
async fn a_story_has_each_failure_and_each_operator_and_a_plain_success_writes_none() {
    let world = World::new().await;
    let _consumer = world.consume(world.settings().set("consumer.retry-delays-ms", "600000,600000")).await;
    world.enqueue(["a/1 broken", "a/2", "b/1", "c/1 throttled"]).await;
    world.until_effects(2).await;
    world.until_count("oncebox_queue WHERE attempts = 1", 1).await;
    assert!(!world.says("held retry --key a --yes --actor ada").await.contains("last attempt"));
    world.until_count("oncebox_queue WHERE attempts = 2", 1).await;
    assert_mentions(world.says("held retry --key a --dry-run").await, &["For 1 of 1, this is the last attempt"]);
    world.says("held give-up --key a --yes --actor bob").await;
    world.until_count("oncebox_dead_letter", 1).await;
    world.probe.mend();
    world.says("dead-letters redrive a/1 --actor eve").await;
    world.until_effects(5).await;
    world.until_outbox_is_empty().await;

    let expected = [
        "enqueued",
        "published",
        "failed",
        "retried by ada",
        "failed",
        "given-up by bob",
        "dead-letter",
        "marked",
        "redriven by eve",
        "handled",
    ];
    assert_eq!(outline(&world.json("trace a/1").await[0]), expected);
    assert_mentions(world.says("trace a").await, &["failure 2: a/1 is broken", "by eve: dead letter 1"]);
    assert_eq!(world.rows("SELECT DISTINCT message_id FROM oncebox_history").await, ["a/1"]);
    // Two of the archive's six rows are retry records.
    assert_eq!(world.json("status").await["outbox"]["sent"], 4);

    world.says("forget --key a --yes").await;
    assert_eq!(world.rows("SELECT DISTINCT message_key, detail FROM oncebox_history").await, ["NULL|erased"]);
    assert_eq!(outline(&world.json("trace a/1").await[0]), expected);
    world.ends_with(3, "trace a").await;
}

#[tokio::test]
async fn a_discarded_event_keeps_its_story_until_the_retention_is_over() {
    let world = World::new().await;
    let _relay = world.relay(world.settings().set("outbox.max-retries", 2)).await;
    world.rows("INSERT INTO oncebox_outbox (topic, message_key, message_id) VALUES ('no spaces', 'k', 'm')").await;
    world.until_count("oncebox_outbox WHERE state = 'DEAD'", 1).await;
    world.says("outbox retry m --actor ada").await;
    world.until_count("oncebox_outbox WHERE state = 'DEAD'", 1).await;
    assert_mentions(world.says("trace m").await, &["it is DEAD until `oncebox outbox retry 1`"]);
    world.says("outbox discard m --actor bob").await;
    let expected = ["refused", "dead", "retried by ada", "refused", "dead", "discarded by bob"];
    assert_eq!(outline(&world.json("trace k").await[0]), expected);

    world.rows("UPDATE oncebox_history SET created_at = created_at - INTERVAL '31' DAY WHERE id <= 3").await;
    let mut patient = world.command("cleanup --dry-run --json");
    let kept = run(patient.env("ONCEBOX_HISTORY__CLEANUP_RETENTION_DAYS", "32")).await.ended_with(0);
    assert_mentions(kept, &[r#""history":0"#]);
    assert_eq!(world.json("cleanup").await["history"], 3);
    assert_eq!(outline(&world.json("trace m").await[0]), expected[3..]);
}

#[tokio::test]
async fn a_limit_says_what_it_leaves_out_and_hides_no_dead_letter() {
    let world = World::new().await;
    let _consumer = world.consume(world.settings()).await;
    world.enqueue(["k0/bad permanent"]).await;
    world.until_count("oncebox_dead_letter", 1).await;
    world.enqueue(steps(1, 150)).await;
    world.until_effects(151).await;
    world.until_outbox_is_empty().await;

    let stories = world.json("trace k0").await;
    assert_eq!([0, 19, 20].map(|place| &stories[place]["message_id"]), ["k0/149", "k0/130", "k0/bad"]);
    let whole = ["enqueued", "published", "failed", "dead-letter", "marked", "waiting"];
    assert_eq!((outline(&stories[20]), &stories[21]), (whole.map(String::from).to_vec(), &Value::Null));
    assert_mentions(world.says("trace k0").await, &["has older messages", "--limit"]);
    let all = world.says("trace k0 --limit 200").await;
    assert_eq!((all.matches("of topic").count(), all.contains("older")), (151, false));

    for command in ["outbox index", "outbox index", "outbox index --drop"] {
        world.says(command).await;
        assert_eq!(world.json("trace k0").await, stories);
    }
    let audit = world.rows("SELECT action, changed FROM oncebox_audit ORDER BY id").await;
    assert_eq!(audit, ["outbox index|2", "outbox index --drop|2"]);

    // So it is with what release 0.1.0 has done.
    world.rows("DELETE FROM oncebox_history").await;
    assert_eq!(
        outline(&world.json("trace k0").await[20]),
        ["enqueued", "published", "failed", "dead-letter", "waiting"]
    );
}

#[tokio::test]
async fn one_story_spans_the_databases_of_the_producer_and_the_consumer_whatever_their_clocks_say() {
    let (shop, bank) = tokio::join!(World::new(), World::new());
    let _relay = shop.relay(shop.settings()).await;
    let consumer = bank.probe.attach(bank.bare_consumer(&bank.name, bank.settings()).await, &shop.topic);
    let _consumer = crate::support::world::Running::consumer(consumer).await;
    shop.enqueue(["a/1 fails-once", "a/2"]).await;
    bank.until_effects(2).await;
    shop.until_outbox_is_empty().await;
    let later = "enqueued_at = enqueued_at + INTERVAL '1' HOUR, sent_at = sent_at + INTERVAL '1' HOUR";
    shop.rows(&format!("UPDATE oncebox_outbox_archive SET {later}")).await;

    let stories = bank.json(&format!("trace a --producer-url {}", shop.database.url)).await;
    assert_eq!(outline(&stories[0]), ["enqueued", "published", "handled"]);
    assert_eq!(outline(&stories[1]), ["enqueued", "published", "failed", "handled"]);
    let alone = bank.json("trace a").await;
    assert_eq!(outline(&alone[0]), ["failed", "handled"]);
    assert_eq!(bank.json(&format!("trace a --producer-url {}", bank.database.url)).await, alone);
}

#[tokio::test]
async fn a_retry_record_that_kafka_refuses_shows_in_its_messages_story() {
    let world = World::new().await;
    let _consumer = world.consume_json(world.settings().set("consumer.embedded-relay", false)).await;
    kafka::produce_steps(&world.topic, &["a/1 permanent"], true).await;
    world.until_count("oncebox_outbox", 1).await;
    world.rows("UPDATE oncebox_outbox SET state = 'DEAD', attempts = 3, last_error = 'too large'").await;
    let refusal = format!("its record for {}, 3 times: too large; it is DEAD", world.dlt());
    assert_mentions(world.says("trace a/1").await, &[&refusal]);
}
