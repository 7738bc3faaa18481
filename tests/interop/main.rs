//! oncebox beside Python, Java, Spring Kafka and Debezium. `./dev interop` fetches them.

mod cdc;
#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../postgres/database.rs"]
mod database;
mod debezium;
mod formats;
mod languages;
mod spring;
#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../support/mod.rs"]
mod support;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop");
