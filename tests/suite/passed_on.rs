//! An outage that a handler passes on with `?` uses no attempts.

use diesel::result::Error as DieselError;
use diesel_async::SimpleAsyncConnection;
use oncebox::{AvroReader, BoxError, Decoder, Failure, HandlerError, Message, Outbox, Registry, Verdict};

use crate::database::{self, Conn};
use crate::support::proxy::{Line, Proxy};
use crate::support::script::{SCHEMA, Step, write_effect};
use crate::support::world::{Running, World};
use crate::support::{assert_mentions, until};

async fn reader_with_no_registry(world: &World) -> (AvroReader<Step>, Proxy) {
    let proxy = world.registry_proxy().await;
    proxy.set(Line::Cut);
    let registry = Registry::new(&world.settings().set("registry.url", &proxy.address).build().unwrap()).unwrap();
    (AvroReader::new(SCHEMA, &registry).unwrap(), proxy)
}

/// The verdicts of an error in each wrapping that `?` can give it.
async fn verdicts(mut fail: impl AsyncFnMut() -> oncebox::Error) -> Vec<Verdict> {
    let mut verdicts = vec![
        fail().await.verdict(),
        Failure::from(fail().await).verdict(),
        BoxError::from(fail().await).verdict(),
        DieselError::from(fail().await).verdict(),
        Failure::from(DieselError::from(fail().await)).verdict(),
        Failure::from(std::io::Error::other(fail().await)).verdict(),
        Failure::from(anyhow::Error::from(fail().await).context("cannot bill")).verdict(),
    ];
    verdicts.dedup();
    verdicts
}

#[tokio::test]
async fn a_registry_outage_in_a_handler_uses_no_attempts() {
    let world = World::new().await;
    let (reader, registry) = reader_with_no_registry(&world).await;
    let reader = std::sync::Arc::new(reader);
    let handler = async move |conn: &mut Conn, message: Message<Vec<u8>>| -> Result<(), Failure> {
        let step = reader.read(message.event().unwrap()).await?;
        Ok(write_effect(conn, &format!("{} in attempt {}", step.name, message.attempt())).await?)
    };
    let consumer = world.bare_consumer(&world.name, world.settings()).await;
    let _consumer = Running::consumer(consumer.on(&world.topic, Decoder::raw(), handler)).await;
    world.enqueue(["a/1"]).await;
    until(async || registry.turned_away(), |&tries| tries >= 3).await;
    registry.set(Line::Open);
    assert_eq!(world.until_effects(1).await, ["a/1 in attempt 1"]);
}

#[tokio::test]
async fn a_temporary_error_is_an_outage_however_it_is_wrapped() {
    let world = World::empty().await;
    let (reader, _registry) = reader_with_no_registry(&world).await;
    assert_eq!(verdicts(async || reader.read(&[0, 0, 0, 0, 1]).await.unwrap_err()).await, [Verdict::Unavailable]);
    assert_eq!(verdicts(async || reader.read(b"no Avro").await.unwrap_err()).await, [Verdict::Retry]);
}

#[tokio::test]
async fn a_read_only_database_is_an_outage_and_a_statements_own_fault_is_not() {
    let world = World::new().await;
    for (statements, verdict) in
        [(database::READ_ONLY_ERRORS, Verdict::Unavailable), (database::OWN_FAULTS, Verdict::Retry)]
    {
        for statement in statements {
            let fail = async || world.connect().await.batch_execute(statement).await.unwrap_err();
            assert_eq!(fail().await.verdict(), verdict, "{statement}");
            assert_eq!(verdicts(async || fail().await.into()).await, [verdict], "{statement}");
        }
    }
}

#[tokio::test]
async fn a_handler_that_kills_its_connection_and_passes_on_the_temporary_error_is_bounded() {
    let world = World::new().await;
    let handler = async |conn: &mut Conn, _: Message<Vec<u8>>| -> oncebox::Result<()> {
        conn.batch_execute(database::KILL_OWN_CONNECTION).await.ok();
        let error = Outbox::json("orders")?.enqueue(conn, "key", &0).await.unwrap_err();
        assert!(error.is_temporary());
        Err(error)
    };
    let consumer = world.bare_consumer(&world.name, world.settings()).await;
    let _consumer = Running::consumer(consumer.on(&world.topic, Decoder::raw(), handler)).await;
    world.enqueue(["a/1"]).await;
    world.until_rows("SELECT attempts FROM oncebox_dead_letter", &["4"]).await;
    assert_mentions(&world.rows("SELECT error FROM oncebox_dead_letter").await[0], &["lost its connection"]);
}
