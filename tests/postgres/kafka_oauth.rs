//! OAuth tokens for the real broker, which takes unsigned ones. A gate stands in for the identity provider.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use oncebox::Settings;
use serde_json::{Value, json};

use crate::support::operator::run;
use crate::support::world::World;
use crate::support::{assert_mentions, hook, kafka, until, variable};

fn token(lifetime: Duration) -> String {
    let expires = (SystemTime::UNIX_EPOCH.elapsed().unwrap() + lifetime).as_secs();
    let [header, claims] = [json!({ "alg": "none" }), json!({ "sub": "oncebox", "exp": expires })];
    format!("{}.{}.", URL_SAFE_NO_PAD.encode(header.to_string()), URL_SAFE_NO_PAD.encode(claims.to_string()))
}

/// The environment of a client of the SASL listener.
fn variables(more: &[(&str, &str)]) -> HashMap<String, String> {
    let authority = variable("TEST_CERTIFICATES") + "/ca.pem";
    let common = [
        ("BROKERS", &*format!("SASL_SSL://{}", variable("TEST_KAFKA_SASL"))),
        ("PROPERTIES__SECURITY_PROTOCOL", "SASL_SSL"),
        ("PROPERTIES__SSL_CA_LOCATION", &authority),
        ("PROPERTIES__SASL_MECHANISM", "OAUTHBEARER"),
    ];
    common.iter().chain(more).map(|(name, value)| (format!("ONCEBOX_KAFKA__{name}"), value.to_string())).collect()
}

/// The client and the secret of each request, in order.
type Requests = Arc<Mutex<Vec<String>>>;

async fn provide(
    State((requests, lifetime)): State<(Requests, Duration)>,
    headers: HeaderMap,
    form: String,
) -> Result<Json<Value>, StatusCode> {
    let login = STANDARD.decode(&headers["authorization"].as_bytes()["Basic ".len()..]).unwrap();
    requests.lock().unwrap().push(String::from_utf8(login).unwrap());
    let is_right = form == "grant_type=client_credentials&scope=kafka";
    let answer = json!({ "access_token": token(lifetime), "expires_in": lifetime.as_secs() - 1 });
    is_right.then_some(Json(answer)).ok_or(StatusCode::BAD_REQUEST)
}

/// An identity provider whose tokens last for `lifetime`.
fn provider_of(lifetime: Duration, requests: &Requests) -> Router {
    Router::new().route("/", post(provide)).with_state((requests.clone(), lifetime))
}

fn with_oidc(provider: &str, secret: (&str, &str)) -> HashMap<String, String> {
    variables(&[
        ("PROPERTIES__SASL_OAUTHBEARER_METHOD", "oidc"),
        ("PROPERTIES__SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL", provider),
        ("PROPERTIES__SASL_OAUTHBEARER_CLIENT_ID", "billing"),
        ("PROPERTIES__SASL_OAUTHBEARER_SCOPE", "kafka"),
        ("PROPERTIES__SASL_OAUTHBEARER_EXTENSIONS", "logicalCluster=lkc-1,identityPoolId=pool-1"),
        secret,
    ])
}

