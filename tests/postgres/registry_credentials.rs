//! The real registry behind a gate that asks for credentials, as a company's gateway does.

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use oncebox::{ErrorKind, Outbox, Registry};

use crate::support::script::{SCHEMA, Step};
use crate::support::world::World;
use crate::support::{hook, registry};

async fn gate(request: Request) -> (StatusCode, Vec<u8>) {
    // The first is `ada:p@ss`.
    let given = request.headers().get("authorization");
    if !given.is_some_and(|given| given == "Basic YWRhOnBAc3M=" || given == "Bearer t0ken") {
        return (StatusCode::UNAUTHORIZED, Vec::new());
    }
    let path = request.uri().to_string();
    registry::forward(request, &path).await
}

#[tokio::test]
async fn basic_and_bearer_credentials_pass_and_wrong_ones_are_not_repeated() {
    let world = World::new().await;
    let (url, _gate) = hook::serve(Router::new().fallback(gate)).await;
    let register = async |user: &str, token: Option<&str>| {
        let settings = world.settings().set("registry.url", url.replace("://", &format!("://{user}")));
        let settings = token.into_iter().fold(settings, |settings, token| settings.set("registry.token", token));
        let registry = Registry::new(&settings.build().unwrap()).unwrap();
        Outbox::<Step>::avro(&world.topic, SCHEMA, &registry, &mut world.connect().await).await
    };
    register("ada:p%40ss@", None).await.unwrap();
    register("", Some("t0ken")).await.unwrap();
    for error in [register("ada:s3cret@", None).await.unwrap_err(), register("", Some("s3cret")).await.unwrap_err()] {
        assert!(error.kind() == ErrorKind::Settings && !error.to_string().contains("s3cret"), "{error}");
    }
}
