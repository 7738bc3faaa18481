//! Holds secrets, and knows where each comes from. `Debug` shows none of them.
//!
//! A [`Secret`] is text or a file. A [`Credential`] may also come from a [`command`], a hook or [`oauth`], and then
//! expires, so [`renewal`] keeps it fresh.

mod command;
mod oauth;
mod renewal;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use config::{Value, ValueKind};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use self::renewal::Renewal;
use super::values::whole;
use crate::model::text::sanitize;
use crate::{BoxError, Error, Result};

/// For a command that does not say. RDS's and MSK's tokens last three times as long.
const USUAL_LIFETIME: Duration = Duration::from_secs(300);
/// How soon a client that keeps a token until it expires reads its file again.
const FILE_LIFETIME: Duration = Duration::from_secs(30);

/// A password, a token, or a URL that holds one.
#[derive(Clone)]
pub(crate) enum Secret {
    Text(String),
    /// With the text that was read first.
    File(PathBuf, Arc<OnceLock<String>>),
}

impl Secret {
    /// The text as it is now.
    pub(crate) fn read(&self) -> Result<String> {
        match self {
            Self::Text(text) => Ok(text.clone()),
            Self::File(path, _) => read_secret_file(path),
        }
    }

    /// The text as it was at the first call.
    pub(crate) fn first(&self) -> Result<&str> {
        match self {
            Self::Text(text) => Ok(text),
            Self::File(_, first) => match first.get() {
                Some(text) => Ok(text),
                None => self.read().map(|text| &**first.get_or_init(|| text)),
            },
        }
    }

    fn from_value(value: Value, expected: &'static str) -> Result<Self, &'static str> {
        match value.kind {
            ValueKind::Table(mut table) => {
                table.retain(|_, value| value.kind != ValueKind::Nil);
                let path = table.get("file").filter(|_| table.len() == 1).ok_or(expected)?;
                Ok(Self::File(path.to_string().into(), Arc::default()))
            }
            ValueKind::Array(_) => Err(expected),
            _ => Ok(Self::Text(value.to_string().trim().to_owned())),
        }
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_value(Value::deserialize(deserializer)?, "expected text, or the one key `file`")
            .map_err(D::Error::custom)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

/// The file's text, without the white space that editors and `echo` add.
pub(crate) fn read_secret_file(path: &Path) -> Result<String> {
    let refuse = |why: &dyn fmt::Display| {
        Error::settings(sanitize(&format!("cannot read the secret in {}: {why}", path.display())))
    };
    let text = std::fs::read_to_string(path).map_err(|error| refuse(&error))?;
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Err(refuse(&"the file is empty")),
        text => Ok(text.to_owned()),
    }
}

/// A credential's text, and when it expires.
pub(crate) type Token = (String, SystemTime);

/// A password or a token for a server. Clones share what was fetched.
#[derive(Clone)]
pub(crate) enum Credential {
    Secret(Secret),
    Fetched(Arc<Renewal>),
}

impl Credential {
    /// `fetch` runs on a thread of its own, and may block. `source` names it in errors.
    pub(crate) fn fetched(
        source: &'static str,
        fetch: impl Fn() -> Result<Token, BoxError> + Send + Sync + 'static,
    ) -> Self {
        Self::Fetched(Arc::new(Renewal::new(source, Box::new(fetch))))
    }

    pub(crate) async fn text(&self) -> Result<String> {
        match self {
            Self::Secret(secret) => secret.read(),
            Self::Fetched(renewal) => renewal.token().await.map(|(text, _)| text),
        }
    }

    /// Blocks for at most `patience`. A fetch that takes longer goes on, for a later call.
    pub(crate) fn token_within(&self, patience: Duration) -> Result<Token> {
        match self {
            Self::Secret(secret) => Ok((secret.read()?, SystemTime::now() + FILE_LIFETIME)),
            Self::Fetched(renewal) => renewal.token_within(patience),
        }
    }

    /// A server has refused this text, so the next use fetches another.
    pub(crate) fn forget(&self, refused: &str) {
        if let Self::Fetched(renewal) = self {
            renewal.forget(refused);
        }
    }
}

impl<'de> Deserialize<'de> for Credential {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const EXPECTED: &str = "expected text, the key `file`, or the key `command` with or without `lifetime-ms`";
        let value = Value::deserialize(deserializer)?;
        let mut table = value.clone().into_table().unwrap_or_default();
        table.retain(|_, value| value.kind != ValueKind::Nil);
        let Some(line) = table.remove("command") else {
            return Secret::from_value(value, EXPECTED).map(Self::Secret).map_err(D::Error::custom);
        };
        let lifetime = table.remove("lifetime-ms").map(whole::<_, u32>).transpose().map_err(D::Error::custom)?;
        let lifetime = lifetime.map(|millis| Duration::from_millis(millis.into()));
        if lifetime.is_some_and(|lifetime| lifetime < Duration::from_secs(1)) {
            return Err(D::Error::custom("`lifetime-ms` must be at least 1000"));
        }
        let words = match line.kind {
            _ if !table.is_empty() => return Err(D::Error::custom(EXPECTED)),
            ValueKind::Array(words) if !words.is_empty() => words.iter().map(Value::to_string).collect(),
            ValueKind::String(line) => vec!["sh".to_owned(), "-c".to_owned(), line],
            _ => return Err(D::Error::custom("`command` must be a line for the shell, or a list of words")),
        };
        Ok(Self::fetched("its command", move || {
            let expires = SystemTime::now() + lifetime.unwrap_or(USUAL_LIFETIME);
            Ok((command::output(&words)?, expires))
        }))
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}
