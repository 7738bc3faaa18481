//! A database password that comes from a file, a command or a hook, and changes while a process runs.

use std::time::{Duration, SystemTime};

use diesel_async::SimpleAsyncConnection;
use oncebox::Settings;

use crate::database;
use crate::support::assert_mentions;
use crate::support::operator::run;
use crate::support::world::World;

#[tokio::test]
async fn each_new_connection_has_the_password_of_the_moment() {
    let (world, folder) = (World::new().await, tempfile::tempdir().unwrap());
    let (password_file, url_file) = (folder.path().join("password"), folder.path().join("url"));
    let mut url = world.database.url.clone();
    url.set_username(&world.name).unwrap();
    world.rows(&database::create_user_with_password(&world.name)).await;
    let rotate = async |password: &str| {
        world.rows(&database::set_password(&world.name, password)).await;
        std::fs::write(&password_file, format!("{password}\r\n")).unwrap();
        std::fs::write(&url_file, url.as_str().replace('@', &format!(":{password}@"))).unwrap();
    };
    let (settings, path) = (|| Settings::builder().set("database.url", &url), password_file.clone());
    let hook =
        move || Ok((std::fs::read_to_string(&path)?.trim().to_owned(), SystemTime::now() + Duration::from_secs(600)));
    let command = format!("cat '{}'", password_file.display());
    rotate("first").await;
    let mut pools = Vec::new();
    for source in [
        settings().set("database.password.file", password_file.display()),
        settings().set("database.url.file", url_file.display()),
        settings().set("database.password.command", &command),
        settings().database_password(hook),
    ] {
        pools.push(database::pool(&source.build().unwrap()).await.unwrap());
    }

    rotate("second").await;
    for pool in &pools {
        let _old = pool.get().await.unwrap();
        pool.get().await.unwrap().batch_execute("SELECT 1").await.unwrap();
    }
    for (command, code, says) in [
        (&*command, 0, "none"),
        ("echo s3cret", 1, "check the user in DATABASE_URL, and `database.password`"),
        (
            "echo no role >&2; false",
            1,
            "`database.password`: its command failed: it ended with exit status: 1: no role",
        ),
    ] {
        let mut audit = world.command("audit");
        audit.env("DATABASE_URL", url.as_str()).env("ONCEBOX_DATABASE__PASSWORD__COMMAND", command);
        let output = run(&mut audit).await.ended_with(code);
        assert!(!output.contains("s3cret"), "{output}");
        assert_mentions(output, &[says]);
    }
}
