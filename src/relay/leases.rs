//! This relay's share of the lanes.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::Instant;

use super::partitioning::{self, Admission};
use crate::store::Session;
use crate::store::lanes::{self, LANE_COUNT, Lane, Peer};
use crate::store::link::Link;
use crate::store::partitioner::Partitioner;
use crate::store::pool::SharedConnector;
use crate::waits::Wait;
use crate::{Error, ErrorKind, Result};

const RENEWALS_PER_LEASE: u32 = 5;
/// While lanes are changing hands, leases are looked at more often.
const HANDOVER_INTERVAL: Duration = Duration::from_millis(200);

pub(super) struct Leases {
    pub id: String,
    pub lease: Duration,
    /// The lanes to read from. Any others that we hold are given up once their rows are settled.
    pub lanes: Vec<Lane>,
    pub due: Instant,
    partitioner: Partitioner,
    is_listed: bool,
    wait: Wait,
}

/// What came of a renewal.
#[derive(Default)]
struct Renewal {
    lanes: Vec<Lane>,
    is_listed: bool,
    are_lanes_moving: bool,
    /// Why this relay cannot have its share.
    trouble: Option<Error>,
}

/// What the relay is doing, as far as its leases depend on it.
pub(super) struct Load {
    pub in_flight: u32,
    pub published: i64,
    pub busy_lanes: Vec<Lane>,
    /// Nothing was sent or settled for a whole lease, so a relay that can do better should take over.
    pub stalled: bool,
}

impl Leases {
    pub(super) fn new(lease: Duration, partitioner: Partitioner, wait: Wait) -> Self {
        let id = uuid::Uuid::now_v7().to_string();
        Self { id, lease, lanes: Vec::new(), due: Instant::now(), partitioner, is_listed: false, wait }
    }

    /// Extends the leases once their renewal is late, and never ends. It runs beside a round, so that a slow
    /// statement does not cost the lanes. Its connection lasts as long as it does.
    pub(super) fn keep_alive(&self, connector: &SharedConnector) -> impl Future<Output = Infallible> + use<> {
        let (id, lease, mut link) = (self.id.clone(), self.lease, Link::new(connector));
        let mut due = self.due.max(Instant::now());
        async move {
            loop {
                tokio::time::sleep_until(due + lease / RENEWALS_PER_LEASE).await;
                link.transact(|db| Box::pin(lanes::extend(db, &id, lease))).await.ok();
                due = Instant::now();
            }
        }
    }

    pub(super) async fn renew(&mut self, link: &mut Link, load: Load) -> Result<()> {
        let (me, lease) = (Peer { id: self.id.clone(), stalled: load.stalled }, self.lease);
        let (partitioner, is_listed) = (self.partitioner, self.is_listed);
        let renewal = link.transact(|db| {
            Box::pin(async {
                let trouble = match partitioning::admit(db, &me.id, partitioner, is_listed).await? {
                    Admission::Granted => return take_share(db, &me, &load, lease).await,
                    Admission::NotNeeded => None,
                    Admission::Denied(error) => Some(error),
                };
                // The others would leave a share to any relay on the list.
                lanes::leave(db, &me.id).await?;
                Ok(Renewal { trouble, ..Renewal::default() })
            })
        });
        let Renewal { lanes, is_listed, are_lanes_moving, trouble } = renewal.await?;
        match trouble {
            Some(error) if error.needs_operator() => self.wait.report(&error),
            // Another relay may be claiming those lanes at this moment.
            Some(error) => self.wait.note(&error, Instant::now().into_std()),
            None => self.wait.end(),
        }
        let interval = lease / RENEWALS_PER_LEASE;
        self.due = Instant::now() + if are_lanes_moving { interval.min(HANDOVER_INTERVAL) } else { interval };
        (self.lanes, self.is_listed) = (lanes, is_listed);
        Ok(())
    }
}

async fn take_share(db: &mut dyn Session, me: &Peer, load: &Load, lease: Duration) -> Result<Renewal> {
    let share = share(&me.id, &lanes::heartbeat(db, me, load.in_flight, load.published, lease).await?);
    let mut held = lanes::renew(db, &me.id, lease).await?;
    if held.len() < share {
        held.extend(lanes::claim(db, &me.id, (share - held.len()) as u32, lease).await?);
    }
    let unclaimable = if held.len() < share { lanes::count_unheld(db).await? } else { 0 };
    let trouble = (unclaimable > 0).then(|| {
        let message = format!(
            "no relay can claim {unclaimable} of the outbox's lanes: end the transaction that locks rows of \
             oncebox_lane, or if some were deleted, insert the lanes 0 to {} again",
            LANE_COUNT - 1
        );
        Error::new(ErrorKind::Unavailable, message)
    });
    let are_lanes_moving = held.len() != share;
    let surplus = trim(&mut held, share, load);
    if !surplus.is_empty() {
        lanes::release(db, &me.id, &surplus).await?;
    }
    Ok(Renewal { lanes: held, is_listed: true, are_lanes_moving, trouble })
}

