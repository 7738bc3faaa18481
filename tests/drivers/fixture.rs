//! A test's own tables, and the calls that most tests make.

use oncebox::{BoxError, Inbox, Outcome};

use super::database::{self, Sandbox};
use super::{CONNECT, Connection};
use crate::driver::{Calls, Conn, Handled, RUNTIME, wait};
use crate::support::until;

pub struct Store {
    pub name: String,
    pub sandbox: Sandbox,
}

impl Store {
    pub fn empty() -> Self {
        let name = format!("test{:016x}", fastrand::u64(..));
        Self { sandbox: wait(Sandbox::create(&name)), name }
    }

    pub fn new() -> Self {
        let store = Self::empty();
        store.connect().migrate().unwrap();
        store.rows(&format!("CREATE TABLE effect (seq {}, what text NOT NULL)", database::SERIAL_KEY));
        store
    }

    pub fn connect(&self) -> Connection {
        // sqlx gives a connection back to its pool in a task, so a thread that drops one needs the runtime.
        std::mem::forget(RUNTIME.enter());
        CONNECT(self.sandbox.url.as_str())
    }

    pub fn rows(&self, sql: &str) -> Vec<String> {
        wait(self.sandbox.rows(sql))
    }

    pub fn effects(&self) -> Vec<String> {
        self.rows("SELECT what FROM effect ORDER BY seq")
    }

    pub fn until_a_lock_is_awaited(&self) {
        wait(until(async || self.sandbox.lock_waiters().await, |&waiters| waiters == 1));
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        wait(Sandbox::remove(&self.name));
    }
}

pub fn write(conn: &mut dyn Conn, effect: &str) -> Handled {
    Ok(conn.run(&crate::insert(effect))?)
}

pub fn billing() -> Inbox {
    Inbox::new("billing", "orders")
}

pub fn deliver(conn: &mut dyn Conn, inbox: &Inbox, id: &[u8], effect: &str) -> Outcome<()> {
    handle(conn, inbox, id, |conn| write(conn, effect)).unwrap()
}

#[track_caller]
pub fn refusal(conn: &mut dyn Conn, id: &[u8], handler: impl FnOnce(&mut dyn Conn) -> Handled + Send) -> String {
    handle(conn, &billing(), id, handler).unwrap_err().to_string()
}

pub fn transaction(conn: &mut dyn Conn, work: impl FnOnce(&mut dyn Conn) -> Handled + Send) -> Handled {
    conn.transaction(Box::new(work))
}

pub fn handle(
    conn: &mut dyn Conn,
    inbox: &Inbox,
    id: &[u8],
    handler: impl FnOnce(&mut dyn Conn) -> Handled + Send,
) -> Result<Outcome<()>, BoxError> {
    conn.handle(inbox, id, Box::new(handler))
}
