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
            _ => cause,
        };
        Self::new(kind, message).caused_by(error)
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
