//! An old snapshot keeps vacuum from removing the outbox's dead rows.

use diesel_async::SimpleAsyncConnection;

use crate::support::kafka;
use crate::support::world::World;

#[tokio::test]
async fn nothing_is_lost_while_an_old_snapshot_is_open_and_events_flow_after_it() {
    let world = World::new().await;
    let mut report = world.connect().await;
    report.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM effect").await.unwrap();
    let _relay = world.relay(world.settings().set("outbox.cleanup-retention-days", 0)).await;
    let publish = async |count: usize| {
        let events = format!("SELECT '{}', int4send(n % 5000) FROM generate_series(1, {count}) n", world.topic);
        world.rows(&format!("INSERT INTO oncebox_outbox (topic, message_key) {events}")).await;
        world.until_rows("SELECT id FROM oncebox_outbox ORDER BY id DESC LIMIT 1", &[]).await;
    };
    for _ in 0..4 {
        publish(50_000).await;
    }
    report.batch_execute("COMMIT").await.unwrap();
    publish(1000).await;
    assert_eq!(kafka::fold(&world.topic, 0, |count, _| *count += 1).await, 201_000);
}
