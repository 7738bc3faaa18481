use diesel::result::{DatabaseErrorKind, Error as DieselError};

use crate::text::tame;
use crate::{Error, ErrorKind};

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
            ErrorKind::NotMigrated => format!("the database lacks oncebox's tables ({cause}): run `oncebox migrate`"),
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
        // Connection exception, insufficient resources, shutdown.
        (_, state) if ["08", "53", "57P"].iter().any(|class| state.starts_with(class)) => ErrorKind::Unavailable,
        // Undefined table or function.
        (_, "42P01" | "42883") if details.message().contains("oncebox_") => ErrorKind::NotMigrated,
        _ => ErrorKind::Database,
    }
}
