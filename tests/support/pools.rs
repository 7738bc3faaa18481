//! Each kind of pool that a relay, a consumer and an operator can run on.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use diesel_async::AsyncConnection;
use oncebox::operator::Operator;
use oncebox::{BoxError, Consumer, Decoder, Relay, Settings};

use super::script::Step;
use super::world::{Running, World};
use crate::database::{self, Conn};

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum PoolKind {
    Bb8,
    Own,
    #[cfg(feature = "deadpool")]
    Deadpool,
    #[cfg(all(feature = "sqlx-postgres", feature = "sqlx-mysql"))]
    Sqlx,
}

impl PoolKind {
    /// `TEST_POOL` runs the suite on another pool than bb8.
    pub fn from_env() -> Self {
        std::env::var("TEST_POOL").map_or(Self::Bb8, |name| clap::ValueEnum::from_str(&name, true).unwrap())
    }
}

/// Evaluates `$body` with a pool of this kind, whose type differs from kind to kind.
macro_rules! with_pool {
    ($kind:expr, $settings:expr, |$pool:ident| $body:expr) => {{
        let url = $settings.database_url().unwrap();
        match $kind {
            PoolKind::Bb8 => {
                let $pool = database::pool($settings).await.unwrap();
                $body
            }
            PoolKind::Own => {
                let $pool = TrustingPool { url: url.to_owned(), idle: Arc::default() };
                $body
            }
            #[cfg(feature = "deadpool")]
            PoolKind::Deadpool => {
                use diesel_async::pooled_connection::{AsyncDieselConnectionManager, deadpool};
                let manager = AsyncDieselConnectionManager::<Conn>::new(url);
                let $pool = deadpool::Pool::builder(manager).max_size(POOL_SIZE as usize).build().unwrap();
                $body
            }
            #[cfg(all(feature = "sqlx-postgres", feature = "sqlx-mysql"))]
            PoolKind::Sqlx if database::NAME == "mysql" => {
                let $pool = sqlx::mysql::MySqlPoolOptions::new().max_connections(POOL_SIZE).connect_lazy(url).unwrap();
                $body
            }
            #[cfg(all(feature = "sqlx-postgres", feature = "sqlx-mysql"))]
            PoolKind::Sqlx => {
                let $pool = sqlx::postgres::PgPoolOptions::new().max_connections(POOL_SIZE).connect_lazy(url).unwrap();
                $body
            }
        }
    }};
}

#[allow(dead_code, reason = "only some features' pools need it")]
const POOL_SIZE: u32 = 20;

pub async fn relay(kind: PoolKind, settings: &Settings) -> Relay {
    with_pool!(kind, settings, |pool| Relay::new(pool, settings))
}

pub async fn operator(kind: PoolKind, settings: &Settings) -> Operator {
    with_pool!(kind, settings, |pool| Operator::with_pool(pool, settings))
}

/// Runs the world's scripted consumer.
pub async fn consume(world: &World, decoder: Decoder<Step>, settings: &Settings) -> Running {
    with_pool!(world.pool, settings, |pool| {
        let consumer = Consumer::new(&world.name, pool, settings);
        Running::consumer(world.probe.attach_with(consumer, &world.topic, decoder)).await
    })
}

/// A pool of a user's own, which hands out whatever comes back and checks nothing.
struct TrustingPool {
    url: String,
    idle: Arc<Mutex<Vec<Conn>>>,
}

struct Guard {
    conn: Option<Conn>,
    idle: Arc<Mutex<Vec<Conn>>>,
}

impl oncebox::Pool for TrustingPool {
    type Connection = Conn;
    type Guard = Guard;

    async fn acquire(&self) -> Result<Guard, BoxError> {
        let idle = self.idle.lock().unwrap().pop();
        let conn = match idle {
            Some(conn) => conn,
            None => self.connect_unpooled().await?,
        };
        Ok(Guard { conn: Some(conn), idle: self.idle.clone() })
    }

    async fn connect_unpooled(&self) -> Result<Conn, BoxError> {
        Ok(Conn::establish(&self.url).await?)
    }

    fn discard(&self, mut guard: Guard) {
        guard.conn = None;
    }
}

impl Deref for Guard {
    type Target = Conn;

    fn deref(&self) -> &Conn {
        self.conn.as_ref().unwrap()
    }
}

impl DerefMut for Guard {
    fn deref_mut(&mut self) -> &mut Conn {
        self.conn.as_mut().unwrap()
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.idle.lock().unwrap().extend(self.conn.take());
    }
}

#[cfg(all(feature = "sqlx-postgres", feature = "sqlx-mysql"))]
mod on_sqlx {
    use futures_util::FutureExt;
    use futures_util::future::BoxFuture;
    use oncebox::Failure;
    use sqlx::{AssertSqlSafe, Connection, Executor};

    use crate::support::script::ScriptedConn;

    macro_rules! scripted {
        ($conn:ty, $insert:literal) => {
            impl ScriptedConn for $conn {
                /// In a nested transaction, which must be a savepoint.
                fn write<'a>(&'a mut self, effect: &'a str) -> BoxFuture<'a, Result<(), Failure>> {
                    Box::pin(async move {
                        let mut nested = self.begin().await?;
                        sqlx::query($insert).bind(effect).execute(&mut *nested).await?;
                        Ok(nested.commit().await?)
                    })
                }

                fn run<'a>(&'a mut self, sql: &'a str) -> BoxFuture<'a, Result<(), Failure>> {
                    Box::pin(async move { Ok(self.execute(AssertSqlSafe(sql)).await.map(drop)?) })
                }

                fn cancel_a_begin(&mut self) {
                    self.begin().now_or_never();
                }
            }
        };
    }

    scripted!(sqlx::PgConnection, "INSERT INTO effect (what) VALUES ($1)");
    scripted!(sqlx::MySqlConnection, "INSERT INTO effect (what) VALUES (?)");
}
