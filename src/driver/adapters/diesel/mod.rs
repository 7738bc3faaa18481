//! This folder is the adapter for diesel-async and for plain diesel.
//!
//! `asynchronous` and `blocking` implement one trait for the two, and `session` is written once on that.
//! `connect` builds a pool from `DATABASE_URL`, for the command line and for programs that have none of their own.

mod asynchronous;
mod backend;
pub(crate) mod blocking;
#[cfg(feature = "kafka")]
pub(crate) mod by_url;
#[cfg(any(feature = "postgres", feature = "mysql"))]
pub(crate) mod connect;
pub(super) mod errors;
#[cfg(all(feature = "kafka", any(feature = "postgres", feature = "mysql")))]
mod pooled;
#[cfg(feature = "kafka")]
mod pools;
pub(crate) mod prepared;
mod session;

pub use asynchronous::DieselAsync;
