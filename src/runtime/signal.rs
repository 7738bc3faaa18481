//! Turns SIGTERM and SIGINT into the future that stops a relay or a consumer.

use tokio::signal::unix::{SignalKind, signal};

use crate::{Error, ErrorKind, Result};

/// A future for [`Consumer::run`](crate::Consumer::run) or [`Relay::run`](crate::Relay::run) that
/// completes at SIGTERM or SIGINT.
///
/// It listens from the call on, so a signal during start-up is not lost, and from then on neither
/// signal ends the process by itself.
///
/// # Panics
///
/// Outside a tokio runtime.
pub fn shutdown_signal() -> Result<impl Future<Output = ()> + Send> {
    let listen = |kind| {
        signal(kind).map_err(|error| Error::new(ErrorKind::Fatal, format!("cannot listen for signals: {error}")))
    };
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
