//! The `oncebox` command, and what it says when something is wrong.

use crate::database;
use crate::support::assert_mentions;
use crate::support::kafka::{self, ids};
use crate::support::process::{Process, cli};
use crate::support::proxy::Line;
use crate::support::world::World;

#[tokio::test]
async fn a_relay_asks_for_the_migrations_and_migrate_is_safe_to_repeat() {
    let world = World::empty().await;
    let refusal = world.start(cli().arg("relay")).fails().await;
    assert_mentions(&refusal, &["lacks oncebox's tables", "run `oncebox migrate`"]);
    assert_eq!(refusal.lines().count(), 1, "{refusal}");
    assert_mentions(world.start(cli().arg("migrate")).succeeds().await, &["applied 2"]);
    assert_mentions(world.start(cli().arg("migrate")).succeeds().await, &["up to date"]);
}

#[tokio::test]
async fn a_relay_reads_its_file_and_the_environment_and_stops_cleanly_on_sigterm() {
    let world = World::new().await;
    let file = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap();
    std::fs::write(&file, "outbox:\n  max-retries: 1\n  cleanup-retention-days: 7\n").unwrap();
    world.enqueue(["a/1"]).await;
    world.rows("INSERT INTO oncebox_outbox (topic, message_id) VALUES ('no spaces', 'bad')").await;

    let mut command = cli();
    command.args(["relay", "--config"]).arg(file.path()).env("ONCEBOX_OUTBOX__CLEANUP_RETENTION_DAYS", "0");
    let relay = world.start(&mut command);
    world.until_rows("SELECT state, attempts FROM oncebox_outbox", &["DEAD|1"]).await;
    relay.until_it_prints("ALERT: message bad").await;
    relay.terminate().await;
    assert_eq!(ids(&kafka::records(&world.topic).await), ["a/1"]);
    assert_eq!(world.rows("SELECT count(*) FROM oncebox_outbox_archive").await, ["0"]);
    assert_eq!(world.rows("SELECT count(relay_id) FROM oncebox_lane").await, ["0"]);
}

#[tokio::test]
async fn an_unknown_setting_is_named() {
    let world = World::empty().await;
    let refusal = world.start(cli().arg("relay").env("ONCEBOX_OUTBOX__BATCH_SISE", "5")).fails().await;
    assert_mentions(refusal, &["`batch-sise`", "`batch-size`"]);
}

#[tokio::test]
async fn a_wrong_database_url_gives_one_line_with_a_remedy_and_no_password() {
    let world = World::empty().await;
    let dead_end = world.database_proxy().await;
    dead_end.set(Line::Cut);
    let with_password = |url: &str| {
        let mut url: url::Url = url.parse().unwrap();
        url.set_password(Some("s3cret")).unwrap();
        url
    };
    let mut no_such_database = with_password(world.database.url.as_str());
    no_such_database.set_path("no_such_database");
    for url in [
        with_password(&dead_end.address).into(),
        no_such_database.into(),
        with_password(&dead_end.address).as_str().replace("s3cret", "s3@cret/s3cret"),
        with_password(&dead_end.address).as_str().replace(database::NAME, "oracle"),
        String::new(),
    ] {
        let refusal = Process::start(cli().arg("migrate").env("DATABASE_URL", &url)).fails().await;
        assert_mentions(&refusal, &["DATABASE_URL"]);
        assert!(refusal.lines().count() == 1 && !refusal.contains("cret"), "{refusal}");
    }
}

#[tokio::test]
async fn a_relay_that_cannot_reach_kafka_says_where_it_tried() {
    let world = World::new().await;
    let dead_end = world.kafka_proxy().await;
    dead_end.set(Line::Cut);
    let relay = world.start(cli().arg("relay").env("KAFKA_BROKERS", &dead_end.address));
    relay.until_it_prints(&format!("cannot reach Kafka at {}", dead_end.address)).await;
    assert_eq!(relay.terminate().await.matches("check KAFKA_BROKERS").count(), 1);
}
