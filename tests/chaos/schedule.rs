//! Which fault strikes what, and when. It depends on the seed and the length alone.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use fastrand::Rng;

use crate::alert_rules::ALERT_WITHIN;

const MEAN_GAP_MS: u64 = 2000;
/// A server takes a while to come back, and should then get some work done.
const SERVERS_REST: Duration = Duration::from_secs(22);
/// Every run begins with this stretch without faults, in which only bad messages may alert.
pub const QUIET: Duration = Duration::from_secs(8);
/// Long enough that the checker demands an alert.
const LASTING: Duration = ALERT_WITHIN.saturating_add(Duration::from_millis(500));

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Actor {
    Producer(u8),
    Relay(u8),
    Consumer(u8),
}

/// A fourth consumer, which runs only during [`Fault::Visit`].
pub const GUEST: Actor = Actor::Consumer(3);
/// The only other consumer of the guest's group.
pub const SOLE_AUDITOR: Actor = Actor::Consumer(1);
/// It has one transaction for each message, and so chains them when it is busy.
pub const CHAINER: Actor = Actor::Consumer(0);

pub fn residents() -> impl Iterator<Item = Actor> {
    (0..3).flat_map(|number| [Actor::Producer(number), Actor::Relay(number), Actor::Consumer(number)])
}

impl Actor {
    /// Such as `relay-0`.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase().replace('(', "-").replace(')', "")
    }

    /// A consumer's place in the list of groups.
    pub fn group(self) -> Option<usize> {
        if let Self::Consumer(number) = self { Some(usize::from(number % 2)) } else { None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    Database,
    Kafka,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Kill(Actor),
    /// SIGSTOP, for longer than a lease and a group session.
    Freeze(Actor),
    /// SIGTERM, and a new start.
    Leave(Actor),
    Visit,
    Cut(Actor, Peer),
    Stall(Actor, Peer),
    /// Each COMMIT or produce succeeds, and its answer is lost.
    LoseAnswers(Actor, Peer),
    /// [`CHAINER`] gets a backlog, and loses its connections within each chained COMMIT, and then just after each.
    BreakChains,
    /// A relay or a consumer is cut off from the database until it must have alerted.
    LongOutage(Actor),
    /// [`SOLE_AUDITOR`] is stopped, and stays away until another process must have alerted.
    LongAbsence,
    KillDatabase,
    /// Replication stops, the primary is killed, and the standby is promoted without the last commits.
    Failover,
    /// The broker that leads this partition.
    KillLeader(usize),
    /// The actor restarts meanwhile, so that its cache is empty.
    RegistryOutage(Actor),
    /// An operator pauses this group, and resumes it.
    Pause(usize),
}

#[derive(Debug, Clone, Copy)]
pub struct Strike {
    pub at: Duration,
    pub fault: Fault,
    pub lasts: Duration,
}

impl fmt::Display for Strike {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:6.1} s  {:?} for {:.1} s", self.at.as_secs_f32(), self.fault, self.lasts.as_secs_f32())
    }
}

impl Fault {
    /// What it has to itself while it lasts.
    pub fn target(self) -> String {
        match self {
            Self::Kill(actor) | Self::Freeze(actor) | Self::Leave(actor) | Self::RegistryOutage(actor) => {
                format!("{actor:?}")
            }
            Self::Cut(actor, peer) | Self::Stall(actor, peer) | Self::LoseAnswers(actor, peer) => {
                format!("{actor:?} {peer:?}")
            }
            Self::LongOutage(actor) => Self::Cut(actor, Peer::Database).target(),
            Self::BreakChains => Self::Cut(CHAINER, Peer::Database).target(),
            Self::LongAbsence => format!("{SOLE_AUDITOR:?}"),
            Self::Visit => format!("{GUEST:?}"),
            Self::KillDatabase | Self::Failover => "database".to_owned(),
            Self::KillLeader(_) => "kafka".to_owned(),
            Self::Pause(group) => format!("group {group}"),
        }
    }

    /// Whether it may keep a process from reading the database or make that lose a commit, and if so in which group.
    pub fn blinds(self) -> Option<Option<usize>> {
        match self {
            Self::KillDatabase | Self::Failover => Some(None),
            Self::BreakChains => CHAINER.group().map(Some),
            Self::Freeze(actor)
            | Self::LongOutage(actor)
            | Self::Cut(actor, Peer::Database)
            | Self::Stall(actor, Peer::Database)
            | Self::LoseAnswers(actor, Peer::Database) => actor.group().map(Some),
            _ => None,
        }
    }

    fn duration(self, rng: &mut Rng) -> Duration {
        Duration::from_millis(match self {
            Self::Freeze(_) => rng.u64(11_000..15_000),
            // Some outlast the timeouts on a silent connection.
            Self::Stall(..) => rng.u64(1000..20_000),
            Self::Visit | Self::RegistryOutage(_) => rng.u64(4000..12_000),
            Self::Pause(_) => rng.u64(200..7000),
            _ => rng.u64(200..3000),
        })
    }
}

