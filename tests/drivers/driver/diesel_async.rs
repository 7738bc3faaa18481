//! diesel-async's connections, alone and from deadpool.

use diesel_async::pooled_connection::AsyncDieselConnectionManager;
use diesel_async::pooled_connection::deadpool::{Object, Pool};
use diesel_async::{AsyncConnection, AsyncMysqlConnection, AsyncPgConnection, SimpleAsyncConnection};

use oncebox::{BoxError, Entry, Inbox, Outbox, Outcome, Registry};

use super::{Calls, Conn, Handled, TestTransaction, Work, wait};

macro_rules! conns {
    ($($conn:ty),*) => {$(
        async_calls!($conn);

        impl TestTransaction for $conn {
            fn begin_for_test(&mut self) {
                wait(self.begin_test_transaction()).unwrap();
            }
        }

        impl Conn for $conn {
            fn run(&mut self, sql: &str) -> oncebox::Result<()> {
                Ok(wait(self.batch_execute(sql))?)
            }

            fn transaction(&mut self, work: Work<'_>) -> Handled {
                wait(AsyncConnection::transaction(self, async |conn| work(conn)))
            }
        }
    )*};
}

conns!(AsyncPgConnection, AsyncMysqlConnection, Object<AsyncPgConnection>, Object<AsyncMysqlConnection>);

pub fn connect<C: AsyncConnection>(url: &str) -> C {
    wait(C::establish(url)).unwrap()
}

pub fn from_deadpool<C: AsyncConnection + 'static>(url: &str) -> Object<C>
where
    AsyncDieselConnectionManager<C>: deadpool::managed::Manager<Error: std::fmt::Debug>,
{
    wait(Pool::builder(AsyncDieselConnectionManager::new(url)).build().unwrap().get()).unwrap()
}