#[tokio::test]
async fn topics_and_doctor_work_with_each_kind_of_credential() {
    let (world, folder) = (World::new().await, tempfile::tempdir().unwrap());
    let consumer = world.consume(world.settings()).await;
    world.until_count("oncebox_subscription", 5).await;
    consumer.stop().await;
    let lifetime = Duration::from_secs(600);
    let (provider, _provider) = hook::serve(provider_of(lifetime, &Requests::default())).await;
    let [token_file, password_file] = ["token", "password"].map(|name| folder.path().join(name).display().to_string());
    std::fs::write(&token_file, token(lifetime)).unwrap();
    std::fs::write(&password_file, "oncebox-secret\n").unwrap();
    let ways = [
        variables(&[("TOKEN__COMMAND", &format!("cat {token_file}"))]),
        variables(&[("TOKEN__FILE", &token_file)]),
        variables(&[
            ("OAUTH__TOKEN_URL", &provider),
            ("OAUTH__CLIENT_ID", "billing"),
            ("OAUTH__CLIENT_SECRET", "s3cret"),
            ("OAUTH__SCOPE", "kafka"),
        ]),
        with_oidc(&provider, ("PROPERTIES__SASL_OAUTHBEARER_CLIENT_SECRET", "s3cret")),
        variables(&[
            ("PROPERTIES__SASL_MECHANISM", "SCRAM-SHA-512"),
            ("PROPERTIES__SASL_USERNAME", "oncebox"),
            ("PROPERTIES__SASL_PASSWORD__FILE", &password_file),
        ]),
    ];
    let check = async |(number, variables): (usize, &HashMap<String, String>)| {
        let topic = format!("{}-{number}", world.name);
        run(world.command(&format!("topics --topic {topic} --create --partitions 2")).envs(variables))
            .await
            .ended_with(0);
        assert_eq!(kafka::partition_count(&topic).await, 2);
        let findings: Value = run(world.command("doctor --json").envs(variables)).await.stdout.parse().unwrap();
        let of = |check: &str| {
            findings.as_array().unwrap().iter().find(|it| it["check"] == check).unwrap()["severity"].clone()
        };
        assert_eq!([of("broker"), of("retention")], ["ok"; 2], "{findings:#}");
    };
    futures_util::future::join_all(ways.iter().enumerate().map(check)).await;

    let failing = variables(&[("TOKEN__COMMAND", "echo no role >&2; false")]);
    assert_mentions(
        run(world.command("topics --create").envs(failing)).await.ended_with(1),
        &["`kafka.token`", "no role"],
    );
}

#[tokio::test]
async fn a_running_consumer_and_its_relay_take_a_new_secret_from_its_file() {
    let (world, file, requests) = (World::new().await, tempfile::NamedTempFile::new().unwrap(), Requests::default());
    let (provider, _provider) = hook::serve(provider_of(Duration::from_secs(3), &requests)).await;
    std::fs::write(&file, "first").unwrap();
    let secret = ("PROPERTIES__SASL_OAUTHBEARER_CLIENT_SECRET__FILE", file.path().to_str().unwrap());
    let key = |name: &str| name["ONCEBOX_".len()..].to_lowercase().replace("__", ".").replace('_', "-");
    // In this protocol a static member cannot join beside its predecessor. It refuses the usual test settings.
    let static_member = Settings::builder()
        .set("database.url", &world.database.url)
        .set("registry.url", variable("SCHEMA_REGISTRY_URL"))
        .set("alerts.stall-age-ms", 3000)
        .set("kafka.consumer.group-protocol", "consumer")
        .set("kafka.consumer.group-instance-id", "one");
    let settings =
        with_oidc(&provider, secret).iter().fold(static_member, |all, (name, value)| all.set(&key(name), value));
    let consumer = world.consume(settings).await;
    world.enqueue(["a/1"]).await;
    world.until_effects(1).await;

    std::fs::write(&file, "second").unwrap();
    // The member, the relay's producer and the client that watches the lag each ask twice, and none with the old secret.
    let last_six = async || requests.lock().unwrap().iter().rev().take(6).cloned().collect::<Vec<_>>();
    until(last_six, |last| *last == ["billing:second"; 6]).await;
    world.enqueue(["a/2 fails-once", "a/3"]).await;
    assert_eq!(world.until_effects(3).await, ["a/1", "a/2", "a/3"]);
    consumer.stop().await;
}

#[tokio::test]
async fn a_protocol_in_the_brokers_address_without_its_property_stops_the_start() {
    let world = World::new().await;
    let brokers = format!("SASL_SSL://{}", variable("TEST_KAFKA_SASL"));
    let output = run(world.command("relay").env("KAFKA_BROKERS", brokers)).await.ended_with(1);
    assert_mentions(output, &["`security.protocol` is PLAINTEXT: set it to SASL_SSL"]);
}
