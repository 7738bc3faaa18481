//! Plain diesel's connections, alone and from r2d2.

use diesel::connection::SimpleConnection;
use diesel::r2d2::{ConnectionManager, Pool, PooledConnection, R2D2Connection};
use diesel::{Connection, MysqlConnection, PgConnection};

use oncebox::{BoxError, Entry, Inbox, Outbox, Outcome, Registry};

use super::{Calls, Conn, Handled, TestTransaction, Work};

pub type Pooled<C> = PooledConnection<ConnectionManager<C>>;

macro_rules! conns {
    ($($conn:ty),*) => {$(
        impl Conn for $conn {
            fn run(&mut self, sql: &str) -> oncebox::Result<()> {
                Ok(self.batch_execute(sql)?)
            }

            fn transaction(&mut self, work: Work<'_>) -> Handled {
                Connection::transaction(self, |conn| work(conn))
            }
        }

        impl TestTransaction for $conn {
            fn begin_for_test(&mut self) {
                self.begin_test_transaction().unwrap();
            }
        }

        impl Calls for $conn {
            fn migrate(&mut self) -> oncebox::Result<usize> {
                oncebox::migrate_blocking(self)
            }

            fn enqueue_avro(
                &mut self,
                topic: &str,
                schema: &str,
                registry: &Registry,
                event: &str,
            ) -> oncebox::Result<String> {
                Outbox::avro_blocking(topic, schema, registry, self)?.enqueue_blocking(self, "k", &event)
            }

            fn enqueue(&mut self, outbox: &Outbox<Vec<u8>>, key: &str) -> oncebox::Result<String> {
                outbox.enqueue_blocking(self, key, &vec![7])
            }

            fn enqueue_all(
                &mut self,
                outbox: &Outbox<Vec<u8>>,
                all: Vec<Entry<'_, Vec<u8>>>,
            ) -> oncebox::Result<Vec<String>> {
                outbox.enqueue_all_blocking(self, all)
            }

            fn cancel(&mut self, outbox: &Outbox<Vec<u8>>, id: &str) -> oncebox::Result<bool> {
                outbox.cancel_blocking(self, id)
            }

            fn replace(&mut self, outbox: &Outbox<Vec<u8>>, entry: Entry<'_, Vec<u8>>) -> oncebox::Result<bool> {
                outbox.replace_blocking(self, entry)
            }

            fn handle(&mut self, inbox: &Inbox, id: &[u8], handler: Work<'_>) -> Result<Outcome<()>, BoxError> {
                inbox.handle_blocking(self, id, |conn| handler(conn))
            }
        }
    )*};
}

conns!(PgConnection, MysqlConnection, Pooled<PgConnection>, Pooled<MysqlConnection>);

pub fn connect<C: Connection>(url: &str) -> C {
    C::establish(url).unwrap()
}

pub fn from_r2d2<C: R2D2Connection + 'static>(url: &str) -> Pooled<C> {
    Pool::builder().max_size(1).build(ConnectionManager::new(url)).unwrap().get().unwrap()
}
