//! The suite on MySQL.

mod database;
#[path = "../suite/mod.rs"]
mod suite;
#[allow(dead_code, reason = "the tests that need one database only use the rest")]
#[path = "../support/mod.rs"]
mod support;
mod urls;
