//! Defines the crate's one error type. Its message names the cause and the remedy, and its kind says whether waiting
//! helps.

use std::error::Error as StdError;
use std::fmt;

/// Any error that can cross threads.
pub type BoxError = Box<dyn StdError + Send + Sync>;

/// A result whose error is this crate's [`Error`] by default.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. The message names the cause and, where there is one, the remedy.
pub struct Error {
    kind: ErrorKind,
    message: String,
    source: Option<BoxError>,
    needs_operator: bool,
    sql: Option<Box<SqlError>>,
}

/// What a database server said when it refused a statement.
pub(crate) struct SqlError {
    /// The five characters of the SQLSTATE.
    pub state: String,
    pub text: String,
    /// MySQL gives this the same state as any other broken constraint.
    pub is_duplicate_key: bool,
}

/// The class of an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting, a name or a builder call is wrong.
    Settings,
    /// An event, key, id or header cannot be encoded or is over its limit.
    InvalidMessage,
    /// A schema is invalid, incompatible or not registered.
    Schema,
    /// The database lacks oncebox's tables, or has an older version of them.
    NotMigrated,
    /// A topic does not exist, or cannot be read or created.
    Topic,
    /// The database, Kafka or the registry cannot be reached. Trying again may help.
    Unavailable,
    /// The database refused a statement, or a transaction was left unusable.
    Database,
    /// The message is older than the ids that cleanup has removed, so it may be a duplicate.
    TooOld,
    /// An operator's request cannot be carried out as it stands.
    Refused,
    /// The Kafka client or one of oncebox's own tasks stopped for good.
    Fatal,
    /// An operator's request names a consumer or a partition that is not known.
    NotFound,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), source: None, needs_operator: kind != ErrorKind::Unavailable, sql: None }
    }

    pub(crate) fn settings(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Settings, message)
    }

    pub(crate) fn invalid_message(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidMessage, message)
    }

    pub(crate) fn caused_by(mut self, source: impl Into<BoxError>) -> Self {
        self.source = Some(source.into());
        self
    }

    /// Puts what the error is about, such as a setting, before its message.
    pub(crate) fn about(self, subject: &str) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }

    /// The same error without its source, for when several callers must fail with it.
    pub(crate) fn copy(&self) -> Self {
        Self::new(self.kind, &*self.message).needing_operator(self.needs_operator)
    }

    /// For an error whose kind does not tell, such as a deadlock or a missing ACL.
    pub(crate) fn needing_operator(self, needs_operator: bool) -> Self {
        Self { needs_operator, ..self }
    }

    /// Whether waiting alone cannot mend it.
    pub(crate) fn needs_operator(&self) -> bool {
        self.needs_operator
    }

    pub(crate) fn with_sql(self, sql: Option<SqlError>) -> Self {
        Self { sql: sql.map(Box::new), ..self }
    }

    pub(crate) fn sql(&self) -> Option<&SqlError> {
        self.sql.as_deref()
    }

    pub(crate) fn sql_state(&self) -> Option<&str> {
        self.sql().map(|sql| &*sql.state)
    }

    pub(crate) fn is_duplicate_key(&self) -> bool {
        self.sql().is_some_and(|sql| sql.is_duplicate_key)
    }

    pub(crate) fn text(&self) -> &str {
        &self.message
    }

    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the same call may succeed later with nothing changed.
    pub fn is_temporary(&self) -> bool {
        self.kind == ErrorKind::Unavailable
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

// `main` prints a returned error with `Debug`, so this stays one readable line.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({:?})", self.message, self.kind)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

/// An error and its sources on one line, without the repeats of those that quote their source.
pub(crate) fn describe(error: &(dyn StdError + 'static)) -> String {
    let mut text = error.to_string();
    for source in std::iter::successors(error.source(), |&error| error.source()) {
        let part = source.to_string();
        if !text.contains(&part) {
            text = format!("{text}: {part}");
        }
    }
    text
}
