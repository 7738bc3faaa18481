//! The inbox inside diesel's test transaction.

use oncebox::Outcome;

use super::fixture::*;
use crate::driver::TestTransaction;

#[test]
fn a_users_test_transaction_sees_duplicates_and_keeps_nothing() {
    let store = Store::new();
    let conn = &mut store.connect();
    conn.begin_for_test();
    let outcomes = ["first", "second"].map(|effect| deliver(conn, &billing(), b"1", effect));
    assert_eq!((outcomes, store.effects().len()), ([Outcome::Processed(()), Outcome::Duplicate], 0));
}

