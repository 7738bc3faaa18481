//! This folder has the SQL of the tasks that run beside a relay or a consumer: [`alerts`], [`stalls`] and [`cleanup`].
//!
//! Every process runs these tasks, so the tables decide which one acts. [`reminders`] is the shared timer for that.

pub(crate) mod alerts;
pub(crate) mod cleanup;
pub(crate) mod reminders;
pub(crate) mod stalls;
