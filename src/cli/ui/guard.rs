//! This module keeps other web sites and other machines away from the operator's page.
//!
//! A request must name a known host, and a change must come from the page itself. A page that other machines can reach
//! must have a token, which every call to its API then needs.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, ORIGIN, X_CONTENT_TYPE_OPTIONS};
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use super::options::Ui;
use super::refusal::Refusal;

pub struct Guard {
    token: Option<String>,
    token_file: Option<PathBuf>,
    host_names: Vec<String>,
    is_loopback: bool,
}

impl Guard {
    pub fn new(Ui { listen, token, token_file, allow_host, .. }: Ui) -> Result<Self, String> {
        let is_private = listen.ip().is_loopback() && allow_host.is_empty();
        let host_names = allow_host.into_iter().chain(["localhost".to_owned()]).collect();
        let guard = Self { token, token_file, host_names, is_loopback: listen.ip().is_loopback() };
        if guard.token()?.is_none() && !is_private {
            return Err(
                "a page that other machines can reach needs a token: set ONCEBOX_UI_TOKEN or --token".to_owned()
            );
        }
        Ok(guard)
    }

    fn token(&self) -> Result<Option<String>, String> {
        let text = match &self.token_file {
            Some(file) => {
                std::fs::read_to_string(file).map_err(|error| format!("cannot read the token's file: {error}"))?
            }
            None => self.token.clone().unwrap_or_default(),
        };
        match text.trim_start_matches('\u{feff}').trim() {
            "" if self.token_file.is_some() => Err("the token's file is empty".to_owned()),
            "" => Ok(None),
            token if token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(Some(token.to_owned())),
            _ => Err("the token may hold only ASCII letters, digits and punctuation".to_owned()),
        }
    }

    /// Any site can point a name of its own at this address, and would then count as the same origin.
    fn answers_to(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        match authority.host().trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => address.is_loopback() || !self.is_loopback,
            Err(_) => self.host_names.iter().any(|name| name.eq_ignore_ascii_case(authority.host())),
        }
    }
}

pub async fn check_site(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Result<Response, Refusal> {
    let sent = request.headers();
    let header = |name: &str| sent.get(name).map(|value| value.to_str().unwrap_or_default().to_owned());
    let host = header(HOST.as_str()).unwrap_or_default();
    if !guard.answers_to(&host) {
        return Err(Refusal(
            StatusCode::FORBIDDEN,
            "the page does not go by this host name: see --allow-host".to_owned(),
        ));
    }
    let is_foreign = header("sec-fetch-site").is_some_and(|site| site != "same-origin")
        || header(ORIGIN.as_str())
            .is_some_and(|origin| origin.split_once("://").is_none_or(|(_, authority)| authority != host));
    if is_foreign && request.method() != Method::GET {
        return Err(Refusal(StatusCode::FORBIDDEN, "a change must come from the page itself".to_owned()));
    }
    let headers = [
        (CONTENT_SECURITY_POLICY, "default-src 'self'; frame-ancestors 'none'"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
    ];
    Ok((headers, next.run(request).await).into_response())
}

pub async fn check_token(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Result<Response, Refusal> {
    let given = request.headers().get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    match guard.token().map_err(|why| Refusal(StatusCode::SERVICE_UNAVAILABLE, why))? {
        Some(token) if !bool::from(token.as_bytes().ct_eq(given.unwrap_or_default())) => {
            Err(Refusal(StatusCode::UNAUTHORIZED, "the token is missing or wrong".to_owned()))
        }
        _ => Ok(next.run(request).await),
    }
}
