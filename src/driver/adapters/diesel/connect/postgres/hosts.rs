//! Finds the host to use among those of a PostgreSQL URL.
//!
//! The driver tries them in turn too, but its timeout ends with the TCP handshake, so a host that
//! accepts and then says nothing would keep it from the rest.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::timeout;

use super::super::{Failure, FailureKind, within};
use super::options::{Host, Options};

/// Every host is asked within this time, which is well inside what oncebox's own tasks allow for a
/// connection. With many hosts or a long timeout, the next is asked while the last may still answer.
const ALL_ASKED_WITHIN: Duration = Duration::from_secs(8);

/// [`search`] ends before this.
pub(super) fn longest_search(options: &Options) -> Duration {
    let hosts = if options.hosts.len() > 1 { options.hosts.len() as u32 } else { 0 };
    options.timeout.saturating_add(head_start(options).saturating_mul(hosts))
}

/// How long a host may be silent before the next is asked.
fn head_start(options: &Options) -> Duration {
    options.timeout.min(ALL_ASKED_WITHIN / (options.hosts.len().max(2) as u32 - 1))
}

/// An error names the hosts by number, since part of a badly written password may pass for a name.
pub(super) async fn search<'o, C, F: Future<Output = Result<C, Failure>>>(
    options: &'o Options,
    last_good: &AtomicUsize,
    connect: impl Fn(&'o Host) -> F,
) -> Result<C, Failure> {
    if let [only] = &options.hosts[..] {
        return within(options.timeout, connect(only)).await;
    }
    let mut order: Vec<_> = (0..options.hosts.len()).collect();
    let (random, first) = (RandomState::new(), last_good.load(Ordering::Relaxed));
    order.sort_by_key(|&index| if options.is_shuffled { random.hash_one(index) } else { (index != first).into() });
    let ask = |index: usize| {
        let answer = within(options.timeout, connect(&options.hosts[index]));
        async move { (index, answer.await) }
    };
    let (mut unasked, mut asked) = (order.into_iter(), FuturesUnordered::new());
    let (mut kind, mut causes) = (FailureKind::Other, Vec::new());
    loop {
        asked.extend(unasked.next().map(&ask));
        match timeout(head_start(options), asked.next()).await {
            Ok(Some((index, Ok(conn)))) => {
                last_good.store(index, Ordering::Relaxed);
                return Ok(conn);
            }
            Ok(Some((index, Err(failure)))) => {
                kind = kind.max(failure.kind);
                causes.push(format!("host {}: {}", index + 1, failure.cause));
            }
            Ok(None) => return Err(Failure { kind, cause: causes.join("; ") }),
            Err(_) => {}
        }
    }
}
