//! The consumer under test, which is this program again. Its handler notes when each event ran.

use std::time::Duration;

use diesel::prelude::*;
use diesel_async::RunQueryDsl;
use oncebox::{Consumer, Decoder, Failure, Message, Settings};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::epoch_micros;
use crate::database::{self, Conn};

/// Names the consumer, whose topics are `<name>-steps` and `<name>-other`.
pub const ROLE: &str = "BENCH_CONSUMER";

#[derive(Serialize, Deserialize)]
pub struct Event {
    /// Tells the events of one measurement from the others.
    pub batch: i64,
    pub number: i64,
    pub sent_at: i64,
    pub script: Script,
    pub padding: String,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Script {
    Succeed,
    TakeMillis(u64),
    BeUnavailable,
    /// Fails once, and asks for this wait. Then it takes this long.
    FailOnce {
        wait_ms: Option<u64>,
        then_take_ms: u64,
    },
}

diesel::table! {
    handled (seq) { seq -> BigInt, batch -> BigInt, number -> BigInt, sent_at -> BigInt, ran_at -> BigInt }
}

pub fn table() -> String {
    format!(
        "CREATE TABLE handled (seq {}, batch bigint, number bigint, sent_at bigint, ran_at bigint)",
        database::SERIAL_KEY
    )
}

async fn handle(conn: &mut Conn, message: Message<Event>) -> Result<(), Failure> {
    use handled::dsl::{batch, number, ran_at, sent_at};
    let event = message.event().unwrap();
    let row = (batch.eq(event.batch), number.eq(event.number), sent_at.eq(event.sent_at), ran_at.eq(epoch_micros()));
    match event.script {
        Script::Succeed => {}
        Script::BeUnavailable => {
            sleep(Duration::from_millis(20)).await;
            return Err(Failure::unavailable("the bank is closed"));
        }
        Script::FailOnce { wait_ms, .. } if message.attempt() == 1 => {
            return Err(
                wait_ms.map_or("once".into(), |millis| Failure::retry_after(Duration::from_millis(millis), "later"))
            );
        }
        Script::TakeMillis(millis) | Script::FailOnce { then_take_ms: millis, .. } => {
            sleep(Duration::from_millis(millis)).await
        }
    }
    Ok(diesel::insert_into(handled::table).values(row).execute(conn).await.map(drop)?)
}

/// Runs until it is killed, if this process was started for that.
pub async fn run_if_asked() {
    let Ok(name) = std::env::var(ROLE) else { return };
    let settings = Settings::from_env().unwrap();
    let consumer = Consumer::new(&name, database::pool(&settings).await.unwrap(), &settings)
        .on(&format!("{name}-steps"), Decoder::json(), handle)
        .on(&format!("{name}-other"), Decoder::json(), handle);
    consumer.create_topics(crate::common::PARTITIONS as u16).await.unwrap();
    panic!("the consumer stopped: {:?}", consumer.run(std::future::pending::<()>()).await);
}
