//! The store has all SQL on oncebox's tables, with one folder for each group of tables.
//!
//! Every statement runs on a [`Session`](crate::driver::Session), so nothing here knows which driver runs it.

#[cfg(feature = "kafka")]
pub(crate) mod admin;
mod by_id;
#[cfg(feature = "kafka")]
pub(crate) mod consumers;
#[cfg(feature = "kafka")]
pub(crate) mod history;
pub(crate) mod inbox;
pub(crate) mod migrations;
#[cfg(feature = "kafka")]
pub(crate) mod monitor;
pub(crate) mod outbox;
#[cfg(feature = "kafka")]
pub(crate) mod queue;
pub(crate) mod scheduled;
