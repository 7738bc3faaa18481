//! What the fault run needs to know about each database.

use diesel_async::{AsyncConnection, AsyncMysqlConnection, AsyncPgConnection};
use oncebox::{Connection, Pool, Settings};

pub trait Database: 'static {
    type Conn: AsyncConnection + Connection + 'static;
    type Pool: Pool<Connection = Self::Conn>;

    /// Its name in `./dev`.
    const SERVER: &str;
    const SERIAL_KEY: &str;
    /// Keeps a frozen producer from holding up the others.
    const SHORT_LOCK_WAIT: &str;
    /// Is in a producer's COMMIT, and then in oncebox's own, but not in READ COMMITTED.
    const COMMITS: [&[u8]; 2];
    const PAYLOAD_IN_HEX: &str;
    /// The id that this connection has drawn last.
    const LAST_ID: &str;
    /// Comes before a large INSERT that a standby would take too long to replay.
    const BEFORE_BULK_LOAD: &str;

    async fn pool(settings: &Settings) -> oncebox::Result<Self::Pool>;
}

pub struct Postgres;

impl Database for Postgres {
    type Conn = AsyncPgConnection;
    type Pool = oncebox::postgres::Pool;

    const SERVER: &str = "postgres";
    const SERIAL_KEY: &str = "bigserial PRIMARY KEY";
    const SHORT_LOCK_WAIT: &str = "SET lock_timeout = 200";
    const COMMITS: [&[u8]; 2] = [b"COMMIT\0"; 2];
    const PAYLOAD_IN_HEX: &str = "encode(payload, 'hex')";
    const LAST_ID: &str = "(SELECT lastval())";
    const BEFORE_BULK_LOAD: &str = "";

    async fn pool(settings: &Settings) -> oncebox::Result<Self::Pool> {
        oncebox::postgres::pool(settings).await
    }
}

pub struct Mysql;

impl Database for Mysql {
    type Conn = AsyncMysqlConnection;
    type Pool = oncebox::mysql::Pool;

    const SERVER: &str = "mysql";
    const SERIAL_KEY: &str = "bigint AUTO_INCREMENT PRIMARY KEY";
    const SHORT_LOCK_WAIT: &str = "SET innodb_lock_wait_timeout = 1";
    const COMMITS: [&[u8]; 2] = [b"COMMIT", b"COMMIT NO RELEASE"];
    const PAYLOAD_IN_HEX: &str = "hex(payload)";
    const LAST_ID: &str = "last_insert_id()";
    const BEFORE_BULK_LOAD: &str = "SET sql_log_bin = 0;";

    async fn pool(settings: &Settings) -> oncebox::Result<Self::Pool> {
        oncebox::mysql::pool(settings).await
    }
}
