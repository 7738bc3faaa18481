//! Waiting on conditions, and the variables that name the servers.

use std::fmt::Debug;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(90);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run ./dev test, or eval \"$(./dev up)\" first"))
}

/// Probes until `is_done` accepts the finding, and returns it.
pub async fn until<T: Debug>(mut probe: impl AsyncFnMut() -> T, is_done: impl Fn(&T) -> bool) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let found = probe().await;
        if is_done(&found) {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting, at {:.3000}", format!("{found:?}"));
        sleep(POLL_INTERVAL).await;
    }
}

pub async fn patiently<T>(work: impl Future<Output = T>) -> T {
    timeout(PATIENCE, work).await.expect("gave up waiting")
}

/// Like [`until`] a count is reached, but with patience for as long as the count moves.
pub async fn until_it_reaches<T: Debug + PartialEq>(goal: T, mut count: impl AsyncFnMut() -> T) {
    let mut seen = count().await;
    while seen != goal {
        seen = until(&mut count, |now| *now != seen).await;
    }
}
