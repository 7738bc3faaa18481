//! PostgreSQL, through diesel-async.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use diesel::QueryResult;
use diesel::deserialize::{self, FromSql, QueryableByName};
use diesel::pg::{Pg, PgValue};
use diesel::query_builder::{AstPass, QueryFragment};
use diesel::row::NamedRow;
use diesel::sql_types::{Array, BigInt, Binary, Bool, Integer, Nullable, SmallInt, Text};
use diesel_async::AsyncPgConnection;
use diesel_async::pooled_connection::{ManagerConfig, PoolableConnection, RecyclingMethod};
use futures_util::FutureExt;
#[cfg(feature = "kafka")]
use futures_util::future::BoxFuture;
use futures_util::future::ready;
use postgres_native_tls::MakeTlsConnector;
use tokio_postgres::tls::TlsStream;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Connection, Socket};

use super::bb8::{self, Dialer};
use super::dialect::Dialect;
use super::postgres_hosts::Hosts;
use super::postgres_tls::secure;
use super::session::backend;
use super::statement::{Bind, Cell, Row, Statement};
use super::{encoding, tls};
use crate::error::describe;
use crate::escape::unescape;
use crate::settings::ServerUrl;
use crate::{Error, Result, Settings};

/// diesel-async's bb8 pool of PostgreSQL connections.
pub type Pool = diesel_async::pooled_connection::bb8::Pool<AsyncPgConnection>;

/// Builds a pool for `DATABASE_URL`, sized for `consumer.concurrency`, and proves that it connects.
///
/// A bb8 pool that you built yourself works just as well wherever oncebox takes one.
pub async fn pool(settings: &Settings) -> Result<Pool> {
    let mut manager = ManagerConfig::default();
    // The driver knows of a closed socket already, so a checkout needs no round trip.
    manager.recycling_method = RecyclingMethod::CustomFunction(Box::new(|conn: &mut AsyncPgConnection| {
        ready(if conn.is_broken() { Err(diesel::result::Error::BrokenTransactionManager) } else { Ok(()) }).boxed()
    }));
    bb8::build(settings, manager, dialer(settings, Arc::default())?).await
}

pub(super) fn dialer(settings: &Settings, last_good_host: Arc<AtomicUsize>) -> Result<Dialer<AsyncPgConnection>> {
    let url = settings.database_server()?.clone();
    let (text, [mode, root, certificate, key]) =
        tls::split(url.with_secrets(), ["sslmode", "sslrootcert", "sslcert", "sslkey"]);
    let config = parse(&url, &text)?;
    let (mode, tls) = secure(mode.as_deref(), root.as_deref(), certificate.as_deref(), key.as_deref())?;
    let timeout = config.get_connect_timeout().copied().unwrap_or(bb8::CONNECT_TIMEOUT);
    let to_host = move |mut config: tokio_postgres::Config| {
        config.ssl_mode(mode);
        connect(config, tls.clone())
    };
    let Some(hosts) = Hosts::of(&text, &config, timeout, last_good_host).map(Arc::new) else {
        let connect = Box::new(move || to_host(config.clone()).boxed());
        return Ok(Dialer { server: "PostgreSQL", url, timeout, connect });
    };
    let timeout = hosts.longest_search();
    let connect = Box::new(move || {
        let (hosts, to_host) = (hosts.clone(), to_host.clone());
        async move { hosts.connect(to_host).await }.boxed()
    });
    Ok(Dialer { server: "PostgreSQL", url, timeout, connect })
}

fn parse(url: &ServerUrl, text: &str) -> Result<tokio_postgres::Config> {
    const FORM: &str = "DATABASE_URL must look like postgres://user:password@host:5432/database, \
                        with special characters in the password percent-encoded";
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

async fn connect(config: tokio_postgres::Config, tls: Option<MakeTlsConnector>) -> Result<AsyncPgConnection, String> {
    match tls {
        Some(tls) => wrap(config.connect(tls).await).await,
        None => wrap(config.connect(tokio_postgres::NoTls).await).await,
    }
}

async fn wrap<S: TlsStream + Unpin + Send + 'static>(
    connected: Result<(Client, Connection<Socket, S>), tokio_postgres::Error>,
) -> Result<AsyncPgConnection, String> {
    let (client, connection) = connected.map_err(|error| describe(&error))?;
    if let Some(name) = connection.parameter("server_encoding") {
        encoding::note(name);
    }
    AsyncPgConnection::try_from_client_and_connection(client, connection).await.map_err(|error| describe(&error))
}

