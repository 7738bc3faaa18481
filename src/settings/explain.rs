//! Rewords the errors of the `config` crate and of serde for a person who wrote settings, and no Rust type: the key
//! comes first, and then what is allowed. No message quotes text that may hold a password.

use config::ConfigError;

use super::check::key_alone;
use crate::Error;
use crate::model::text::sanitize;

pub(super) fn error(error: ConfigError) -> Error {
    Error::settings(format!("invalid settings: {}", sanitize(&cause(&error))))
}

pub(super) fn cause(error: &ConfigError) -> String {
    let with_key = |key: &Option<String>, text: String| match key {
        Some(key) => format!("`{}`: {text}", key_alone(key)),
        None => text,
    };
    match error {
        // A TOML error quotes the offending line.
        ConfigError::FileParse { cause, .. } => {
            let is_quotation =
                |line: &&str| line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with('|');
            cause.to_string().lines().filter(|line| !is_quotation(line)).collect::<Vec<_>>().join(": ")
        }
        ConfigError::At { error, key, .. } => with_key(key, cause(error)),
        ConfigError::Type { expected, key, .. } => with_key(key, what_is_expected(expected)),
        ConfigError::NotFound(key) => format!("`{}` is missing", key_alone(key)),
        other => reword(&other.to_string()),
    }
}

fn reword(text: &str) -> String {
    // The value may be a text that was put where a section belongs, so it is left out.
    if let Some((_, expected)) = text.strip_prefix("invalid type: ").and_then(|it| it.rsplit_once(", expected ")) {
        return what_is_expected(expected);
    }
    let text = text.replacen("unknown field", "unknown key", 1).replacen("unknown variant", "unknown value", 1);
    let parts = text.split('`').enumerate();
    parts.map(|(at, part)| if at % 2 == 1 { key_alone(part) } else { part.into() }).collect::<Vec<_>>().join("`")
}

fn what_is_expected(expected: &str) -> String {
    match expected {
        "a boolean" => "expected `true` or `false`".to_owned(),
        _ if expected.starts_with("struct ") || expected == "a map" => "expected keys with their values".to_owned(),
        _ => format!("expected {expected}"),
    }
}
