//! oncebox's tables in another schema than the user's.

use diesel_async::{AsyncConnection, SimpleAsyncConnection};

use crate::database::Conn;
use crate::support::operator::run;
use crate::support::world::World;
use crate::support::{assert_mentions, kafka};

#[tokio::test]
async fn the_tables_work_and_are_upgraded_in_a_schema_of_their_own() {
    let mut world = World::empty().await;
    let (ours, users) = (format!("{}_Box", world.name), world.name.clone());
    let migrate = format!("migrate --schema {ours}");
    assert_mentions(
        world.says(&migrate).await,
        &["applied 2", &format!(r#"search_path = "$user", public, "{ours}";"#)],
    );
    assert_mentions(world.ends_with(1, "status").await, &["search_path"]);

    let url = world.database.url.as_str().replace(&format!("%3D{users}"), &format!("%3D{users}%2C%22{ours}%22"));
    world.database.url = url.parse().unwrap();
    assert_eq!(world.says(&migrate).await, "oncebox's tables are up to date\n");
    assert_mentions(world.ends_with(1, "migrate --schema other").await, &[&ours, "already"]);
    let conn = &mut Conn::establish(&url).await.unwrap();
    conn.begin_test_transaction().await.unwrap();
    assert_eq!(oncebox::migrate(conn).await.unwrap(), 0);
    conn.batch_execute("CREATE TABLE effect (seq bigserial, what text); COMMIT").await.unwrap();
    assert_eq!(world.rows(&format!("SELECT tablename FROM pg_tables WHERE schemaname = '{users}'")).await, ["effect"]);

    kafka::create_topic(&world.topic, 1, &[]).await;
    world.enqueue(["a/1 fails-once", "a/2"]).await;
    let consumer = world.consume(world.settings()).await;
    assert_eq!(world.until_effects(2).await, ["a/1", "a/2"]);
    consumer.stop().await;
    assert_mentions(run(&mut world.command("cdc settings")).await.ended_with(0), &[&format!("{ours}.oncebox_cdc")]);
    world.rows(&format!(r#"DROP SCHEMA "{ours}" CASCADE"#)).await;
}

#[tokio::test]
async fn a_role_that_misses_their_schema_does_not_hide_them_behind_a_second_set() {
    let world = World::empty().await;
    world.rows(&format!("CREATE DATABASE {}", world.name)).await;
    let mut url: url::Url = crate::support::variable("DATABASE_URL").parse().unwrap();
    url.set_path(&world.name);
    let migrate = async |line| run(world.command(line).env("DATABASE_URL", url.as_str())).await;
    migrate("migrate --schema messaging").await.ended_with(0);
    assert_mentions(migrate("migrate").await.ended_with(1), &["in the schema messaging", "search_path"]);
    assert_mentions(migrate("migrate --schema public").await.ended_with(0), &["applied 2"]);
    world.rows(&format!("DROP DATABASE {} WITH (FORCE)", world.name)).await;
}
