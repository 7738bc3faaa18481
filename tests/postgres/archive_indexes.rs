//! An index of the archive helps only if the planner takes it for the query that `trace` really sends.

use crate::support::world::World;

#[tokio::test]
async fn trace_uses_both_indexes_of_the_archive() {
    let world = World::new().await;
    let fill = "INSERT INTO oncebox_outbox_archive
                    (id, topic, message_key, message_id, enqueued_at, attempts, kafka_partition, kafka_offset)
                SELECT n, 'orders', concat('k', n)::bytea, concat('m', n), now(), 0, 0, n
                FROM generate_series(1, 20000) n";
    world.rows(fill).await;
    world.rows("ANALYZE oncebox_outbox_archive").await;
    world.says("outbox index").await;

    assert_eq!(world.json("trace k7").await[0]["message_id"], "m7");
    let used = "SELECT indexrelname FROM pg_stat_user_indexes
                WHERE relid = 'oncebox_outbox_archive'::regclass AND indexrelname LIKE 'oncebox_archive%'
                AND idx_scan > 0 ORDER BY 1";
    world.until_rows(used, &["oncebox_archive_key", "oncebox_archive_message"]).await;
}
