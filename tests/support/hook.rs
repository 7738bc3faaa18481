//! A local HTTP server for alerts. Its `/slack` keeps Slack's documented limits.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::header::{AUTHORIZATION, RETRY_AFTER};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::until;

#[derive(Default)]
pub struct Seen {
    pub accepted: Vec<Value>,
    pub authorization: Option<String>,
    pub refused: usize,
    pub is_down: bool,
    /// Slack answers 429 until then.
    pub closed_until: Option<Instant>,
}

pub struct Hook {
    pub slack_url: String,
    pub webhook_url: String,
    pub seen: Arc<Mutex<Seen>>,
    _server: JoinSet<std::io::Result<()>>,
}

/// Serves on a free loopback port until the set is dropped, and returns the base URL.
pub async fn serve(routes: Router) -> (String, JoinSet<std::io::Result<()>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    (
        format!("http://{}", listener.local_addr().unwrap()),
        [axum::serve(listener, routes).into_future()].into_iter().collect(),
    )
}

impl Hook {
    pub async fn start() -> Self {
        let seen = Arc::default();
        let routes = Router::new().route("/slack/s3cret", post(slack)).route("/hook", post(webhook));
        let (base, _server) = serve(routes.with_state(Arc::clone(&seen))).await;
        Self { slack_url: format!("{base}/slack/s3cret"), webhook_url: format!("{base}/hook"), seen, _server }
    }

    pub fn accepted(&self) -> Vec<Value> {
        self.seen.lock().unwrap().accepted.clone()
    }

    /// Waits for a message with this text, and returns all of its text.
    pub async fn until_told(&self, part: &str) -> String {
        let find = async || {
            self.accepted().iter().map(|it| it["text"].as_str().unwrap().to_owned()).find(|text| text.contains(part))
        };
        until(find, Option::is_some).await.unwrap()
    }
}

async fn webhook(State(seen): State<Arc<Mutex<Seen>>>, headers: HeaderMap, Json(body): Json<Value>) -> StatusCode {
    let mut seen = seen.lock().unwrap();
    seen.authorization = headers.get(AUTHORIZATION).map(|value| value.to_str().unwrap().to_owned());
    if seen.is_down {
        seen.refused += 1;
        return StatusCode::SERVICE_UNAVAILABLE;
    }
    seen.accepted.push(body);
    StatusCode::OK
}

async fn slack(State(seen): State<Arc<Mutex<Seen>>>, Json(body): Json<Value>) -> Response {
    let (mut seen, now) = (seen.lock().unwrap(), Instant::now());
    if let Some(wait) = seen.closed_until.and_then(|until| until.checked_duration_since(now)) {
        seen.refused += 1;
        return (StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, (wait.as_secs() + 1).to_string())], "rate_limited")
            .into_response();
    }
    if !body["text"].as_str().is_some_and(|text| (1..=4000).contains(&text.chars().count())) {
        return (StatusCode::BAD_REQUEST, "invalid_payload").into_response();
    }
    seen.closed_until = Some(now + Duration::from_secs(1));
    seen.accepted.push(body);
    "ok".into_response()
}
