//! This module serves the page's HTML, styles and scripts, which are compiled into the binary.
//!
//! Only the files that are listed here are served, so a new file in `page` must be added to the list.

use axum::http::header::CONTENT_TYPE;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};

macro_rules! files {
    ($($kind:literal: $($name:literal)+,)+) => {
        &[$($((concat!("/", $name), $kind, include_str!(concat!("page/", $name))),)+)+]
    };
}

const FILES: &[(&str, &str, &str)] = files! {
    "text/html; charset=utf-8": "index.html",
    "image/svg+xml": "icon.svg",
    "text/css": "base.css" "views.css" "widgets.css",
    "text/javascript":
        "actions.js" "api.js" "audit.js" "change.js" "chart.js" "consumers.js" "dead-letters.js"
        "detail.js" "dom.js" "filters.js" "flow.js" "format.js" "held.js" "letters.js"
        "list.js" "main.js" "outbox.js" "overview.js" "pauses.js" "progress.js" "question.js" "relays.js"
        "route.js" "scheduled.js" "states.js" "table.js" "toast.js" "token.js" "trace.js" "trouble.js" "widgets.js",
};

pub async fn serve(uri: Uri) -> Response {
    let path = if uri.path() == "/" { "/index.html" } else { uri.path() };
    match FILES.iter().find(|(known, ..)| *known == path) {
        Some(&(_, kind, text)) => ([(CONTENT_TYPE, kind)], text).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
