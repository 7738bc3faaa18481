//! A world's consumer on database servers of its own. Its messages still come from the shared database.

use diesel::QueryDsl;
use diesel_async::{AsyncConnection, RunQueryDsl};
use oncebox::SettingsBuilder;
use tokio::process::Command;
use url::Url;

use super::plain_sql::rows;
use super::proxy::Proxy;
use super::replica_set::{Member, ReplicaSet, Standby};
use super::script::effect;
use super::until_it_reaches;
use super::world::World;
use crate::database::{self, Conn};

pub struct OwnDatabase {
    pub servers: ReplicaSet,
    /// The one address that clients know. It leads to the primary at first.
    pub proxy: Proxy,
    url: Url,
}

impl OwnDatabase {
    /// With oncebox's tables and the table `effect`.
    pub async fn new() -> Self {
        let servers = ReplicaSet::start(database::NAME, None).await;
        oncebox::migrate(&mut Conn::establish(servers.primary.as_str()).await.unwrap()).await.unwrap();
        let proxy = Proxy::to_url(&servers.primary, database::DEFAULT_PORT).await;
        let own = Self { url: proxy.address.parse().unwrap(), servers, proxy };
        own.rows(&format!("CREATE TABLE effect (seq {}, what text NOT NULL)", database::SERIAL_KEY)).await;
        own
    }

    pub fn settings(&self, world: &World) -> SettingsBuilder {
        world.settings().set("database.url", &self.url)
    }

    pub fn command(&self, world: &World, line: &str) -> Command {
        let mut command = world.command(line);
        command.env("DATABASE_URL", self.url.as_str());
        command
    }

    /// Kills the primary, promotes the standby, and gives it the address.
    pub async fn fail_over(&self, standby: &Standby) {
        self.servers.kill(Member::Primary).await;
        standby.promote().await;
        self.proxy.switch_to(&standby.url);
    }

    /// Each row as text, with `|` between its columns.
    pub async fn rows(&self, sql: &str) -> Vec<String> {
        rows(&self.url, sql).await.iter().map(|row| row.join("|")).collect()
    }

    /// Waits for as long as new effects keep coming, and returns all of them, oldest first.
    pub async fn until_effects(&self, count: usize) -> Vec<String> {
        // A new connection for each look would cost the server more than the work that is waited for.
        let mut conn = Conn::establish(self.url.as_str()).await.unwrap();
        let stored = async || count.min(effect::table.count().get_result::<i64>(&mut conn).await.unwrap() as usize);
        until_it_reaches(count, stored).await;
        self.rows("SELECT what FROM effect ORDER BY seq").await
    }
}
