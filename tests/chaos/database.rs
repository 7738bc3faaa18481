//! What the fault run needs to know about each database.

use diesel_async::{AsyncConnection, AsyncMysqlConnection, AsyncPgConnection};
use mysql_async::prelude::Queryable;
use oncebox::{BoxError, Connection, Pool, Settings};
use tokio_postgres::{NoTls, SimpleQueryMessage};

pub trait Database: 'static {
    type Conn: AsyncConnection + Connection + 'static;
    type Pool: Pool<Connection = Self::Conn>;

    /// Its name in `./dev`.
    const SERVER: &str;
    const VARIABLE: &str;
    const SERIAL_KEY: &str;
    /// Keeps a frozen producer from holding up the others.
    const SHORT_LOCK_WAIT: &str;
    /// Is in a producer's COMMIT, and then in oncebox's own, but not in READ COMMITTED.
    const COMMITS: [&[u8]; 2];
    const PAYLOAD_IN_HEX: &str;

    async fn pool(settings: &Settings) -> oncebox::Result<Self::Pool>;
    /// Reads on a new connection, with no help from diesel or oncebox.
    async fn rows(url: &str, sql: &str) -> Result<Vec<Vec<String>>, BoxError>;
}

pub struct Postgres;

impl Database for Postgres {
    type Conn = AsyncPgConnection;
    type Pool = oncebox::postgres::Pool;

    const SERVER: &str = "postgres";
    const VARIABLE: &str = "DATABASE_URL";
    const SERIAL_KEY: &str = "bigserial PRIMARY KEY";
    const SHORT_LOCK_WAIT: &str = "SET lock_timeout = 200";
    const COMMITS: [&[u8]; 2] = [b"COMMIT\0"; 2];
    const PAYLOAD_IN_HEX: &str = "encode(payload, 'hex')";

    async fn pool(settings: &Settings) -> oncebox::Result<Self::Pool> {
        oncebox::postgres::pool(settings).await
    }

    async fn rows(url: &str, sql: &str) -> Result<Vec<Vec<String>>, BoxError> {
        let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
        tokio::spawn(connection);
        let cells = |message: SimpleQueryMessage| {
            let SimpleQueryMessage::Row(row) = message else { return None };
            Some((0..row.len()).map(|column| row.get(column).unwrap_or_default().to_owned()).collect())
        };
        Ok(client.simple_query(sql).await?.into_iter().filter_map(cells).collect())
    }
}

pub struct Mysql;

impl Database for Mysql {
    type Conn = AsyncMysqlConnection;
    type Pool = oncebox::mysql::Pool;

    const SERVER: &str = "mysql";
    const VARIABLE: &str = "MYSQL_URL";
    const SERIAL_KEY: &str = "bigint AUTO_INCREMENT PRIMARY KEY";
    const SHORT_LOCK_WAIT: &str = "SET innodb_lock_wait_timeout = 1";
    const COMMITS: [&[u8]; 2] = [b"COMMIT", b"COMMIT;"];
    const PAYLOAD_IN_HEX: &str = "hex(payload)";

    async fn pool(settings: &Settings) -> oncebox::Result<Self::Pool> {
        oncebox::mysql::pool(settings).await
    }

    async fn rows(url: &str, sql: &str) -> Result<Vec<Vec<String>>, BoxError> {
        let cells = |row: mysql_async::Row| {
            (0..row.len()).map(|column| row.get::<Option<String>, _>(column).flatten().unwrap_or_default()).collect()
        };
        Ok(mysql_async::Conn::from_url(url).await?.query_map(sql, cells).await?)
    }
}
