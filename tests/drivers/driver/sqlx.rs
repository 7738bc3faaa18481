//! sqlx's connections, pooled connections and transactions.

use sqlx::pool::PoolConnection;
use sqlx::{AssertSqlSafe, Connection, Executor, MySql, MySqlConnection, PgConnection, Postgres, Transaction};

use oncebox::{BoxError, Entry, Inbox, Outbox, Outcome, Registry};

use super::{Calls, Conn, Handled, Work, wait};

macro_rules! conns {
    ($($conn:ty),*) => {$(
        async_calls!($conn);

        impl Conn for $conn {
            fn run(&mut self, sql: &str) -> oncebox::Result<()> {
                Ok(wait(self.execute(AssertSqlSafe(sql))).map(drop)?)
            }

            fn transaction(&mut self, work: Work<'_>) -> Handled {
                let mut transaction = wait(self.begin())?;
                work(&mut transaction)?;
                Ok(wait(transaction.commit())?)
            }
        }
    )*};
}

conns!(PgConnection, PoolConnection<Postgres>, Transaction<'_, Postgres>);
conns!(MySqlConnection, PoolConnection<MySql>, Transaction<'_, MySql>);

pub fn connect<C: Connection>(url: &str) -> C {
    wait(C::connect(url)).unwrap()
}

pub fn from_pool<DB: sqlx::Database>(url: &str) -> PoolConnection<DB> {
    wait(async { sqlx::Pool::connect(url).await?.acquire().await }).unwrap()
}
