//! This is the adapter for SeaORM. It serves `enqueue`, `migrate` and `Inbox::handle`.
//!
//! A `DatabaseConnection` is a pool, and only a `DatabaseTransaction` keeps to one of its connections. So every
//! transaction of a session is one of SeaORM's, which rolls back when it is dropped. A savepoint in the caller's
//! transaction is plain SQL, since SeaORM would end that transaction if its own `begin` were cancelled.

#[cfg(not(any(feature = "sqlx-postgres", feature = "sqlx-mysql")))]
compile_error!("oncebox's `sea-orm` feature needs `sqlx-postgres` or `sqlx-mysql` beside it, for the database");

use std::sync::Arc;

use futures_util::future::BoxFuture;
use sea_orm::{
    ConnectionTrait, DatabaseConnection, DatabaseExecutor, DatabaseTransaction, DbBackend, DbErr, QueryResult,
    RuntimeErr, TransactionTrait,
};

use super::scripts;
use super::sqlx::SqlxDatabase;
use crate::driver::connection::{Adapt, Driver, Sealed};
use crate::driver::errors::Diagnosis;
use crate::driver::session::HandlerSession;
use crate::driver::statement::{Value, no_lists};
use crate::driver::{Dialect, Row, Session, Statement};
use crate::{Error, ErrorKind, Result};

/// SeaORM, with the `sea-orm` feature and `sqlx-postgres` or `sqlx-mysql` for the database.
///
/// It takes a `DatabaseConnection` or a `DatabaseTransaction`, or a shared reference to one. A handler gets a
/// `DatabaseTransaction`.
#[derive(Debug)]
pub enum SeaOrm {}

impl Sealed for SeaOrm {}

impl Driver for SeaOrm {
    type Transaction<'c, C> = DatabaseTransaction;
}

macro_rules! adapt {
    ($($connection:ty => $variant:ident),*) => {$(
        impl Adapt<SeaOrm> for $connection {
            fn session<'c>(conn: &'c mut Self) -> impl HandlerSession<DatabaseTransaction> + 'c {
                SeaOrmSession { callers: DatabaseExecutor::$variant(conn), transaction: None, spare_savepoint: None }
            }
        }
    )*};
}

adapt!(
    DatabaseConnection => Connection, &DatabaseConnection => Connection,
    DatabaseTransaction => Transaction, &DatabaseTransaction => Transaction
);

struct SeaOrmSession<'c> {
    callers: DatabaseExecutor<'c>,
    /// See [`scripts`]. It comes first, so that it is dropped first.
    spare_savepoint: Option<DatabaseTransaction>,
    /// What the session has begun on the caller's pool.
    transaction: Option<DatabaseTransaction>,
}

impl SeaOrmSession<'_> {
    fn executor(&self) -> Result<DatabaseExecutor<'_>> {
        match (self.callers.get_database_backend(), self.transaction.as_ref(), &self.callers) {
            (DbBackend::Postgres | DbBackend::MySql, Some(transaction), _)
            | (DbBackend::Postgres | DbBackend::MySql, None, &DatabaseExecutor::Transaction(transaction)) => {
                Ok(DatabaseExecutor::Transaction(transaction))
            }
            (DbBackend::Postgres | DbBackend::MySql, None, &DatabaseExecutor::Connection(pool)) => {
                Ok(DatabaseExecutor::Connection(pool))
            }
            (other, ..) => Err(Error::settings(format!("oncebox needs PostgreSQL or MySQL, and this is {other:?}"))),
        }
    }

    fn convert(&self, statement: &Statement<'_>) -> Result<sea_orm::Statement> {
        let (sql, values) = statement.render(self.dialect());
        let convert = |value: &Value<'_>| match value {
            Value::Bool(value) => Ok((*value).into()),
            Value::Int(value) => Ok((*value).into()),
            Value::Text(value) => Ok(value.as_deref().map(str::to_owned).into()),
            Value::Bytes(value) => Ok(value.map(<[u8]>::to_vec).into()),
            Value::Ints(_) => Err(no_lists()),
        };
        let values: Vec<sea_orm::Value> = values.into_iter().map(convert).collect::<Result<_>>()?;
        Ok(sea_orm::Statement::from_sql_and_values(self.callers.get_database_backend(), sql, values))
    }

    async fn drivers_begin(&mut self) -> Result<()> {
        let DatabaseExecutor::Connection(pool) = self.executor()? else {
            return Err(Error::new(ErrorKind::Database, "a transaction is open already"));
        };
        // On MySQL, a cancellation during the BEGIN would give the connection back with its transaction open.
        let pool = pool.clone();
        let beginning = tokio::spawn(async move { pool.begin().await });
        let begun =
            beginning.await.map_err(|error| Error::new(ErrorKind::Fatal, format!("SeaORM's BEGIN died: {error}")));
        self.transaction = Some(begun??);
        Ok(())
    }
}

