//! Settles rows, which means that it writes Kafka's answer for each to the outbox table. Each answer is kept in
//! memory until its write has committed.
//!
//! - [`unsettled`] takes acknowledged rows out of the outbox.
//! - [`refusals`] counts an attempt for each refused row, which is then retried or becomes DEAD.
//! - [`backoff`] says how long a refused row waits.

mod backoff;
mod refusals;
mod unsettled;

pub(super) use self::backoff::time_of_all_attempts;
pub(super) use self::refusals::{Refusal, RefusalReason, RefusalWriter};
pub(super) use self::unsettled::Unsettled;
