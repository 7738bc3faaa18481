//! Binds a [`Statement`] and reads its rows, for each of sqlx's databases. Every value travels as a bound parameter.

use futures_util::future::BoxFuture;
use sqlx::{AssertSqlSafe, Column, Executor, Row as _, ValueRef};

use crate::Result;
use crate::driver::row::Cell;
use crate::driver::statement::Value;
use crate::driver::{Dialect, Row, Statement};

/// A database of sqlx's that oncebox supports. sqlx's bounds hold only for a named one, so each runs the statements.
pub trait SqlxDatabase: sqlx::Database {
    const DIALECT: Dialect;

    fn execute<'a>(conn: &'a mut Self::Connection, statement: Statement<'a>) -> BoxFuture<'a, Result<usize>>;
    fn load<'a>(conn: &'a mut Self::Connection, statement: Statement<'a>) -> BoxFuture<'a, Result<Vec<Row>>>;
    fn run_script<'a>(conn: &'a mut Self::Connection, script: &'a str) -> BoxFuture<'a, Result<()>>;
    fn read(row: &Self::Row) -> Result<Row>;
}

/// `bind_list` binds a `Value::Ints`, and `cell` reads a column that is not NULL.
macro_rules! database {
    ($database:ty, $dialect:expr, $bind_list:expr, $cell:expr) => {
        type Query = sqlx::query::Query<'static, $database, <$database as sqlx::Database>::Arguments>;

        fn query(conn: &impl sqlx::Connection<Database = $database>, statement: &Statement<'_>) -> Result<Query> {
            let (sql, values) = statement.render($dialect);
            // sqlx prepares and runs in two round trips. Outside a transaction, a pooler may send the second to another
            // server connection, and carries only a named statement over to that.
            let is_named = statement.is_cached($dialect) || !conn.is_in_transaction();
            let query = sqlx::query(AssertSqlSafe(sql)).persistent(is_named);
            values.into_iter().try_fold(query, |query, value| match value {
                Value::Bool(value) => Ok(query.bind(value)),
                Value::Int(value) => Ok(query.bind(value)),
                Value::Text(value) => Ok(query.bind(value.as_deref())),
                Value::Bytes(value) => Ok(query.bind(value)),
                Value::Ints(list) => $bind_list(query, list),
            })
        }

        impl SqlxDatabase for $database {
            const DIALECT: Dialect = $dialect;

            fn execute<'a>(conn: &'a mut Self::Connection, statement: Statement<'a>) -> BoxFuture<'a, Result<usize>> {
                let query = query(conn, &statement);
                Box::pin(async move { Ok(conn.execute(query?).await?.rows_affected() as usize) })
            }

            fn load<'a>(conn: &'a mut Self::Connection, statement: Statement<'a>) -> BoxFuture<'a, Result<Vec<Row>>> {
                let query = query(conn, &statement);
                Box::pin(async move { conn.fetch_all(query?).await?.iter().map(Self::read).collect() })
            }

            fn run_script<'a>(conn: &'a mut Self::Connection, script: &'a str) -> BoxFuture<'a, Result<()>> {
                Box::pin(async move { Ok(conn.execute(AssertSqlSafe(script)).await.map(drop)?) })
            }

            fn read(row: &Self::Row) -> Result<Row> {
                let read = |column: &Self::Column| match row.try_get_raw(column.ordinal())?.is_null() {
                    true => Ok(Cell::Null),
                    false => $cell(row, column),
                };
                Ok(row.columns().iter().map(read).collect::<sqlx::Result<_>>()?)
            }
        }
    };
}

#[cfg(feature = "sqlx-postgres")]
mod postgres {
    use sqlx::postgres::{PgColumn, PgRow};

    use super::*;

    database!(sqlx::Postgres, Dialect::Postgres, |query: Query, list| Ok(query.bind(list)), cell);

    fn cell(row: &PgRow, column: &PgColumn) -> sqlx::Result<Cell> {
        let bytes = row.try_get_raw(column.ordinal())?.as_bytes().map_err(sqlx::Error::Decode)?;
        Ok(Cell::from_postgres(column.type_info().oid().map_or(0, |oid| oid.0), bytes))
    }
}

#[cfg(feature = "sqlx-mysql")]
mod mysql {
    use sqlx::TypeInfo;
    use sqlx::mysql::{MySqlColumn, MySqlRow};

    use super::*;

    database!(sqlx::MySql, Dialect::Mysql, |_, _| Err(crate::driver::statement::no_lists()), cell);

    fn cell(row: &MySqlRow, column: &MySqlColumn) -> sqlx::Result<Cell> {
        let index = column.ordinal();
        match column.type_info().name() {
            name if name.ends_with("UNSIGNED") => Ok(Cell::Int(row.try_get_unchecked::<u64, _>(index)?.cast_signed())),
            name if name.ends_with("INT") || name == "BOOLEAN" => row.try_get_unchecked(index).map(Cell::Int),
            // A sum is a decimal, which travels as text.
            "DECIMAL" => {
                let digits = row.try_get_unchecked::<&str, _>(index)?;
                digits.parse().map(Cell::Int).map_err(|error| sqlx::Error::Decode(error.into()))
            }
            _ => row.try_get_unchecked(index).map(Cell::Bytes),
        }
    }
}
