//! This module sends a test alert through each sink in the settings, so that an operator can see that they work.
//!
//! The alert goes straight to the sinks and is not stored, and one sink's failure does not stop the others.

use futures_util::future::join_all;
use serde::Serialize;

use super::Operator;
use crate::alert::Sinks;
use crate::{Alert, Result};

/// How one sink took a test alert.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct SinkTest {
    /// `slack`, `email` or `webhook`.
    pub sink: &'static str,
    /// Why it failed, if it did.
    pub error: Option<String>,
}

impl Operator {
    /// Sends one alert through each sink in the settings. It needs no database.
    pub async fn test_alerts(&self, actor: &str) -> Result<Vec<SinkTest>> {
        let (sinks, alerts) = (Sinks::default().with_configured(&self.settings)?, [Alert::test(actor)]);
        let errors = join_all(sinks.0.iter().map(|sink| (sink.send)(&alerts))).await;
        Ok(sinks.0.iter().zip(errors).map(|(sink, sent)| SinkTest { sink: sink.name, error: sent.err() }).collect())
    }
}
