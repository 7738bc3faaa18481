//! An operator works through a bad day on the page, while a consumer runs.

use oncebox::{Failure, Message};

use crate::database::Conn;
use crate::support::assert_mentions;
use crate::support::browser::Browser;
use crate::support::script::{SCHEMA, Step, mark_fail, write_effect};
use crate::support::world::{Running, World, by_key};

#[tokio::test]
async fn each_view_offers_what_applies_warns_of_harm_and_follows_the_outcome() {
    let world = World::new().await;
    let page = world.start(&mut world.command("ui --listen 127.0.0.1:0"));
    let browser = Browser::open(&page.until_url().await).await;
    browser.until_shown("empty", "oncebox doctor").await;

    // A step's script is its error, until the message is redriven.
    let handler = async |conn: &mut Conn, message: Message<Step>| {
        let step = message.event().unwrap();
        match &*step.script {
            _ if message.is_redrive() => Ok(write_effect(conn, &step.name).await?),
            "fails" => Err(Failure::from("the bank is slow")),
            status => Err(Failure::permanent(format!(r#"HTTP {status} for "{}""#, step.name))),
        }
    };
    let settings =
        world.settings().set("consumer.retry-delays-ms", "600000,600000").set("consumer.sweep-interval-ms", 100);
    let consumer = world.bare_consumer(&world.name, settings).await.on(&world.topic, SCHEMA, handler);
    let _consumer = Running::consumer(consumer.on_dead_letter(mark_fail)).await;
    world.enqueue(["a/1 fails", "b/1 fails"]).await;
    world.until_count("oncebox_queue", 2).await;
    held_keys(&world, &browser).await;
    dead_letters(&world, &browser).await;
    outbox(&world, &browser).await;

    browser.enter("search", " a ").await;
    let story = browser.until_shown("story", "DONE").await;
    assert_mentions(story, &["retried", "failure 3", "marked", "redriven", "by ada", " +05:30"]);
    let audit = world.column("audit", "selection").await.join(" ");
    assert!(audit.contains("pattern-sha256=") && !audit.contains("HTTP 503"), "{audit}");
    page.terminate().await;
}

async fn held_keys(world: &World, browser: &Browser) {
    browser.go("held").await;
    browser.click("retry-all").await;
    browser.until_shown("question", "Retry 2 held keys?").await;
    assert!(!browser.has("warning").await && !browser.has("give-up-all").await);
    browser.confirm().await;
    world.until_count("oncebox_queue WHERE attempts = 2", 2).await;

    browser.enter("filter-key", " a ").await;
    browser.until_shown("give-up-all", "all matches").await;
    browser.until_shown("held-key", "2 of 3 attempts used").await;
    browser.click("held-key retry").await;
    browser.until_shown("warning", "the last attempt").await;
    browser.client.back().await.unwrap();
    browser.until_gone("question").await;

    browser.go("held?key=a").await;
    browser.click("retry-all").await;
    browser.confirm().await;
    browser.until_shown("empty", "Nothing matches").await;
    assert_eq!(world.until_effects(1).await, ["a/1 FAIL: max retries exhausted"]);
}

async fn dead_letters(world: &World, browser: &Browser) {
    world.enqueue(["c/1 503", "d/1 503", "e/1 402"]).await;
    world.until_count("oncebox_dead_letter", 4).await;
    browser.go("dead-letters?error=HTTP").await;
    assert_mentions(browser.until_shown("group", "HTTP 503 for …").await, &["2\nletters"]);
    browser.click("group redrive").await;
    browser.confirm().await;
    browser.until_shown("group", "HTTP 402 for …").await;
    browser.go("dead-letters?key=a").await;
    browser.until_shown("group", "the bank is slow").await;
    browser.click("redrive-all").await;
    browser.confirm().await;
    assert_eq!(by_key(world.until_effects(7).await.split_off(4)), ["a/1", "c/1", "d/1"]);

    world.rows("INSERT INTO oncebox_horizon SELECT consumer, topic, 1700000000000 FROM oncebox_subscription").await;
    world
        .rows(
            "INSERT INTO oncebox_outbox (topic, message_key, payload, enqueued_at)
                SELECT topic, 'old', payload, '2020-01-01' FROM oncebox_outbox_archive WHERE id = 1",
        )
        .await;
    browser.go("dead-letters?key=old").await;
    browser.until_shown("group", "too-old").await;
    assert!(
        browser.has("group discard").await && !browser.has("group redrive").await && !browser.has("redrive-all").await
    );
    browser.click("group open").await;
    browser.click("letter").await;
    browser.click("detail redrive").await;
    browser.until_shown("warning", "would repeat that effect").await;

    world.says("forget --key e --yes").await;
    browser.go("dead-letters?error=erased").await;
    browser.until_shown("group", "erased").await;
    browser.click("group open").await;
    browser.click("letter").await;
    browser.until_shown("detail discard", "Discard").await;
    assert!(!browser.has("redrive").await);
}

async fn outbox(world: &World, browser: &Browser) {
    browser.go("outbox?topic=no%20spaces").await;
    browser.until_shown("empty", "Nothing matches").await;
    world.rows("INSERT INTO oncebox_outbox (topic) VALUES ('no spaces'), ('no spaces')").await;
    world.until_count("oncebox_outbox WHERE state = 'DEAD'", 2).await;
    browser.click("discard-all").await;
    browser.confirm().await;
    browser.until_shown("toast", "Discarded 2 outbox rows.").await;
    browser.until_gone("outbox-row").await;
}
