//! Turns Kafka's records into work, and keeps track of how far each partition has come.
//!
//! A partition's position passes a record only once that record is durable in the database. The position is stored in
//! the database first, and only then committed to Kafka.
//!
//! | File | Job |
//! |---|---|
//! | `arrival` | Finds a record's message id and its keys |
//! | `assignments` | Holds the state of each assigned partition |
//! | `ownership` | Tells a job whether its partition is still being read |
//! | `watermark` | Finds the first offset that is not finished |
//! | `positions` | Runs `resume` and `checkpoint` in the background |
//! | `first_start` | Stores where a new consumer begins, if not at the start of the log |
//! | `resume` | Finds the position from which a partition is read |
//! | `checkpoint` | Stores the positions that have moved |

pub(super) mod arrival;
pub(super) mod assignments;
mod checkpoint;
pub(super) mod first_start;
pub(super) mod ownership;
pub(super) mod positions;
mod resume;
mod watermark;
