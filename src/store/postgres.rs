//! PostgreSQL, through diesel-async.

use std::borrow::Cow;
use std::time::Duration;

use diesel::deserialize::{self, FromSql, QueryableByName};
use diesel::pg::{Pg, PgValue};
use diesel::query_builder::{AstPass, Query, QueryFragment, QueryId};
use diesel::row::{Field, NamedRow};
use diesel::sql_types::{Array, BigInt, Binary, Bool, Integer, Nullable, SmallInt, Text, Untyped};
use diesel::{ConnectionError, QueryResult};
use diesel_async::methods::{ExecuteDsl, LoadQuery};
use diesel_async::pooled_connection::{
    AsyncDieselConnectionManager, ManagerConfig, PoolableConnection, RecyclingMethod, bb8,
};
use diesel_async::{AsyncConnection, AsyncPgConnection};
use futures_util::future::{BoxFuture, ready};
use futures_util::{FutureExt, TryStreamExt};
use tokio_postgres::types::Type;

use super::session::Backend;
use super::statement::{Bind, Cell, Row, Statement};
use crate::error::describe;
use crate::settings::ServerUrl;
use crate::{Error, ErrorKind, Result, Settings};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Connections beyond one for each handler, for handlers and services that use the pool too.
const SPARE_CONNECTIONS: u32 = 4;

/// diesel-async's bb8 pool of PostgreSQL connections.
pub type Pool = bb8::Pool<AsyncPgConnection>;

/// Builds a pool for `DATABASE_URL`, sized for `consumer.concurrency`, and proves that it connects.
///
/// A bb8 pool that you built yourself works just as well wherever oncebox takes one.
pub async fn pool(settings: &Settings) -> Result<Pool> {
    let url = settings.database_server()?;
    let config = parse(url)?;
    let first = connect(config.clone()).await.map_err(|cause| {
        Error::new(
            ErrorKind::Unavailable,
            format!(
                "cannot connect to PostgreSQL at {url}: {cause}; check DATABASE_URL and that the server is running"
            ),
        )
    })?;

    let mut manager = ManagerConfig::default();
    manager.custom_setup =
        Box::new(move |_| connect(config.clone()).map(|result| result.map_err(ConnectionError::BadConnection)).boxed());
    // The driver knows of a closed socket already, so a checkout needs no round trip.
    manager.recycling_method = RecyclingMethod::CustomFunction(Box::new(|conn: &mut AsyncPgConnection| {
        ready(if conn.is_broken() { Err(diesel::result::Error::BrokenTransactionManager) } else { Ok(()) }).boxed()
    }));
    let size = settings.0.database.pool_size.unwrap_or(settings.0.consumer.concurrency + SPARE_CONNECTIONS);
    let pool = Pool::builder()
        .max_size(size)
        .connection_timeout(2 * CONNECT_TIMEOUT)
        .build_unchecked(AsyncDieselConnectionManager::new_with_config(url.to_string(), manager));
    // Refused only by a full pool, which needs no more.
    pool.add(first).ok();
    Ok(pool)
}

fn parse(url: &ServerUrl) -> Result<tokio_postgres::Config> {
    const FORM: &str = "DATABASE_URL must look like postgres://user:password@host:5432/database, \
                        with special characters in the password percent-encoded";
    let text = url.with_secrets();
    // The driver ends the password at the first `@`, and would show the rest as a host name.
    let at_signs = text.split('?').next().unwrap_or(text).matches('@').count();
    if !url.has_scheme(&["postgres", "postgresql"]) || at_signs > 1 {
        return Err(Error::settings(FORM));
    }
    text.parse().map_err(|error| match url.without_secrets() {
        Some(_) => Error::settings(format!("{}: {FORM}", describe(&error))),
        None => Error::settings(FORM),
    })
}

async fn connect(config: tokio_postgres::Config) -> Result<AsyncPgConnection, String> {
    let timeout = config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
    let connecting = async {
        let (client, connection) = config.connect(tokio_postgres::NoTls).await.map_err(|error| describe(&error))?;
        AsyncPgConnection::try_from_client_and_connection(client, connection).await.map_err(|error| describe(&error))
    };
    tokio::time::timeout(timeout, connecting).await.map_err(|_| format!("no answer within {timeout:?}"))?
}

impl Backend for Pg {
    fn run<'a, C: AsyncConnection<Backend = Self>>(
        conn: &'a mut C,
        statement: Statement<'a>,
    ) -> BoxFuture<'a, QueryResult<usize>> {
        ExecuteDsl::execute(statement, conn).boxed()
    }

    fn load<'a, C: AsyncConnection<Backend = Self>>(
        conn: &'a mut C,
        statement: Statement<'a>,
    ) -> BoxFuture<'a, QueryResult<Vec<Row>>> {
        let loading = LoadQuery::<C, Row>::internal_load(statement, conn);
        futures_util::TryFutureExt::and_then(loading, TryStreamExt::try_collect).boxed()
    }
}

impl QueryId for Statement<'_> {
    type QueryId = ();
    const HAS_STATIC_QUERY_ID: bool = false;
}

impl Query for Statement<'_> {
    type SqlType = Untyped;
}

impl QueryFragment<Pg> for Statement<'_> {
    fn walk_ast<'b>(&'b self, mut out: AstPass<'_, 'b, Pg>) -> QueryResult<()> {
        if matches!(self.sql, Cow::Owned(_)) {
            out.unsafe_to_cache_prepared();
        }
        let mut binds = self.binds.iter();
        for part in self.sql.split('?') {
            out.push_sql(part);
            match binds.next() {
                Some(Bind::Bool(value)) => out.push_bind_param::<Bool, _>(value)?,
                Some(Bind::Int(value)) => out.push_bind_param::<Nullable<BigInt>, _>(value)?,
                Some(Bind::Ints(values)) => out.push_bind_param::<Array<BigInt>, _>(values)?,
                Some(Bind::Text(value)) => out.push_bind_param::<Nullable<Text>, _>(value)?,
                Some(Bind::Bytes(value)) => out.push_bind_param::<Nullable<Binary>, _>(value)?,
                None => {}
            }
        }
        Ok(())
    }
}

impl QueryableByName<Pg> for Row {
    fn build<'a>(row: &impl NamedRow<'a, Pg>) -> deserialize::Result<Self> {
        let fields = (0..row.field_count()).filter_map(|index| diesel::row::Row::get(row, index));
        let cells = fields.map(|field| field.value().map_or(Ok(Cell::Null), cell));
        Ok(Self(cells.collect::<Result<Vec<_>, _>>()?.into_iter()))
    }
}

fn cell(value: PgValue<'_>) -> deserialize::Result<Cell> {
    Ok(match Type::from_oid(value.get_oid().get()) {
        Some(Type::BOOL) => Cell::Int(<bool as FromSql<Bool, Pg>>::from_sql(value)?.into()),
        Some(Type::INT2) => Cell::Int(<i16 as FromSql<SmallInt, Pg>>::from_sql(value)?.into()),
        Some(Type::INT4) => Cell::Int(<i32 as FromSql<Integer, Pg>>::from_sql(value)?.into()),
        Some(Type::INT8) => Cell::Int(<i64 as FromSql<BigInt, Pg>>::from_sql(value)?),
        _ => Cell::Bytes(value.as_bytes().to_vec()),
    })
}
