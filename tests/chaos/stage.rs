//! The processes and servers of a run, and what each fault does to them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::join_all;
use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM};
use oncebox::Settings;
use oncebox::operator::Operator;
use tokio::process::Command;
use tokio::time::{Instant, sleep, sleep_until};

use crate::actor::Player;
use crate::alert_rules::{Standstill, Timeline};
use crate::database::Database;
use crate::database_servers::DatabaseServers;
use crate::flow_rules::Period;
use crate::ledger::{GROUPS, TOPIC, epoch_ms};
use crate::schedule::{Actor, CHAINER, Fault, GUEST, Peer, SOLE_AUDITOR, Strike, residents};
use crate::support::proxy::{IN_A_CHAIN, Line, Proxy};
use crate::support::{kafka, until, variable};
use crate::webhook::Webhook;

/// A header that only a produce request has.
const IN_A_PRODUCE: &[u8] = b"oncebox-enqueued-at";

pub struct Stage {
    pub players: HashMap<Actor, Player>,
    /// Processes that ended by themselves, or would not end.
    pub process_errors: Mutex<Vec<String>>,
    /// How many connections were closed within a chained COMMIT, and just after one.
    pub chains_broken: Mutex<[usize; 2]>,
    pub database: DatabaseServers,
    opened: Instant,
    opened_ms: i64,
    webhook: Webhook,
    timeline: Mutex<Timeline>,
}

impl Stage {
    pub async fn open(
        database: DatabaseServers,
        logs: &Path,
        command: impl Fn(Actor) -> Command + Clone + Send + Sync + 'static,
    ) -> Self {
        let mut players = HashMap::new();
        let (brokers, opened, opened_ms) = (kafka::brokers().await, Instant::now(), epoch_ms());
        let webhook = Webhook::start(opened).await;
        for actor in residents().chain([GUEST]) {
            let command = command.clone();
            let player = Player {
                actor,
                log: logs.join(actor.name() + ".log"),
                database: Proxy::to_url(database.url(), 0).await,
                kafka: Proxy::to_kafka(brokers.clone()).await,
                registry: Proxy::to_url(&variable("SCHEMA_REGISTRY_URL").parse().unwrap(), 0).await,
                webhook_url: webhook.url_for(&actor.name()),
                command: Box::new(move || command(actor)),
                running: None.into(),
            };
            if actor != GUEST {
                player.start().await;
            }
            players.insert(actor, player);
        }
        Self {
            players,
            process_errors: Mutex::default(),
            chains_broken: Mutex::default(),
            database,
            opened,
            opened_ms,
            webhook,
            timeline: Mutex::default(),
        }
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
        let from = self.opened.elapsed();
        self.timeline.lock().unwrap().first_fault.get_or_insert(from);
        let stood_still = |actor: Actor, reporter| {
            let consumer = actor.group().map(|group| GROUPS[group].to_owned());
            let standstill = Standstill { consumer, reporter, from, until: self.opened.elapsed() };
            self.timeline.lock().unwrap().standstills.push(standstill);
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
            Fault::BreakChains => self.break_chains(lasts).await,
            Fault::LongOutage(actor) => {
                disturb(&self.players[&actor].database, Line::Cut).await;
                stood_still(actor, Some(actor.name()));
            }
            Fault::LongAbsence => {
                // After a kill its whole backlog would go through the queue, which takes longer than a short run.
                restart(SOLE_AUDITOR, SIGTERM, lasts).await;
                stood_still(SOLE_AUDITOR, None);
            }
            Fault::KillDatabase => self.database.crash(lasts).await,
            Fault::Failover => {
                self.database.leave_the_standby_behind().await;
                // Other faults go on, so the kill finds the processes in any state.
                sleep(lasts / 2).await;
                self.database.kill_the_primary().await;
                self.timeline.lock().unwrap().failover = Some(self.opened.elapsed());
                // The address moves first, so the processes also meet a server that is still read-only.
                self.players.values().for_each(|player| player.database.switch_to(self.database.url()));
                sleep(lasts / 2).await;
                self.database.promote_the_standby().await;
                self.resume_all().await;
            }
            Fault::KillLeader(partition) => match kafka::leader(TOPIC, partition).await {
                Some(node @ 2..) => restart_broker(&format!("kafka{node}"), lasts).await,
                _ => restart_broker("kafka", lasts).await,
            },
            Fault::RegistryOutage(actor) => {
                tokio::join!(
                    disturb(&self.players[&actor].registry, Line::Answers(503)),
                    restart(actor, SIGKILL, Duration::ZERO)
                );
            }
            Fault::Pause(group) => self.pause(group, lasts).await,
        }
        let blind = fault.blinds().map(|group| Period { group, time: from..self.opened.elapsed() });
        self.timeline.lock().unwrap().blind.extend(blind);
    }