/// How many lanes `me` should hold. Over all peers the shares add up to every lane.
fn share(me: &str, peers: &[Peer]) -> usize {
    let all_stalled = peers.iter().all(|peer| peer.stalled);
    let working: Vec<_> = peers.iter().filter(|peer| all_stalled || !peer.stalled).collect();
    match working.iter().position(|peer| peer.id == me) {
        Some(rank) => LANE_COUNT / working.len() + usize::from(rank < LANE_COUNT % working.len()),
        None => 0,
    }
}

/// Cuts `held` down to `share`, and returns the lanes to release now.
fn trim(held: &mut Vec<Lane>, share: usize, load: &Load) -> Vec<Lane> {
    held.sort_unstable();
    let mut surplus = held.split_off(share.min(held.len()));
    // Handing over a lane with rows in flight would be safe, but would send them twice.
    surplus.retain(|lane| load.stalled || !load.busy_lanes.contains(lane));
    surplus
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use proptest::prelude::*;

    use super::*;

    /// The lane table and the list of relays, with the steps of [`take_share`].
    struct Tables {
        owners: [Option<u8>; LANE_COUNT],
        listed: BTreeMap<u8, bool>,
    }

    impl Tables {
        fn renew(&mut self, me: u8, load: &Load) -> Vec<Lane> {
            self.listed.insert(me, load.stalled);
            let peers: Vec<_> = self.listed.iter().map(|(id, &stalled)| Peer { id: id.to_string(), stalled }).collect();
            let share = share(&me.to_string(), &peers);
            let owned_by =
                |owner| (0..LANE_COUNT as Lane).filter(|&lane| self.owners[lane as usize] == owner).collect::<Vec<_>>();
            let mut held = owned_by(Some(me));
            held.extend(owned_by(None).into_iter().take(share.saturating_sub(held.len())));
            held.iter().for_each(|&lane| self.owners[lane as usize] = Some(me));
            for lane in trim(&mut held, share, load) {
                assert!(!held.contains(&lane) && (load.stalled || !load.busy_lanes.contains(&lane)));
                self.owners[lane as usize] = None;
            }
            held
        }

        fn expire(&mut self, relay: u8) {
            self.listed.remove(&relay);
            self.owners.iter_mut().filter(|owner| **owner == Some(relay)).for_each(|owner| *owner = None);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn after_any_joins_stalls_and_crashes_two_rounds_give_every_lane_one_reader(
            turns in prop::collection::vec((0..6_u8, 0..5_u8, prop::collection::vec(0..64_u8, 0..40)), 0..60),
            survivors in prop::collection::btree_set(0..6_u8, 1..6),
        ) {
            let mut tables = Tables { owners: [None; LANE_COUNT], listed: BTreeMap::new() };
            for (relay, action, busy_lanes) in turns {
                match action {
                    0 => tables.expire(relay),
                    _ => drop(tables.renew(relay, &Load { in_flight: 0, published: 0, busy_lanes, stalled: action == 1 })),
                }
            }
            (0..6).filter(|relay| !survivors.contains(relay)).for_each(|relay| tables.expire(relay));
            tables.listed = survivors.iter().map(|&relay| (relay, false)).collect();
            let idle = Load { in_flight: 0, published: 0, busy_lanes: Vec::new(), stalled: false };
            let [_, last] = [(); 2].map(|()| survivors.iter().flat_map(|&relay| tables.renew(relay, &idle)).collect::<Vec<_>>());
            prop_assert_eq!((last.len(), BTreeSet::from_iter(last).len()), (LANE_COUNT, LANE_COUNT));
        }

        #[test]
        fn shares_cover_all_lanes_evenly_and_spare_stalled_relays(stalled in prop::collection::vec(any::<bool>(), 1..80)) {
            let peers: Vec<_> = stalled.iter().enumerate().map(|(id, &stalled)| Peer { id: id.to_string(), stalled }).collect();
            let shares = |stalled| peers.iter().filter(|peer| peer.stalled == stalled).map(|peer| share(&peer.id, &peers)).collect::<Vec<_>>();
            let working = if stalled.contains(&false) { shares(false) } else { shares(true) };
            prop_assert_eq!(shares(false).iter().chain(&shares(true)).sum::<usize>(), LANE_COUNT);
            prop_assert_eq!(working.iter().sum::<usize>(), LANE_COUNT);
            prop_assert!(working.iter().max().unwrap() - working.iter().min().unwrap() <= 1);
        }
    }
}
