//! What the tests share: a world of their own on the real servers, and ways to break it.

pub mod browser;
pub mod cancel;
pub mod hook;
#[allow(dead_code, reason = "the interop tests and the benchmark use it")]
pub mod java;
pub mod kafka;
pub mod kafka_tools;
pub mod operator;
pub mod own_database;
pub mod plain_sql;
pub mod pools;
pub mod probes;
pub mod process;
pub mod proxy;
pub mod registry;
pub mod replica_set;
pub mod script;
pub mod socket;
mod wait;
pub mod world;

pub use wait::{patiently, until, until_it_reaches, variable};

#[track_caller]
pub fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in: {text}");
    }
}
