//! A handler breaks, the alert arrives, the operator finds the cause, and a redrive takes effect once.

use crate::support::assert_mentions;
use crate::support::browser::Browser;
use crate::support::hook::Hook;
use crate::support::world::World;

#[tokio::test]
async fn through_the_cli() {
    let (world, slack) = (World::new().await, Hook::start().await);
    let _consumer = world.consume(world.settings().set("alerts.slack-url", &slack.slack_url)).await;
    world.enqueue(["a/1 broken"]).await;
    let alert = slack.until_told("is a dead letter").await;
    assert_mentions(&alert, &["a/1", &world.topic, &world.name, "a/1 is broken"]);
    let commands: Vec<_> = alert.split('`').filter_map(|part| part.strip_prefix("oncebox ")).collect();
    let [show, redrive] = commands[..] else { panic!("{alert}") };

    assert_mentions(world.ends_with(4, "status --check").await, &[&world.name]);
    assert_mentions(world.says(show).await, &["retries-exhausted", "payload (avro", r#""script": "broken""#]);
    assert_mentions(world.says("trace a").await, &["enqueued", "published", "failure 4: a/1 is broken", "marked FAIL"]);

    world.probe.mend();
    assert_mentions(world.says(&format!("{redrive} --actor ada")).await, &["redrove 1 dead letter"]);
    world.ends_with(3, redrive).await;
    world.until_effects(2).await;
    world.says("outbox replay --key a --yes").await;
    world.until_committed(2).await;
    assert_eq!(world.effects().await, ["a/1 FAIL: max retries exhausted", "a/1"]);
    assert_eq!(world.probe.attempts("a/1"), [1, 2, 3, 4, 1]);
    assert_mentions(world.says("trace a/1").await, &["DONE"]);
    assert_eq!(world.column("audit", "action").await, ["outbox replay", "dead-letters redrive"]);
    assert_eq!(world.column("audit", "actor").await[1], "ada");
    world.says("status --check").await;
}

#[tokio::test]
async fn through_the_browser() {
    let (world, webhook) = (World::new().await, Hook::start().await);
    let _consumer = world.consume(world.settings().set("alerts.webhook-url", &webhook.webhook_url)).await;
    world.enqueue(["<b>a/1 hostile <script>alert(2)</script>"]).await;
    webhook.until_told("is a dead letter").await;

    let page = world.start(world.command("ui --listen 127.0.0.1:0").env("ONCEBOX_UI_TOKEN", "s3cret"));
    let url = page.until_url().await;
    let browser = Browser::open(&url).await;
    browser.enter("token", "s3cret").await;
    browser.until_shown("dead-letter-count", "1").await;
    browser.go("dead-letters").await;
    browser.click("group open").await;
    browser.click("letter").await;
    browser.until_shown("payload", "<script>alert(2)</script>").await;
    browser.until_shown("detail", "<img src=x onerror=alert(1)>").await;

    world.probe.mend();
    browser.click("detail redrive").await;
    browser.confirm().await;
    browser.until_shown("toast", "Redrove 1").await;
    assert_eq!(world.until_effects(2).await[1..], ["<b>a/1"]);
    browser.enter("search", "<b>a").await;
    browser.until_shown("story", "DONE").await;
    assert_eq!(world.probe.attempts("<b>a/1"), [1, 1]);
    assert_eq!(world.column("audit", "actor").await, ["ada (typed on the page)"]);
    page.terminate().await;
}
