//! Alerts tell an operator what needs attention. An alert is stored in the transaction of its cause, and then handed
//! to every sink at least once.
//!
//! - [`value`] has the [`Alert`] that a sink gets, and [`from_store`] makes one from what the database holds.
//! - [`text`] words one alert, and [`digest`] sums up many in one message.
//! - [`dispatcher`] claims stored alerts and delivers them to the process's [`sink_set`].
//! - [`sink`] has the trait that [`slack`], [`email`], [`webhook`] and the [`LogSink`] below implement.

mod configured;
mod digest;
mod dispatcher;
mod email;
mod from_store;
mod sink;
mod sink_set;
mod slack;
mod text;
mod value;
mod webhook;

pub(crate) use self::dispatcher::Dispatcher;
pub use self::email::EmailSink;
pub use self::sink::AlertSink;
pub(crate) use self::sink_set::Sinks;
pub use self::slack::SlackSink;
pub use self::value::Alert;
pub use self::webhook::WebhookSink;
use crate::BoxError;

// A sink's stored mark is a hash of its type's path (see `sink_set`), so moving a sink's type changes that mark.
/// Writes each alert to the `tracing` log as an error. It is used when no other sink is given.
#[derive(Debug, Clone, Copy, Default)]
pub struct LogSink;

impl AlertSink for LogSink {
    async fn send(&self, alerts: &[Alert]) -> Result<(), BoxError> {
        for alert in alerts {
            tracing::error!(target: "oncebox::alert", "ALERT: {alert}");
        }
        Ok(())
    }
}
