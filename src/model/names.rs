//! Checks topic names, and gives message ids the form in which they are stored. An id that no text column can index
//! is stored as its digest, so that any id can be deduplicated.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

use super::error::{Error, Result};
use super::text::sanitize;

pub(crate) const MAX_ID_BYTES: usize = 255;
const MAX_TOPIC_BYTES: usize = 249;

/// Applies Kafka's rule for topic names to `name`, which is a `what`.
pub(crate) fn check_topic_name(what: &str, name: &str) -> Result<()> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if name.len() <= MAX_TOPIC_BYTES && name.bytes().all(legal) && !matches!(name, "" | "." | "..") {
        return Ok(());
    }
    Err(Error::settings(format!(
        "`{}` is not a valid {what}: use 1 to {MAX_TOPIC_BYTES} ASCII letters, digits, `.`, `_` or `-`",
        sanitize(name)
    )))
}

pub(crate) fn is_storable_id(id: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&id.len()) && !id.contains('\0')
}

/// The form in which an id is stored. One that no text column can index becomes its digest.
pub(crate) fn stored_id(id: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(id) {
        Ok(text) if is_storable_id(text) => text.into(),
        _ => format!("sha256:{}", hex::encode(Sha256::digest(id))).into(),
    }
}

/// SHA-256 of the parts, each followed by NUL, which only the last may hold.
pub(crate) fn digest<const N: usize>(parts: [&[u8]; N]) -> [u8; 32] {
    parts.into_iter().fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0])).finalize().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn topic_names_follow_kafkas_rule() {
        assert!(check_topic_name("topic", "orders.v1_eu-2").is_ok());
        for name in ["", ".", "..", "a b", "é", &"a".repeat(250)] {
            assert!(check_topic_name("topic", name).is_err(), "{name}");
        }
    }

    #[test]
    fn odd_ids_become_distinct_digests_that_are_stored_as_they_are() {
        assert_eq!(stored_id(b"ab "), "ab ");
        let digests = [&b"\xff"[..], b"\xfe", b"a\0", &[b'x'; 256]].map(stored_id);
        for (index, digest) in digests.iter().enumerate() {
            assert_eq!(&stored_id(digest.as_bytes()), digest);
            assert!(!digests[..index].contains(digest));
        }
    }
}
