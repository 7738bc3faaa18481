//! Turns what a driver reports into an [`Error`] with a kind and a remedy.
//!
//! The decisions rest on the SQLSTATE and the server's text alone, so they are the same on every driver.

use crate::model::error::SqlError;
use crate::model::text::sanitize;
use crate::{BoxError, Error, ErrorKind};

/// Not every driver keeps MySQL's error number, so errors 2006, 2013 and 4031 are known by their text.
const LOST_CONNECTION: [&str; 3] = ["has gone away", "Lost connection", "disconnected by the server"];

/// What an adapter finds in an error of its driver.
pub(crate) enum Diagnosis {
    /// The server has refused a statement.
    Refused(SqlError),
    /// The connection is lost, or none could be had.
    Disconnected,
    Other,
}

impl Diagnosis {
    /// `source` is the driver's error.
    pub(crate) fn into_error(self, source: impl Into<BoxError>) -> Error {
        let source = source.into();
        let (kind, sql) = match self {
            Self::Refused(sql) => (kind_of(&sql), Some(sql)),
            Self::Disconnected => (ErrorKind::Unavailable, None),
            Self::Other => (ErrorKind::Database, None),
        };
        let cause = sanitize(&sql.as_ref().map_or_else(|| source.to_string(), |sql| sql.text.clone()));
        let message = match (kind, sql.as_ref().and_then(remedy)) {
            (ErrorKind::NotMigrated, _) => format!(
                "the database lacks oncebox's tables ({cause}): run `oncebox migrate`, or on PostgreSQL add their schema to the search_path"
            ),
            (ErrorKind::Unavailable, _) => format!("the database is unavailable: {cause}"),
            (_, Some(remedy)) => format!("{cause}: {remedy}"),
            (_, None) => cause,
        };
        let may_pass = kind == ErrorKind::Unavailable || sql.as_ref().is_some_and(is_contention);
        Error::new(kind, message).needing_operator(!may_pass).with_sql(sql).caused_by(source)
    }
}

fn kind_of(SqlError { state, text, .. }: &SqlError) -> ErrorKind {
    match &**state {
        "HY000" if LOST_CONNECTION.iter().any(|part| text.contains(part)) => ErrorKind::Unavailable,
        // Connection exception, insufficient resources, shutdown.
        state if ["08", "53", "57P"].iter().any(|class| state.starts_with(class)) => ErrorKind::Unavailable,
        // Undefined table, function or column.
        "42P01" | "42883" | "42703" | "42S02" | "42S22" if text.contains("oncebox_") => ErrorKind::NotMigrated,
        _ => ErrorKind::Database,
    }
}

/// A deadlock or a timeout, which the next try may well escape.
fn is_contention(SqlError { state, text, .. }: &SqlError) -> bool {
    state.starts_with("40")
        || ["55P03", "57014", "25P03", "70100"].contains(&&**state)
        || ["Lock wait timeout", "execution time exceeded"].iter().any(|part| text.contains(part))
}

/// MySQL's errors 1290 and 1836 are known by how their text starts. Later on, a text may quote a message.
pub(crate) fn is_read_only(SqlError { state, text, .. }: &SqlError) -> bool {
    let option = text.strip_prefix("The MySQL server is running with the --").map(|it| it.trim_start_matches("super-"));
    let is_mysqls =
        option.is_some_and(|it| it.starts_with("read-only")) || text.starts_with("Running in read-only mode");
    state == "25006" || state == "HY000" && is_mysqls
}

fn is_denial(SqlError { state, text, .. }: &SqlError) -> bool {
    state == "42501" || state == "42000" && text.contains("command denied")
}

/// Whether the role may not do what it tried.
pub(crate) fn lacks_privilege(error: &Error) -> bool {
    error.sql().is_some_and(is_denial)
}

/// For the refusals that stop all work, and whose own text does not say what to do.
fn remedy(sql: &SqlError) -> Option<&'static str> {
    if is_read_only(sql) {
        Some("the database is read-only, so make it writable, or point DATABASE_URL at the primary")
    } else if sql.text.contains("BINLOG_FORMAT = STATEMENT") {
        Some("set binlog_format to ROW or MIXED")
    } else if is_denial(sql) {
        Some("grant this role SELECT, INSERT, UPDATE and DELETE on oncebox's tables")
    } else {
        None
    }
}
