//! What `migrate`, `enqueue` and `Inbox::handle` store, whatever the database and the driver.

use std::sync::mpsc;
use std::thread;

use oncebox::{Entry, ErrorKind, Inbox, Outbox, Outcome, Registry, Settings};

use super::Using;
use super::database::{self, Sandbox};
use crate::driver::{Driver, Handled, wait};
use crate::support::until;

type Conn = <Using as Driver>::Conn;

struct Store {
    name: String,
    sandbox: Sandbox,
}

impl Store {
    fn empty() -> Self {
        let name = format!("test{:016x}", fastrand::u64(..));
        Self { sandbox: wait(Sandbox::create(&name)), name }
    }

    fn new() -> Self {
        let store = Self::empty();
        Using::migrate(&mut store.connect()).unwrap();
        store.rows(&format!("CREATE TABLE effect (seq {}, what text NOT NULL)", database::SERIAL_KEY));
        store
    }

    fn connect(&self) -> Conn {
        Using::connect(self.sandbox.url.as_str())
    }

    fn rows(&self, sql: &str) -> Vec<String> {
        wait(self.sandbox.rows(sql))
    }

    fn effects(&self) -> Vec<String> {
        self.rows("SELECT what FROM effect ORDER BY seq")
    }

    fn until_a_lock_is_awaited(&self) {
        wait(until(async || self.sandbox.lock_waiters().await, |&waiters| waiters == 1));
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        wait(Sandbox::remove(&self.name));
    }
}

fn write(conn: &mut Conn, effect: &str) -> Handled {
    Ok(Using::run(conn, &format!("INSERT INTO effect (what) VALUES ('{effect}')"))?)
}

fn billing() -> Inbox {
    Inbox::new("billing", "orders")
}

fn deliver(conn: &mut Conn, inbox: &Inbox, id: &[u8], effect: &str) -> Outcome<()> {
    Using::handle(conn, inbox, id, |conn| write(conn, effect)).unwrap()
}

#[track_caller]
fn refusal(conn: &mut Conn, id: &[u8], handler: impl FnOnce(&mut Conn) -> Handled + Send) -> String {
    Using::handle(conn, &billing(), id, handler).unwrap_err().to_string()
}

#[test]
fn instances_that_migrate_together_apply_each_migration_once() {
    let store = Store::empty();
    let migrate = || Using::migrate(&mut store.connect()).unwrap();
    let mut applied =
        thread::scope(|scope| [(); 4].map(|()| scope.spawn(migrate)).map(|thread| thread.join().unwrap()));
    applied.sort_unstable();
    assert_eq!(applied, [0, 0, 0, 2]);
    assert_eq!(store.rows("SELECT count(*) FROM oncebox_lane"), ["64"]);
}

#[test]
fn missing_tables_are_named_with_the_remedy() {
    let store = Store::empty();
    let (conn, outbox) = (&mut store.connect(), Outbox::json("orders").unwrap());
    assert_eq!(Using::enqueue(conn, &outbox, "k", &0).unwrap_err().kind(), ErrorKind::NotMigrated);
    assert!(refusal(conn, b"1", |_| Ok(())).contains("oncebox migrate"));
}

#[test]
fn an_event_stands_or_falls_with_its_transaction() {
    let store = Store::new();
    let (conn, outbox) = (&mut store.connect(), Outbox::json("orders").unwrap());
    for (key, commits) in [("rolled back", false), ("committed", true)] {
        let ended = Using::transaction(conn, |conn| {
            write(conn, key)?;
            Using::enqueue(conn, &outbox, key, &7)?;
            assert_eq!(store.rows("SELECT count(*) FROM oncebox_outbox"), ["0"]);
            if commits { Ok(()) } else { Err("no stock".into()) }
        });
        assert_eq!(ended.is_ok(), commits);
    }
    assert_eq!(wait(store.sandbox.bytes("SELECT message_key FROM oncebox_outbox")), [b"committed"]);
    assert_eq!(store.effects(), ["committed"]);
}

#[test]
fn many_events_are_stored_in_order_and_byte_for_byte() {
    let store = Store::new();
    let (conn, outbox) = (&mut store.connect(), Outbox::raw("orders").unwrap());
    let mut payloads: Vec<_> = (0..1200_u32).map(|number| number.to_be_bytes().to_vec()).collect();
    payloads.extend([vec![], vec![0xff; 1_000_000], vec![0; 1_000_000], vec![b'\''; 1_000_000]]);
    let entries = payloads.iter().map(|payload| Entry::new(payload).header("n", "\u{1f4e6}")).collect();
    let ids = Using::enqueue_all(conn, &outbox, entries).unwrap();
    assert_eq!(store.rows("SELECT message_id FROM oncebox_outbox ORDER BY id"), ids);
    assert!(wait(store.sandbox.bytes("SELECT payload FROM oncebox_outbox ORDER BY id")) == payloads);
    assert_eq!(store.rows("SELECT headers FROM oncebox_outbox LIMIT 1"), ["[[\"n\", \"\u{1f4e6}\"]]"]);
}

