//! All SQL. Functions here take a [`Session`], so the rest of the crate names no database or driver.

pub(crate) mod inbox;
pub(crate) mod migrations;
pub(crate) mod outbox;
#[cfg(feature = "postgres")]
pub mod postgres;
pub(crate) mod schemas;
mod session;
mod statement;

#[cfg(feature = "kafka")]
pub(crate) mod alerts;
#[cfg(feature = "kafka")]
pub(crate) mod lanes;
#[cfg(feature = "kafka")]
pub(crate) mod owners;
#[cfg(feature = "kafka")]
pub(crate) mod pending;
#[cfg(feature = "kafka")]
pub(crate) mod pool;
#[cfg(feature = "kafka")]
pub(crate) mod queue;
#[cfg(feature = "kafka")]
pub(crate) mod transaction;

mod errors;

pub use session::Connection;
pub(crate) use session::Session;
use statement::{Row, Statement, sql};
