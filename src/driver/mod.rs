//! This module names the database drivers that oncebox runs on.
//!
//! A program seldom names these types. The compiler finds the driver from the connection or the pool that it is given.

// Inside the crate, this module is everything below the SQL. The store sees only `Session`, `Statement` and `Row`,
// and only the files in `adapters` name a driver's crate.

pub(crate) mod adapters;
pub(crate) mod atomic;
pub(crate) mod connection;
#[cfg(feature = "kafka")]
pub(crate) mod database;
pub(crate) mod dialect;
pub(crate) mod encoding;
pub(crate) mod errors;
#[cfg(feature = "kafka")]
mod own_connections;
#[cfg(feature = "kafka")]
pub(crate) mod pool;
pub(crate) mod row;
pub(crate) mod session;
pub(crate) mod statement;
pub(crate) mod transaction;

pub use adapters::diesel::DieselAsync;
pub(crate) use adapters::diesel::blocking;
#[cfg(feature = "kafka")]
pub(crate) use adapters::diesel::by_url;
#[cfg(feature = "sea-orm")]
pub use adapters::sea_orm::SeaOrm;
#[cfg(any(feature = "sqlx-postgres", feature = "sqlx-mysql"))]
pub use adapters::sqlx::Sqlx;
#[cfg(all(feature = "testing", any(feature = "sqlx-postgres", feature = "sqlx-mysql")))]
pub(crate) use adapters::sqlx::SqlxDatabase;
#[cfg(feature = "tokio-postgres")]
pub use adapters::tokio_postgres::TokioPostgres;
pub(crate) use adapters::{diagnose, wrapped_error};
pub use connection::Driver;
pub(crate) use dialect::Dialect;
pub(crate) use row::Row;
pub(crate) use session::Session;
pub(crate) use statement::{Statement, json, sql};
