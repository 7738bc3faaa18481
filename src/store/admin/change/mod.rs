//! This folder has the changes that an operator can make, with one file for each kind of row.
//!
//! Each function works on one batch of rows, runs in its caller's transaction, and returns how many rows it changed.
//! Those that take row ids first [`lock`] them, and leave out those that are in use or no longer qualify. Only `erase`
//! does not. A change to a message is added to its history, under the name `actor`.

pub(crate) mod alerts;
pub(crate) mod dead_letters;
pub(crate) mod events;
pub(crate) mod held;
pub(crate) mod inbox;
mod lock;
pub(crate) mod losses;
