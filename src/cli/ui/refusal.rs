//! This module has [`Refusal`], the answer to a request that the page's server rejects or cannot carry out.
//!
//! It is an HTTP status with the body `{"error": ...}`, whose text the page shows to the operator.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use oncebox::ErrorKind;
use serde_json::json;

pub struct Refusal(pub StatusCode, pub String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}

impl From<oncebox::Error> for Refusal {
    fn from(error: oncebox::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Refused => StatusCode::BAD_REQUEST,
            ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error.to_string())
    }
}