#[test]
fn an_avro_event_carries_the_id_that_the_registry_gave() {
    let store = Store::new();
    let (conn, registry) = (&mut store.connect(), Registry::new(&Settings::from_env().unwrap()).unwrap());
    let outbox = Using::avro(conn, &store.name, r#""string""#, &registry).unwrap();
    Using::enqueue(conn, &outbox, "k", &"hi".to_owned()).unwrap();
    let id: u32 = store.rows("SELECT schema_id FROM oncebox_schema")[0].parse().unwrap();
    let expected = [&[0][..], &id.to_be_bytes(), b"\x04hi"].concat();
    assert_eq!(wait(store.sandbox.bytes("SELECT payload FROM oncebox_outbox")), [expected]);
}

#[test]
fn a_second_delivery_is_a_duplicate_but_not_for_another_consumer_or_topic() {
    let store = Store::new();
    let conn = &mut store.connect();
    assert_eq!(deliver(conn, &billing(), b"1", "first"), Outcome::Processed(()));
    assert_eq!(deliver(conn, &billing(), b"1", "second"), Outcome::Duplicate);
    deliver(conn, &Inbox::new("shipping", "orders"), b"1", "other consumer");
    deliver(conn, &Inbox::new("billing", "refunds"), b"1", "other topic");
    assert_eq!(store.effects(), ["first", "other consumer", "other topic"]);
}

#[test]
fn ids_are_compared_as_bytes() {
    let store = Store::new();
    let conn = &mut store.connect();
    let ids: [&[u8]; 8] = [b"ab", b"AB", b"ab ", "\u{e1}b".as_bytes(), b"ab\0", b"\xff", b"\xfe", &[b'x'; 5000]];
    for expected in [Outcome::Processed(()), Outcome::Duplicate] {
        for id in ids {
            assert_eq!(deliver(conn, &billing(), id, "effect"), expected, "{}", id.escape_ascii());
        }
    }
}

#[test]
fn a_failed_handler_leaves_neither_its_effect_nor_the_id() {
    let store = Store::new();
    let conn = &mut store.connect();
    assert_eq!(refusal(conn, b"1", |conn| write(conn, "half").and(Err("no stock".into()))), "no stock");
    deliver(conn, &billing(), b"1", "whole");
    assert_eq!(store.effects(), ["whole"]);
}

#[test]
fn a_rival_waits_for_the_first_deliverys_verdict() {
    let store = Store::new();
    let (first, second) = (&mut store.connect(), &mut store.connect());
    for (id, first_commits) in [(b"1", true), (b"2", false)] {
        let (started, has_started) = mpsc::channel();
        let slow = |conn: &mut Conn| {
            write(conn, "first")?;
            started.send(())?;
            store.until_a_lock_is_awaited();
            if first_commits { Ok(()) } else { Err("failed".into()) }
        };
        let rival = thread::scope(|scope| {
            scope.spawn(|| Using::handle(first, &billing(), id, slow));
            has_started.recv().unwrap();
            deliver(second, &billing(), id, "second")
        });
        assert_eq!(rival == Outcome::Duplicate, first_commits);
    }
    assert_eq!(store.effects(), ["first", "second"]);
}

#[test]
fn a_handler_that_ends_or_loses_its_transaction_is_not_reported_as_processed() {
    let store = Store::new();
    let conn = &mut store.connect();
    for statement in ["ROLLBACK", database::LOSE_TRANSACTION] {
        let refusal = refusal(conn, b"1", |conn| write(conn, "lost").map(|()| drop(Using::run(conn, statement))));
        assert!(refusal.contains("the handler returned Ok, but"), "{refusal}");
    }
    assert_eq!(deliver(conn, &billing(), b"1", "kept"), Outcome::Processed(()));
    assert_eq!(store.effects(), ["kept"]);
}

#[test]
fn a_handler_that_hides_a_deadlock_commits_nothing() {
    let store = Store::new();
    let (conn, other) = (&mut store.connect(), &mut store.connect());
    let lock = |conn: &mut Conn, row| Using::run(conn, &format!("UPDATE effect SET what = what WHERE seq = {row}"));
    ["a", "b"].into_iter().for_each(|effect| write(conn, effect).unwrap());
    Using::run(other, "BEGIN").unwrap();
    // MySQL sacrifices the transaction that wrote less, and PostgreSQL the one that looks first.
    (0..20).for_each(|_| write(other, "ballast").unwrap());
    Using::run(other, database::PATIENT_IN_DEADLOCKS).unwrap();
    lock(other, 2).unwrap();
    let refusal = thread::scope(|scope| {
        refusal(conn, b"1", |conn| {
            lock(conn, 1)?;
            scope.spawn(|| lock(other, 1).and_then(|()| Using::run(other, "ROLLBACK")).unwrap());
            store.until_a_lock_is_awaited();
            let deadlock = lock(conn, 2).unwrap_err();
            assert!(deadlock.to_string().to_lowercase().contains("deadlock"));
            // diesel has no kind of its own for it, and it must not pass for an outage.
            assert_eq!(oncebox::Error::from(deadlock).kind(), ErrorKind::Database);
            write(conn, "after the deadlock").or(Ok(()))
        })
    });
    assert!(refusal.contains("the handler returned Ok, but"), "{refusal}");
    assert_eq!((store.effects().len(), store.rows("SELECT state FROM oncebox_inbox").len()), (2, 0));
}

#[test]
fn a_handler_can_nest_a_transaction_and_enqueue() {
    let store = Store::new();
    let outbox = Outbox::json("receipts").unwrap();
    let handled = Using::handle(&mut store.connect(), &billing(), b"1", |conn| {
        Using::transaction(conn, |conn| write(conn, "undone").and(Err("no".into()))).unwrap_err();
        Using::transaction(conn, |conn| write(conn, "inner"))?;
        Ok(Using::enqueue(conn, &outbox, "k", &1).map(drop)?)
    });
    assert_eq!((handled.unwrap(), store.effects()), (Outcome::Processed(()), vec!["inner".to_owned()]));
    assert_eq!(store.rows("SELECT topic FROM oncebox_outbox"), ["receipts"]);
}

#[test]
fn the_connection_autocommits_again_after_every_outcome() {
    let store = Store::new();
    let conn = &mut store.connect();
    for (turn, (id, handled)) in [(b"1", Ok(())), (b"1", Ok(())), (b"2", Err("no".into()))].into_iter().enumerate() {
        Using::handle(conn, &billing(), id, |_| handled).ok();
        write(conn, "by itself").unwrap();
        assert_eq!(store.effects().len(), turn + 1);
    }
}

#[test]
fn a_connection_that_is_in_a_transaction_or_an_empty_id_is_refused() {
    let store = Store::new();
    let conn = &mut store.connect();
    let nested = Using::transaction(conn, |conn| Using::handle(conn, &billing(), b"1", |_| Ok(())).map(drop));
    assert!(nested.unwrap_err().to_string().contains("opens its own transaction"));
    assert!(refusal(conn, b"", |_| Ok(())).contains("the message id is empty"));
}

#[test]
fn a_transaction_from_a_raw_begin_is_never_committed_for_its_owner() {
    let store = Store::new();
    let (conn, outbox) = (&mut store.connect(), Outbox::json("orders").unwrap());
    Using::run(conn, "BEGIN").unwrap();
    write(conn, "pending").unwrap();
    Using::enqueue_all(conn, &outbox, (0..1200).map(|_| Entry::new(&0)).collect()).unwrap();
    assert!(refusal(conn, b"1", |_| Ok(())).contains("opens its own transaction"));
    Using::run(conn, "ROLLBACK").unwrap();
    assert_eq!((store.rows("SELECT count(*) FROM oncebox_outbox"), store.effects().len()), (vec!["0".into()], 0));
}

#[test]
fn a_latin1_database_takes_any_id() {
    let mut store = Store::empty();
    wait(store.sandbox.use_encoding(&store.name, "LATIN1"));
    let conn = &mut store.connect();
    Using::migrate(conn).unwrap();
    let outcomes = ["注", "文", "注"].map(|id| Using::handle(conn, &billing(), id.as_bytes(), |_| Ok(())).unwrap());
    assert_eq!(outcomes, [Outcome::Processed(()), Outcome::Processed(()), Outcome::Duplicate]);
}

#[test]
fn a_users_test_transaction_sees_duplicates_and_keeps_nothing() {
    let store = Store::new();
    let conn = &mut store.connect();
    Using::begin_test_transaction(conn);
    let outcomes = ["first", "second"].map(|effect| deliver(conn, &billing(), b"1", effect));
    assert_eq!((outcomes, store.effects().len()), ([Outcome::Processed(()), Outcome::Duplicate], 0));
}

#[test]
fn a_lost_connection_is_a_temporary_error() {
    let store = Store::new();
    let conn = &mut store.connect();
    Using::run(conn, database::KILL_OWN_CONNECTION).ok();
    let error = Using::enqueue(conn, &Outbox::json("orders").unwrap(), "k", &0).unwrap_err();
    assert!(error.is_temporary(), "{error:?}");
}
