//! This module escapes control characters in what the command line prints.
//!
//! Keys, payloads and errors come from outside, and must not be able to move a terminal's cursor.

pub fn printable(text: &str) -> String {
    escape_controls(text, |control| control.escape_default().to_string())
}

pub fn escape_controls(text: &str, escape: fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character.is_control() {
            true => escaped.push_str(&escape(character)),
            false => escaped.push(character),
        }
    }
    escaped
}
