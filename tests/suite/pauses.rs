//! An operator pauses a consumer or one of its topics, and resumes it.

use std::time::Duration;

use oncebox::AlertKind;

use crate::support::browser::Browser;
use crate::support::world::{Running, World, by_key, steps};
use crate::support::{assert_mentions, kafka, until};

/// Waits until every running instance has read the pauses that are stored now.
async fn until_followed(world: &World) {
    // The first heartbeat may have begun before the change, and the third begins after the second's answer.
    for _ in 0..3 {
        let newest = &world.rows("SELECT max(expires_at) FROM oncebox_instance").await[0];
        let running = format!("oncebox_instance WHERE expires_at > {}", crate::database::NOW);
        world.until_count(&format!("{running} AND expires_at <= '{newest}'"), 0).await;
    }
}

#[tokio::test]
async fn a_paused_topic_runs_nothing_in_any_instance_or_after_a_restart_while_another_flows() {
    let world = World::new().await;
    let start = async || {
        let (consumer, other) =
            world.consumer_of_two_topics(world.settings().set("consumer.retry-delays-ms", "600000,0")).await;
        (Running::consumer(consumer).await, other)
    };
    let ((first, other), (second, _)) = (start().await, start().await);
    kafka::produce_steps(&world.topic, &["a/1 broken", "a/2"], true).await;
    world.until_count("oncebox_queue", 2).await;
    let scope = format!("--consumer {} --topic {}", world.name, world.topic);
    assert_mentions(world.says(&format!("pause {scope} --actor ada")).await, &["paused topic"]);
    assert_mentions(world.says(&format!("pause {scope}")).await, &["paused already"]);
    until_followed(&world).await;

    world.says("held retry --all --yes").await;
    kafka::produce_steps(&world.topic, &steps(20, 1), true).await;
    kafka::produce_steps(&other, &["x/1"], true).await;
    world.until_effects(1).await;
    first.stop().await;
    second.stop().await;
    let _third = start().await;
    kafka::produce_steps(&other, &["x/2"], true).await;
    assert_eq!(world.until_effects(2).await, ["x/1", "x/2"]);
    assert_eq!(world.probe.attempts("a/1"), [1]);
    assert_mentions(world.says("status --check").await, &["PAUSED", &world.topic, "ada"]);
    assert_mentions(world.says("doctor").await, &[&format!("oncebox resume --consumer={}", world.name)]);

    world.probe.mend();
    assert_mentions(world.says(&format!("resume {scope}")).await, &["resumed topic"]);
    assert_eq!(by_key(world.until_effects(24).await)[..2], ["a/1", "a/2"]);
    assert_eq!(world.probe.attempts("a/1"), [1, 2]);
    assert_eq!(world.column("audit", "action").await, ["resume", "held retry", "pause"]);
}

#[tokio::test]
async fn one_topic_is_resumed_out_of_a_whole_pause_whose_outage_is_no_stall_and_which_alerts_once_forgotten() {
    let world = World::new().await;
    let whole = format!("--consumer {}", world.name);
    assert_mentions(world.ends_with(3, &format!("pause {whole}")).await, &["knows no consumer"]);
    let (consumer, other) = world.consumer_of_two_topics(world.impatient().set("alerts.pause-age-ms", 4000)).await;
    let _consumer = Running::consumer(consumer).await;
    kafka::produce_steps(&world.topic, &["a/1 unavailable"], true).await;
    world.probe.until_runs("a/1", 1).await;
    assert_mentions(world.ends_with(3, &format!("pause {whole} --topic typo")).await, &["no handler", &other]);
    world.says(&format!("pause {whole} --actor ada")).await;
    world.says(&format!("resume {whole} --topic {other}")).await;
    kafka::produce_steps(&other, &["x/1"], true).await;
    world.until_effects(1).await;

    let alert = world.probe.until_alert(AlertKind::ForgottenPause, "ada paused it").await;
    assert_eq!(alert.topic(), world.topic);
    let kinds = async || {
        world.rows(&format!("SELECT kind FROM oncebox_stall WHERE expires_at > {}", crate::database::NOW)).await
    };
    crate::support::until(kinds, |kinds| kinds == &["forgotten-pause"]).await;
    world.ends_with(4, "status --check").await;
    world.probe.mend();
    world.follows(&alert, "resume").await;
    assert_eq!(world.until_effects(2).await, ["x/1", "a/1"]);
    assert_mentions(world.says(&format!("resume {whole}")).await, &["is not paused"]);
}

#[tokio::test]
async fn the_page_pauses_and_resumes_a_consumer_and_cancels_a_scheduled_event() {
    let world = World::new().await;
    let _consumer = world.consume(world.settings()).await;
    world.schedule(&[("<b>a/1 remind", Duration::from_secs(3600))]).await;
    let page = world.start(&mut world.command("ui --listen 127.0.0.1:0"));
    let browser = Browser::open(&page.until_url().await).await;
    browser.click("scope pause").await;
    browser.confirm().await;
    browser.until_shown("paused", "by ada").await;
    assert_eq!(world.rows("SELECT consumer, topic FROM oncebox_pause").await, [format!("{}|", world.name)]);
    browser.click("scope resume").await;
    browser.confirm().await;
    browser.until_shown("toast", "Resumed").await;

    browser.until_shown("scheduled-count", "1 scheduled event").await;
    browser.click("scheduled-count").await;
    browser.until_shown("scheduled-row", "<b>a/1").await;
    browser.click("scheduled-row").await;
    browser.until_shown("payload", "remind").await;
    browser.click("detail cancel").await;
    browser.confirm().await;
    browser.until_shown("toast", "Cancelled 1 scheduled event").await;
    assert_eq!(world.column("audit", "action").await, ["scheduled cancel", "resume", "pause"]);
    assert_eq!(
        world.rows("SELECT count(*) FROM oncebox_pause UNION ALL SELECT count(*) FROM oncebox_scheduled").await,
        ["0", "0"]
    );
    page.terminate().await;
}

#[tokio::test]
async fn a_job_that_has_waited_for_a_connection_starts_no_handler_in_a_pause() {
    let world = World::with_topic(1, &[]).await;
    let (consumer, other) = world.consumer_of_two_topics(world.settings().set("database.pool-size", 1)).await;
    let _consumer = Running::consumer(consumer).await;
    kafka::produce_steps(&world.topic, &["a/1 gated", "b/1 gated"], true).await;
    until(async || world.probe.run_times("").len(), |&runs| runs == 1).await;
    let scope = format!("--consumer {} --topic {}", world.name, world.topic);
    world.says(&format!("pause {scope}")).await;
    until_followed(&world).await;
    world.probe.mend();
    kafka::produce_steps(&other, &["x/1"], true).await;
    assert_eq!(world.until_effects(2).await[1], "x/1");
    world.says(&format!("resume {scope}")).await;
    assert_eq!(by_key(world.until_effects(3).await), ["a/1", "b/1", "x/1"]);
}
