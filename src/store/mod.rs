//! All SQL. Functions here take a [`Session`], so the rest of the crate names no database or driver.

mod atomic;
mod driver;
pub(crate) mod horizon;
pub(crate) mod inbox;
pub(crate) mod migrations;
pub(crate) mod outbox;
pub(crate) mod schemas;
pub(crate) mod transaction;

#[cfg(feature = "kafka")]
pub(crate) mod admission;
#[cfg(feature = "kafka")]
pub(crate) mod alerts;
#[cfg(feature = "kafka")]
pub(crate) mod bursts;
#[cfg(feature = "kafka")]
mod by_id;
#[cfg(feature = "kafka")]
pub(crate) mod cdc;
#[cfg(feature = "kafka")]
pub(crate) mod cleanup;
#[cfg(feature = "kafka")]
pub(crate) mod inspect;
#[cfg(feature = "kafka")]
pub(crate) mod instances;
#[cfg(feature = "kafka")]
pub(crate) mod lanes;
#[cfg(feature = "kafka")]
pub(crate) mod link;
#[cfg(feature = "kafka")]
pub(crate) mod losses;
#[cfg(feature = "kafka")]
pub(crate) mod owners;
#[cfg(feature = "kafka")]
pub(crate) mod partitioner;
#[cfg(feature = "kafka")]
pub(crate) mod pending;
#[cfg(feature = "kafka")]
pub(crate) mod poll;
#[cfg(feature = "kafka")]
pub(crate) mod positions;
#[cfg(feature = "kafka")]
pub(crate) mod queue;
#[cfg(feature = "kafka")]
pub(crate) mod receipts;
#[cfg(feature = "kafka")]
pub(crate) mod reminders;
#[cfg(feature = "kafka")]
pub(crate) mod runs;
#[cfg(feature = "kafka")]
pub(crate) mod set_aside;
#[cfg(feature = "kafka")]
pub(crate) mod stalls;
#[cfg(feature = "kafka")]
pub(crate) mod subscriptions;

pub(crate) use driver::blocking;
use driver::dialect::Dialect;
pub(crate) use driver::errors::{is_read_only, state_and_text};
#[cfg(feature = "mysql")]
pub use driver::mysql;
#[cfg(feature = "postgres")]
pub use driver::postgres;
pub use driver::prepared::execute_prepared;
pub use driver::session::Connection;
pub(crate) use driver::session::Session;
use driver::statement::{Row, Statement, sql};
#[cfg(feature = "kafka")]
pub(crate) use driver::{by_url, errors::lacks_privilege, pool};
