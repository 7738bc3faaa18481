//! What `migrate`, `enqueue` and `Inbox::handle` store, whatever the database and the driver.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, SystemTime};

use oncebox::{Entry, ErrorKind, Inbox, Outbox, Outcome, Registry, Settings};

use super::fixture::*;
use super::{NAME, database};
use crate::driver::{Calls, Conn, wait};

#[test]
fn instances_that_migrate_together_apply_each_migration_once() {
    let store = Store::empty();
    let migrate = || store.connect().migrate().unwrap();
    let mut applied =
        thread::scope(|scope| [(); 4].map(|()| scope.spawn(migrate)).map(|thread| thread.join().unwrap()));
    applied.sort_unstable();
    assert_eq!(applied, [0, 0, 0, 2]);
    assert_eq!(store.rows("SELECT count(*) FROM oncebox_lane"), ["64"]);
}

#[test]
fn missing_tables_are_named_with_the_remedy() {
    let store = Store::empty();
    let (conn, outbox) = (&mut store.connect(), Outbox::raw("orders").unwrap());
    assert_eq!(conn.enqueue(&outbox, "k").unwrap_err().kind(), ErrorKind::NotMigrated);
    assert!(refusal(conn, b"1", |_| Ok(())).contains("oncebox migrate"));
}

