//! Decides how many lanes a relay should hold, and which it gives up. Nothing here does I/O.
//!
//! Every relay computes its share from the same list of relays, so the shares add up to all lanes. A stalled relay
//! gets none while any other works.

use crate::store::outbox::lanes::{LANE_COUNT, Lane, Peer};

/// What the relay is doing, as far as its leases depend on it.
pub(crate) struct Activity {
    pub in_flight: u32,
    pub published: i64,
    pub busy_lanes: Vec<Lane>,
    /// Nothing was sent or settled for a whole lease, so a relay that can do better should take over.
    pub stalled: bool,
}

/// How many lanes `me` should hold. Over all peers the shares add up to every lane.
pub(super) fn share(me: &str, peers: &[Peer]) -> usize {
    let all_stalled = peers.iter().all(|peer| peer.stalled);
    let working: Vec<_> = peers.iter().filter(|peer| all_stalled || !peer.stalled).collect();
    match working.iter().position(|peer| peer.id == me) {
        Some(rank) => LANE_COUNT / working.len() + usize::from(rank < LANE_COUNT % working.len()),
        None => 0,
    }
}

/// Cuts `held` down to `share`, and returns the lanes to release now.
pub(super) fn trim(held: &mut Vec<Lane>, share: usize, activity: &Activity) -> Vec<Lane> {
    held.sort_unstable();
    let mut surplus = held.split_off(share.min(held.len()));
    // Handing over a lane with rows in flight would be safe, but would send them twice.
    surplus.retain(|lane| activity.stalled || !activity.busy_lanes.contains(lane));
    surplus
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use proptest::prelude::*;

    use super::*;

    /// The lane table and the list of relays, with the steps of `take_share`.
    struct Tables {
        owners: [Option<u8>; LANE_COUNT],
        listed: BTreeMap<u8, bool>,
    }

    impl Tables {
        fn renew(&mut self, me: u8, activity: &Activity) -> Vec<Lane> {
            self.listed.insert(me, activity.stalled);
            let peers: Vec<_> = self.listed.iter().map(|(id, &stalled)| Peer { id: id.to_string(), stalled }).collect();
            let share = share(&me.to_string(), &peers);
            let owned_by =
                |owner| (0..LANE_COUNT as Lane).filter(|&lane| self.owners[lane as usize] == owner).collect::<Vec<_>>();
            let mut held = owned_by(Some(me));
            held.extend(owned_by(None).into_iter().take(share.saturating_sub(held.len())));
            held.iter().for_each(|&lane| self.owners[lane as usize] = Some(me));
            for lane in trim(&mut held, share, activity) {
                assert!(!held.contains(&lane) && (activity.stalled || !activity.busy_lanes.contains(&lane)));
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
                    _ => drop(tables.renew(relay, &Activity { in_flight: 0, published: 0, busy_lanes, stalled: action == 1 })),
                }
            }
            (0..6).filter(|relay| !survivors.contains(relay)).for_each(|relay| tables.expire(relay));
            tables.listed = survivors.iter().map(|&relay| (relay, false)).collect();
            let idle = Activity { in_flight: 0, published: 0, busy_lanes: Vec::new(), stalled: false };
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
