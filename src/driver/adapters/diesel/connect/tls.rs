//! Reads the TLS parameters of a database URL, which the drivers do not read themselves.

use crate::model::text::sanitize;
use crate::{Error, Result};

/// Takes the named parameters out of the URL's query, and leaves the rest as it was written.
pub(super) fn split<const N: usize>(url: &str, names: [&str; N]) -> (String, [Option<String>; N]) {
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    let (mut values, mut others) = ([const { None }; N], Vec::new());
    for pair in query.split('&') {
        let Some((name, value)) = url::form_urlencoded::parse(pair.as_bytes()).next() else { continue };
        match names.iter().position(|known| *known == name.replace('-', "_")) {
            Some(index) => values[index] = Some(value.into_owned()),
            None => others.push(pair),
        }
    }
    (if others.is_empty() { base.to_owned() } else { format!("{base}?{}", others.join("&")) }, values)
}

pub(super) fn read(parameter: &str, path: &str) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| refusal(parameter, &format!("cannot read {}: {error}", sanitize(path))))
}

pub(super) fn refusal(parameter: &str, why: &dyn std::fmt::Display) -> Error {
    Error::settings(format!("`{parameter}` in DATABASE_URL: {why}"))
}
