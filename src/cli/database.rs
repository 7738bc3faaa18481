//! This module says which database the command line works on, for the commands that must choose a pool or its SQL.
//!
//! The scheme of `DATABASE_URL` decides, and no connection is opened.

use oncebox::Settings;

use super::stop::Stop;

#[derive(clap::ValueEnum, Clone, Copy)]
pub enum Database {
    Postgres,
    Mysql,
}

impl Database {
    pub fn of(settings: &Settings) -> Result<Self, Stop> {
        match settings.database_url()?.split_once("://").filter(|(scheme, _)| !scheme.contains('=')) {
            // Only libpq's `keyword=value` form has no scheme.
            Some(("postgres" | "postgresql", _)) | None => Ok(Self::Postgres),
            Some(("mysql", _)) => Ok(Self::Mysql),
            _ => Err(Stop::Error("DATABASE_URL must start with postgres:// or mysql://".to_owned())),
        }
    }
}
