//! Reduces an error to its pattern, by which dead letters are grouped.
//!
//! Errors with one cause should share a pattern, and errors with different causes should not, since an operator
//! redrives or discards a whole group. So values are removed, while status codes and the names in a schema stay.

const MAX_CHARACTERS: usize = 200;
const VALUE: &str = "…";
const QUOTES: [char; 3] = ['`', '\'', '"'];

/// What follows one of these is a name from a database's or an event's schema, and no value from a message.
const BEFORE_NAME: &[&str] = &[
    "column",
    "constraint",
    "errno",
    "error code",
    "field",
    "function",
    "index",
    "relation",
    "schema",
    "sequence",
    "sqlstate",
    "table",
    "trigger",
];
/// A number from 100 to 599 that follows one of these is an HTTP status.
const BEFORE_STATUS: &[&str] = &[
    "answered",
    "answered with",
    "code",
    "error",
    "failed with",
    "got",
    "http",
    "http/1.0",
    "http/1.1",
    "http/2",
    "http/2.0",
    "responded",
    "responded with",
    "response",
    "returned",
    "status",
    "status_code",
    "statuscode",
];

/// The error with `…` for each number, address and quoted value.
pub(crate) fn pattern(error: &str) -> String {
    let (mut pattern, mut labels, mut rest) = (String::new(), String::new(), error.trim());
    while !rest.is_empty() && pattern.chars().count() < MAX_CHARACTERS {
        let (word, after) = first_word(rest);
        let shown = if is_value(word) && !names_the_cause(word, &labels) {
            let status = status_within(word).map_or(String::new(), |status| format!("({status})"));
            format!("{VALUE}{status}{}", &word[word.trim_end_matches([':', ',', ';']).len()..])
        } else {
            word.to_owned()
        };
        labels += &format!(" {}", without_punctuation(word).to_lowercase());
        pattern += &shown;
        rest = after.trim_start();
        if rest.len() < after.len() {
            pattern.push(' ');
        }
    }
    pattern.chars().take(MAX_CHARACTERS).collect()
}

/// A word ends before a space or after `=`, unless that is inside quotes.
fn first_word(text: &str) -> (&str, &str) {
    let (mut open, mut previous) = (None, ' ');
    for (at, character) in text.char_indices() {
        match open {
            Some(quote) if character == quote && previous != '\\' => open = None,
            Some(_) => {}
            None if character == ' ' => return text.split_at(at),
            None if character == '=' => return text.split_at(at + 1),
            // After a letter it is an apostrophe.
            None if QUOTES.contains(&character) && !previous.is_alphanumeric() => {
                open = text[at + 1..].contains(character).then_some(character);
            }
            None => {}
        }
        previous = character;
    }
    (text, "")
}

fn is_quoted(word: &str) -> bool {
    QUOTES.iter().any(|&quote| word.matches(quote).count() >= 2)
}

fn is_value(word: &str) -> bool {
    is_quoted(word) || word.contains(|character: char| character.is_ascii_digit() || character == '@')
}

fn without_punctuation(word: &str) -> &str {
    word.trim_matches(|character: char| character.is_ascii_punctuation())
}

fn is_status(text: &str) -> bool {
    text.len() == 3 && text.parse().is_ok_and(|number: u16| (100..600).contains(&number))
}

/// The status in a word such as `Status(503)` or `{"status":503}`.
fn status_within(word: &str) -> Option<&str> {
    let parts: Vec<_> = word.split(|it: char| "(){}\":,".contains(it)).filter(|part| !part.is_empty()).collect();
    parts.windows(2).find(|it| BEFORE_STATUS.contains(&&*it[0].to_lowercase()) && is_status(it[1])).map(|it| it[1])
}

/// Whether a word that looks like a value is a name or a status code. `labels` are the words before it.
fn names_the_cause(word: &str, labels: &str) -> bool {
    let follows = |phrases: &[&str]| {
        phrases.iter().any(|phrase| labels.strip_suffix(phrase).is_some_and(|before| before.ends_with(' ')))
    };
    let bare = without_punctuation(word);
    let is_identifier = bare.chars().all(|character| character.is_alphanumeric() || "_.".contains(character));
    // A bare number is a place in a text or a list, as in "line 1 column 17".
    let is_place =
        !is_quoted(word) && bare.parse::<u64>().is_ok() && follows(&["column", "field", "index", "sequence", "table"]);
    let is_mysqls_index = follows(&["for key"]) && labels.contains(" duplicate entry ");
    is_identifier && !is_place && (follows(BEFORE_NAME) || is_mysqls_index) || is_status(bare) && follows(BEFORE_STATUS)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn values_are_removed() {
        for (error, expected) in [
            ("`no body` is not an address", "… is not an address"),
            ("order 17: can't bill ada@example.com for 'é x'", "order …: can't bill … for …"),
            (r#"invalid input syntax for type integer: "Ada Lovelace""#, "invalid input syntax for type integer: …"),
            (r#"no user Name("Ada \"the\" Countess"), id=402 `"#, "no user …, id=… `"),
            ("expected value at line 1 column 170", "expected value at line … column …"),
            ("the field 'Ada Lovelace' of order 503", "the field … of order …"),
        ] {
            assert_eq!(pattern(error), expected);
        }
    }

    #[test]
    fn statuses_and_names_stay() {
        for (error, expected) in [
            ("HTTP 503 for order 17", "HTTP 503 for order …"),
            ("HTTP/1.1 402, order 17", "… 402, order …"),
            ("the bank answered 402: order 17", "the bank answered 402: order …"),
            ("Err(Status(503)) for order:170", "…(503) for …"),
            (r#"{"id":170,"status":402,"name":"Ada"}"#, "…(402)"),
            ("order=17 status=503", "order=… status=503"),
            (r#"{"status": 402, "name": "Ada"}"#, "…: 402, …: …"),
            ("HTTP status client error (402 Payment Required)", "HTTP status client error (402 Payment Required)"),
            (
                r#"column "vat2" of relation "orders" does not exist"#,
                r#"column "vat2" of relation "orders" does not exist"#,
            ),
            ("column o.vat2 does not exist", "column o.vat2 does not exist"),
            ("Unknown column 'vat' in 'field list'", "Unknown column 'vat' in …"),
            ("Duplicate entry 'ada' for key 'user.email'", "Duplicate entry … for key 'user.email'"),
            ("missing field `vat` at line 1 column 9", "missing field `vat` at line … column …"),
            ("failed with SQLSTATE 23505", "failed with SQLSTATE 23505"),
        ] {
            assert_eq!(pattern(error), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn any_text_has_a_pattern_that_fits_its_column(error in r#"[a1é "'`=\\:\t]{0,400}"#) {
            prop_assert!(pattern(&error).chars().count() <= MAX_CHARACTERS);
        }
    }
}
