//! A URL with several hosts reaches the primary, whatever has become of the hosts before it.

use std::time::{Duration, Instant};

use diesel_async::SimpleAsyncConnection;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use url::{Position, Url};

use crate::database;
use crate::support::assert_mentions;
use crate::support::operator::run;
use crate::support::world::World;

/// A host in front of the real server. It lives as long as this value.
struct Host {
    address: String,
    _tasks: JoinSet<()>,
}

impl Host {
    /// Takes connections and never answers.
    async fn silent() -> Self {
        Self::start(async |_listener| std::future::pending().await).await
    }

    /// Makes each session read-only, which is how a client knows a standby.
    async fn standby(world: &World) -> Self {
        let server = primary(world);
        Self::start(async move |listener: TcpListener| {
            let mut sessions = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                sessions.spawn(read_only_session(client, server.clone()));
            }
        })
        .await
    }

    async fn start<F: Future<Output = ()> + Send + 'static>(serve: impl FnOnce(TcpListener) -> F) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Self { address: listener.local_addr().unwrap().to_string(), _tasks: JoinSet::from_iter([serve(listener)]) }
    }
}

async fn read_only_session(mut client: TcpStream, server: String) -> std::io::Result<()> {
    let mut startup = vec![0; client.read_u32().await? as usize - 4];
    client.read_exact(&mut startup).await?;
    startup.pop();
    startup.extend(b"default_transaction_read_only\0on\0\0");
    let mut server = TcpStream::connect(server).await?;
    server.write_u32(startup.len() as u32 + 4).await?;
    server.write_all(&startup).await?;
    copy_bidirectional(&mut client, &mut server).await.map(drop)
}

fn primary(world: &World) -> String {
    let url = &world.database.url;
    format!("{}:{}", url.host_str().unwrap(), url.port().unwrap_or(database::DEFAULT_PORT))
}

fn url(world: &World, hosts: &[&str], parameters: &str) -> String {
    let url: &Url = &world.database.url;
    let (before, after) = (&url[..Position::BeforeHost], &url[Position::AfterPort..]);
    format!("{before}{}{after}&sslmode=disable{parameters}", hosts.join(","))
}

async fn pool(world: &World, url: &str) -> oncebox::Result<oncebox::postgres::Pool> {
    database::pool(&world.settings().set("database.url", url).build().unwrap()).await
}

async fn can_write(pool: &oncebox::postgres::Pool) -> bool {
    pool.get().await.unwrap().batch_execute("DELETE FROM effect").await.is_ok()
}

#[tokio::test]
async fn silent_hosts_cost_their_timeout_once_and_do_not_fail_a_checkout() {
    let (world, silent) = (World::new().await, Host::silent().await);
    let (proxy, silent) = (world.database_proxy().await, &*silent.address);
    let old_primary = format!("127.0.0.1:{}", proxy.address.parse::<Url>().unwrap().port().unwrap());
    let hosts = [&*old_primary, silent, silent, &primary(&world)];
    let pool = pool(&world, &url(&world, &hosts, "&connect_timeout=1")).await.unwrap();
    let _first = pool.get().await.unwrap();
    proxy.set(crate::support::proxy::Line::Stalled);
    let _second = pool.get().await.unwrap();
    let began = Instant::now();
    assert!(can_write(&pool).await);
    assert!(began.elapsed() < Duration::from_secs(3), "the silent hosts were asked again");
}

#[tokio::test]
async fn a_long_timeout_for_each_host_does_not_outlast_the_patience_of_a_command() {
    let (world, silent) = (World::new().await, Host::silent().await);
    let url = url(&world, &[&silent.address, &primary(&world)], "&connect_timeout=60");
    run(world.command("audit").env("DATABASE_URL", url)).await.ended_with(0);
}

#[tokio::test]
async fn a_standby_is_passed_over_unless_the_url_takes_it_or_names_no_other() {
    let world = World::new().await;
    let standby = Host::standby(&world).await;
    let (standby, primary) = (&*standby.address, &*primary(&world));
    for (hosts, parameters, is_writable) in [
        (&[standby, primary][..], "", true),
        (&[standby, primary], "&load_balance_hosts=random", true),
        (&[standby, primary], "&target_session_attrs=any", false),
        (&[primary, standby], "&target_session_attrs=read-only", false),
        (&[standby], "", false),
    ] {
        let pool = pool(&world, &url(&world, hosts, parameters)).await.unwrap();
        assert_eq!(can_write(&pool).await, is_writable, "{hosts:?} {parameters}");
    }
    let in_query = [standby, primary].map(|host| format!("&host={}", host.replace(':', "&port="))).concat();
    assert!(can_write(&pool(&world, &url(&world, &[], &in_query)).await.unwrap()).await);
}

#[tokio::test]
async fn with_no_primary_the_error_says_what_each_host_did() {
    let (world, silent) = (World::empty().await, Host::silent().await);
    let standby = Host::standby(&world).await;
    let url = url(&world, &[&silent.address, &standby.address], "&connect_timeout=1");
    let error = pool(&world, &url).await.map(drop).unwrap_err();
    assert!(error.is_temporary());
    assert_mentions(error, &["host 1: no answer within 1s", "host 2: ", "does not allow writes"]);
}
