//! This folder has what long-running work needs from the process: tasks, signals, tracing spans, TLS keys, and waiting
//! out an outage.
//!
//! Nothing here talks to the database, Kafka or the registry.

#[cfg(feature = "kafka")]
pub(crate) mod backoff;
pub(crate) mod memo;
#[cfg(all(feature = "kafka", unix))]
pub(crate) mod signal;
pub(crate) mod spans;
#[cfg(feature = "kafka")]
pub(crate) mod tasks;
#[cfg(any(feature = "kafka", feature = "postgres", feature = "mysql"))]
pub(crate) mod tls;
#[cfg(feature = "kafka")]
pub(crate) mod waits;
