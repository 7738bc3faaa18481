//! Finds scheduled events that are long past their time, whatever the cause. Every process checks, since the cause may
//! be that no relay is running.

use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::log_check_interval;
use crate::driver::Session;
use crate::driver::database::Database;
use crate::runtime::waits::Wait;
use crate::store::admin::scheduled::{self, ScheduledEvent};
use crate::{Error, ErrorKind, Result, Settings};

/// How long the first scheduled event has been overdue, and the likely cause.
pub(crate) async fn find(db: &mut dyn Session) -> Result<Option<(Duration, String)>> {
    let Some((ScheduledEvent { id, topic, error, .. }, Some(late))) = scheduled::first(db).await? else {
        return Ok(None);
    };
    let why = error.map_or(
        "no relay is running, the relays are behind, or an open transaction has locked its row".to_owned(),
        |error| format!("the outbox refuses it: {error}"),
    );
    Ok(Some((late, format!("scheduled event {id} of topic {topic} has been due for {} s: {why}", late.as_secs()))))
}

pub(super) async fn watch(mut database: Database, settings: Settings, mut wait: Wait) {
    loop {
        sleep(log_check_interval(&settings)).await;
        // A database that does not answer is reported by the process's own work.
        match database.query(|db| Box::pin(find(db))).await {
            Ok(Some((late, cause))) if late >= settings.0.alerts.stall_age => {
                let since = Instant::now().checked_sub(late).unwrap_or_else(Instant::now);
                wait.note(&Error::new(ErrorKind::Unavailable, cause), since);
            }
            Err(error) if error.needs_operator() => wait.note(&error, Instant::now()),
            Ok(_) | Err(_) => wait.end(),
        }
    }
}
