//! SeaORM's pool and transactions.

use sea_orm::{ConnectOptions, ConnectionTrait, Database, DatabaseConnection, DatabaseTransaction, TransactionTrait};

use oncebox::{BoxError, Entry, Inbox, Outbox, Outcome, Registry};

use super::{Calls, Conn, Handled, Work, wait};

macro_rules! conns {
    ($($conn:ty),*) => {$(
        async_calls!($conn);

        impl Conn for $conn {
            fn run(&mut self, sql: &str) -> oncebox::Result<()> {
                Ok(wait(self.execute_unprepared(sql)).map(drop)?)
            }

            fn transaction(&mut self, work: Work<'_>) -> Handled {
                let mut transaction = wait(self.begin())?;
                work(&mut transaction)?;
                Ok(wait(transaction.commit())?)
            }
        }
    )*};
}

conns!(DatabaseConnection, DatabaseTransaction);

/// With one connection in the pool, what a call leaves behind on it shows in the next.
pub fn connect(url: &str) -> DatabaseConnection {
    wait(Database::connect(ConnectOptions::new(url).max_connections(1).to_owned())).unwrap()
}
