//! One blocking face for every driver.

use std::marker::PhantomData;
use std::sync::LazyLock;

use diesel::QueryResult;
use diesel::r2d2::{ConnectionManager, Pool, PooledConnection, R2D2Connection};
use diesel_async::AsyncConnection;
use oncebox::{BlockingConnection, BoxError, Connection, Entry, Inbox, Outbox, Outcome, Registry};
use tokio::runtime::Runtime;

pub type Handled = Result<(), BoxError>;

/// Runs a future to its end, even from inside another.
pub fn wait<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    tokio::task::block_in_place(|| RUNTIME.block_on(work))
}

pub trait Driver {
    type Conn: Send;

    fn connect(url: &str) -> Self::Conn;
    fn run(conn: &mut Self::Conn, sql: &str) -> QueryResult<()>;
    fn transaction(conn: &mut Self::Conn, work: impl FnOnce(&mut Self::Conn) -> Handled + Send) -> Handled;
    fn begin_test_transaction(conn: &mut Self::Conn);
    fn migrate(conn: &mut Self::Conn) -> oncebox::Result<usize>;
    fn avro(conn: &mut Self::Conn, topic: &str, schema: &str, registry: &Registry) -> oncebox::Result<Outbox<String>>;
    fn enqueue<T>(conn: &mut Self::Conn, outbox: &Outbox<T>, key: &str, event: &T) -> oncebox::Result<String>;
    fn enqueue_all<T>(
        conn: &mut Self::Conn,
        outbox: &Outbox<T>,
        entries: Vec<Entry<'_, T>>,
    ) -> oncebox::Result<Vec<String>>;
    fn handle(
        conn: &mut Self::Conn,
        inbox: &Inbox,
        id: &[u8],
        handler: impl FnOnce(&mut Self::Conn) -> Handled + Send,
    ) -> Result<Outcome<()>, BoxError>;
}

pub struct Async<C>(PhantomData<C>);

impl<C: AsyncConnection + Connection + 'static> Driver for Async<C> {
    type Conn = C;

    fn connect(url: &str) -> C {
        wait(C::establish(url)).unwrap()
    }

    fn run(conn: &mut C, sql: &str) -> QueryResult<()> {
        wait(conn.batch_execute(sql))
    }

    fn transaction(conn: &mut C, work: impl FnOnce(&mut C) -> Handled + Send) -> Handled {
        wait(conn.transaction(async |conn| work(conn)))
    }

    fn begin_test_transaction(conn: &mut C) {
        wait(conn.begin_test_transaction()).unwrap();
    }

    fn migrate(conn: &mut C) -> oncebox::Result<usize> {
        wait(oncebox::migrate(conn))
    }

    fn avro(conn: &mut C, topic: &str, schema: &str, registry: &Registry) -> oncebox::Result<Outbox<String>> {
        wait(Outbox::avro(topic, schema, registry, conn))
    }

    fn enqueue<T>(conn: &mut C, outbox: &Outbox<T>, key: &str, event: &T) -> oncebox::Result<String> {
        wait(outbox.enqueue(conn, key, event))
    }

    fn enqueue_all<T>(conn: &mut C, outbox: &Outbox<T>, entries: Vec<Entry<'_, T>>) -> oncebox::Result<Vec<String>> {
        wait(outbox.enqueue_all(conn, entries))
    }

    fn handle(
        conn: &mut C,
        inbox: &Inbox,
        id: &[u8],
        handler: impl FnOnce(&mut C) -> Handled + Send,
    ) -> Result<Outcome<()>, BoxError> {
        wait(inbox.handle(conn, id, async |conn| handler(conn)))
    }
}

/// How a plain diesel connection is come by.
pub trait Open {
    type Opened: BlockingConnection;

    fn open(url: &str) -> Self::Opened;
}

pub struct Plain<C>(PhantomData<C>);

impl<C: BlockingConnection> Open for Plain<C> {
    type Opened = C;

    fn open(url: &str) -> C {
        C::establish(url).unwrap()
    }
}

pub struct Pooled<C>(PhantomData<C>);

impl<C: BlockingConnection + R2D2Connection + 'static> Open for Pooled<C> {
    type Opened = PooledConnection<ConnectionManager<C>>;

    fn open(url: &str) -> Self::Opened {
        Pool::builder().max_size(1).build(ConnectionManager::new(url)).unwrap().get().unwrap()
    }
}

impl<O: Open> Driver for O {
    type Conn = O::Opened;

    fn connect(url: &str) -> Self::Conn {
        O::open(url)
    }

    fn run(conn: &mut Self::Conn, sql: &str) -> QueryResult<()> {
        diesel::connection::SimpleConnection::batch_execute(conn, sql)
    }

    fn transaction(conn: &mut Self::Conn, work: impl FnOnce(&mut Self::Conn) -> Handled + Send) -> Handled {
        diesel::Connection::transaction(conn, work)
    }

    fn begin_test_transaction(conn: &mut Self::Conn) {
        diesel::Connection::begin_test_transaction(conn).unwrap();
    }

    fn migrate(conn: &mut Self::Conn) -> oncebox::Result<usize> {
        oncebox::migrate_blocking(conn)
    }

    fn avro(conn: &mut Self::Conn, topic: &str, schema: &str, registry: &Registry) -> oncebox::Result<Outbox<String>> {
        Outbox::avro_blocking(topic, schema, registry, conn)
    }

    fn enqueue<T>(conn: &mut Self::Conn, outbox: &Outbox<T>, key: &str, event: &T) -> oncebox::Result<String> {
        outbox.enqueue_blocking(conn, key, event)
    }

    fn enqueue_all<T>(
        conn: &mut Self::Conn,
        outbox: &Outbox<T>,
        entries: Vec<Entry<'_, T>>,
    ) -> oncebox::Result<Vec<String>> {
        outbox.enqueue_all_blocking(conn, entries)
    }

    fn handle(
        conn: &mut Self::Conn,
        inbox: &Inbox,
        id: &[u8],
        handler: impl FnOnce(&mut Self::Conn) -> Handled + Send,
    ) -> Result<Outcome<()>, BoxError> {
        inbox.handle_blocking(conn, id, handler)
    }
}
