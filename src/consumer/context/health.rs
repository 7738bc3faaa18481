//! Probes the database apart from the handlers' connections, to tell an outage from a handler that hangs or breaks
//! its connection.
//!
//! An answer always includes a probe that began after the question, so it cannot miss an outage that has just begun.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout};

use crate::driver::database::{Database, ping};

const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// A longer gap between two answers means that the database, or this process, stood still.
const SLOW_GAP: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Health {
    Healthy,
    Slow,
    Down,
}

#[derive(Clone, Copy, Default)]
struct Findings {
    /// When the last finished probe began.
    probed: Option<Instant>,
    slow: Option<Instant>,
    down: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct HealthProbe {
    findings: watch::Sender<Findings>,
    asked: Notify,
}

impl HealthProbe {
    /// `database` must report disconnects, so that even a short restart of the server is seen.
    pub(crate) async fn run(&self, mut database: Database) {
        let mut last_answer = Instant::now();
        loop {
            let began = Instant::now();
            let failed = database.transact(|db| ping(db).boxed()).await.is_err();
            let now = Instant::now();
            self.findings.send_modify(|findings| {
                findings.probed = Some(began);
                findings.slow = findings.slow.max((now - last_answer > SLOW_GAP).then_some(now));
                findings.down = findings.down.max(failed.then_some(now));
            });
            last_answer = now;
            timeout(PROBE_INTERVAL, self.asked.notified()).await.ok();
        }
    }

    /// The worst that was seen from `start` up to a probe that begins now.
    pub(crate) async fn worst_since(&self, start: Instant) -> Health {
        let (asked, mut findings) = (Instant::now(), self.findings.subscribe());
        self.asked.notify_one();
        match findings.wait_for(|findings| findings.probed >= Some(asked)).await.as_deref() {
            Ok(findings) if findings.down < Some(start) && findings.slow < Some(start) => Health::Healthy,
            Ok(findings) if findings.down < Some(start) => Health::Slow,
            _ => Health::Down,
        }
    }
}
