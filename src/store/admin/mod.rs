//! This folder has the SQL behind the operator's tools, part of which the monitor and the alerts use too.
//!
//! Only [`change`] changes rows, and [`audit`] logs each such change. Every other file only reads: [`selection`] and
//! [`search`] find rows, [`counts`] and [`progress`] make up the status, and the rest list one kind of row each.

pub(crate) mod audit;
pub(crate) mod change;
pub(crate) mod counts;
pub(crate) mod dead_letters;
pub(crate) mod events;
pub(crate) mod held;
pub(crate) mod inbox;
pub(crate) mod losses;
pub(crate) mod progress;
pub(crate) mod scheduled;
pub(crate) mod search;
pub(crate) mod selection;
pub(crate) mod topics;
