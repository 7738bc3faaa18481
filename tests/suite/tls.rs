//! TLS to the database. The server's certificate names `localhost` alone.

use crate::database::{client_certificate, verified_tls};
use crate::support::operator::run;
use crate::support::world::World;
use crate::support::{assert_mentions, variable};

fn url(world: &World, host: &str, authority: &str, with_certificate: bool) -> String {
    let (mut url, folder) = (world.database.url.clone(), variable("TEST_CERTIFICATES"));
    url.set_host(Some(host)).unwrap();
    url.set_username("oncebox").unwrap();
    let mut query: Vec<_> =
        url.query().unwrap_or_default().split('&').filter(|pair| !pair.starts_with("ssl")).map(str::to_owned).collect();
    query.push(verified_tls(&folder, authority));
    query.extend(with_certificate.then(|| client_certificate(&folder)));
    url.set_query(Some(&query.join("&")));
    url.into()
}

#[tokio::test]
async fn a_consumer_works_over_verified_tls_with_a_client_certificate_and_can_cancel_a_statement() {
    let mut world = World::new().await;
    // Only on this pool does oncebox set up TLS.
    world.pool = crate::support::pools::PoolKind::Bb8;
    world.enqueue(["a/1 slow-at-last", "a/2"]).await;
    let settings = world.settings().set("database.url", url(&world, "localhost", "ca.pem", true));
    let _consumer = world.consume(settings.set("consumer.handler-timeout-ms", 2000)).await;
    assert_eq!(world.until_effects(2).await, ["a/1 FAIL: max retries exhausted", "a/2"]);
}

#[tokio::test]
async fn another_authority_another_name_or_no_client_certificate_is_refused() {
    let world = World::new().await;
    for (url, cause) in [
        (url(&world, "localhost", "other-ca.pem", true), "certificate verify failed"),
        (url(&world, "127.0.0.1", "ca.pem", true), "mismatch"),
        (url(&world, "localhost", "ca.pem", false), "cannot connect"),
        (url(&world, "localhost", "missing.pem", true), "cannot read"),
    ] {
        assert_mentions(
            run(world.command("status").env("DATABASE_URL", url)).await.ended_with(1),
            &[cause, "DATABASE_URL"],
        );
    }
}
