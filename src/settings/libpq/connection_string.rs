//! Parses libpq's two forms of connection string: a URL, and `keyword=value` pairs.
//!
//! It also takes three spellings that release 0.1.0 took and libpq does not: a password with a bare `/`, `host` and
//! `port` repeated in a query to list several, and the name `keepalives_retries`.

use std::collections::BTreeMap;

use super::keyword;

const FORMS: &str = "it must look like postgres://user:password@host:5432/database, or like host=db dbname=shop";
const ENCODE_PASSWORD: &str = "percent-encode the special characters of a password";

type Values = BTreeMap<&'static str, String>;

pub(super) fn parse(text: &str) -> Result<Values, String> {
    match text.strip_prefix("postgres://").or_else(|| text.strip_prefix("postgresql://")) {
        Some(rest) => parse_url(rest),
        None if text.split('=').next().is_some_and(|start| start.contains(':') || start == text) => Err(FORMS.into()),
        None => parse_pairs(text),
    }
}

fn parse_url(text: &str) -> Result<Values, String> {
    let (credentials, rest) = split_credentials(text);
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = address.split_once('/').unwrap_or((address, ""));
    if authority.contains('@') {
        return Err(format!("it has a second `@`: {ENCODE_PASSWORD}"));
    }
    let (hosts, ports): (Vec<_>, Vec<_>) = authority.split(',').map(split_port).collect::<Result<_, _>>()?;
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let mut values = Values::new();
    for (key, part) in
        [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)]
    {
        if !part.is_empty() {
            values.insert(key, decode(part)?);
        }
    }
    let (mut in_query, mut previous) = (Values::new(), "");
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').ok_or_else(|| format!("{} has no `=`", mention(pair, previous)))?;
        let (key, value) = translate(&decode(name)?, decode(value)?, previous)?;
        match in_query.get_mut(key).filter(|_| ["host", "port"].contains(&key)) {
            Some(list) => list.extend([",", &value]),
            None => _ = in_query.insert(key, value),
        }
        previous = key;
    }
    values.extend(in_query);
    Ok(values)
}

/// Returns the text before the `@`, which may be empty, and the rest.
fn split_credentials(text: &str) -> (&str, &str) {
    let Some((credentials, rest)) = text.split_once('@') else { return ("", text) };
    let Some((before_slash, _)) = credentials.split_once('/') else { return (credentials, rest) };
    // libpq would take the start of the password for a port, and the rest for a database's name.
    let authority = before_slash.split('?').next().unwrap_or_default();
    let ports: Vec<_> = authority.split(',').map(|host| split_port(host).map_or("?", |(_, port)| port)).collect();
    let is_address = ports.iter().all(|port| port.is_empty() || port.parse::<u16>().is_ok());
    let has_second_path = authority.contains(':') && !credentials.contains('?') && rest.contains('/');
    if is_address && !has_second_path { ("", text) } else { (credentials, rest) }
}

fn split_port(address: &str) -> Result<(&str, &str), String> {
    let Some(bracketed) = address.strip_prefix('[') else {
        return Ok(address.split_once(':').unwrap_or((address, "")));
    };
    let parts = bracketed.split_once(']').filter(|(host, _)| !host.is_empty());
    let parts =
        parts.and_then(|(host, rest)| Some((host, if rest.is_empty() { rest } else { rest.strip_prefix(':')? })));
    parts.ok_or_else(|| "an IPv6 address must look like [::1] or [::1]:5432".to_owned())
}

/// Unlike in a web form, `+` stands for itself.
fn decode(part: &str) -> Result<String, String> {
    let decoded = percent_encoding::percent_decode_str(part).decode_utf8().ok().filter(|text| !text.contains('\0'));
    decoded.map(String::from).ok_or_else(|| "a `%` escape gives a NUL or is not UTF-8: write `%` itself as %25".into())
}

fn parse_pairs(text: &str) -> Result<Values, String> {
    let (mut values, mut previous, mut rest) = (Values::new(), "", text.trim_ascii_start());
    while !rest.is_empty() {
        let (name, after) =
            rest.split_at(rest.find(|c: char| c == '=' || c.is_ascii_whitespace()).unwrap_or(rest.len()));
        let after = after.trim_ascii_start().strip_prefix('=');
        let after =
            after.ok_or_else(|| format!("{} has no `=`: put a value with spaces in '...'", mention(name, previous)))?;
        let (value, after) = split_value(after.trim_ascii_start())?;
        let (key, value) = translate(name, value, previous)?;
        values.insert(key, value);
        (previous, rest) = (key, after.trim_ascii_start());
    }
    Ok(values)
}

/// A value ends at a space, or else is in single quotes. A backslash escapes the next character.
fn split_value(text: &str) -> Result<(String, &str), String> {
    let quoted = text.strip_prefix('\'');
    let (mut value, mut rest) = (String::new(), quoted.unwrap_or(text).chars());
    loop {
        match (rest.next(), quoted.is_some()) {
            (Some('\\'), _) => value.extend(rest.next()),
            (None, true) => return Err("a value in '...' lacks its closing quote".to_owned()),
            (Some('\''), true) | (None, false) => return Ok((value, rest.as_str())),
            (Some(space), false) if space.is_ascii_whitespace() => return Ok((value, rest.as_str())),
            (Some(character), _) => value.push(character),
        }
    }
}

/// Gives a parameter its usual name.
fn translate(name: &str, value: String, previous: &str) -> Result<(&'static str, String), String> {
    match name {
        "ssl" if value == "true" => Ok(("sslmode", "require".to_owned())),
        "requiressl" => Ok(("sslmode", if value.starts_with('1') { "require" } else { "prefer" }.to_owned())),
        "keepalives_retries" => Ok(("keepalives_count", value)),
        _ => match keyword(name) {
            Some(key) => Ok((key, value)),
            None => Err(format!("{} is not a parameter of libpq", mention(name, previous))),
        },
    }
}

/// Names a word, unless it may be the rest of a password.
fn mention(word: &str, previous: &str) -> String {
    if previous.ends_with("password") {
        format!("the word after `{previous}`")
    } else if word.len() <= 64 && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)) {
        format!("`{word}`")
    } else {
        "one word".to_owned()
    }
}