fn read(row: &QueryResult) -> Result<Row> {
    #[cfg(feature = "sqlx-postgres")]
    if let Some(row) = row.try_as_pg_row() {
        return sqlx::Postgres::read(row);
    }
    #[cfg(feature = "sqlx-mysql")]
    if let Some(row) = row.try_as_mysql_row() {
        return sqlx::MySql::read(row);
    }
    Err(Error::settings("on SeaORM, oncebox needs its feature for this database: `sqlx-postgres` or `sqlx-mysql`"))
}

impl Session for SeaOrmSession<'_> {
    fn dialect(&self) -> Dialect {
        if self.callers.get_database_backend() == DbBackend::MySql { Dialect::Mysql } else { Dialect::Postgres }
    }

    fn execute_as_is<'a>(&'a mut self, statement: Statement<'a>) -> BoxFuture<'a, Result<usize>> {
        Box::pin(
            async move { Ok(self.executor()?.execute_raw(self.convert(&statement)?).await?.rows_affected() as usize) },
        )
    }

    fn load_as_is<'a>(&'a mut self, statement: Statement<'a>) -> BoxFuture<'a, Result<Vec<Row>>> {
        Box::pin(
            async move { self.executor()?.query_all_raw(self.convert(&statement)?).await?.iter().map(read).collect() },
        )
    }

    fn run_script<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move { Ok(self.executor()?.execute_unprepared(script).await.map(drop)?) })
    }

    fn transaction_depth(&mut self) -> Option<u32> {
        Some(
            u32::from(!matches!(self.callers, DatabaseExecutor::Connection(_))) + u32::from(self.transaction.is_some()),
        )
    }

    fn begin<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            self.drivers_begin().await?;
            match scripts::after_drivers_begin(self.dialect(), script) {
                Some(script) => self.run_script(&script).await,
                None => Ok(()),
            }
        })
    }

    /// Nobody can hold a raw transaction on a pool.
    fn begin_unless_in_raw<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move { self.begin(script).await.map(|()| true) })
    }

    fn before_handler(&mut self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            match (self.dialect(), &self.transaction) {
                (Dialect::Postgres, Some(transaction)) if self.spare_savepoint.is_none() => {
                    self.spare_savepoint = Some(transaction.begin().await?);
                    // SeaORM does not show sqlx's count. But a rollback to the spare savepoint removes this one.
                    self.run_script("SAVEPOINT oncebox_handler").await
                }
                (Dialect::Postgres | Dialect::Mysql, _) => Ok(()),
            }
        })
    }

    fn end<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let script = match self.dialect() {
                // Only SeaORM's own rollback is right whatever a handler has done to the count.
                Dialect::Postgres if script == "ROLLBACK" => {
                    self.spare_savepoint = None;
                    let Some(transaction) = self.transaction.take() else { return Ok(()) };
                    return Ok(transaction.rollback().await?);
                }
                Dialect::Postgres => script.to_owned(),
                Dialect::Mysql => format!("{script}; {}", scripts::MYSQL_STAY_OPEN),
            };
            if let Some(spare) = self.spare_savepoint.take() {
                spare.execute_unprepared("RELEASE SAVEPOINT oncebox_handler").await?;
                spare.commit().await?;
            }
            if let Some(script) = scripts::before_drivers_commit(&script) {
                self.run_script(&script).await?;
            }
            let Some(transaction) = self.transaction.take() else { return Ok(()) };
            Ok(transaction.commit().await?)
        })
    }

    fn begin_savepoint(&mut self) -> BoxFuture<'_, Result<()>> {
        self.run_script(scripts::BEGIN_SAVEPOINT)
    }

    fn end_savepoint(&mut self, keeps: bool) -> BoxFuture<'_, Result<()>> {
        self.run_script(scripts::end_savepoint(keeps))
    }
}

impl HandlerSession<DatabaseTransaction> for SeaOrmSession<'_> {
    fn for_handler(&mut self) -> Option<&mut DatabaseTransaction> {
        self.spare_savepoint.as_mut().or(self.transaction.as_mut())
    }
}

impl From<DbErr> for Error {
    fn from(error: DbErr) -> Self {
        let error = match error {
            DbErr::Exec(RuntimeErr::SqlxError(inner)) => match Arc::try_unwrap(inner) {
                // It may hold an error of oncebox's.
                Ok(inner) => return inner.into(),
                Err(inner) => DbErr::Exec(RuntimeErr::SqlxError(inner)),
            },
            other => other,
        };
        diagnose(&error).into_error(error)
    }
}

/// Lets `?` pass an oncebox error through a function that returns SeaORM's error.
impl From<Error> for DbErr {
    fn from(error: Error) -> Self {
        Self::Exec(RuntimeErr::SqlxError(sqlx::Error::from(error).into()))
    }
}

pub(super) fn diagnose(error: &DbErr) -> Diagnosis {
    match error {
        DbErr::Exec(RuntimeErr::SqlxError(inner)) | DbErr::Query(RuntimeErr::SqlxError(inner)) => {
            super::sqlx::errors::diagnose(inner)
        }
        DbErr::ConnectionAcquire(_) | DbErr::Conn(_) => Diagnosis::Disconnected,
        _ => Diagnosis::Other,
    }
}
