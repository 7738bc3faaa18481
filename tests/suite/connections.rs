//! How many connections a relay and a consumer open beside their pool.

use diesel_async::SimpleAsyncConnection;
use oncebox::{AlertKind, SettingsBuilder};

use crate::database;
use crate::support::pools::PoolKind;
use crate::support::proxy::Proxy;
use crate::support::world::{World, steps};

/// A world whose pools have one connection, and in which every background task runs often.
async fn busy_world() -> (World, Proxy, SettingsBuilder) {
    let mut world = World::new().await;
    world.pool = PoolKind::Bb8;
    let proxy = world.database_proxy().await;
    let settings = world.impatient().set("database.url", &proxy.address).set("database.pool-size", 1);
    let settings = settings.set("alerts.check-interval-ms", 100).set("outbox.cleanup-cron", "* * * * * *");
    (world, proxy, settings.set("consumer.sweep-interval-ms", 100))
}

#[tokio::test]
async fn a_consumer_with_its_relay_opens_three_beside_its_pool() {
    let (world, proxy, settings) = busy_world().await;
    world.enqueue(steps(20, 10).into_iter().chain(["a/1 fails".to_owned()])).await;
    let consumer = world.consume(settings).await;
    world.until_effects(201).await;
    world.probe.until_alert(AlertKind::DeadLetter, "a/1").await;
    world.until_count("oncebox_reminder WHERE subject = 'inbox cleanup'", 1).await;
    assert!(proxy.most_connections() <= 1 + 3, "{}", proxy.most_connections());
    consumer.stop().await;
}

#[tokio::test]
async fn a_relay_opens_two_and_keeps_its_leases_while_both_wait_for_a_lock() {
    let (world, proxy, settings) = busy_world().await;
    world.enqueue(steps(20, 100)).await;
    let _relay = world.relay(settings.set("outbox.lease-ms", 2000)).await;
    world.until_outbox_is_empty().await;
    world.until_count("oncebox_reminder WHERE subject = 'inbox cleanup'", 1).await;

    // The read and the count of the backlog then have one connection each.
    let mut conn = world.connect().await;
    conn.batch_execute(database::LOCK_OUTBOX).await.unwrap();
    let mut expiries = std::collections::HashSet::new();
    let renewals = async || {
        expiries.extend(world.rows("SELECT min(expires_at) FROM oncebox_lane").await);
        assert_eq!(world.rows("SELECT count(relay_id) FROM oncebox_lane").await, ["64"]);
        expiries.len()
    };
    crate::support::until(renewals, |&seen| seen > 7).await;
    // Seven renewals end long before the first statement's timeout, which would replace a connection.
    assert_eq!(proxy.most_connections(), 1 + 2);
}
