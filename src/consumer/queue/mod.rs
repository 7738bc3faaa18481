//! Runs the messages that wait in the per-key queue, oldest first for each key.
//!
//! A step is one look at a key's queue, and what follows from it. A retry record, a timer or the `sweeper` asks for
//! one. `step` claims the oldest row and runs it, or hands several rows that have never failed to `run`. `claimed`
//! stores the outcome under the claim's fencing token.
//!
//! These files only do the I/O. The decisions are in `model::queue`, and the SQL is in `store::queue`.

mod claimed;
pub(super) mod run;
pub(super) mod step;
pub(super) mod sweeper;
