//! Lets a handler run an UPDATE as a cached prepared statement. diesel prepares those anew each time, which costs a round trip.

use diesel::QueryResult;
use diesel::backend::Backend;
use diesel::query_builder::{AstPass, QueryFragment, QueryId};
use diesel_async::AsyncConnectionCore;

/// diesel-async's `execute`, but the connection keeps the statement prepared.
///
/// diesel prepares an UPDATE, an upsert or a `sql_query` anew for each run, which costs a round trip
/// and a plan. Each distinct SQL text stays until the connection closes, so bind the values that vary.
///
/// ```
/// # use diesel::prelude::*;
/// # diesel::table! { orders { id -> BigInt, status -> Text } }
/// async fn accept(conn: &mut diesel_async::AsyncPgConnection, id: i64) -> QueryResult<usize> {
///     oncebox::execute_prepared(conn, diesel::update(orders::table.find(id)).set(orders::status.eq("ACCEPTED"))).await
/// }
/// ```
pub fn execute_prepared<'a, C: AsyncConnectionCore>(
    conn: &'a mut C,
    statement: impl QueryFragment<C::Backend> + 'a,
) -> impl Future<Output = QueryResult<usize>> + Send + 'a {
    conn.execute_returning_count(Prepared(statement))
}

struct Prepared<S>(S);

impl<S: QueryFragment<DB>, DB: Backend> QueryFragment<DB> for Prepared<S> {
    fn walk_ast<'b>(&'b self, out: AstPass<'_, 'b, DB>) -> QueryResult<()> {
        self.0.walk_ast(out)
    }

    fn is_safe_to_cache_prepared(&self, _: &DB) -> QueryResult<bool> {
        Ok(true)
    }
}

/// With no static id, diesel's cache goes by the SQL text and the types of the values.
impl<S> QueryId for Prepared<S> {
    type QueryId = ();
    const HAS_STATIC_QUERY_ID: bool = false;
}
