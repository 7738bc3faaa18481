//! A relay's reads start above a floor, which must never hide a row.

use diesel_async::SimpleAsyncConnection;

use crate::support::kafka::{self, ids};
use crate::support::until;
use crate::support::world::World;

/// Publishes enough rows, in enough rounds, for the floor to pass all that it may.
async fn raise_floor(world: &World) {
    for _ in 0..4 {
        let rows = format!("SELECT '{}', 'filler' FROM generate_series(1, 300)", world.topic);
        world.rows(&format!("INSERT INTO oncebox_outbox (topic, message_id) {rows}")).await;
        world.until_rows("SELECT count(*) FROM oncebox_outbox WHERE message_id = 'filler'", &["0"]).await;
    }
}

fn insert(world: &World, name: &str) -> String {
    format!("INSERT INTO oncebox_outbox (topic, message_key, message_id) VALUES ('{}', 'a', '{name}')", world.topic)
}

async fn published(world: &World) -> Vec<String> {
    ids(&kafka::records(&world.topic).await).into_iter().filter(|id| id != "filler").collect()
}

/// The next event of the key overtakes any row that the floor hides.
async fn assert_comes_before_the_next(world: &World, earlier: &[&str]) {
    world.rows(&insert(world, "next")).await;
    world.until_outbox_is_empty().await;
    assert_eq!(published(world).await, [earlier, &["next"]].concat());
}

#[tokio::test]
async fn a_transaction_that_commits_long_after_later_ones_keeps_its_place() {
    let world = World::new().await;
    let (_relay, mut late) = (world.relay(world.settings()).await, world.connect().await);
    late.batch_execute(&format!("BEGIN; {}", insert(&world, "late"))).await.unwrap();
    raise_floor(&world).await;
    late.batch_execute("COMMIT").await.unwrap();
    assert_comes_before_the_next(&world, &["late"]).await;
}

#[tokio::test]
async fn an_insert_that_has_its_id_but_no_transaction_id_yet_keeps_its_place() {
    let world = World::new().await;
    let pause = "CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql AS
                     $$ BEGIN PERFORM pg_advisory_xact_lock(hashtext(current_schema)); RETURN NEW; END $$;
                 CREATE TRIGGER pause BEFORE INSERT ON oncebox_outbox
                     FOR EACH ROW WHEN (NEW.message_id = 'late') EXECUTE FUNCTION pause();
                 SELECT pg_advisory_lock(hashtext(current_schema))";
    world.rows(pause).await;
    // The first id of each 32 is written to the WAL, which takes a transaction id.
    world.rows(&insert(&world, "first")).await;
    let (_relay, mut late, insert) =
        (world.relay(world.settings()).await, world.connect().await, insert(&world, "late"));
    let inserting = tokio::spawn(async move { late.batch_execute(&insert).await });
    let paused = "SELECT backend_xid FROM pg_stat_activity
                  WHERE wait_event = 'advisory' AND application_name = current_setting('application_name')";
    world.until_rows(paused, &["NULL"]).await;
    raise_floor(&world).await;
    world.rows("SELECT pg_advisory_unlock_all()").await;
    inserting.await.unwrap().unwrap();
    assert_comes_before_the_next(&world, &["first", "late"]).await;
}

#[tokio::test]
async fn rows_below_the_floor_come_first_however_their_key_is_freed() {
    let frees = [
        ("UPDATE oncebox_outbox SET state = 'PENDING', attempts = 0 WHERE id = 1", &["refused", "behind"][..]),
        ("UPDATE oncebox_outbox SET state = 'PENDING', retry_at = now() WHERE id = 1", &["refused", "behind"]),
        ("DELETE FROM oncebox_outbox WHERE id = 1", &["behind"]),
    ];
    for (free, expected) in frees {
        let world = World::new().await;
        let refuse = "UPDATE oncebox_outbox SET state = 'DEAD', attempts = 3 WHERE id = 1";
        world.rows(&[&insert(&world, "refused"), &insert(&world, "behind"), refuse].join(";")).await;
        let _relay = world.relay(world.settings()).await;
        raise_floor(&world).await;
        world.rows(free).await;
        assert_comes_before_the_next(&world, expected).await;
    }
}

#[tokio::test]
async fn ids_that_start_again_after_a_truncate_are_found_though_the_archive_has_them() {
    let world = World::new().await;
    let _relay = world.relay(world.settings()).await;
    raise_floor(&world).await;
    world.rows(&format!("TRUNCATE oncebox_outbox RESTART IDENTITY; {}", insert(&world, "low"))).await;
    world.rows("ALTER TABLE oncebox_outbox ALTER id RESTART WITH 5000").await;
    assert_comes_before_the_next(&world, &["low"]).await;
}

#[tokio::test]
async fn polls_stop_reading_the_rows_that_wait_behind_a_dead_one() {
    const STUCK: u64 = 20_000;
    let world = World::new().await;
    let rows = format!("SELECT '{}', 'a', 'DEAD', 1 UNION ALL SELECT '{0}', 'a'::bytea, 'PENDING', 0", world.topic);
    let fill = format!("INSERT INTO oncebox_outbox (topic, message_key, state, attempts) {rows}");
    world.rows(&format!("{fill} FROM generate_series(1, {STUCK})")).await;
    let _relay = world.relay(world.settings().set("alerts.check-interval-ms", 3_600_000)).await;
    let statistics = async || {
        let index = "SELECT idx_scan, idx_tup_read FROM pg_stat_user_indexes WHERE indexrelid = 'oncebox_outbox_pkey'::regclass";
        let row = world.rows(index).await.remove(0);
        row.split_once('|').map(|(scans, rows)| (scans.parse::<u64>().unwrap(), rows.parse::<u64>().unwrap())).unwrap()
    };
    let (_, rows_read) = until(statistics, |&(scans, _)| scans > 120).await;
    assert!(rows_read < 10 * STUCK, "60 polls read {rows_read} rows");
}
