//! Describes a row of the per-key queue in plain values, without the record that it holds.
//!
//! Times are relative to the database's clock at the moment of the read, so no decision needs a clock of its own.

use std::time::Duration;

use crate::Cause;

/// Identifies a per-key queue, whose messages run one after another.
pub(crate) type KeyId = [u8; 32];

/// Which of the user's functions a queued message waits for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    /// It is stored as `RUN`.
    #[default]
    Handler,
    /// It is stored as `FAIL`, since the DLT handler makes the FAIL mark.
    DltHandler,
}

/// What decides whether a row can be claimed.
#[derive(Debug, Clone, Default)]
pub(crate) struct RowState {
    /// The message is a dead letter, and its row stays only to keep the key held.
    pub is_dead: bool,
    pub phase: Phase,
    pub attempts: u32,
    pub crashes: u32,
    /// What is left of its backoff or, if it has a token, of its lease. `None` means that the row is due.
    pub due_in: Option<Duration>,
    /// The fencing token of the last claim, unless that claim has stored an outcome.
    pub token: Option<String>,
}

/// How far a queued message has come.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Progress {
    pub phase: Phase,
    /// Failed attempts of the handler. An attempt is counted only once it has failed, so an outage never is.
    pub attempts: u32,
    /// Failed attempts of the DLT handler.
    pub mark_attempts: u32,
    /// Claims in this phase whose lease ran out before they stored an outcome.
    pub crashes: u32,
    pub cause: Option<Cause>,
    pub error: Option<String>,
}

impl Progress {
    /// For a message that goes to the DLT handler without an attempt.
    pub(crate) fn failed(cause: Cause, error: String) -> Self {
        Self { phase: Phase::DltHandler, cause: Some(cause), error: Some(error), ..Self::default() }
    }

    pub(crate) fn last_failure(&self) -> (Cause, &str) {
        (self.cause.unwrap_or(Cause::Other), self.error.as_deref().unwrap_or_default())
    }
}
