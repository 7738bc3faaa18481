//! Converts between diesel's errors and oncebox's. An error keeps its kind when it is converted and converted back.

use std::error::Error as StdError;

use diesel::result::{DatabaseErrorKind, Error as DieselError};

use crate::Error;
use crate::driver::errors::Diagnosis;
use crate::model::error::SqlError;

impl From<DieselError> for Error {
    fn from(error: DieselError) -> Self {
        let error = match error {
            DieselError::QueryBuilderError(inner) => match inner.downcast::<Self>() {
                Ok(ours) => return *ours,
                Err(inner) => DieselError::QueryBuilderError(inner),
            },
            other => other,
        };
        diagnose(&error).into_error(error)
    }
}

/// Lets `?` pass an oncebox error through a closure that returns diesel's `QueryResult`.
impl From<Error> for DieselError {
    fn from(error: Error) -> Self {
        Self::QueryBuilderError(Box::new(error))
    }
}

pub(in crate::driver) fn diagnose(error: &DieselError) -> Diagnosis {
    use DatabaseErrorKind::{ClosedConnection, UnableToSendCommand, UniqueViolation, Unknown};
    let DieselError::DatabaseError(kind, details) = error else { return Diagnosis::Other };
    match (kind, details.sqlstate()) {
        // The MySQL drivers report a lost connection as an unknown error that no server sent.
        (ClosedConnection | UnableToSendCommand, _) | (Unknown, None) => Diagnosis::Disconnected,
        (_, state) => Diagnosis::Refused(SqlError {
            state: state.map(|state| state.as_str().to_owned()).unwrap_or_default(),
            text: details.message().to_owned(),
            is_duplicate_key: matches!(kind, UniqueViolation),
        }),
    }
}

pub(in crate::driver) fn wrapped_error(error: &DieselError) -> Option<&(dyn StdError + 'static)> {
    use DieselError::{DeserializationError, QueryBuilderError, SerializationError};
    match error {
        QueryBuilderError(inner) | DeserializationError(inner) | SerializationError(inner) => Some(&**inner),
        _ => None,
    }
}
