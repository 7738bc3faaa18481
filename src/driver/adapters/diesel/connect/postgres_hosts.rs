//! Finds the host to use among several in a PostgreSQL URL.
//!
//! The driver tries them in turn too, but its timeout ends with the TCP handshake, so a host that
//! accepts and then says nothing would keep it from the rest.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::timeout;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, LoadBalanceHosts, TargetSessionAttrs};

use super::{tls, within};

/// Every host is asked within this time, which is well inside what oncebox's own tasks allow for a
/// connection. With many hosts or a long timeout, the next is asked while the last may still answer.
const ALL_ASKED_WITHIN: Duration = Duration::from_secs(8);

pub(super) struct Hosts {
    /// The URL's settings, with one host each.
    configs: Vec<Config>,
    timeout: Duration,
    is_shuffled: bool,
    /// It is asked first, so that only one connection waits for a silent host.
    last_good: Arc<AtomicUsize>,
}

impl Hosts {
    /// `all` is the parsed `url`. Returns `None` unless it has several hosts, with ports and addresses to match.
    pub(super) fn of(url: &str, all: &Config, timeout: Duration, last_good: Arc<AtomicUsize>) -> Option<Self> {
        let (names, addresses, ports) = (all.get_hosts(), all.get_hostaddrs(), all.get_ports());
        let count = names.len().max(addresses.len());
        let fits = |length| length == 0 || length == count;
        if count < 2 || !fits(names.len()) || !fits(addresses.len()) || !(fits(ports.len()) || ports.len() == 1) {
            return None;
        }
        let (url, [.., wanted]) = tls::split(url, ["host", "hostaddr", "port", "target_session_attrs"]);
        let mut shared: Config = without_hosts(&url)?.parse().ok()?;
        shared.target_session_attrs(wanted.map_or(TargetSessionAttrs::ReadWrite, |_| all.get_target_session_attrs()));
        let config = |index| {
            let mut config = shared.clone();
            match names.get(index) {
                Some(Host::Tcp(name)) => _ = config.host(name),
                #[cfg(unix)]
                Some(Host::Unix(path)) => _ = config.host_path(path),
                None => {}
            }
            if let Some(&address) = addresses.get(index) {
                config.hostaddr(address);
            }
            if let Some(&port) = ports.get(index).or(ports.first()) {
                config.port(port);
            }
            config
        };
        let is_shuffled = all.get_load_balance_hosts() == LoadBalanceHosts::Random;
        Some(Self { configs: (0..count).map(config).collect(), timeout, is_shuffled, last_good })
    }

    /// [`connect`](Self::connect) ends before this.
    pub(super) fn longest_search(&self) -> Duration {
        self.timeout.saturating_add(self.head_start().saturating_mul(self.configs.len() as u32))
    }

    /// How long a host may be silent before the next is asked.
    fn head_start(&self) -> Duration {
        self.timeout.min(ALL_ASKED_WITHIN / (self.configs.len() as u32 - 1))
    }

    fn order(&self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.configs.len()).collect();
        let (random, last_good) = (RandomState::new(), self.last_good.load(Ordering::Relaxed));
        order.sort_by_key(|&index| if self.is_shuffled { random.hash_one(index) } else { (index != last_good).into() });
        order
    }

    /// An error names the hosts by number, since part of a badly written password may pass for a name.
    pub(super) async fn connect<C, F>(&self, connect: impl Fn(Config) -> F) -> Result<C, String>
    where
        F: Future<Output = Result<C, String>>,
    {
        let ask = |index: usize| {
            let answer = within(self.timeout, connect(self.configs[index].clone()));
            async move { (index, answer.await) }
        };
        let (mut unasked, mut asked, mut refusals) = (self.order().into_iter(), FuturesUnordered::new(), Vec::new());
        loop {
            asked.extend(unasked.next().map(&ask));
            match timeout(self.head_start(), asked.next()).await {
                Ok(Some((index, Ok(conn)))) => {
                    self.last_good.store(index, Ordering::Relaxed);
                    return Ok(conn);
                }
                Ok(Some((index, Err(cause)))) => refusals.push(format!("host {}: {cause}", index + 1)),
                Ok(None) => return Err(refusals.join("; ")),
                Err(_) => {}
            }
        }
    }
}

/// The driver can add a host to its settings, and cannot remove one.
fn without_hosts(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("://")?;
    let (credentials, rest) = rest.split_at(rest.find('@').map_or(0, |at| at + 1));
    Some(format!("{scheme}://{credentials}{}", &rest[rest.find(['/', '?']).unwrap_or(rest.len())..]))
}
