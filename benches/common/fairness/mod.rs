//! What one key's or one topic's trouble costs the others.

pub mod consumer;
pub mod relay;
mod scene;
pub mod scheduled;
pub mod worker;

use std::time::{Duration, SystemTime};

use super::table::{Samples, Table, Target};

/// Half of them go to the troubled topic, and half to another.
const NEIGHBOURS_PACE: Duration = Duration::from_millis(50);
const QUIET_TIME: Duration = Duration::from_secs(8);

fn epoch_micros() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as i64
}

/// Runs `work`, and calls `send` for a new neighbour 20 times a second until that ends.
async fn beside<T>(work: impl Future<Output = T>, mut send: impl AsyncFnMut()) -> T {
    let (done, mut is_done) = tokio::sync::oneshot::channel();
    let sending = async {
        let mut pace = tokio::time::interval(NEIGHBOURS_PACE);
        while is_done.try_recv().is_err() {
            send().await;
            pace.tick().await;
        }
    };
    let working = async { (work.await, done.send(())).0 };
    tokio::join!(working, sending).0
}

/// `delays` and `quiet` have one figure for each neighbour.
fn report(table: &mut Table, trouble: &str, delays: &Samples, quiet: &Samples) {
    let (p50, quiet) = (delays.median().into(), quiet.median().into());
    table.compare(&format!("{trouble}: neighbours' p50"), " ms", &p50, ("quiet", &quiet), Target::AtMost(5.0));
    let worst = format!("The worst of those {}", delays.0.len());
    table.state(&worst, " ms", &delays.quantile(1.0).into(), Target::AtMost(1000.0));
}
