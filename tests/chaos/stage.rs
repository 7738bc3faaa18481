//! The processes and servers of a run, and what each fault does to them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::join_all;
use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM};
use tokio::process::Command;
use tokio::time::{Instant, sleep, sleep_until};

use crate::actor::Player;
use crate::database::Database;
use crate::ledger::TOPIC;
use crate::schedule::{Actor, Fault, GUEST, Peer, Strike, residents};
use crate::support::proxy::{Line, Proxy};
use crate::support::{kafka, variable};

/// A header that only a produce request has.
const IN_A_PRODUCE: &[u8] = b"oncebox-enqueued-at";

pub struct Stage {
    pub players: HashMap<Actor, Player>,
    /// Processes that ended by themselves, or would not end.
    pub complaints: Mutex<Vec<String>>,
}

impl Stage {
    pub async fn open<D: Database>(
        logs: &Path,
        command: impl Fn(Actor) -> Command + Clone + Send + Sync + 'static,
    ) -> Self {
        let mut players = HashMap::new();
        let brokers = kafka::brokers().await;
        for actor in residents().chain([GUEST]) {
            let command = command.clone();
            let player = Player {
                actor,
                log: logs.join(format!("{actor:?}.log").to_lowercase().replace('(', "-").replace(')', "")),
                database: Proxy::to_url(&variable(D::VARIABLE).parse().unwrap(), 0).await,
                kafka: Proxy::to_kafka(brokers.clone()).await,
                registry: Proxy::to_url(&variable("SCHEMA_REGISTRY_URL").parse().unwrap(), 0).await,
                command: Box::new(move || command(actor)),
                running: None.into(),
            };
            if actor != GUEST {
                player.start().await;
            }
            players.insert(actor, player);
        }
        Self { players, complaints: Mutex::default() }
    }

    /// Does an orchestrator's job, for ever.
    pub async fn supervise(&self) {
        loop {
            for player in self.players.values() {
                self.note(player.revive().await);
            }
            sleep(Duration::from_millis(500)).await;
        }
    }

    /// Returns when every fault is healed. A fault waits for the last one on its target.
    pub async fn play<D: Database>(&self, strikes: &[Strike]) {
        let (start, mut by_target) = (Instant::now(), HashMap::<_, Vec<_>>::new());
        strikes.iter().for_each(|strike| by_target.entry(strike.fault.target()).or_default().push(strike));
        join_all(by_target.into_values().map(async |strikes| {
            for strike in strikes {
                sleep_until(start + strike.at).await;
                self.strike::<D>(strike).await;
            }
        }))
        .await;
    }

    /// Returns when the fault is healed.
    pub async fn strike<D: Database>(&self, &Strike { fault, lasts, .. }: &Strike) {
        let disturb = async |proxy: &Proxy, line| {
            proxy.set(line);
            sleep(lasts).await;
            proxy.set(Line::Open);
        };
        let restart = async |actor, signal, after| {
            self.note(self.players[&actor].stop(signal).await);
            sleep(after).await;
            self.players[&actor].start().await;
        };
        match fault {
            Fault::Kill(actor) => restart(actor, SIGKILL, lasts).await,
            Fault::Leave(actor) => restart(actor, SIGTERM, lasts).await,
            Fault::Freeze(actor) => {
                self.players[&actor].signal(SIGSTOP).await;
                sleep(lasts).await;
                self.players[&actor].signal(SIGCONT).await;
            }
            Fault::Visit => {
                self.players[&GUEST].start().await;
                sleep(lasts).await;
                self.note(self.players[&GUEST].stop(SIGTERM).await);
            }
            Fault::Cut(actor, peer) => disturb(self.players[&actor].line_to(peer), Line::Cut).await,
            Fault::Stall(actor, peer) => disturb(self.players[&actor].line_to(peer), Line::Stalled).await,
            Fault::LoseAnswers(actor, peer) => {
                let request = match (peer, actor) {
                    (Peer::Kafka, _) => IN_A_PRODUCE,
                    (Peer::Database, Actor::Producer(_)) => D::COMMITS[0],
                    (Peer::Database, _) => D::COMMITS[1],
                };
                disturb(self.players[&actor].line_to(peer), Line::LosesAnswerTo(request)).await;
            }
            Fault::KillDatabase => restart_server(D::SERVER, lasts).await,
            Fault::KillLeader(partition) => match kafka::leader(TOPIC, partition).await {
                Some(node @ 2..) => restart_server(&format!("kafka{node}"), lasts).await,
                _ => restart_server("kafka", lasts).await,
            },
            Fault::RegistryOutage(actor) => {
                tokio::join!(
                    disturb(&self.players[&actor].registry, Line::Answers(503)),
                    restart(actor, SIGKILL, Duration::ZERO)
                );
            }
        }
    }

    pub async fn stop(&self, which: impl Fn(Actor) -> bool) {
        let stops = self.players.values().filter(|player| which(player.actor)).map(|player| player.stop(SIGTERM));
        join_all(stops).await.into_iter().for_each(|complaint| self.note(complaint));
    }

    /// How many COMMITs or produces succeeded with their answer lost.
    pub fn answers_lost(&self, peer: Peer) -> usize {
        self.players.values().map(|player| player.line_to(peer).answers_lost()).sum()
    }

    fn note(&self, complaint: Option<String>) {
        self.complaints.lock().unwrap().extend(complaint);
    }
}

async fn restart_server(server: &str, after: Duration) {
    let dev = async |action| {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("dev");
        let output = Command::new(script).args(["chaos-server", action, server]).output().await.unwrap();
        assert!(output.status.success(), "cannot {action} {server}: {}", String::from_utf8_lossy(&output.stderr));
    };
    dev("kill").await;
    sleep(after).await;
    dev("start").await;
}
