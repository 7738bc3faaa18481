//! A witness that tells an outage from a handler that hangs or breaks its own connection.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout};

use crate::store::link::{Link, ping};

const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// A longer gap between two answers means that the database, or this process, stood still.
const SLOW_GAP: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Condition {
    Well,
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
pub(super) struct Health {
    findings: watch::Sender<Findings>,
    asked: Notify,
}

impl Health {
    /// Probes on one lasting connection, so that even a short restart of the database is seen.
    pub(super) async fn watch(&self, mut link: Link) {
        let mut last_answer = Instant::now();
        loop {
            let began = Instant::now();
            let failed = link.transact(|db| ping(db).boxed()).await.is_err();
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
    pub(super) async fn since(&self, start: Instant) -> Condition {
        let (asked, mut findings) = (Instant::now(), self.findings.subscribe());
        self.asked.notify_one();
        match findings.wait_for(|findings| findings.probed >= Some(asked)).await.as_deref() {
            Ok(findings) if findings.down < Some(start) && findings.slow < Some(start) => Condition::Well,
            Ok(findings) if findings.down < Some(start) => Condition::Slow,
            _ => Condition::Down,
        }
    }
}
