//! This folder has the SQL on `oncebox_scheduled`, whose events wait for their time.
//!
//! A producer schedules, replaces and cancels them with `changes`. A relay moves them into the outbox with `due`, which
//! deletes each in the same transaction. So the row's lock decides between a cancellation and its publication.

pub(crate) mod changes;
pub(crate) mod due;
