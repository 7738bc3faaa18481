//! A relay or a consumer that `./dev upgrade` builds against the source of a release, for `suite/upgrades`.
//!
//! With a name it consumes the JSON steps of `<name>-steps`, and writes each to the table `effect`.

use diesel_async::{AsyncConnection, SimpleAsyncConnection};
use oncebox::{BoxError, Consumer, Decoder, Message, Pool, Relay, Settings};

#[derive(serde::Deserialize)]
struct Step {
    name: String,
}

async fn run<P: Pool<Connection: AsyncConnection>>(pool: P, settings: &Settings) -> Result<(), BoxError> {
    let shutdown = oncebox::shutdown_signal()?;
    let Some(name) = std::env::args().nth(1) else { return Ok(Relay::new(pool, settings).run(shutdown).await?) };
    let handler = async |conn: &mut P::Connection, message: Message<Step>| -> Result<(), oncebox::Failure> {
        let name = &message.event().ok_or("a tombstone")?.name;
        Ok(conn.batch_execute(&format!("INSERT INTO effect (what) VALUES ('{name} by the release')")).await?)
    };
    Ok(Consumer::new(&name, pool, settings)
        .on(&format!("{name}-steps"), Decoder::json(), handler)
        .run(shutdown)
        .await?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let settings = Settings::from_env()?;
    match settings.database_url()?.starts_with("mysql") {
        true => run(oncebox::mysql::pool(&settings).await?, &settings).await,
        false => run(oncebox::postgres::pool(&settings).await?, &settings).await,
    }
}
