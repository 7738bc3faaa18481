//! Defines the trait through which alerts leave the process. Delivery is at least once, so a sink may get an alert
//! again.

use super::Alert;
use crate::BoxError;

/// Where alerts go.
///
/// ```
/// struct Pager;
///
/// impl oncebox::AlertSink for Pager {
///     async fn send(&self, alerts: &[oncebox::Alert]) -> Result<(), oncebox::BoxError> {
///         alerts.iter().for_each(|alert| eprintln!("{alert}"));
///         Ok(())
///     }
/// }
/// ```
pub trait AlertSink: Send + Sync + 'static {
    /// Delivers up to 5,000 alerts that were raised close together. After an error, a panic or
    /// 30 s without an answer they come again.
    fn send(&self, alerts: &[Alert]) -> impl Future<Output = Result<(), BoxError>> + Send;
}
