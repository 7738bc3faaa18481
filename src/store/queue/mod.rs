//! This folder has the SQL on `oncebox_queue`, the per-key queue of a consumer's failed and waiting messages.
//!
//! `model::queue` makes the decisions. This module loads the rows for them and writes their results, under two rules:
//! a change to a message locks its inbox row before its queue row, and every write after a claim needs that claim's
//! fencing token.
//!
//! | File | Job |
//! |---|---|
//! | `append` | Adds one message, or many at once |
//! | `claims` | Reads a key's oldest row, claims it, and ends the claim |
//! | `runs` | Claims and finishes several rows together |
//! | `dead_letters` | Turns a row into a dead letter |
//! | `failures` | Notes a failure in the history, and sends a copy of the record to a retry topic or the DLT |
//! | `held_keys` | Lists and counts the keys that have rows |
//! | `columns` | Converts between columns and values for the other files |

pub(crate) mod append;
pub(crate) mod claims;
mod columns;
pub(crate) mod dead_letters;
pub(crate) mod failures;
pub(crate) mod held_keys;
pub(crate) mod runs;

pub(crate) use columns::Queued;
pub(crate) use held_keys::count_due_keys;
