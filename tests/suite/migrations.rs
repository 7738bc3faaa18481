//! oncebox's SQL among a user's own diesel migrations.

use std::path::Path;

use diesel_async::AsyncMigrationHarness;
use diesel_migrations::{FileBasedMigrations, MigrationHarness};

use crate::database;
use crate::support::assert_mentions;
use crate::support::world::World;

/// Returns the versions that diesel ran.
async fn run_diesel(world: &World, folder: &Path) -> Vec<String> {
    let mut harness = AsyncMigrationHarness::new(world.connect().await);
    let ran = harness.run_pending_migrations(FileBasedMigrations::from_path(folder).unwrap()).unwrap();
    ran.iter().map(ToString::to_string).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn diesel_runs_ours_before_the_users_and_reverts_them_without_a_trace() {
    let (world, folder) = (World::empty().await, tempfile::tempdir().unwrap());
    let users = folder.path().join("2020-01-01-000000_greet");
    std::fs::create_dir(&users).unwrap();
    std::fs::write(users.join("up.sql"), "INSERT INTO oncebox_outbox (topic) VALUES ('hello')").unwrap();
    std::fs::write(users.join("down.sql"), "DELETE FROM oncebox_outbox").unwrap();
    let export = format!("migrate --diesel {}", folder.path().display());
    assert_mentions(world.says(&export).await, &["wrote", "0000-oncebox-0001_oncebox"]);
    assert_mentions(world.says(&export).await, &["has all"]);

    for _ in 0..2 {
        assert_eq!(run_diesel(&world, folder.path()).await, ["0000oncebox0001", "0000oncebox0002", "20200101000000"]);
        assert_mentions(world.says("migrate").await, &["up to date"]);
        assert_eq!(world.json("status").await["outbox"]["pending"], 1);
        let mut harness = AsyncMigrationHarness::new(world.connect().await);
        harness.revert_all_migrations(FileBasedMigrations::from_path(&folder).unwrap()).unwrap();
        let left = format!("SELECT table_name FROM information_schema.tables WHERE table_schema = '{}'", world.name);
        assert_eq!(world.rows(&left).await, ["__diesel_schema_migrations"]);
    }

    std::fs::write(folder.path().join("0000-oncebox-0001_oncebox/up.sql"), "-- mine").unwrap();
    assert_mentions(world.ends_with(1, &export).await, &["up.sql differs"]);
}

#[tokio::test]
async fn the_printed_sql_leaves_a_migrated_database_as_it_is() {
    let world = World::new().await;
    world.enqueue(["a/1"]).await;
    let mut print = world.command(&format!("migrate --print --database {}", database::NAME));
    world.rows(&crate::support::operator::run(print.env_remove("DATABASE_URL")).await.ended_with(0)).await;
    assert_eq!(
        world.rows("SELECT message_id, version FROM oncebox_outbox, oncebox_migration ORDER BY 2").await,
        ["a/1|1", "a/1|2"]
    );
}
