//! This is the adapter for tokio-postgres. It serves `enqueue`, `migrate` and `Inbox::handle`.
//!
//! The driver keeps no count of transactions, and its pools do not look for open ones. So a session that is dropped
//! inside a transaction or a savepoint of its own rolls that back.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSql, ToSql, Type};
use tokio_postgres::{Client, Transaction};

use super::scripts;
use crate::driver::connection::{Adapt, Driver, Sealed};
use crate::driver::errors::Diagnosis;
use crate::driver::row::Cell;
use crate::driver::session::HandlerSession;
use crate::driver::statement::Value;
use crate::driver::{Dialect, Row, Session, Statement};
use crate::model::error::SqlError;
use crate::{BoxError, Error, ErrorKind, Result};

/// tokio-postgres, with the `tokio-postgres` feature.
///
/// It takes a `Client` or a `Transaction`. A handler gets a `Transaction`.
#[derive(Debug)]
pub enum TokioPostgres {}

impl Sealed for TokioPostgres {}

impl Driver for TokioPostgres {
    type Transaction<'c, C> = Transaction<'c>;
}

impl Adapt<TokioPostgres> for Client {
    fn session<'c>(conn: &'c mut Self) -> impl HandlerSession<Transaction<'c>> + 'c {
        PostgresSession { state: State::Client(conn), rollbacks: Vec::new() }
    }
}

impl Adapt<TokioPostgres> for Transaction<'_> {
    fn session<'c>(conn: &'c mut Self) -> impl HandlerSession<Transaction<'c>> + 'c {
        PostgresSession { state: State::InCallersTransaction(conn.client()), rollbacks: Vec::new() }
    }
}

struct PostgresSession<'c> {
    state: State<'c>,
    /// For each transaction or savepoint that it has begun with SQL, the script that undoes it.
    rollbacks: Vec<&'static str>,
}

enum State<'c> {
    Client(&'c mut Client),
    InCallersTransaction(&'c Client),
    /// The transaction has borrowed the client for good, so nothing can follow its end.
    InHandlersTransaction(Transaction<'c>),
    Ended,
}

impl PostgresSession<'_> {
    fn client(&self) -> Result<&Client> {
        match &self.state {
            State::Client(client) => Ok(client),
            State::InCallersTransaction(client) => Ok(client),
            State::InHandlersTransaction(transaction) => Ok(transaction.client()),
            State::Ended => Err(Error::new(ErrorKind::Database, "the handler's transaction has ended")),
        }
    }
}

/// With the types given, the driver needs one round trip and keeps no prepared statement.
fn typed<'v>(values: &[&'v Value<'_>]) -> Vec<(&'v (dyn ToSql + Sync), Type)> {
    let typed = |value: &&'v Value<'_>| -> (&'v (dyn ToSql + Sync), Type) {
        match value {
            Value::Bool(value) => (value, Type::BOOL),
            Value::Int(value) => (value, Type::INT8),
            Value::Text(value) => (value, Type::TEXT),
            Value::Bytes(value) => (value, Type::BYTEA),
            Value::Ints(list) => (list, Type::INT8_ARRAY),
        }
    };
    values.iter().map(typed).collect()
}

impl Session for PostgresSession<'_> {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn execute_as_is<'a>(&'a mut self, statement: Statement<'a>) -> BoxFuture<'a, Result<usize>> {
        Box::pin(async move {
            let (sql, values) = statement.render(Dialect::Postgres);
            Ok(self.client()?.execute_typed(&sql, &typed(&values)).await? as usize)
        })
    }

    fn load_as_is<'a>(&'a mut self, statement: Statement<'a>) -> BoxFuture<'a, Result<Vec<Row>>> {
        Box::pin(async move {
            let (sql, values) = statement.render(Dialect::Postgres);
            let rows = self.client()?.query_typed(&sql, &typed(&values)).await?;
            rows.iter().map(|row| (0..row.len()).map(|index| Ok(row.try_get::<_, Cell>(index)?)).collect()).collect()
        })
    }

    fn run_script<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move { Ok(self.client()?.batch_execute(script).await?) })
    }

    fn transaction_depth(&mut self) -> Option<u32> {
        let is_inside = matches!(self.state, State::InCallersTransaction(_) | State::InHandlersTransaction(_));
        Some(u32::from(is_inside) + self.rollbacks.len() as u32)
    }

    fn begin<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, Result<()>> {
        self.rollbacks.push("ROLLBACK");
        self.run_script(script)
    }

    fn begin_unless_in_raw<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            if !matches!(self.state, State::Client(_)) || scripts::has_callers_transaction(self).await? {
                return Ok(false);
            }
            if let State::Client(client) = std::mem::replace(&mut self.state, State::Ended) {
                self.state = State::InHandlersTransaction(client.transaction().await?);
            }
            if let Some(script) = scripts::after_drivers_begin(Dialect::Postgres, script) {
                self.run_script(&script).await?;
            }
            Ok(true)
        })
    }

    fn end<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            if !matches!(self.state, State::InHandlersTransaction(_)) {
                self.run_script(script).await?;
                self.rollbacks.clear();
                return Ok(());
            }
            if let Some(script) = scripts::before_drivers_commit(script) {
                self.run_script(&script).await?;
            }
            match std::mem::replace(&mut self.state, State::Ended) {
                State::InHandlersTransaction(transaction) => Ok(transaction.commit().await?),
                _ => Ok(()),
            }
        })
    }

    fn begin_savepoint(&mut self) -> BoxFuture<'_, Result<()>> {
        self.rollbacks.push(scripts::end_savepoint(false));
        self.run_script(scripts::BEGIN_SAVEPOINT)
    }

    fn end_savepoint(&mut self, keeps: bool) -> BoxFuture<'_, Result<()>> {
        // The driver sends the request at the first poll, and the server then runs it whatever becomes of the future.
        self.rollbacks.pop();
        self.run_script(scripts::end_savepoint(keeps))
    }
}

impl<'c> HandlerSession<Transaction<'c>> for PostgresSession<'c> {
    fn for_handler(&mut self) -> Option<&mut Transaction<'c>> {
        if let State::InHandlersTransaction(transaction) = &mut self.state { Some(transaction) } else { None }
    }
}

impl Drop for PostgresSession<'_> {
    fn drop(&mut self) {
        // One poll sends the request, and the driver discards the answer.
        if let (Some(rollback), Ok(client)) = (self.rollbacks.first(), self.client()) {
            client.batch_execute(rollback).now_or_never();
        }
    }
}

impl FromSql<'_> for Cell {
    fn from_sql(kind: &Type, bytes: &[u8]) -> Result<Self, BoxError> {
        Ok(Self::from_postgres(kind.oid(), bytes))
    }

    fn from_sql_null(_: &Type) -> Result<Self, BoxError> {
        Ok(Self::Null)
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        diagnose(&error).into_error(error)
    }
}

pub(super) fn diagnose(error: &tokio_postgres::Error) -> Diagnosis {
    let is_io = std::error::Error::source(error).is_some_and(|source| source.is::<std::io::Error>());
    match error.as_db_error() {
        Some(refusal) => Diagnosis::Refused(SqlError {
            state: refusal.code().code().to_owned(),
            text: refusal.message().to_owned(),
            is_duplicate_key: *refusal.code() == SqlState::UNIQUE_VIOLATION,
        }),
        None if error.is_closed() || is_io => Diagnosis::Disconnected,
        None => Diagnosis::Other,
    }
}
