//! This relay's share of the lanes.

use std::time::Duration;

use tokio::time::Instant;

use crate::Result;
use crate::store::lanes::{self, LANE_COUNT, Lane, Peer};
use crate::store::link::Link;

const RENEWALS_PER_LEASE: u32 = 5;
/// While lanes are changing hands, leases are looked at more often.
const HANDOVER_INTERVAL: Duration = Duration::from_millis(200);

pub(super) struct Leases {
    pub id: String,
    lease: Duration,
    /// The lanes to read from. Any others that we hold are given up once their rows are settled.
    pub lanes: Vec<Lane>,
    pub due: Instant,
}

/// What the relay is doing, as far as its leases depend on it.
pub(super) struct Load {
    pub in_flight: u32,
    pub busy_lanes: Vec<Lane>,
    /// Kafka has not answered for a whole lease, so a relay that can reach it should take over.
    pub stalled: bool,
}

impl Leases {
    pub(super) fn new(lease: Duration) -> Self {
        Self { id: uuid::Uuid::now_v7().to_string(), lease, lanes: Vec::new(), due: Instant::now() }
    }

    pub(super) async fn renew(&mut self, link: &mut Link, load: Load) -> Result<()> {
        let (me, lease) = (Peer { id: self.id.clone(), stalled: load.stalled }, self.lease);
        let (lanes, settled) = link
            .transact(|db| {
                Box::pin(async {
                    let share = share(&me.id, &lanes::heartbeat(db, &me, load.in_flight, lease).await?);
                    let mut held = lanes::renew(db, &me.id, lease).await?;
                    if held.len() < share {
                        held.extend(lanes::claim(db, &me.id, (share - held.len()) as u32, lease).await?);
                    }
                    held.sort_unstable();
                    let settled = held.len() == share;
                    // Handing over a lane with rows in flight would be safe, but would send them twice.
                    let mut surplus = held.split_off(share.min(held.len()));
                    surplus.retain(|lane| me.stalled || !load.busy_lanes.contains(lane));
                    if !surplus.is_empty() {
                        lanes::release(db, &me.id, &surplus).await?;
                    }
                    Ok((held, settled))
                })
            })
            .await?;
        let interval = lease / RENEWALS_PER_LEASE;
        self.due = Instant::now() + if settled { interval } else { interval.min(HANDOVER_INTERVAL) };
        self.lanes = lanes;
        Ok(())
    }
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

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