    /// Other faults may keep the consumer from working, so the first strike of a run tries until it has hit.
    async fn break_chains(&self, lasts: Duration) {
        let proxy = &self.players[&CHAINER].database;
        let broken = || proxy.answers_lost() + proxy.requests_lost();
        for (kind, line) in [Line::LosesAnswerTo(IN_A_CHAIN), Line::CutsAfter(IN_A_CHAIN)].into_iter().enumerate() {
            for _ in 0..10 {
                proxy.set(Line::Stalled);
                sleep(Duration::from_secs(1)).await;
                let before = broken();
                proxy.set(line);
                sleep(lasts).await;
                proxy.set(Line::Open);
                let mut counts = self.chains_broken.lock().unwrap();
                counts[kind] += broken() - before;
                if counts[kind] > 0 {
                    break;
                }
            }
        }
    }

    pub async fn pause(&self, group: usize, lasts: Duration) {
        until(async || self.operator().pause(GROUPS[group], None, "chaos").await, Result::is_ok).await.ok();
        let from = self.opened.elapsed();
        sleep(lasts).await;
        self.timeline.lock().unwrap().pauses.push(Period { group: Some(group), time: from..self.opened.elapsed() });
        self.resume(group).await;
    }

    /// For after a failover, which may have lost the end of a pause.
    async fn resume_all(&self) {
        for group in 0..GROUPS.len() {
            self.resume(group).await;
        }
    }

    async fn resume(&self, group: usize) {
        until(async || self.operator().resume(GROUPS[group], None, "chaos").await, Result::is_ok).await.ok();
    }

    fn operator(&self) -> Operator {
        Operator::new(&Settings::builder().set("database.url", self.database.url()).build().unwrap())
    }

    pub fn since_opening(&self, epoch_ms: i64) -> Duration {
        Duration::from_millis((epoch_ms - self.opened_ms).try_into().unwrap_or(0))
    }

    pub async fn stop(&self, which: impl Fn(Actor) -> bool) {
        let stops = self.players.values().filter(|player| which(player.actor)).map(|player| player.stop(SIGTERM));
        join_all(stops).await.into_iter().for_each(|error| self.note(error));
    }

    /// How many COMMITs or produces succeeded with their answer lost.
    pub fn answers_lost(&self, peer: Peer) -> usize {
        self.players.values().map(|player| player.line_to(peer).answers_lost()).sum()
    }

    pub fn note_upgraded(&self) {
        self.timeline.lock().unwrap().upgraded = Some(self.opened.elapsed());
    }

    /// The faults and the alerts so far.
    pub fn timeline(&self) -> Timeline {
        Timeline { alerts: self.webhook.alerts(), ..self.timeline.lock().unwrap().clone() }
    }

    fn note(&self, error: Option<String>) {
        self.process_errors.lock().unwrap().extend(error);
    }
}

async fn restart_broker(server: &str, after: Duration) {
    let dev = async |action| {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("dev");
        let output = Command::new(script).args(["chaos-broker", action, server]).output().await.unwrap();
        assert!(output.status.success(), "cannot {action} {server}: {}", String::from_utf8_lossy(&output.stderr));
    };
    dev("kill").await;
    sleep(after).await;
    dev("start").await;
}
