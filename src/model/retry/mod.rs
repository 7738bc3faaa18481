//! Decides what becomes of a message that has failed.
//!
//! `policy` counts the failure and chooses between a retry and a dead letter. `topics` names the topic that gets a
//! copy of the record, and `headers` writes and reads what that copy carries.

pub(crate) mod headers;
pub(crate) mod policy;
pub(crate) mod topics;
