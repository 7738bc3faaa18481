//! Each sink against its server: Mailpit, and a local server with Slack's limits.

use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::process::Command;

use crate::support::hook::Hook;
use crate::support::operator::run;
use crate::support::process::cli;
use crate::support::script::HOSTILE;
use crate::support::world::World;
use crate::support::{assert_mentions, until, variable};

fn with_email<'c>(command: &'c mut Command, password: &str, to: &str) -> &'c mut Command {
    command
        .env("SSL_CERT_FILE", variable("TEST_CERTIFICATES") + "/ca.pem")
        .env("ONCEBOX_ALERTS__SMTP_URL", format!("smtp://oncebox:{password}@{}", variable("TEST_SMTP")))
        .env("ONCEBOX_ALERTS__EMAIL_FROM", "oncebox <oncebox@example.com>")
        .env("ONCEBOX_ALERTS__EMAIL_TO", to)
}

async fn until_mail(to: &str) -> Value {
    let get = async |path: String| {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        client
            .get(format!("{}/api/v1/{path}", variable("TEST_MAILPIT")))
            .send()
            .await
            .unwrap()
            .json::<Value>()
            .await
            .unwrap()
    };
    let found =
        until(async || get(format!("search?query=to:{to}")).await, |found| found["messages"][0].is_object()).await;
    get(format!("message/{}", found["messages"][0]["ID"].as_str().unwrap())).await
}

#[tokio::test]
async fn alerts_test_sends_one_through_each_sink_of_a_file_saved_on_windows() {
    let (hook, to) = (Hook::start().await, format!("{}@example.com", fastrand::u64(..)));
    let file = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap();
    std::fs::write(
        &file,
        format!("\u{feff}alerts:\r\n  slack-url: {}\r\n  webhook-url: {}\r\n", hook.slack_url, hook.webhook_url),
    )
    .unwrap();
    let mut command = cli();
    command.args(["alerts", "test", "--actor", "ada", "--config"]).arg(file.path());
    assert_eq!(run(with_email(&mut command, "oncebox-secret", &to)).await.ended_with(0).matches("sent").count(), 3);
    assert_eq!(hook.accepted().len(), 2);
    let mail = until_mail(&to).await;
    assert_eq!(mail["Subject"], "oncebox: 1 test alert");
    assert_mentions(&mail["Text"], &["ada ran"]);
}

#[tokio::test]
async fn a_sink_that_fails_is_named_without_its_secret() {
    let hook = Hook::start().await;
    assert_mentions(run(cli().args(["alerts", "test"])).await.ended_with(1), &["no alert sink"]);
    let mut command = cli();
    command.args(["alerts", "test"]).env("ONCEBOX_ALERTS__SLACK_URL", format!("{}/gone", hook.slack_url));
    command.env("ONCEBOX_ALERTS__WEBHOOK_URL", hook.slack_url.replace("http:", "https:"));
    let report = run(with_email(&mut command, "s3cret", "ops@example.com")).await.ended_with(4);
    assert_mentions(&report, &["Slack answered 404", "cannot reach the webhook", "cannot send mail"]);
    assert!(!report.contains("s3cret"), "{report}");

    with_email(&mut command, "oncebox-secret", "ops@example.com")
        .env("SSL_CERT_FILE", variable("TEST_CERTIFICATES") + "/other-ca.pem");
    assert_mentions(run(&mut command).await.ended_with(4), &["certificate verify failed"]);
}

#[tokio::test]
async fn slacks_retry_after_is_waited_out() {
    let (world, slack) = (World::new().await, Hook::start().await);
    let _consumer = world.consume(world.settings().set("alerts.slack-url", &slack.slack_url)).await;
    world.enqueue(["a/1"]).await;
    world.until_effects(1).await;
    slack.seen.lock().unwrap().closed_until = Some(Instant::now() + Duration::from_secs(3600));
    let mut test = cli();
    test.args(["alerts", "test"]).env("ONCEBOX_ALERTS__SLACK_URL", &slack.slack_url);
    assert_mentions(run(&mut test).await.ended_with(4), &["asks for a pause"]);

    slack.seen.lock().unwrap().closed_until = Some(Instant::now() + Duration::from_secs(5));
    world.enqueue(["a/2 permanent"]).await;
    slack.until_told("a/2 is invalid").await;
    assert!(slack.seen.lock().unwrap().refused <= 2);
}

#[tokio::test]
async fn error_text_mentions_nobody_and_adds_no_header() {
    let (world, slack) = (World::new().await, Hook::start().await);
    let to = format!("{}@example.com", world.name);
    let mut command = world.command("relay");
    command.env("ONCEBOX_ALERTS__SLACK_URL", &slack.slack_url).env("ONCEBOX_OUTBOX__MAX_RETRIES", "1");
    let relay = world.start(with_email(&mut command, "oncebox-secret", &to));
    let hostile = format!("{HOSTILE}{}", "&".repeat(3000));
    world.rows(&format!("INSERT INTO oncebox_outbox (topic, message_id) VALUES ('{hostile}', '{HOSTILE}')")).await;

    let (text, mail) = (slack.until_told("is DEAD").await, until_mail(&to).await);
    assert_mentions(&text, &["&lt;!channel&gt; &amp; &lt;@U1&gt;", "oncebox outbox retry 1"]);
    assert!(!text.contains(['<', '\r', '\x1b', '\u{9b}']), "{text}");
    assert_eq!((mail["Bcc"].as_array().map_or(0, Vec::len), mail["To"].as_array().unwrap().len()), (0, 1));
    assert_mentions(mail["Text"].as_str().unwrap(), &[r"\r\nBcc: eve@example.com"]);
    assert!(!relay.terminate().await.contains(['\x1b', '\u{9b}']));
}
