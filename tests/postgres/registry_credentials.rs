//! The real registry behind a gate that asks for credentials, as a company's gateway or a managed service does.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use oncebox::{ErrorKind, Outbox, Registry, SettingsBuilder};
use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod, SslVerifyMode};
use serde_json::{Value, json};

use crate::support::operator::run;
use crate::support::proxy::Line;
use crate::support::script::{SCHEMA, Step};
use crate::support::world::World;
use crate::support::{assert_mentions, hook, registry, variable};

/// `ada:p@ss`.
const BASIC: &str = "Basic YWRhOnBAc3M=";

#[derive(Default)]
struct Gate {
    token: String,
    tokens_given: usize,
    last_headers: HeaderMap,
}

type Shared = Arc<Mutex<Gate>>;

async fn guard(State(gate): State<Shared>, request: Request) -> (StatusCode, Vec<u8>) {
    let bearer = {
        let mut gate = gate.lock().unwrap();
        gate.last_headers = request.headers().clone();
        format!("Bearer {}", gate.token)
    };
    let given: Vec<_> = request.headers().get_all("authorization").iter().collect();
    if given != [BASIC] && given != [&bearer] {
        return (StatusCode::UNAUTHORIZED, Vec::new());
    }
    let path = request.uri().to_string();
    registry::forward(request, &path).await
}

async fn provide(State(gate): State<Shared>, headers: HeaderMap, form: String) -> (StatusCode, Json<Value>) {
    if headers["authorization"] != BASIC || form != "grant_type=client_credentials&scope=read+write" {
        return (StatusCode::UNAUTHORIZED, Json(json!({ "error": "invalid_client" })));
    }
    let mut gate = gate.lock().unwrap();
    gate.tokens_given += 1;
    (StatusCode::OK, Json(json!({ "access_token": gate.token, "expires_in": "3600" })))
}

async fn start_gate() -> (String, Shared, impl Sized) {
    let gate = Shared::new(Gate { token: "t0ken".into(), ..Gate::default() }.into());
    let (url, server) =
        hook::serve(Router::new().route("/token", post(provide)).fallback(guard).with_state(gate.clone())).await;
    (url, gate, server)
}

async fn register(world: &World, registry: &Registry) -> oncebox::Result<()> {
    Outbox::<Step>::avro(&world.topic, SCHEMA, registry, &mut world.connect().await).await.map(drop)
}

fn client(settings: SettingsBuilder) -> Registry {
    Registry::new(&settings.build().unwrap()).unwrap()
}

fn with_oauth(settings: SettingsBuilder, url: &str, secret: &str) -> SettingsBuilder {
    let token_url = format!("{url}/token");
    let keys = [("token-url", &*token_url), ("client-id", "ada"), ("client-secret", secret), ("scope", "read write")];
    keys.iter().fold(settings, |settings, (key, value)| settings.set(&format!("registry.oauth.{key}"), value))
}

#[tokio::test]
async fn basic_and_bearer_credentials_pass_and_wrong_ones_are_not_repeated() {
    let (world, (url, _, _gate)) = (World::new().await, start_gate().await);
    let as_user = |user: &str| world.settings().set("registry.url", url.replace("://", &format!("://{user}")));
    for wrong in [
        as_user("ada:s3cret@"),
        as_user("").set("registry.token", "s3cret"),
        as_user("").set("registry.username", "ada").set("registry.password", "s3cret"),
    ] {
        let error = register(&world, &client(wrong)).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Settings && !error.to_string().contains("s3cret"), "{error}");
        assert_mentions(error, &["HTTP 401", "check the credentials"]);
    }
    let error = register(&world, &client(with_oauth(as_user(""), &url, "s3cret"))).await.unwrap_err();
    assert_mentions(error, &["`registry.oauth.token-url` failed: HTTP 401 Unauthorized, invalid_client"]);
    for right in [
        as_user("ada:p%40ss@"),
        as_user("old:user@").set("registry.token", "t0ken"),
        as_user("").set("registry.username", "ada").set("registry.password", "p@ss"),
    ] {
        register(&world, &client(right)).await.unwrap();
    }
}

