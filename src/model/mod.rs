//! This folder has the values that every other module speaks of, and the decisions that need nothing but those values.
//!
//! Nothing here does I/O or imports another module of the crate, so all of it is tested without a server.

#[cfg(feature = "kafka")]
pub(crate) mod alert_kind;
#[cfg(feature = "kafka")]
pub(crate) mod breaker;
pub(crate) mod cause;
pub(crate) mod cloud_event;
pub(crate) mod error;
pub(crate) mod escape;
pub(crate) mod header;
#[cfg(feature = "kafka")]
pub(crate) mod message_id;
pub(crate) mod names;
#[cfg(feature = "kafka")]
pub(crate) mod pattern;
#[cfg(feature = "kafka")]
pub(crate) mod position;
#[cfg(feature = "kafka")]
pub(crate) mod queue;
pub(crate) mod record;
#[cfg(feature = "kafka")]
pub(crate) mod retry;
#[cfg(feature = "kafka")]
pub(crate) mod step_kind;
pub(crate) mod text;
