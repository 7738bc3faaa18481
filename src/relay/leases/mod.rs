//! Claims, renews and releases this relay's leases on lanes. Each key hashes to one of 64 lanes, and a relay reads
//! only the rows of the lanes that it holds, so the rows of one key go through one relay.
//!
//! A relay that has lost a lease can only add duplicates. [`shares`] decides how many lanes each relay holds, and
//! [`partitioning`] keeps a relay with another partitioner from holding any.

mod partitioning;
mod shares;

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::Instant;

use self::partitioning::PartitionerCheck;
pub(crate) use self::shares::Activity;
use self::shares::{share, trim};
use crate::driver::Session;
use crate::driver::database::{Database, Priority};
use crate::runtime::waits::Wait;
use crate::store::outbox::lanes::{self, LANE_COUNT, Lane, Peer};
use crate::store::outbox::partitioner::Partitioner;
use crate::{Error, ErrorKind, Result};

const RENEWALS_PER_LEASE: u32 = 5;
/// While lanes are changing hands, leases are looked at more often.
const HANDOVER_INTERVAL: Duration = Duration::from_millis(200);

pub(crate) struct Leases {
    pub id: String,
    pub lease: Duration,
    /// The lanes to read from. Any others that we hold are given up once their rows are settled.
    pub lanes: Vec<Lane>,
    /// When the leases must be renewed.
    pub due: Instant,
    partitioner: Partitioner,
    /// Whether this relay is in the list of relays, among which the lanes are shared.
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
    error: Option<Error>,
}

impl Leases {
    pub(crate) fn new(lease: Duration, partitioner: Partitioner, wait: Wait) -> Self {
        let id = uuid::Uuid::now_v7().to_string();
        Self { id, lease, lanes: Vec::new(), due: Instant::now(), partitioner, is_listed: false, wait }
    }

    /// Extends the leases once their renewal is late, and never ends. It runs during a round, so that a slow
    /// statement does not cost the lanes.
    pub(crate) fn keep_alive(&self, database: &Database) -> impl Future<Output = Infallible> + use<> {
        let (id, lease, mut database) = (self.id.clone(), self.lease, database.with_priority(Priority::Urgent));
        let mut due = self.due.max(Instant::now());
        async move {
            loop {
                tokio::time::sleep_until(due + lease / RENEWALS_PER_LEASE).await;
                database.transact(|db| Box::pin(lanes::extend(db, &id, lease))).await.ok();
                due = Instant::now();
            }
        }
    }

    pub(crate) async fn renew(&mut self, database: &Database, activity: Activity) -> Result<()> {
        let (me, lease) = (Peer { id: self.id.clone(), stalled: activity.stalled }, self.lease);
        let (partitioner, is_listed) = (self.partitioner, self.is_listed);
        let mut database = database.with_priority(Priority::Urgent);
        let renewal = database.transact(|db| {
            Box::pin(async {
                let error = match partitioning::check(db, &me.id, partitioner, is_listed).await? {
                    PartitionerCheck::Passed => return take_share(db, &me, &activity, lease).await,
                    PartitionerCheck::NotNeeded => None,
                    PartitionerCheck::Failed(error) => Some(error),
                };
                // The others would leave a share to any relay on the list.
                lanes::leave(db, &me.id).await?;
                Ok(Renewal { error, ..Renewal::default() })
            })
        });
        let Renewal { lanes, is_listed, are_lanes_moving, error } = renewal.await?;
        match error {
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

/// Renews this relay's leases, and claims or releases lanes until it holds its share.
async fn take_share(db: &mut dyn Session, me: &Peer, activity: &Activity, lease: Duration) -> Result<Renewal> {
    let share = share(&me.id, &lanes::heartbeat(db, me, activity.in_flight, activity.published, lease).await?);
    let mut held = lanes::renew(db, &me.id, lease).await?;
    if held.len() < share {
        held.extend(lanes::claim(db, &me.id, (share - held.len()) as u32, lease).await?);
    }
    let unclaimable = if held.len() < share { lanes::count_unheld(db).await? } else { 0 };
    let error = (unclaimable > 0).then(|| {
        let message = format!(
            "no relay can claim {unclaimable} of the outbox's lanes: end the transaction that locks rows of \
             oncebox_lane, or if some were deleted, insert the lanes 0 to {} again",
            LANE_COUNT - 1
        );
        Error::new(ErrorKind::Unavailable, message)
    });
    let are_lanes_moving = held.len() != share;
    let surplus = trim(&mut held, share, activity);
    if !surplus.is_empty() {
        lanes::release(db, &me.id, &surplus).await?;
    }
    Ok(Renewal { lanes: held, is_listed: true, are_lanes_moving, error })
}
