//! This folder has one adapter for each driver. No other part of the crate calls a driver.
//!
//! An adapter implements [`Session`](super::Session) for its driver's connections, and says what its driver's errors
//! mean. diesel's and sqlx's also implement `Pool`, so that a relay and a consumer can run on them.

pub(crate) mod diesel;
mod scripts;
#[cfg(feature = "sea-orm")]
pub(super) mod sea_orm;
#[cfg(any(feature = "sqlx-postgres", feature = "sqlx-mysql"))]
pub(crate) mod sqlx;
#[cfg(feature = "tokio-postgres")]
pub(super) mod tokio_postgres;

use std::error::Error as StdError;

use super::errors::Diagnosis;

/// What an error means, if it is a driver's. A handler's error may have one among its causes.
pub(crate) fn diagnose(error: &(dyn StdError + 'static)) -> Option<Diagnosis> {
    let diagnosis = error.downcast_ref().map(diesel::errors::diagnose);
    #[cfg(any(feature = "sqlx-postgres", feature = "sqlx-mysql"))]
    let diagnosis = diagnosis.or_else(|| error.downcast_ref().map(sqlx::errors::diagnose));
    #[cfg(feature = "tokio-postgres")]
    let diagnosis = diagnosis.or_else(|| error.downcast_ref().map(tokio_postgres::diagnose));
    #[cfg(feature = "sea-orm")]
    let diagnosis = diagnosis.or_else(|| error.downcast_ref().map(sea_orm::diagnose));
    diagnosis
}

/// The error that a driver's error wraps, which its `source` skips.
pub(crate) fn wrapped_error<'e>(error: &'e (dyn StdError + 'static)) -> Option<&'e (dyn StdError + 'static)> {
    let wrapped = error.downcast_ref().and_then(diesel::errors::wrapped_error);
    #[cfg(any(feature = "sqlx-postgres", feature = "sqlx-mysql"))]
    let wrapped = wrapped.or_else(|| error.downcast_ref().and_then(sqlx::errors::wrapped_error));
    wrapped
}
