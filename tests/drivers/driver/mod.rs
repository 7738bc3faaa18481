//! One blocking face for the connections and the transactions of every driver, so that each test is written once.

use std::sync::LazyLock;

use oncebox::{BoxError, Entry, Inbox, Outbox, Outcome, Registry};
use tokio::runtime::Runtime;

pub type Handled = Result<(), BoxError>;
pub type Work<'w> = Box<dyn FnOnce(&mut dyn Conn) -> Handled + Send + 'w>;

/// Runs a future to its end, even from inside another.
pub fn wait<T>(work: impl Future<Output = T>) -> T {
    tokio::task::block_in_place(|| RUNTIME.block_on(work))
}

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// What the driver does by itself.
pub trait Conn: Calls + Send {
    fn run(&mut self, sql: &str) -> oncebox::Result<()>;
    fn transaction(&mut self, work: Work<'_>) -> Handled;
}

/// Only diesel has this.
pub trait TestTransaction {
    fn begin_for_test(&mut self);
}

/// What oncebox does on it.
pub trait Calls {
    fn migrate(&mut self) -> oncebox::Result<usize>;
    fn enqueue_avro(&mut self, topic: &str, schema: &str, registry: &Registry, event: &str) -> oncebox::Result<String>;
    fn enqueue(&mut self, outbox: &Outbox<Vec<u8>>, key: &str) -> oncebox::Result<String>;
    fn enqueue_all(&mut self, outbox: &Outbox<Vec<u8>>, all: Vec<Entry<'_, Vec<u8>>>) -> oncebox::Result<Vec<String>>;
    fn cancel(&mut self, outbox: &Outbox<Vec<u8>>, id: &str) -> oncebox::Result<bool>;
    fn replace(&mut self, outbox: &Outbox<Vec<u8>>, entry: Entry<'_, Vec<u8>>) -> oncebox::Result<bool>;
    fn handle(&mut self, inbox: &Inbox, id: &[u8], handler: Work<'_>) -> Result<Outcome<()>, BoxError>;
}

/// Implements [`Calls`] with the async API, which is the same for every driver.
macro_rules! async_calls {
    ($($conn:ty),*) => {$(
        impl Calls for $conn {
            fn migrate(&mut self) -> oncebox::Result<usize> {
                wait(oncebox::migrate(self))
            }

            fn enqueue_avro(
                &mut self,
                topic: &str,
                schema: &str,
                registry: &Registry,
                event: &str,
            ) -> oncebox::Result<String> {
                let outbox = wait(Outbox::avro(topic, schema, registry, self))?;
                wait(outbox.enqueue(self, "k", &event))
            }

            fn enqueue(&mut self, outbox: &Outbox<Vec<u8>>, key: &str) -> oncebox::Result<String> {
                wait(outbox.enqueue(self, key, &vec![7]))
            }

            fn enqueue_all(
                &mut self,
                outbox: &Outbox<Vec<u8>>,
                all: Vec<Entry<'_, Vec<u8>>>,
            ) -> oncebox::Result<Vec<String>> {
                wait(outbox.enqueue_all(self, all))
            }

            fn cancel(&mut self, outbox: &Outbox<Vec<u8>>, id: &str) -> oncebox::Result<bool> {
                wait(outbox.cancel(self, id))
            }

            fn replace(&mut self, outbox: &Outbox<Vec<u8>>, entry: Entry<'_, Vec<u8>>) -> oncebox::Result<bool> {
                wait(outbox.replace(self, entry))
            }

            fn handle(&mut self, inbox: &Inbox, id: &[u8], handler: Work<'_>) -> Result<Outcome<()>, BoxError> {
                wait(inbox.handle(self, id, async |conn| handler(conn)))
            }
        }
    )*};
}

// After the macro, which they use.
pub mod diesel_async;
pub mod plain_diesel;
pub mod sea_orm;
pub mod sqlx;
pub mod tokio_postgres;
