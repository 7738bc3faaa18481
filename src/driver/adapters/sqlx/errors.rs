//! Converts between sqlx's errors and oncebox's. An error keeps its kind when it is converted and converted back.

use std::borrow::Cow;
use std::error::Error as StdError;

use sqlx::error::{DatabaseError, ErrorKind};

use crate::driver::errors::Diagnosis;
use crate::model::error::SqlError;
use crate::{BoxError, Error};

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        let error = match error {
            sqlx::Error::Database(inner) => match inner.try_downcast::<Self>() {
                Ok(ours) => return *ours,
                Err(inner) => sqlx::Error::Database(inner),
            },
            other => other,
        };
        diagnose(&error).into_error(error)
    }
}

/// Lets `?` pass an oncebox error through a function that returns `sqlx::Result`, by way of sqlx's own `From`.
impl DatabaseError for Error {
    fn message(&self) -> &str {
        self.text()
    }

    fn code(&self) -> Option<Cow<'_, str>> {
        self.sql_state().map(Cow::Borrowed)
    }

    fn as_error(&self) -> &(dyn StdError + Send + Sync + 'static) {
        self
    }

    fn as_error_mut(&mut self) -> &mut (dyn StdError + Send + Sync + 'static) {
        self
    }

    fn into_error(self: Box<Self>) -> BoxError {
        self
    }

    fn kind(&self) -> ErrorKind {
        if self.is_duplicate_key() { ErrorKind::UniqueViolation } else { ErrorKind::Other }
    }
}

pub(in crate::driver) fn diagnose(error: &sqlx::Error) -> Diagnosis {
    use sqlx::Error::{Database, Io, PoolClosed, PoolTimedOut, Protocol, Tls};
    match error {
        Database(refusal) if !refusal.as_error().is::<Error>() => Diagnosis::Refused(SqlError {
            state: refusal.code().unwrap_or_default().into_owned(),
            text: refusal.message().to_owned(),
            is_duplicate_key: refusal.is_unique_violation(),
        }),
        Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed => Diagnosis::Disconnected,
        _ => Diagnosis::Other,
    }
}

pub(in crate::driver) fn wrapped_error(error: &sqlx::Error) -> Option<&(dyn StdError + 'static)> {
    Some(error.as_database_error()?.as_error())
}
