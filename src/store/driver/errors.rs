use diesel::result::{DatabaseErrorKind, Error as DieselError};

use crate::text::tame;
use crate::{Error, ErrorKind};

/// diesel keeps no MySQL error number, so errors 2006, 2013 and 4031 are known by their text.
const LOST_CONNECTION: [&str; 3] = ["has gone away", "Lost connection", "disconnected by the server"];

impl From<DieselError> for Error {
    fn from(error: DieselError) -> Self {
        let error = match error {
            DieselError::QueryBuilderError(inner) => match inner.downcast::<Self>() {
                Ok(ours) => return *ours,
                Err(inner) => DieselError::QueryBuilderError(inner),
            },
            other => other,
        };
        let kind = classify(&error);
        let cause = tame(&error.to_string());
        let message = match kind {
            ErrorKind::NotMigrated => format!(
                "the database lacks oncebox's tables ({cause}): run `oncebox migrate`, or on PostgreSQL add their schema to the search_path"
            ),
            ErrorKind::Unavailable => format!("the database is unavailable: {cause}"),
            _ => remedy(&error).map_or(cause.clone(), |remedy| format!("{cause}: {remedy}")),
        };
        let passes = kind == ErrorKind::Unavailable || is_contention(&error);
        Self::new(kind, message).needing_operator(!passes).caused_by(error)
    }
}

/// The SQLSTATE and the text of an error that a server sent.
pub(crate) fn state_and_text(error: &DieselError) -> Option<(String, &str)> {
    let DieselError::DatabaseError(_, details) = error else { return None };
    Some((details.sqlstate()?.as_str().to_owned(), details.message()))
}

/// A deadlock or a timeout, which the next try may well escape.
fn is_contention(error: &DieselError) -> bool {
    state_and_text(error).is_some_and(|(state, text)| {
        state.starts_with("40")
            || ["55P03", "57014", "25P03", "70100"].contains(&&*state)
            || ["Lock wait timeout", "execution time exceeded"].iter().any(|part| text.contains(part))
    })
}

/// MySQL's errors 1290 and 1836 are known by how their text starts. Later on, a text may quote a message.
pub(crate) fn is_read_only(state: &str, text: &str) -> bool {
    let option = text.strip_prefix("The MySQL server is running with the --").map(|it| it.trim_start_matches("super-"));
    let is_mysqls =
        option.is_some_and(|it| it.starts_with("read-only")) || text.starts_with("Running in read-only mode");
    state == "25006" || state == "HY000" && is_mysqls
}

fn is_denial(state: &str, text: &str) -> bool {
    state == "42501" || state == "42000" && text.contains("command denied")
}

/// Whether the role may not do what it tried.
#[cfg(feature = "kafka")]
pub(crate) fn lacks_privilege(error: &Error) -> bool {
    let source = std::error::Error::source(error).and_then(|source| source.downcast_ref());
    source.and_then(state_and_text).is_some_and(|(state, text)| is_denial(&state, text))
}

/// For the refusals that stop all work, and whose own text does not say what to do.
fn remedy(error: &DieselError) -> Option<&'static str> {
    let (state, text) = state_and_text(error)?;
    if is_read_only(&state, text) {
        Some("the database is read-only, so make it writable, or point DATABASE_URL at the primary")
    } else if text.contains("BINLOG_FORMAT = STATEMENT") {
        Some("set binlog_format to ROW or MIXED")
    } else if is_denial(&state, text) {
        Some("grant this role SELECT, INSERT, UPDATE and DELETE on oncebox's tables")
    } else {
        None
    }
}

fn classify(error: &DieselError) -> ErrorKind {
    let DieselError::DatabaseError(kind, details) = error else {
        return ErrorKind::Database;
    };
    let state = details.sqlstate();
    match (kind, state.as_ref().map_or("", |state| state.as_str())) {
        (DatabaseErrorKind::ClosedConnection | DatabaseErrorKind::UnableToSendCommand, _) => ErrorKind::Unavailable,
        // An error that no server sent: the MySQL drivers report a lost connection in these ways.
        (DatabaseErrorKind::Unknown, "") => ErrorKind::Unavailable,
        (_, "HY000") if LOST_CONNECTION.iter().any(|text| details.message().contains(text)) => ErrorKind::Unavailable,
        // Connection exception, insufficient resources, shutdown.
        (_, state) if ["08", "53", "57P"].iter().any(|class| state.starts_with(class)) => ErrorKind::Unavailable,
        // Undefined table or function.
        (_, "42P01" | "42883" | "42S02") if details.message().contains("oncebox_") => ErrorKind::NotMigrated,
        _ => ErrorKind::Database,
    }
}
