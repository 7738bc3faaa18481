//! The suite on PostgreSQL, and the examples, which are written for it.

mod database;
mod examples;
mod pgbouncer;
mod snapshots;
#[path = "../suite/mod.rs"]
mod suite;
#[path = "../support/mod.rs"]
mod support;
