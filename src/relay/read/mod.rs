//! Reads pending outbox rows into the window, which holds the rows that a relay has in memory.
//!
//! A read is one statement that returns the oldest pending rows of the relay's lanes, in id order. No cursor is
//! stored, because ids commit out of order. The rule is that a row never enters the window while an earlier row of
//! its key is still unread. [`poller`] runs the statements. The other files do no I/O, and decide what a read passes
//! over:
//!
//! - **Rows of other readers** ([`readers`]). A reader is a filter on topics and keys, with its own share of the
//!   window. Usually there is only the main reader. Keys with a backlog, or a topic that Kafka does not take, get a
//!   reader of their own until they have caught up, so that they cannot fill the window. One statement runs at a
//!   time, and [`row_budget`] keeps the others from delaying the main one.
//! - **Rows below the floor** ([`floor`]). PostgreSQL keeps deleted rows until vacuum, and a read from the head of
//!   the table would walk them all. So each reader starts above an id, its floor, which is kept in memory. A floor
//!   rises only with a proof from `pg_locks` that no lower id can still commit unnoticed, and falls whenever the
//!   relay is in doubt.
//! - **Ranges of ids, on MySQL** ([`skipped_ids`]). MySQL offers no such proof and purges deleted rows quickly, so
//!   its reads have no floor. There the main reader skips the ranges in which every id has a row of another reader.
//! - **Rows that are in memory** ([`left_out`]). A row stays pending in the table until it is settled, so a read is
//!   given the ids of the rows that the relay already has.
//! - **Rows that are set aside** ([`set_aside`]). A row that must wait, such as one behind a refused row of its key,
//!   is marked in the table so that no read walks it. The [`sweep`] brings it back once its key may go on.

mod floor;
mod left_out;
mod poller;
mod readers;
mod row_budget;
mod set_aside;
mod skipped_ids;
mod sweep;

pub(super) use self::poller::Poller;
pub(super) use self::readers::MAIN;
#[cfg(test)]
pub(super) use self::{readers::Readers, set_aside::SortedRows};
