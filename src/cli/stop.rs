//! This module has [`Stop`], the error type of every command, and turns it into a message and an exit code.
//!
//! Scripts rely on the codes, which `--help` lists, so a kind of failure keeps its code.

use std::io;
use std::process::ExitCode;

use oncebox::ErrorKind;

use super::escape::printable;

/// Why a command does not end with the exit code 0.
pub enum Stop {
    Error(String),
    Usage(String),
    NotFound(String),
    /// The output has said what the trouble is.
    Trouble,
    /// The reader of the output has gone, as `head` does.
    PipeClosed,
}

impl Stop {
    pub fn report(self) -> ExitCode {
        let (code, message) = match self {
            Self::Error(message) => (1, message),
            Self::Usage(message) => (2, message),
            Self::NotFound(message) => (3, message),
            Self::Trouble => return ExitCode::from(4),
            Self::PipeClosed => return ExitCode::SUCCESS,
        };
        eprintln!("error: {}", printable(&message));
        ExitCode::from(code)
    }
}

impl From<oncebox::Error> for Stop {
    fn from(error: oncebox::Error) -> Self {
        if error.kind() == ErrorKind::NotFound {
            Self::NotFound(error.to_string())
        } else {
            Self::Error(error.to_string())
        }
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe { Self::PipeClosed } else { Self::Error(error.to_string()) }
    }
}
