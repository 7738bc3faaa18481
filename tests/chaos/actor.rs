//! One of the run's processes, with its own lines to the servers.

use std::fs::File;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::process::{Child, Command};
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::schedule::{Actor, Peer};
use crate::support::proxy::Proxy;

/// Twice the longest shutdown timeout.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(20);
/// Kafka's own default is 45 s, which would leave a group idle for most of a run.
const SESSION_TIMEOUT_MS: &str = "6000";

pub struct Player {
    pub actor: Actor,
    pub log: PathBuf,
    pub database: Proxy,
    pub kafka: Proxy,
    pub registry: Proxy,
    pub webhook_url: String,
    /// Makes the command of a start.
    pub command: Box<dyn Fn() -> Command + Send + Sync>,
    pub running: Mutex<Option<Life>>,
}

pub struct Life {
    child: Child,
    log_from: usize,
}

impl Player {
    pub fn line_to(&self, peer: Peer) -> &Proxy {
        match peer {
            Peer::Database => &self.database,
            Peer::Kafka => &self.kafka,
        }
    }

    pub async fn start(&self) {
        *self.running.lock().await = Some(self.spawn());
    }

    fn spawn(&self) -> Life {
        let log = File::options().create(true).append(true).open(&self.log).unwrap();
        let log_from = log.metadata().unwrap().len() as usize;
        let child = (self.command)()
            .env("DATABASE_URL", &self.database.address)
            .env("KAFKA_BROKERS", &self.kafka.address)
            .env("SCHEMA_REGISTRY_URL", &self.registry.address)
            .env("ONCEBOX_KAFKA__CONSUMER__SESSION_TIMEOUT_MS", SESSION_TIMEOUT_MS)
            .env("ONCEBOX_KAFKA__CONSUMER__HEARTBEAT_INTERVAL_MS", "1000")
            .env("ONCEBOX_CONSUMER__EMBEDDED_RELAY", "false")
            .env("ONCEBOX_ALERTS__MAX_DELAY_MS", "2000")
            .env("ONCEBOX_ALERTS__CHECK_INTERVAL_MS", "1000")
            .env("ONCEBOX_ALERTS__WEBHOOK_URL", &self.webhook_url)
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        Life { child, log_from }
    }

    pub async fn signal(&self, signal: Signal) {
        if let Some(id) = self.running.lock().await.as_ref().and_then(|life| life.child.id()) {
            kill(Pid::from_raw(id.cast_signed()), signal).unwrap();
        }
    }

    /// Returns an error if the process outlives the signal.
    pub async fn stop(&self, signal: Signal) -> Option<String> {
        self.signal(signal).await;
        let mut life = self.running.lock().await.take()?;
        timeout(SHUTDOWN_PATIENCE, life.child.wait())
            .await
            .err()
            .map(|_| format!("{:?} did not stop on {signal}", self.actor))
    }

    /// Restarts a process that has exited. That is in order only if its start found a server away.
    pub async fn revive(&self) -> Option<String> {
        let mut running = self.running.lock().await;
        let life = running.as_mut()?;
        let status = life.child.try_wait().unwrap()?;
        let output = String::from_utf8_lossy(&std::fs::read(&self.log).unwrap()[life.log_from..]).into_owned();
        *running = Some(self.spawn());
        let last_words = output.lines().last().unwrap_or_default();
        output.contains(" started").then(|| format!("{:?} ended by itself with {status}: {last_words}", self.actor))
    }
}
