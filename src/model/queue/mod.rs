//! This folder makes the decisions of the per-key queue, in which a consumer keeps the messages that have failed or
//! must wait.
//!
//! Only the oldest row of a key, its head, may run. A worker first claims that row: it writes a fencing token and a
//! lease into it, and every later write needs that token. One step of a key asks these questions in turn:
//!
//! 1. [`claim`]: What does the head call for? Which rows can be claimed together? May this row be claimed?
//! 2. [`task`]: What does the claimed row run?
//! 3. [`outcome`]: What does the result do to the row, which record is forwarded, and what does the key do next?
//!
//! The answers are pure functions of the values in [`row`]. `store::queue` loads those values and writes the results.

pub(crate) mod claim;
pub(crate) mod outcome;
pub(crate) mod row;
pub(crate) mod task;
#[cfg(test)]
mod tests;

pub(crate) use row::{KeyId, Phase, Progress, RowState};
