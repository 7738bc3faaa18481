//! While the database refuses writes, processes stay up and say why. They go on once it is mended.

use oncebox::Alert;

use crate::database;
use crate::support::hook::Hook;
use crate::support::operator::run;
use crate::support::own_database::OwnDatabase;
use crate::support::probes::until_readiness;
use crate::support::process::Process;
use crate::support::world::World;
use crate::support::{assert_mentions, kafka, until};

const STALL_AGE_MS: &str = "3000";

/// Gives a relay on the test's own database something to publish, and returns its topic.
async fn leave_an_event(world: &World, database: &OwnDatabase) -> String {
    let topic = format!("{}-own", world.name);
    kafka::create_topic(&topic, 1, &[]).await;
    database.rows(&format!("INSERT INTO oncebox_outbox (topic, message_id) VALUES ('{topic}', 'waiting')")).await;
    topic
}

/// Starts a consumer and a relay on a database that refuses writes, and mends it once they have said why.
async fn assert_work_waits_and_says_why(
    world: &World,
    database: &OwnDatabase,
    relays_topic: &str,
    cause: &str,
    mend: impl Future,
) {
    let (hook, _producers_relay) = (Hook::start().await, world.relay(world.settings()).await);
    world.enqueue(["a/1", "a/2"]).await;
    let settings = database.settings(world).set("alerts.stall-age-ms", STALL_AGE_MS);
    let consumer = world.consume(settings.set("consumer.embedded-relay", false)).await;
    let mut relay = database.command(world, "relay --listen 127.0.0.1:0");
    relay.env("ONCEBOX_ALERTS__STALL_AGE_MS", STALL_AGE_MS).env("ONCEBOX_ALERTS__WEBHOOK_URL", &hook.webhook_url);
    let relay = Process::start(&mut relay);
    let address = relay.until_url().await.trim_start_matches("http://").parse().unwrap();

    let is_the_consumers_stall = |it: &Alert| it.kind().name() == "stalled" && it.consumer() == Some(&world.name);
    let find = async || world.probe.until_alerts(0).await.into_iter().find(is_the_consumers_stall);
    assert_mentions(until(find, Option::is_some).await.unwrap(), &[cause]);
    assert_mentions(hook.until_told("stalled").await, &[cause]);
    until_readiness(address, 503).await;
    for line in ["doctor", "status --check"] {
        assert_mentions(run(&mut database.command(world, line)).await.ended_with(4), &[cause]);
    }

    mend.await;
    assert_eq!(database.until_effects(2).await, ["a/1", "a/2"]);
    until(async || kafka::ids(&kafka::records(relays_topic).await), |ids| ids.contains(&"waiting".to_owned())).await;
    until_readiness(address, 200).await;
    for line in ["doctor", "status --check"] {
        let check = async || {
            let ran = run(&mut database.command(world, line)).await;
            (ran.code, ran.stdout + &ran.stderr)
        };
        until(check, |(code, _)| *code == 0).await;
    }
    consumer.stop().await;
    relay.terminate().await;
}

#[tokio::test]
async fn work_on_a_standby_waits_and_alerts_until_it_is_promoted() {
    let (world, database) = tokio::join!(World::new(), OwnDatabase::new());
    let topic = leave_an_event(&world, &database).await;
    let standby = database.servers.add_standby().await;
    database.proxy.switch_to(&standby.url);
    assert_work_waits_and_says_why(&world, &database, &topic, "read-only", standby.promote()).await;
}

#[tokio::test]
async fn work_waits_and_alerts_while_a_setting_of_the_server_refuses_its_writes() {
    let (world, database) = tokio::join!(World::new(), OwnDatabase::new());
    let topic = leave_an_event(&world, &database).await;
    let configure = async |statements: &[&str]| {
        for statement in statements {
            database.rows(statement).await;
        }
    };
    configure(database::REFUSE_WRITES).await;
    let mend = configure(database::ACCEPT_WRITES);
    assert_work_waits_and_says_why(&world, &database, &topic, database::WHY_WRITES_ARE_REFUSED, mend).await;
}
