//! MySQL, through diesel-async.

use diesel::QueryResult;
use diesel::deserialize::{self, FromSql, QueryableByName};
use diesel::mysql::{Mysql, MysqlType, MysqlValue};
use diesel::query_builder::{AstPass, QueryFragment};
use diesel::row::NamedRow;
use diesel::sql_types::{BigInt, Binary, Bool, Nullable, Text};
use diesel_async::pooled_connection::ManagerConfig;
use diesel_async::{AsyncConnection, AsyncMysqlConnection};
use futures_util::FutureExt;
use url::Url;

use super::bb8;
use super::dialect::Dialect;
use super::session::backend;
use super::statement::{Bind, Cell, Row, Statement};
use crate::error::describe;
use crate::settings::ServerUrl;
use crate::{Error, Result, Settings};

/// diesel-async's bb8 pool of MySQL connections.
pub type Pool = diesel_async::pooled_connection::bb8::Pool<AsyncMysqlConnection>;

/// Builds a pool for `DATABASE_URL`, sized for `consumer.concurrency`, and proves that it connects.
///
/// A bb8 pool that you built yourself works just as well wherever oncebox takes one.
pub async fn pool(settings: &Settings) -> Result<Pool> {
    let url = parse(settings.database_server()?)?;
    let connect = move || {
        let url = url.clone();
        async move { AsyncMysqlConnection::establish(url.as_str()).await.map_err(|error| describe(&error)) }.boxed()
    };
    bb8::build(settings, "MySQL", ManagerConfig::default(), bb8::CONNECT_TIMEOUT, connect).await
}

fn parse(url: &ServerUrl) -> Result<Url> {
    let parsed = Url::parse(url.with_secrets()).ok().filter(|_| url.without_secrets().is_some());
    let mut url = parsed.filter(|url| url.scheme() == "mysql" && url.path().len() > 1).ok_or_else(|| {
        Error::settings(
            "DATABASE_URL must look like mysql://user:password@host:3306/database, \
             with special characters in the password percent-encoded",
        )
    })?;
    // The driver would leave a loopback port, which may be a tunnel, for a local server's socket.
    if !url.query_pairs().any(|(name, _)| name == "prefer_socket") {
        url.query_pairs_mut().append_pair("prefer_socket", "false");
    }
    Ok(url)
}

backend!(Mysql, Dialect::Mysql);

impl QueryFragment<Mysql> for Statement<'_> {
    fn walk_ast<'b>(&'b self, out: AstPass<'_, 'b, Mysql>) -> QueryResult<()> {
        self.write(Dialect::Mysql, out, |bind, out| match bind {
            Bind::Bool(value) => out.push_bind_param::<Bool, _>(value),
            Bind::Int(value) => out.push_bind_param::<Nullable<BigInt>, _>(value),
            Bind::Text(value) | Bind::Json(value) => out.push_bind_param::<Nullable<Text>, _>(value),
            Bind::Bytes(value) => out.push_bind_param::<Nullable<Binary>, _>(value),
            Bind::Millis(value) => {
                out.push_sql("INTERVAL cast(");
                out.push_bind_param::<BigInt, _>(value)?;
                out.push_sql(" AS SIGNED) * 1000 MICROSECOND");
                Ok(())
            }
            // MySQL has no arrays, and no empty list. No id or lane is negative.
            Bind::Ints(values) => {
                out.push_sql("(-1");
                for value in values {
                    out.unsafe_to_cache_prepared();
                    out.push_sql(",");
                    out.push_sql(itoa::Buffer::new().format(*value));
                }
                out.push_sql(")");
                Ok(())
            }
        })
    }
}

impl QueryableByName<Mysql> for Row {
    fn build<'a>(row: &impl NamedRow<'a, Mysql>) -> deserialize::Result<Self> {
        Self::read::<Mysql>(row, cell)
    }
}

fn cell(value: MysqlValue<'_>) -> deserialize::Result<Cell> {
    Ok(match value.value_type() {
        MysqlType::String | MysqlType::Blob => Cell::Bytes(value.as_bytes().to_vec()),
        _ => Cell::Int(<i64 as FromSql<BigInt, Mysql>>::from_sql(value)?),
    })
}
