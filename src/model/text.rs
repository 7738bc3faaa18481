//! Makes text that comes from users, handlers or servers safe to store and to show: it is cut to a limit, and its
//! control characters are escaped.

/// The longest error text that is stored or forwarded.
const MAX_ERROR_BYTES: usize = 2048;

/// Caps an error text and escapes its control characters: a database refuses NUL, and the rest
/// could forge a log line or move a terminal's cursor.
pub(crate) fn sanitize(text: &str) -> String {
    let mut sanitized = String::new();
    for character in text.chars() {
        let before = sanitized.len();
        if character.is_control() {
            sanitized.extend(character.escape_default());
        } else {
            sanitized.push(character);
        }
        if sanitized.len() > MAX_ERROR_BYTES - '…'.len_utf8() {
            sanitized.truncate(before);
            sanitized.push('…');
            break;
        }
    }
    sanitized
}

pub(crate) fn panic_text(who: &str, panic: &(dyn std::any::Any + Send)) -> String {
    let message = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
    sanitize(&format!("{who} panicked: {}", message.unwrap_or("no message")))
}

#[cfg(feature = "kafka")]
pub(crate) use shown::*;

#[cfg(feature = "kafka")]
mod shown {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD as BASE64;

    const BASE64_MARK: &str = "base64:";

    /// A key or a header's value, in a form that can be shown and typed back.
    pub(crate) fn bytes_as_text(bytes: &[u8]) -> String {
        match str::from_utf8(bytes) {
            Ok(text) if !text.is_empty() && !text.starts_with(BASE64_MARK) && !text.contains(char::is_control) => {
                text.to_owned()
            }
            _ => format!("{BASE64_MARK}{}", BASE64.encode(bytes)),
        }
    }

    pub(crate) fn bytes_from_text(text: &str) -> Option<Vec<u8>> {
        text.strip_prefix(BASE64_MARK).map_or(Some(text.into()), |encoded| BASE64.decode(encoded).ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(feature = "kafka")]
    #[test]
    fn every_key_can_be_typed_back() {
        for key in [&b"ada"[..], b"", b"\xff", b"a\nb", b"base64:AA=="] {
            assert_eq!(bytes_from_text(&bytes_as_text(key)).unwrap(), key);
        }
    }

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(sanitize("a\0b\n\x1b[2Jé"), r"a\u{0}b\n\u{1b}[2Jé");
    }

    #[test]
    fn long_text_is_cut_on_a_character_and_stays_as_it_is_when_tamed_again() {
        let sanitized = sanitize(&"é".repeat(5000));
        assert!(sanitized.len() <= MAX_ERROR_BYTES && sanitized.ends_with("é…"));
        assert_eq!(sanitize(&sanitized), sanitized);
    }
}
