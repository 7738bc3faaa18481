//! What holds wherever the caller has one connection, and not a pool as in SeaORM.

use oncebox::{Entry, Outbox};

use super::database;
use super::fixture::*;
use crate::driver::{Calls, Conn};

#[test]
fn a_transaction_from_a_raw_begin_is_never_committed_for_its_owner() {
    let store = Store::new();
    let (conn, outbox) = (&mut store.connect(), Outbox::raw("orders").unwrap());
    let event = Vec::new();
    conn.run("BEGIN").unwrap();
    write(conn, "pending").unwrap();
    conn.enqueue_all(&outbox, (0..1200).map(|_| Entry::new(&event)).collect()).unwrap();
    assert!(refusal(conn, b"1", |_| Ok(())).contains("opens its own transaction"));
    conn.run("ROLLBACK").unwrap();
    assert_eq!((store.rows("SELECT count(*) FROM oncebox_outbox"), store.effects().len()), (vec!["0".into()], 0));
}

#[test]
fn a_lost_connection_is_a_temporary_error() {
    let store = Store::new();
    let conn = &mut store.connect();
    conn.run(database::KILL_OWN_CONNECTION).ok();
    let error = conn.enqueue(&Outbox::raw("orders").unwrap(), "k").unwrap_err();
    assert!(error.is_temporary(), "{error:?}");
}