#[cfg(feature = "kafka")]
impl super::pool::Pooled for AsyncPgConnection {
    fn cancel(&self) -> BoxFuture<'static, ()> {
        let token = self.cancel_token();
        async move {
            // The request holds only the session's cancel key, which libpq sends in the clear too.
            // The token refuses that if its connection required TLS, whose set-up is slow.
            if token.cancel_query(tokio_postgres::NoTls).await.is_err()
                && let Ok(tls) = super::postgres_tls::unverified_tls()
            {
                token.cancel_query(tls).await.ok();
            }
        }
        .boxed()
    }

    fn load_after_script<'a>(
        &'a mut self,
        script: &'a str,
        statement: Statement<'a>,
    ) -> BoxFuture<'a, QueryResult<Vec<Row>>> {
        use diesel_async::{AsyncConnectionCore, SimpleAsyncConnection};
        use futures_util::{TryFutureExt, TryStreamExt};
        let mut shared = &*self;
        let build = |row| ready(Row::build(&row).map_err(diesel::result::Error::DeserializationError));
        let rows = shared.load(statement).and_then(move |rows| rows.and_then(build).try_collect()).boxed();
        async move {
            // Each sends its request when it is first polled.
            let (ran, rows) = tokio::join!(biased; shared.batch_execute(script), rows);
            ran.and(rows).inspect_err(encoding::note_refusal)
        }
        .boxed()
    }
}

backend!(Pg, Dialect::Postgres);

impl QueryFragment<Pg> for Statement<'_> {
    fn walk_ast<'b>(&'b self, out: AstPass<'_, 'b, Pg>) -> QueryResult<()> {
        self.write(Dialect::Postgres, out, |bind, out| {
            match bind {
                Bind::Bool(value) => out.push_bind_param::<Bool, _>(value)?,
                Bind::Int(value) => out.push_bind_param::<Nullable<BigInt>, _>(value)?,
                Bind::Text(value) => out.push_bind_param::<Nullable<Text>, _>(value)?,
                Bind::Bytes(value) => out.push_bind_param::<Nullable<Binary>, _>(value)?,
                Bind::Json(value) => {
                    out.push_bind_param::<Nullable<Text>, _>(value)?;
                    out.push_sql("::jsonb");
                }
                Bind::Millis(value) => {
                    out.push_bind_param::<BigInt, _>(value)?;
                    out.push_sql(" * interval '1 ms'");
                }
                Bind::Ints(values) => {
                    out.push_sql("(");
                    out.push_bind_param::<Array<BigInt>, _>(values)?;
                    out.push_sql(")");
                }
            }
            Ok(())
        })
    }
}

impl QueryableByName<Pg> for Row {
    fn build<'a>(row: &impl NamedRow<'a, Pg>) -> deserialize::Result<Self> {
        Self::read::<Pg>(row, cell)
    }
}

fn cell(value: PgValue<'_>) -> deserialize::Result<Cell> {
    Ok(match Type::from_oid(value.get_oid().get()) {
        Some(Type::BOOL) => Cell::Int(<bool as FromSql<Bool, Pg>>::from_sql(value)?.into()),
        Some(Type::INT2) => Cell::Int(<i16 as FromSql<SmallInt, Pg>>::from_sql(value)?.into()),
        Some(Type::INT4) => Cell::Int(<i32 as FromSql<Integer, Pg>>::from_sql(value)?.into()),
        Some(Type::INT8) => Cell::Int(<i64 as FromSql<BigInt, Pg>>::from_sql(value)?),
        // A version byte, then the text.
        Some(Type::JSONB) => Cell::Bytes(unescape(value.as_bytes().get(1..).unwrap_or_default()).into_owned()),
        Some(Type::TEXT | Type::VARCHAR | Type::JSON) => Cell::Bytes(unescape(value.as_bytes()).into_owned()),
        _ => Cell::Bytes(value.as_bytes().to_vec()),
    })
}