#[test]
fn an_event_stands_or_falls_with_its_transaction() {
    let store = Store::new();
    let (conn, outbox) = (&mut store.connect(), Outbox::raw("orders").unwrap());
    for (key, commits) in [("rolled back", false), ("committed", true)] {
        let ended = transaction(conn, |conn| {
            write(conn, key)?;
            conn.enqueue(&outbox, key)?;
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
    let ids = conn.enqueue_all(&outbox, entries).unwrap();
    assert_eq!(store.rows("SELECT message_id FROM oncebox_outbox ORDER BY id"), ids);
    assert!(wait(store.sandbox.bytes("SELECT payload FROM oncebox_outbox ORDER BY id")) == payloads);
    assert_eq!(store.rows("SELECT headers FROM oncebox_outbox LIMIT 1"), ["[[\"n\", \"\u{1f4e6}\"]]"]);
}

#[test]
fn a_scheduled_event_is_replaced_or_cancelled_with_its_transaction_and_the_caller_learns_whether_one_waited() {
    let store = Store::new();
    let (conn, outbox, payload) = (&mut store.connect(), Outbox::raw("orders").unwrap(), vec![7]);
    let in_2096 = SystemTime::UNIX_EPOCH + Duration::from_secs(4_000_000_000);
    let entry = |id: &str| Entry::new(&payload).id(id);
    let soon = |id| entry(id).delay(Duration::from_secs(60));
    conn.enqueue_all(&outbox, vec![soon("a"), entry("now"), soon("b"), soon("a").due_at(in_2096)]).unwrap();
    let waiting = || store.rows("SELECT message_id FROM oncebox_scheduled ORDER BY due_at, id");
    assert_eq!(waiting(), ["a", "b"]);
    for commits in [false, true] {
        let ended = transaction(conn, |conn| {
            assert!(conn.replace(&outbox, entry("a").due_at(in_2096))? && conn.cancel(&outbox, "b")?);
            assert!(!conn.replace(&outbox, soon("b"))? && !conn.cancel(&outbox, "now")?);
            if commits { Ok(()) } else { Err("no stock".into()) }
        });
        assert_eq!((ended.is_ok(), waiting().len()), (commits, if commits { 1 } else { 2 }));
    }
    assert_eq!(store.rows("SELECT message_id FROM oncebox_scheduled WHERE due_at > '2096-10-01'"), ["a"]);
    assert_eq!(store.rows("SELECT message_id FROM oncebox_outbox"), ["now"]);
}

#[test]
fn an_avro_event_carries_the_id_that_the_registry_gave() {
    let store = Store::new();
    let (conn, registry) = (&mut store.connect(), Registry::new(&Settings::from_env().unwrap()).unwrap());
    conn.enqueue_avro(&store.name, r#""string""#, &registry, "hi").unwrap();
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
        let slow = |conn: &mut dyn Conn| {
            write(conn, "first")?;
            started.send(())?;
            store.until_a_lock_is_awaited();
            if first_commits { Ok(()) } else { Err("failed".into()) }
        };
        let rival = thread::scope(|scope| {
            scope.spawn(|| handle(first, &billing(), id, slow));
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
        // On these drivers, a bare ROLLBACK closes the connection.
        let is_disconnected = statement == "ROLLBACK" && (NAME.starts_with("mysql_sqlx") || NAME == "mysql_sea_orm");
        let refusal = refusal(conn, b"1", |conn| write(conn, "lost").map(|()| drop(conn.run(statement))));
        let expected = if is_disconnected { "the database is unavailable" } else { "the handler returned Ok, but" };
        assert!(refusal.contains(expected), "{refusal}");
        if is_disconnected {
            *conn = store.connect();
        }
    }
    assert_eq!(deliver(conn, &billing(), b"1", "kept"), Outcome::Processed(()));
    assert_eq!(store.effects(), ["kept"]);
}

#[test]
fn a_handler_that_hides_a_deadlock_commits_nothing() {
    let store = Store::new();
    let conn = &mut store.connect();
    let other: &mut database::Conn = &mut crate::driver::diesel_async::connect(store.sandbox.url.as_str());
    let lock = |conn: &mut dyn Conn, row| conn.run(&format!("UPDATE effect SET what = what WHERE seq = {row}"));
    ["a", "b"].into_iter().for_each(|effect| write(conn, effect).unwrap());
    other.run("BEGIN").unwrap();
    // MySQL sacrifices the transaction that wrote less, and PostgreSQL the one that looks first.
    (0..20).for_each(|_| write(other, "ballast").unwrap());
    other.run(database::PATIENT_IN_DEADLOCKS).unwrap();
    lock(other, 2).unwrap();
    let refusal = thread::scope(|scope| {
        refusal(conn, b"1", |conn| {
            lock(conn, 1)?;
            scope.spawn(|| lock(other, 1).and_then(|()| other.run("ROLLBACK")).unwrap());
            store.until_a_lock_is_awaited();
            let deadlock = lock(conn, 2).unwrap_err();
            assert!(deadlock.to_string().to_lowercase().contains("deadlock"));
            // It must not pass for an outage.
            assert_eq!(deadlock.kind(), ErrorKind::Database);
            write(conn, "after the deadlock").or(Ok(()))
        })
    });
    assert!(refusal.contains("the handler returned Ok, but"), "{refusal}");
    assert_eq!((store.effects().len(), store.rows("SELECT state FROM oncebox_inbox").len()), (2, 0));
}

#[test]
fn a_handler_can_nest_a_transaction_and_enqueue() {
    let store = Store::new();
    let outbox = Outbox::raw("receipts").unwrap();
    let handled = handle(&mut store.connect(), &billing(), b"1", |conn| {
        transaction(conn, |conn| write(conn, "undone").and(Err("no".into()))).unwrap_err();
        transaction(conn, |conn| write(conn, "inner"))?;
        Ok(conn.enqueue(&outbox, "k").map(drop)?)
    });
    assert_eq!((handled.unwrap(), store.effects()), (Outcome::Processed(()), vec!["inner".to_owned()]));
    assert_eq!(store.rows("SELECT topic FROM oncebox_outbox"), ["receipts"]);
}

#[test]
fn the_connection_autocommits_again_after_every_outcome() {
    let store = Store::new();
    let conn = &mut store.connect();
    for (turn, (id, handled)) in [(b"1", Ok(())), (b"1", Ok(())), (b"2", Err("no".into()))].into_iter().enumerate() {
        handle(conn, &billing(), id, |_| handled).ok();
        write(conn, "by itself").unwrap();
        assert_eq!(store.effects().len(), turn + 1);
    }
}

#[test]
fn a_connection_that_is_in_a_transaction_or_an_empty_id_is_refused() {
    let store = Store::new();
    let conn = &mut store.connect();
    let nested = transaction(conn, |conn| handle(conn, &billing(), b"1", |_| Ok(())).map(drop));
    assert!(nested.unwrap_err().to_string().contains("opens its own transaction"));
    assert!(refusal(conn, b"", |_| Ok(())).contains("the message id is empty"));
}

#[test]
fn a_latin1_database_takes_any_id() {
    let mut store = Store::empty();
    wait(store.sandbox.use_encoding(&store.name, "LATIN1"));
    let conn = &mut store.connect();
    conn.migrate().unwrap();
    let outcomes = ["注", "文", "注"].map(|id| handle(conn, &billing(), id.as_bytes(), |_| Ok(())).unwrap());
    assert_eq!(outcomes, [Outcome::Processed(()), Outcome::Processed(()), Outcome::Duplicate]);
}


#[test]
fn a_connection_that_is_lost_in_a_transaction_is_a_temporary_error() {
    let store = Store::new();
    let mut error = None;
    transaction(&mut store.connect(), |conn| {
        conn.run(database::KILL_OWN_CONNECTION).ok();
        error = conn.enqueue(&Outbox::raw("orders")?, "k").err();
        Err("lost".into())
    })
    .unwrap_err();
    assert!(error.as_ref().is_some_and(oncebox::Error::is_temporary), "{error:?}");
}

#[test]
fn many_events_of_which_one_is_refused_leave_none_and_keep_the_callers_transaction() {
    let store = Store::new();
    store.rows("ALTER TABLE oncebox_outbox ADD CHECK (message_id <> 'refused')");
    let (conn, outbox, event) = (&mut store.connect(), Outbox::raw("orders").unwrap(), Vec::new());
    let entries = || (0..1200).map(|_| Entry::new(&event)).chain([Entry::new(&event).id("refused")]).collect();
    assert_eq!(conn.enqueue_all(&outbox, entries()).unwrap_err().kind(), ErrorKind::Database);
    let kept = transaction(conn, |conn| {
        conn.enqueue_all(&outbox, entries()).unwrap_err();
        write(conn, "kept")
    });
    assert!(kept.is_ok(), "{kept:?}");
    assert_eq!((store.rows("SELECT count(*) FROM oncebox_outbox"), store.effects()), (vec!["0".into()], vec!["kept".into()]));
}
