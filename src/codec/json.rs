//! Reads and shows JSON events, with or without Confluent's framing.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::framing::Part;

/// Deeper levels are indented no further, so the text grows no faster than the event.
const MAX_INDENT: usize = 32;

/// Without a schema id or a byte order mark. No JSON starts like either.
pub(crate) fn bare(payload: &[u8]) -> &[u8] {
    let text = Part::Value.unframe(&[], payload).map_or(payload, |(_, datum)| datum);
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

pub(crate) fn decode<T: DeserializeOwned>(payload: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(bare(payload))
}

/// A JSON Schema's title, which Confluent's clients take for the name of the type.
pub(super) fn title(schema: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Titled {
        title: String,
    }
    serde_json::from_str(schema).ok().map(|Titled { title }| title)
}

/// Lays valid JSON out on one line, or on one for each value. Numbers, strings and the order stay as they are written.
pub(super) fn lay_out(json: &str, is_indented: bool) -> String {
    let (mut out, mut depth, mut rest) = (String::with_capacity(json.len()), 0_usize, json.chars());
    let new_line = |out: &mut String, depth: usize| {
        out.extend(is_indented.then(|| format!("\n{}", "  ".repeat(depth.min(MAX_INDENT)))));
    };
    while let Some(character) = rest.next() {
        match character {
            '"' => {
                out.push('"');
                while let Some(inner) = rest.next() {
                    out.push(inner);
                    match inner {
                        '\\' => out.extend(rest.next()),
                        '"' => break,
                        _ => {}
                    }
                }
            }
            '{' | '[' if rest.as_str().trim_start().starts_with(['}', ']']) => {
                rest = rest.as_str().trim_start().chars();
                out.extend([character].into_iter().chain(rest.next()));
            }
            '{' | '[' | ',' => {
                depth += usize::from(character != ',');
                out.push(character);
                new_line(&mut out, depth);
            }
            '}' | ']' => {
                depth = depth.saturating_sub(1);
                new_line(&mut out, depth);
                out.push(character);
            }
            ':' if is_indented => out.push_str(": "),
            _ if character.is_ascii_whitespace() => {}
            _ => out.push(character),
        }
    }
    out
}

#[cfg(all(test, feature = "kafka"))]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_schema_id_or_a_byte_order_mark_before_the_json_is_passed_over() {
        for start in [&[0, 0, 0, 0, 1][..], &[1; 17], "\u{feff}".as_bytes(), &[]] {
            assert_eq!(decode::<Value>(&[start, br#"{"a": 1}"#].concat()).unwrap(), json!({ "a": 1 }));
        }
    }

    fn any_json() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<i64>().prop_map(Value::from),
            r#"[a ,:"\\{\]é]{0,5}"#.prop_map(Value::from)
        ];
        leaf.prop_recursive(4, 20, 4, |inner| {
            let object = prop::collection::btree_map(r#"[a:"]{0,2}"#, inner.clone(), 0..4).prop_map(Value::from_iter);
            prop_oneof![prop::collection::vec(inner, 0..4).prop_map(Value::from), object]
        })
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn the_layout_is_serde_jsons(value in any_json()) {
            prop_assert_eq!(lay_out(&value.to_string(), true), format!("{value:#}"));
            prop_assert_eq!(lay_out(&format!("{value:#}"), false), value.to_string());
        }

        #[test]
        fn arbitrary_text_is_laid_out_in_little_memory(text in r#"[\[\]{},:"\\ 1é]{0,200}"#) {
            prop_assert!(crate::in_little_memory(|| lay_out(&text, true)).len() <= text.len() * (2 * MAX_INDENT + 2));
        }
    }
}
