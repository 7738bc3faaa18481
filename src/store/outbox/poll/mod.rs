//! This folder has a relay's read of the outbox: [`request`] says what to read, and [`found`] holds the answer.
//!
//! A read goes by the rows' state and stores no cursor, since ids commit out of order. For PostgreSQL it is in
//! [`postgres`], and starts above a [`floor`]. For MySQL it is in [`mysql`].

mod floor;
mod found;
mod mysql;
mod postgres;
mod request;

pub(crate) use self::floor::{TransactionId, Writer, find_missed, writers};
use self::found::load;
pub(crate) use self::found::{ReadResult, TableState};
pub(crate) use self::mysql::ids_left_out;
pub(crate) use self::request::{Filter, Read};
use crate::Result;
use crate::driver::{Dialect, Session};

/// Returns the oldest rows that are neither DEAD nor set aside, and what holds their keys, from one snapshot.
pub(crate) async fn read(db: &mut dyn Session, read: &Read<'_>) -> Result<ReadResult> {
    let left_out_topics = read.filter.left_out_topics.join(",");
    match db.dialect() {
        Dialect::Postgres => postgres::read(db, read, &left_out_topics).await,
        Dialect::Mysql => {
            // MySQL plans a statement for each run, so the search for held keys is left out while no key can be held.
            let found = load(db, mysql::statement(read, &left_out_topics, read.expects_held_keys)).await?;
            if found.table.may_have_held_keys() && !read.expects_held_keys && !found.rows.is_empty() {
                return load(db, mysql::statement(read, &left_out_topics, true)).await;
            }
            Ok(found)
        }
    }
}
