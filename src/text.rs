//! Makes foreign text safe to store and to show.

/// The longest error text that is stored or forwarded.
const MAX_ERROR_BYTES: usize = 2048;

/// Caps an error text and escapes its control characters: a database refuses NUL, and the rest
/// could forge a log line or move a terminal's cursor.
pub(crate) fn tame(text: &str) -> String {
    let mut tamed = String::new();
    for character in text.chars() {
        let before = tamed.len();
        if character.is_control() {
            tamed.extend(character.escape_default());
        } else {
            tamed.push(character);
        }
        if tamed.len() > MAX_ERROR_BYTES - '…'.len_utf8() {
            tamed.truncate(before);
            tamed.push('…');
            break;
        }
    }
    tamed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(tame("a\0b\n\x1b[2Jé"), r"a\u{0}b\n\u{1b}[2Jé");
    }

    #[test]
    fn long_text_is_cut_on_a_character_and_stays_as_it_is_when_tamed_again() {
        let tamed = tame(&"é".repeat(5000));
        assert!(tamed.len() <= MAX_ERROR_BYTES && tamed.ends_with("é…"));
        assert_eq!(tame(&tamed), tamed);
    }
}
