//! Makes an alert from a stored row, or from a stall that the database could not store. A kind that this release does
//! not know becomes [`AlertKind::Other`], so that it is still delivered.

use std::fmt;

use super::Alert;
use crate::AlertKind;
use crate::model::text::sanitize;
use crate::store::monitor::alerts::AlertRow;
use crate::store::monitor::stalls::Stall;

impl From<&AlertRow> for Alert {
    fn from(row: &AlertRow) -> Self {
        Self {
            id: row.id,
            kind: AlertKind::from_stored_name(&row.kind),
            consumer: row.consumer.clone(),
            topic: sanitize(&row.topic),
            message_id: row.message_id.clone(),
            row_id: row.row_id,
            detail: row.detail.clone(),
            payload: None,
        }
    }
}

impl Alert {
    /// The alert for a stall that the database cannot store.
    pub(crate) fn unstored(Stall { kind, consumer, topic, cause, .. }: &Stall) -> Self {
        Self {
            id: 0,
            kind: AlertKind::from_stored_name(kind),
            consumer: consumer.clone(),
            topic: sanitize(topic.as_deref().unwrap_or_default()),
            message_id: None,
            row_id: None,
            detail: cause.clone(),
            payload: None,
        }
    }
}

/// One line of plain text: whose work, why it has stopped, and what to do.
impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let alert = Alert::unstored(self);
        match alert.kind {
            AlertKind::Stalled => write!(f, "{}: {}", alert.headline(), alert.detail),
            _ => fmt::Display::fmt(&alert, f),
        }
    }
}
