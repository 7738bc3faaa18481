//! tokio-postgres's client and transactions.

use tokio_postgres::{Client, NoTls, Transaction};

use oncebox::{BoxError, Entry, Inbox, Outbox, Outcome, Registry};

use super::{Calls, Conn, Handled, RUNTIME, Work, wait};

macro_rules! conns {
    ($($conn:ty),*) => {$(
        async_calls!($conn);

        impl Conn for $conn {
            fn run(&mut self, sql: &str) -> oncebox::Result<()> {
                Ok(wait(self.batch_execute(sql))?)
            }

            fn transaction(&mut self, work: Work<'_>) -> Handled {
                let mut transaction = wait(<$conn>::transaction(self))?;
                work(&mut transaction)?;
                Ok(wait(transaction.commit())?)
            }
        }
    )*};
}

conns!(Client, Transaction<'_>);

pub fn connect(url: &str) -> Client {
    let (client, connection) = wait(tokio_postgres::connect(url, NoTls)).unwrap();
    RUNTIME.spawn(connection);
    client
}