/// Faults that overlap, timed from the end of the quiet stretch.
///
/// However short the run, it has two faults that last, broken chains, a kill of each server, and one failover.
pub fn random(seed: u64, length: Duration, partitions: usize) -> Vec<Strike> {
    let mut rng = Rng::with_seed(seed);
    let cut_off = [Actor::Relay(rng.u8(0..3)), Actor::Consumer(2 * rng.u8(0..2))][rng.usize(0..2)];
    let lasting = |fault| Strike { at: Duration::ZERO, fault, lasts: LASTING };
    let break_chains = Strike { at: Duration::ZERO, fault: Fault::BreakChains, lasts: Duration::from_secs(1) };
    let mut strikes = vec![lasting(Fault::LongOutage(cut_off)), lasting(Fault::LongAbsence), break_chains];
    // Meanwhile these faults would silence the process that must alert, end the absence, or hide it.
    let excuses = [Fault::Kill(cut_off), Fault::Visit, Fault::KillDatabase, Fault::KillLeader(0)];
    let spared = strikes.iter().map(|strike| strike.fault).chain(excuses);
    let mut busy_until: HashMap<_, _> = spared.map(|fault| (fault.target(), LASTING)).collect();
    // A failover waits for offsets to be committed, so a dead broker would push it past the end of a short run.
    let certain = [(Fault::Failover, 0.0, 0.4), (Fault::KillDatabase, 0.0, 0.8), (Fault::KillLeader(0), 0.6, 0.3)];
    for (fault, earliest, spread) in certain {
        let at = LASTING + length.saturating_sub(LASTING).mul_f64(earliest + spread * rng.f64());
        strikes.push(Strike { at, fault, lasts: fault.duration(&mut rng) });
    }
    let mut at = Duration::ZERO;
    loop {
        at += Duration::from_millis(rng.u64(0..2 * MEAN_GAP_MS));
        if at >= length {
            strikes.sort_by_key(|strike| strike.at);
            return strikes;
        }
        let fault = pick(&mut rng, partitions);
        let lasts = fault.duration(&mut rng).min(length - at + Duration::from_secs(12));
        let is_crowded = matches!(fault, Fault::KillDatabase | Fault::KillLeader(_))
            && strikes.iter().any(|it| it.fault.target() == fault.target() && it.at.abs_diff(at) < SERVERS_REST);
        let free_at = busy_until.entry(fault.target()).or_default();
        if *free_at <= at && !is_crowded {
            *free_at = at + lasts + Duration::from_secs(1);
            strikes.push(Strike { at, fault, lasts });
        }
    }
}

/// The faults of [`random`] that release 0.1.0 makes promises for. It has no pauses, chains or stall alerts, and does
/// not notice a failover.
pub fn beside_the_release(seed: u64, length: Duration, partitions: usize) -> Vec<Strike> {
    use Fault::{BreakChains, Failover, LongAbsence, LongOutage, Pause, Visit};
    let mut strikes = random(!seed, length, partitions);
    strikes.retain(|it| !matches!(it.fault, BreakChains | Failover | LongAbsence | LongOutage(_) | Pause(_) | Visit));
    strikes
}

fn pick(rng: &mut Rng, partitions: usize) -> Fault {
    let number = rng.u8(0..3);
    let (producer, relay, consumer) = (Actor::Producer(number), Actor::Relay(number), Actor::Consumer(number));
    let actor = [producer, relay, relay, consumer, consumer][rng.usize(0..5)];
    let peer = if actor == producer || rng.bool() { Peer::Database } else { Peer::Kafka };
    match rng.u8(0..114) {
        0..20 => Fault::Kill(actor),
        20..28 => Fault::Freeze(actor),
        28..36 => Fault::Leave(if rng.bool() { relay } else { consumer }),
        36..40 => Fault::Visit,
        40..58 => Fault::Cut(actor, peer),
        58..68 => Fault::Stall(actor, peer),
        68..82 => Fault::LoseAnswers(actor, Peer::Database),
        82..92 => Fault::LoseAnswers(relay, Peer::Kafka),
        92..95 => Fault::KillDatabase,
        95..98 => Fault::KillLeader(rng.usize(0..partitions)),
        98..100 => Fault::RegistryOutage(if rng.bool() { producer } else { consumer }),
        100..106 => Fault::BreakChains,
        _ => Fault::Pause(rng.usize(0..2)),
    }
}

/// Every kind of fault once, each at its longest, except for a pause, broken chains and the two that only wait for an alert.
pub fn each_kind() -> Vec<Strike> {
    let (relay, consumer) = (Actor::Relay(0), Actor::Consumer(0));
    let mut faults = vec![
        (Fault::KillDatabase, 3),
        (Fault::Failover, 3),
        (Fault::KillLeader(0), 3),
        (Fault::RegistryOutage(consumer), 12),
        (Fault::Visit, 8),
    ];
    for actor in [relay, consumer] {
        faults.extend([(Fault::Kill(actor), 1), (Fault::Freeze(actor), 15), (Fault::Leave(actor), 1)]);
        for peer in [Peer::Database, Peer::Kafka] {
            faults.extend([(Fault::Cut(actor, peer), 3), (Fault::Stall(actor, peer), 20)]);
        }
        faults.push((Fault::LoseAnswers(actor, Peer::Database), 3));
    }
    faults.push((Fault::LoseAnswers(relay, Peer::Kafka), 3));
    faults
        .into_iter()
        .map(|(fault, seconds)| Strike { at: Duration::ZERO, fault, lasts: Duration::from_secs(seconds) })
        .collect()
}
