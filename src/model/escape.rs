//! Writes a character that a database cannot hold in ASCII, as in `{~U+20AC}`, and reads it back.
//!
//! An escape needs no quoting in JSON, so one form serves text and jsonb. Each stands for one
//! character, so a search for escaped text finds it inside a longer one.

use std::borrow::Cow;

const OPENING: &str = "{~U+";
const MAX_DIGITS: usize = 6;

fn spell(character: char) -> String {
    format!("{OPENING}{:04X}}}", u32::from(character))
}

/// The character whose escape starts `text`, and what follows it.
fn read(text: &str) -> Option<(char, &str)> {
    let after_opening = text.strip_prefix(OPENING)?;
    let digits = after_opening.bytes().take(MAX_DIGITS).take_while(u8::is_ascii_hexdigit).count();
    let character = char::from_u32(u32::from_str_radix(&after_opening[..digits], 16).ok()?)?;
    // Any other ASCII character could end a JSON string.
    let is_ever_escaped = !character.is_ascii() || character == '{';
    text.strip_prefix(&spell(character)).filter(|_| is_ever_escaped).map(|rest| (character, rest))
}

/// Escapes the `lacking` characters, which are sorted, and the start of what would pass for an escape.
/// Returns `None` if the text can be stored as it is.
pub(crate) fn escape(text: &str, lacking: &[char]) -> Option<String> {
    if lacking.is_empty() && !text.contains(OPENING) {
        return None;
    }
    let mut escaped = String::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        if lacking.binary_search(&character).is_ok() || read(&text[at..]).is_some() {
            escaped += &spell(character);
        } else {
            escaped.push(character);
        }
    }
    Some(escaped)
}

/// Undoes [`escape`]. Bytes that are not UTF-8 stay as they are.
pub(crate) fn unescape(stored: &[u8]) -> Cow<'_, [u8]> {
    let text = stored.contains(&b'~').then(|| str::from_utf8(stored).ok()).flatten();
    let Some(mut rest) = text else { return stored.into() };
    let mut plain = String::with_capacity(rest.len());
    while let Some(at) = rest.find(OPENING) {
        let (character, after) = read(&rest[at..]).unwrap_or(('{', &rest[at + 1..]));
        plain += &rest[..at];
        plain.push(character);
        rest = after;
    }
    (plain + rest).into_bytes().into()
}

#[cfg(all(test, feature = "kafka"))]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn what_only_resembles_an_escape_is_stored_and_read_as_it_is() {
        for text in ["{~U+", "{~U+20ac}", "{~U+020AC}", "{~U+0022}", "{~U+D800}", "{~U+20AC", r"\u{20ac}"] {
            assert_eq!(escape(text, &[]).as_deref().unwrap_or(text), text);
            assert_eq!(unescape(text.as_bytes()), text.as_bytes());
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn any_text_comes_back(text in r"(\{~U\+|\{|20AC|007B|\}|€|é|📦|~){0,12}") {
            for lacking in [&[][..], &['€', '📦']] {
                let stored = escape(&text, lacking).unwrap_or(text.clone());
                prop_assert!(!stored.contains(lacking));
                prop_assert_eq!(unescape(stored.as_bytes()), text.as_bytes());
            }
        }
    }
}
