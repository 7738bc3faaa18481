//! The real registry, behind a gate or through its own API.

use axum::body;
use axum::extract::Request;
use axum::http::StatusCode;
use serde_json::json;

use super::variable;

fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

/// Sends a gate's request on, to this path.
pub async fn forward(request: Request, path: &str) -> (StatusCode, Vec<u8>) {
    let url = variable("SCHEMA_REGISTRY_URL") + path;
    let forward = client().request(request.method().clone(), url).header("content-type", "application/json");
    let answer = forward.body(body::to_bytes(request.into_body(), 1 << 20).await.unwrap()).send().await.unwrap();
    (answer.status(), answer.bytes().await.unwrap().into())
}

/// Makes a subject that takes any schema. Apicurio 2.3 takes one with references only there, since its
/// compatibility check cannot follow them.
pub async fn create_unchecked_subject(subject: &str) {
    let url = variable("SCHEMA_REGISTRY_URL");
    let own_api = url.replace("ccompat/v6", "registry/v2");
    for (url, body) in [
        (format!("{url}/subjects/{subject}/versions"), json!({ "schema": r#""null""# })),
        (
            format!("{own_api}/groups/default/artifacts/{subject}/rules"),
            json!({ "type": "COMPATIBILITY", "config": "NONE" }),
        ),
    ] {
        client().post(url).json(&body).send().await.unwrap().error_for_status().unwrap();
    }
}

/// A gate whose list of subjects is empty, as if it ended before those of the test.
pub fn without_a_list() -> axum::Router {
    axum::Router::new().fallback(async |request: Request| match request.uri().to_string() {
        path if path == "/subjects" => (StatusCode::OK, b"[]".to_vec()),
        path => forward(request, &path).await,
    })
}
