//! What lies under the SQL: connections, pools, and the binding of values, for each database.

#[cfg(any(feature = "postgres", feature = "mysql"))]
mod bb8;
pub(crate) mod blocking;
#[cfg(feature = "kafka")]
pub(crate) mod by_url;
pub(super) mod dialect;
pub(super) mod encoding;
pub(super) mod errors;
#[cfg(feature = "mysql")]
pub mod mysql;
#[cfg(feature = "kafka")]
pub(crate) mod pool;
#[cfg(feature = "postgres")]
pub mod postgres;
#[cfg(feature = "postgres")]
mod postgres_hosts;
#[cfg(feature = "postgres")]
mod postgres_tls;
pub(super) mod prepared;
pub(super) mod session;
pub(super) mod statement;
#[cfg(any(feature = "postgres", feature = "mysql"))]
mod tls;
