//! Nothing rests on the session, so a transaction-mode pooler can stand in between.

use diesel_async::AsyncConnection;
use oncebox::{Inbox, Outcome};
use tokio::process::Command;

use crate::database::Conn;
use crate::support::process::Process;
use crate::support::script::Step;
use crate::support::world::{World, by_key, steps};

#[tokio::test]
#[ignore = "needs PgBouncer 1.21 or later on the PATH: ./dev test --test postgres -- --ignored pgbouncer"]
async fn enqueue_relay_inbox_and_consumer_share_three_server_connections() {
    let world = World::new().await;
    let (server, name) = (&world.database.url, &world.name);
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let settings = format!(
        "[databases]\napp = host={} port={} dbname={} user={} connect_query='SET search_path = {name}'\n\
         [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n\
         pool_mode = transaction\ndefault_pool_size = 3\nmax_prepared_statements = 200\n{}",
        server.host_str().unwrap(),
        server.port().unwrap_or(5432),
        &server.path()[1..],
        server.username(),
        if nix::unistd::geteuid().is_root() { "user = nobody\n" } else { "" },
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, settings).unwrap();
    let pooler = Process::start(Command::new("pgbouncer").arg(file.path()));
    pooler.until_it_prints("process up").await;

    let url = format!("postgres://app@127.0.0.1:{port}/app");
    let _relay = world.relay(world.settings().set("database.url", &url)).await;
    let _consumer = world.consume(world.settings().set("database.url", &url)).await;
    let (mut conn, outbox, inbox) =
        (Conn::establish(&url).await.unwrap(), world.outbox().await, Inbox::new("own", "loop"));
    assert_eq!(oncebox::migrate(&mut conn).await.unwrap(), 0);
    for (number, name) in steps(20, 10).iter().enumerate() {
        let step = Step::new(&format!("{name} {}", if number % 9 == 0 { "fails-once" } else { "" }));
        for is_repeat in [false, true] {
            let handled = inbox.handle(&mut conn, name, async |conn| outbox.enqueue(conn, step.key(), &step).await);
            assert_eq!(handled.await.unwrap() == Outcome::Duplicate, is_repeat);
        }
    }
    assert_eq!(by_key(world.until_effects(200).await), by_key(steps(20, 10)));
}
