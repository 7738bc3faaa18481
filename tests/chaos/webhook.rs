//! The webhook of every relay and consumer. It notes when each alert arrives, and from whom.

use std::sync::{Arc, Mutex};

use axum::extract::Path;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::Value;
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::alert_rules::Alert;
use crate::support::hook::serve;

pub struct Webhook {
    base_url: String,
    alerts: Arc<Mutex<Vec<Alert>>>,
    _server: JoinSet<std::io::Result<()>>,
}

impl Webhook {
    /// Times are counted from `start`.
    pub async fn start(start: Instant) -> Self {
        let alerts = Arc::new(Mutex::new(Vec::new()));
        let received = Arc::clone(&alerts);
        let receive = async move |Path(process): Path<String>, Json(body): Json<Value>| {
            // A body lists only its first hundred alerts, but its groups count all of them.
            let alert = |group: &Value| {
                let is_alike = |one: &&Value| one["kind"] == group["kind"] && one["consumer"] == group["consumer"];
                let first = body["alerts"].as_array().unwrap().iter().find(is_alike);
                Alert {
                    at: start.elapsed(),
                    process: process.clone(),
                    kind: group["kind"].as_str().unwrap().to_owned(),
                    consumer: group["consumer"].as_str().map(str::to_owned),
                    count: group["count"].as_u64().unwrap() as usize,
                    detail: first.and_then(|one| one["detail"].as_str()).unwrap_or_default().to_owned(),
                }
            };
            received.lock().unwrap().extend(body["groups"].as_array().unwrap().iter().map(alert));
        };
        let (base_url, _server) = serve(Router::new().route("/{process}", post(receive))).await;
        Self { base_url, alerts, _server }
    }

    pub fn url_for(&self, process: &str) -> String {
        format!("{}/{process}", self.base_url)
    }

    pub fn alerts(&self) -> Vec<Alert> {
        self.alerts.lock().unwrap().clone()
    }
}
