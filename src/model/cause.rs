//! Lists the reasons for which a message becomes a dead letter, and the names under which they are stored. A stored
//! name never changes, and one that this release does not know is read as `Other`.

use super::error::{Error, ErrorKind};

/// Why a message became a dead letter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cause {
    /// The handler failed, panicked or timed out on every attempt.
    RetriesExhausted,
    /// The handler's verdict was [`Verdict::Permanent`](crate::Verdict::Permanent).
    Permanent,
    /// The bytes cannot be read as the event.
    Undecodable,
    /// The topic has no handler for this type of event.
    UnknownType,
    /// The process kept dying while it handled the message: see `consumer.max-crashes`.
    Crashed,
    /// Another program wrote the record to the DLT.
    Foreign,
    /// An operator gave up on it while it waited for a retry.
    GivenUp,
    /// It is older than the ids that cleanup has removed, so it may be a duplicate. The DLT handler
    /// gets it only if an operator asks for that.
    TooOld,
    /// A newer release stored a cause that this one does not know.
    Other,
}

pub(crate) const RETRIES_EXHAUSTED: &str = "max retries exhausted";

const STORED_NAMES: [(Cause, &str); 8] = [
    (Cause::RetriesExhausted, "retries-exhausted"),
    (Cause::Permanent, "permanent"),
    (Cause::Undecodable, "undecodable"),
    (Cause::UnknownType, "unknown-type"),
    (Cause::Crashed, "crashed"),
    (Cause::Foreign, "foreign"),
    (Cause::GivenUp, "given-up"),
    (Cause::TooOld, "too-old"),
];

impl Cause {
    /// Its name in reports and headers, such as `retries-exhausted`. `parse` takes it back.
    pub fn name(self) -> &'static str {
        STORED_NAMES.iter().find(|(cause, _)| *cause == self).map_or("other", |(_, name)| name)
    }

    pub(crate) fn from_stored_name(stored: &str) -> Self {
        stored.parse().unwrap_or(Self::Other)
    }

    /// The whole story in one line, for an alert.
    pub(crate) fn explain(self, error: &str) -> String {
        if self == Self::RetriesExhausted { format!("{RETRIES_EXHAUSTED}: {error}") } else { error.to_owned() }
    }
}

impl std::fmt::Display for Cause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

impl std::str::FromStr for Cause {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        STORED_NAMES.iter().find(|(_, name)| *name == text).map(|(cause, _)| *cause).ok_or_else(|| {
            Error::new(ErrorKind::Refused, format!("the causes are {}", STORED_NAMES.map(|(_, name)| name).join(", ")))
        })
    }
}
