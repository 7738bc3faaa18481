//! This folder has the changes that an operator can make, with one file for each kind of row.
//!
//! Each function takes one batch of row ids, runs in its caller's transaction, and returns how many rows it changed.
//! All but `erase` first [`lock`] their rows, and leave out those that are in use or no longer qualify.

pub(crate) mod alerts;
pub(crate) mod dead_letters;
pub(crate) mod events;
pub(crate) mod held;
mod lock;
pub(crate) mod losses;
