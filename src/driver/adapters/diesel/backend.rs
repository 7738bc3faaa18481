//! Makes a [`Statement`] a query of diesel's and a [`Row`] its result, for each of diesel's backends. Every value
//! travels as a bound parameter.

use diesel::QueryResult;
use diesel::connection::LoadConnection;
use diesel::query_builder::{Query, QueryId};
use diesel_async::AsyncConnection;
use futures_util::future::BoxFuture;

use crate::driver::{Dialect, Row, Statement};

/// A backend of diesel's that oncebox supports. diesel's bounds hold only for a named one, so each runs the statements.
pub trait Backend: diesel::backend::Backend {
    const DIALECT: Dialect;

    fn execute<'a, C: AsyncConnection<Backend = Self>>(
        conn: &'a mut C,
        statement: Statement<'a>,
    ) -> BoxFuture<'a, QueryResult<usize>>;
    fn load<'a, C: AsyncConnection<Backend = Self>>(
        conn: &'a mut C,
        statement: Statement<'a>,
    ) -> BoxFuture<'a, QueryResult<Vec<Row>>>;
    fn execute_blocking(conn: &mut impl LoadConnection<Backend = Self>, statement: Statement<'_>)
    -> QueryResult<usize>;
    fn load_blocking(conn: &mut impl LoadConnection<Backend = Self>, statement: Statement<'_>)
    -> QueryResult<Vec<Row>>;
}

/// With no static id, diesel's cache goes by the SQL text and the types of the values.
impl QueryId for Statement<'_> {
    type QueryId = ();
    const HAS_STATIC_QUERY_ID: bool = false;
}

impl Query for Statement<'_> {
    type SqlType = diesel::sql_types::Untyped;
}

impl<C> diesel::RunQueryDsl<C> for Statement<'_> {}

/// `bind_list` binds a `Value::Ints`, and `cell` reads a value that is not NULL.
#[cfg(any(feature = "postgres", feature = "mysql"))]
macro_rules! backend {
    ($backend:ty, $dialect:expr, $bind_list:expr, $cell:expr) => {
        use diesel::deserialize::{self, QueryableByName};
        use diesel::query_builder::{AstPass, QueryFragment};
        use diesel::row::{Field, NamedRow};
        use diesel::sql_types::{BigInt, Binary, Bool, Nullable, Text};
        use futures_util::{TryFutureExt, TryStreamExt};

        use super::*;
        use crate::driver::row::Cell;
        use crate::driver::statement::{Part, Value};

        impl Backend for $backend {
            const DIALECT: Dialect = $dialect;

            fn execute<'a, C: AsyncConnection<Backend = Self>>(
                conn: &'a mut C,
                statement: Statement<'a>,
            ) -> BoxFuture<'a, QueryResult<usize>> {
                Box::pin(diesel_async::methods::ExecuteDsl::execute(statement, conn))
            }

            fn load<'a, C: AsyncConnection<Backend = Self>>(
                conn: &'a mut C,
                statement: Statement<'a>,
            ) -> BoxFuture<'a, QueryResult<Vec<Row>>> {
                let loading = diesel_async::methods::LoadQuery::<C, Row>::internal_load(statement, conn);
                Box::pin(loading.and_then(TryStreamExt::try_collect))
            }

            fn execute_blocking(
                conn: &mut impl LoadConnection<Backend = Self>,
                statement: Statement<'_>,
            ) -> QueryResult<usize> {
                diesel::RunQueryDsl::execute(statement, conn)
            }

            fn load_blocking(
                conn: &mut impl LoadConnection<Backend = Self>,
                statement: Statement<'_>,
            ) -> QueryResult<Vec<Row>> {
                diesel::RunQueryDsl::load(statement, conn)
            }
        }

        impl QueryFragment<$backend> for Statement<'_> {
            fn walk_ast<'b>(&'b self, mut out: AstPass<'_, 'b, $backend>) -> QueryResult<()> {
                if !self.is_cached($dialect) {
                    out.unsafe_to_cache_prepared();
                }
                self.walk($dialect, |part| match part {
                    Part::Sql(sql) => {
                        out.push_sql(sql);
                        Ok(())
                    }
                    Part::Value(Value::Bool(value)) => out.push_bind_param::<Bool, _>(value),
                    Part::Value(Value::Int(value)) => out.push_bind_param::<Nullable<BigInt>, _>(value),
                    Part::Value(Value::Text(value)) => out.push_bind_param::<Nullable<Text>, _>(value),
                    Part::Value(Value::Bytes(value)) => out.push_bind_param::<Nullable<Binary>, _>(value),
                    Part::Value(Value::Ints(list)) => $bind_list(&mut out, list),
                })
            }
        }

        impl QueryableByName<$backend> for Row {
            fn build<'a>(row: &impl NamedRow<'a, $backend>) -> deserialize::Result<Self> {
                let mut cells = Vec::with_capacity(row.field_count());
                for field in (0..row.field_count()).filter_map(|index| diesel::row::Row::get(row, index)) {
                    cells.push(field.value().map_or(Ok(Cell::Null), $cell)?);
                }
                Ok(cells.into_iter().collect())
            }
        }
    };
}

#[cfg(feature = "postgres")]
mod postgres {
    use diesel::pg::{Pg, PgValue};

    backend!(Pg, Dialect::Postgres, bind_list, cell);

    fn bind_list<'b>(out: &mut AstPass<'_, 'b, Pg>, list: &'b Vec<i64>) -> QueryResult<()> {
        out.push_bind_param::<diesel::sql_types::Array<BigInt>, _>(list)
    }

    fn cell(value: PgValue<'_>) -> deserialize::Result<Cell> {
        Ok(Cell::from_postgres(value.get_oid().get(), value.as_bytes()))
    }
}

#[cfg(feature = "mysql")]
mod mysql {
    use diesel::mysql::{Mysql, MysqlType, MysqlValue};

    backend!(Mysql, Dialect::Mysql, |_, _| Err(crate::driver::statement::no_lists().into()), cell);

    fn cell(value: MysqlValue<'_>) -> deserialize::Result<Cell> {
        Ok(match value.value_type() {
            MysqlType::String | MysqlType::Blob => Cell::Bytes(value.as_bytes().to_vec()),
            _ => Cell::Int(<i64 as deserialize::FromSql<BigInt, Mysql>>::from_sql(value)?),
        })
    }
}
