//! Runs the user's command that prints a password or a token.

use std::process::Stdio;
use std::time::Duration;

use crate::BoxError;

const TIMEOUT: Duration = Duration::from_secs(20);

/// Blocks, and must not be called on a runtime's thread. An error quotes neither the command nor its standard output,
/// since both may hold a secret.
pub(super) fn output(words: &[String]) -> Result<String, BoxError> {
    let (program, arguments) = words.split_first().ok_or("it is empty")?;
    let run = async {
        let mut command = tokio::process::Command::new(program);
        tokio::time::timeout(TIMEOUT, command.args(arguments).stdin(Stdio::null()).kill_on_drop(true).output()).await
    };
    let ended = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(run);
    let output = ended.map_err(|_| format!("it did not end within {TIMEOUT:?}"))?;
    let output = output.map_err(|error| format!("it cannot be started: {error}"))?;
    if !output.status.success() {
        let errors = String::from_utf8_lossy(&output.stderr);
        let last_line = errors.trim().lines().last().unwrap_or("no message");
        return Err(format!("it ended with {}: {last_line}", output.status).into());
    }
    match str::from_utf8(&output.stdout).map(str::trim) {
        Ok(text) if !text.is_empty() && !text.contains('\n') => Ok(text.to_owned()),
        _ => Err("it must print the secret alone, as one line of text".into()),
    }
}
