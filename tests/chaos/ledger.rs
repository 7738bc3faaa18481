//! The business under test. A lost, doubled or misplaced posting changes its account's balance.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

pub const TOPIC: &str = "postings";
/// Of the scheduled events. Nothing consumes it.
pub const TIMERS_TOPIC: &str = "timers";
pub const PARTITIONS: u16 = 6;
pub const GROUPS: [&str; 2] = ["ledger", "audit"];
/// The group whose handler is a bulk handler.
pub const BULK_GROUP: &str = GROUPS[1];
/// Of the consumers that have batches.
pub const BATCH_SIZE: usize = 20;
pub const ACCOUNTS: i64 = 1000;
/// One more than the default retry delays.
pub const ATTEMPTS: u32 = 4;
pub const SLOW_HANDLER: Duration = Duration::from_millis(5);
/// A balance is `(balance * FACTOR + amount) % MODULUS` over its postings.
pub const FACTOR: i64 = 31;
pub const MODULUS: i64 = 1_000_000_007;

pub const SCHEMA: &str = r#"{"type": "record", "name": "Posted", "fields": [
    {"name": "id", "type": "long"}, {"name": "account", "type": "long"},
    {"name": "amount", "type": "long"}, {"name": "fate", "type": "long"}]}"#;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Posted {
    pub id: i64,
    pub account: i64,
    pub amount: i64,
    pub fate: i64,
}

/// What a posting's handler does with it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// Succeeds after this many failures, if its attempts last that long.
    Fails(u32),
    Invalid,
    /// Its bytes are not Avro.
    Garbled,
    /// Kafka refuses it for a header, until an operator has taken that off. It then succeeds.
    Oversized,
    /// It takes [`SLOW_HANDLER`] to succeed.
    Slow,
}

impl From<Fate> for i64 {
    fn from(fate: Fate) -> Self {
        match fate {
            Fate::Fails(times) => times.into(),
            Fate::Invalid => -1,
            Fate::Garbled => -2,
            Fate::Oversized => -3,
            Fate::Slow => -4,
        }
    }
}

impl From<i64> for Fate {
    fn from(code: i64) -> Self {
        match code {
            -1 => Self::Invalid,
            -2 => Self::Garbled,
            -3 => Self::Oversized,
            -4 => Self::Slow,
            times => Self::Fails(times as u32),
        }
    }
}

pub fn epoch_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

/// No table has a constraint that would refuse a second effect.
pub fn tables(serial_key: &str) -> String {
    let list = |rows: Vec<String>| rows.join(", ");
    let accounts = list((0..ACCOUNTS).map(|account| format!("({account}, 0)")).collect());
    let balances =
        list((0..ACCOUNTS).flat_map(|account| GROUPS.map(|name| format!("('{name}', {account}, 0)"))).collect());
    format!(
        "CREATE TABLE account (id bigint PRIMARY KEY, postings bigint NOT NULL);
         CREATE TABLE posting (id bigint PRIMARY KEY, account bigint, seq bigint, amount bigint, fate bigint);
         CREATE TABLE balance (consumer varchar(16), account bigint, total bigint, PRIMARY KEY (consumer, account));
         CREATE TABLE effect (seq {serial_key}, consumer varchar(16), posting bigint, attempt integer, failed integer,
                              started_ms bigint, together integer, version varchar(16));
         CREATE TABLE timer (id bigint PRIMARY KEY, timer_key bigint, due_ms bigint, state varchar(16));
         INSERT INTO account VALUES {accounts};
         INSERT INTO balance VALUES {balances}"
    )
}