#[tokio::test]
async fn a_token_from_a_file_a_command_a_hook_or_oauth_is_replaced_once_it_is_refused() {
    let (world, (url, gate, _gate), file) =
        (World::new().await, start_gate().await, tempfile::NamedTempFile::new().unwrap());
    let (settings, path) = (|| world.settings().set("registry.url", &url), file.path().to_owned());
    let hook = move || Ok((std::fs::read_to_string(&path)?, SystemTime::now() + Duration::from_secs(600)));
    let mut clients = Vec::new();
    for token in ["first", "second"] {
        std::fs::write(&file, token).unwrap();
        gate.lock().unwrap().token = token.to_owned();
        if clients.is_empty() {
            clients.push(client(settings().set("registry.token.file", file.path().display())));
            clients.push(client(settings().set("registry.token.command", format!("cat {}", file.path().display()))));
            clients.push(client(settings().registry_token(hook.clone())));
            clients.push(client(with_oauth(settings(), &url, "p@ss")));
        }
        for registry in clients.iter().chain(&clients) {
            // Another topic each time, since a remembered id would hide a failure.
            let topic = format!("{}-{}", world.name, fastrand::u64(..));
            Outbox::<Step>::avro(&topic, SCHEMA, registry, &mut world.connect().await).await.unwrap();
        }
    }
    assert_eq!(gate.lock().unwrap().tokens_given, 2);
}

#[tokio::test]
async fn doctor_logs_in_by_oauth_with_confluent_clouds_headers() {
    let (world, (url, gate, _gate)) = (World::new().await, start_gate().await);
    let variables = [
        ("URL", &*url),
        ("OAUTH__TOKEN_URL", &format!("{url}/token")),
        ("OAUTH__CLIENT_ID", "ada"),
        ("OAUTH__CLIENT_SECRET", "p@ss"),
        ("OAUTH__SCOPE", "read write"),
        ("HEADERS__TARGET_SR_CLUSTER", "lsrc-1"),
        ("HEADERS__CONFLUENT_IDENTITY_POOL_ID", "pool-1"),
    ];
    let variables = variables.map(|(name, value)| (format!("ONCEBOX_REGISTRY__{name}"), value));
    assert_mentions(run(world.command("doctor").envs(variables)).await.stdout, &["the registry answers"]);
    let headers = &gate.lock().unwrap().last_headers;
    assert_eq!([&headers["target-sr-cluster"], &headers["Confluent-Identity-Pool-Id"]], ["lsrc-1", "pool-1"]);
}

#[tokio::test]
async fn each_url_of_a_list_is_tried_in_turn_and_the_one_that_answers_is_kept() {
    let world = World::new().await;
    let [cut, busy, good] = [world.registry_proxy().await, world.registry_proxy().await, world.registry_proxy().await];
    cut.set(Line::Cut);
    busy.set(Line::Answers(503));
    let list = format!("{},{}, {}", cut.address, busy.address, good.address);
    let registry = client(world.settings().set("registry.url", list));
    good.set(Line::Cut);
    let error = register(&world, &registry).await.unwrap_err();
    assert!(error.is_temporary());
    assert_mentions(error, &[&cut.address, "HTTP 503", &good.address]);
    good.set(Line::Open);
    register(&world, &registry).await.unwrap();
    let turned_away = cut.turned_away();
    register(&world, &registry).await.unwrap();
    assert_eq!(cut.turned_away(), turned_away);
}

/// Answers this many connections as a registry that wants a client certificate, and returns its URL.
fn tls_gate(connections: usize) -> String {
    let file = |name| format!("{}/{name}", variable("TEST_CERTIFICATES"));
    let mut server = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
    server.set_certificate_chain_file(file("server.pem")).unwrap();
    server.set_private_key_file(file("server.key"), SslFiletype::PEM).unwrap();
    server.set_ca_file(file("ca.pem")).unwrap();
    server.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
    let (server, listener) = (server.build(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("https://localhost:{}", listener.local_addr().unwrap().port());
    std::thread::spawn(move || {
        for mut session in listener.incoming().take(connections).filter_map(|socket| server.accept(socket.ok()?).ok()) {
            assert!(session.read(&mut [0; 4096]).unwrap() > 0);
            session.write_all(b"HTTP/1.1 404 Not Found\r\ncontent-length: 21\r\n\r\n{\"error_code\": 40403}").unwrap();
        }
    });
    url
}

#[tokio::test]
async fn the_registry_has_its_own_authority_and_takes_a_client_certificate() {
    let (world, url, folder) = (World::new().await, tls_gate(3), variable("TEST_CERTIFICATES"));
    let identity = [("CERTIFICATE_FILE", "client.pem"), ("KEY_FILE", "client.key")];
    for (authority, identity, finding) in [
        ("ca.pem", &identity[..], "the registry answers"),
        ("other-ca.pem", &identity, "`registry.ca-file`"),
        ("ca.pem", &[], "cannot reach the schema registry"),
        ("missing.pem", &[], "cannot read the file of `registry.ca-file`"),
    ] {
        let files = identity.iter().copied().chain([("CA_FILE", authority)]);
        let mut doctor = world.command("doctor");
        doctor.envs(files.map(|(name, file)| (format!("ONCEBOX_REGISTRY__{name}"), format!("{folder}/{file}"))));
        assert_mentions(run(doctor.env("SCHEMA_REGISTRY_URL", &url)).await.stdout, &[finding]);
    }
}
