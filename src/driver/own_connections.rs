//! Keeps the few connections that a relay or a consumer opens beside the user's pool, for its background tasks to
//! share.
//!
//! There are never more than the limit. A task has one for a single transaction, and tasks wait for one in turn. All of
//! them lead to the same run of the same server: once one is lost or finds another server, the rest are closed.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, SemaphorePermit};

use super::pool::SharedConnector;
use super::{Session, sql};
use crate::{Error, ErrorKind, Result};

/// After this wait, an urgent task also asks the user's pool.
const BORROW_AFTER: Duration = Duration::from_millis(250);
/// A firewall may have forgotten a connection that has been idle for longer.
const LONGEST_IDLE: Duration = Duration::from_secs(60);

/// How a task competes for the connections.
#[derive(Clone, Copy)]
pub(crate) enum Priority {
    /// Short statements that must go on while others are slow: leases, positions, health probes and alerts. While every
    /// connection is busy, one such task at a time borrows from the user's pool.
    Urgent,
    Normal,
    /// Statements that may take long and can wait, such as counts and cleanup. Together they get one connection.
    Low,
}

pub(super) struct OwnConnections {
    connector: SharedConnector,
    turns: Semaphore,
    low_turn: Semaphore,
    borrowing_turn: Semaphore,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The one that was used last is on top, and is used next.
    idle: Vec<(Box<dyn Session>, Instant)>,
    /// Rises whenever a connection is lost or finds another server.
    generation: u64,
    server: Option<i64>,
}

/// One task's turn at a connection. Unless it is [given back](OwnConnections::give_back), the connection is closed.
pub(super) struct Turn<'c> {
    pub session: Box<dyn Session>,
    pub generation: u64,
    pub is_borrowed: bool,
    _permits: (SemaphorePermit<'c>, Option<SemaphorePermit<'c>>),
}

impl OwnConnections {
    pub(super) fn new(connector: SharedConnector, limit: usize) -> Self {
        let (turns, low_turn, borrowing_turn) = (Semaphore::new(limit), Semaphore::new(1), Semaphore::new(1));
        Self { connector, turns, low_turn, borrowing_turn, state: Mutex::default() }
    }

    pub(super) async fn take(&self, priority: Priority) -> Result<Turn<'_>> {
        let permits = match priority {
            Priority::Urgent => tokio::select! {
                biased;
                permit = acquire(&self.turns) => (permit?, None),
                Ok(borrowed) = self.borrow_later() => return Ok(borrowed),
            },
            Priority::Normal => (acquire(&self.turns).await?, None),
            Priority::Low => {
                let low = acquire(&self.low_turn).await?;
                (acquire(&self.turns).await?, Some(low))
            }
        };
        let (session, generation) = match self.take_idle() {
            Some(idle) => idle,
            None => self.open().await?,
        };
        Ok(Turn { session, generation, is_borrowed: false, _permits: permits })
    }

    pub(super) fn give_back(&self, turn: Turn<'_>) {
        let mut state = self.state();
        if !turn.is_borrowed && turn.generation == state.generation {
            state.idle.push((turn.session, Instant::now()));
        }
    }

    pub(super) fn generation(&self) -> u64 {
        self.state().generation
    }

    /// Says that a connection of this generation is lost. The others very likely are too.
    pub(super) fn note_lost(&self, generation: u64) {
        let mut state = self.state();
        if generation == state.generation {
            state.start_generation();
        }
    }

    pub(super) fn close_idle(&self) {
        self.state().idle.clear();
    }

    fn take_idle(&self) -> Option<(Box<dyn Session>, u64)> {
        let mut state = self.state();
        state.idle.retain(|(_, since)| since.elapsed() < LONGEST_IDLE);
        Some((state.idle.pop()?.0, state.generation))
    }

    async fn open(&self) -> Result<(Box<dyn Session>, u64)> {
        let mut session = self.connector.connect().await?;
        let server = session.value(sql!("SELECT {server}")).await?;
        let mut state = self.state();
        if std::mem::replace(&mut state.server, server).is_some_and(|known| Some(known) != server) {
            state.start_generation();
        }
        Ok((session, state.generation))
    }

    async fn borrow_later(&self) -> Result<Turn<'_>> {
        tokio::time::sleep(BORROW_AFTER).await;
        let permit = acquire(&self.borrowing_turn).await?;
        let session = self.connector.borrow().await?;
        Ok(Turn { session, generation: self.state().generation, is_borrowed: true, _permits: (permit, None) })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn start_generation(&mut self) {
        self.generation += 1;
        self.idle.clear();
    }
}

async fn acquire(semaphore: &Semaphore) -> Result<SemaphorePermit<'_>> {
    semaphore.acquire().await.map_err(|_| Error::new(ErrorKind::Fatal, "oncebox's own connections are closed"))
}
