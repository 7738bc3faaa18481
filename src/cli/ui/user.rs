//! This module says whom the audit log and a message's history name for a change that is made on the page.
//!
//! A proxy's header is believed only if `--user-header` names it. A name that is typed is marked, since anyone can type
//! any name.

use axum::http::{HeaderMap, HeaderName, StatusCode};

use super::refusal::Refusal;

const MAX_NAME_CHARACTERS: usize = 100;

pub struct Users {
    pub header: Option<HeaderName>,
    /// Who runs `oncebox ui`.
    pub server: String,
}

impl Users {
    /// The user whom the proxy names. `None` means that there is no proxy, so the page must ask.
    pub fn named_by_proxy(&self, headers: &HeaderMap) -> Result<Option<String>, Refusal> {
        let Some(header) = &self.header else { return Ok(None) };
        // With several, the browser has sent one of its own, and the proxy has let that through.
        match Vec::from_iter(headers.get_all(header))[..] {
            [name] if !name.is_empty() => Ok(Some(String::from_utf8_lossy(name.as_bytes()).into_owned())),
            _ => Err(Refusal(
                StatusCode::FORBIDDEN,
                format!("a change needs one header {header} with the user's name: open the page through its proxy"),
            )),
        }
    }

    pub fn actor(&self, headers: &HeaderMap, typed_name: Option<&str>) -> Result<String, Refusal> {
        if let Some(name) = self.named_by_proxy(headers)? {
            return Ok(name);
        }
        match typed_name.map(str::trim).unwrap_or_default() {
            "" => Ok(format!("the page of {}", self.server)),
            name if name.chars().count() <= MAX_NAME_CHARACTERS => Ok(format!("{name} (typed on the page)")),
            _ => Err(Refusal(StatusCode::BAD_REQUEST, format!("a name has at most {MAX_NAME_CHARACTERS} characters"))),
        }
    }
}
